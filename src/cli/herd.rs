//! herd7's command line, translated into that of `check`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use fenceline::cat;
use fenceline::source::Source;

/// How deeply configuration files may name each other.
const MAX_DEPTH: usize = 16;

/// The options that are followed. Each takes one value.
const FOLLOWED: [&str; 9] =
    ["model", "cat", "bell", "conf", "set-libdir", "unroll", "timeout", "skipcheck", "skipchecks"];
/// Those that tune herd's own search or its pictures, and change no result. Each takes one value.
const IGNORED: [&str; 14] = [
    "speedcheck",
    "optace",
    "c11",
    "show",
    "doshow",
    "unshow",
    "showevents",
    "showinitwrites",
    "showraw",
    "graph",
    "squished",
    "symetric",
    "fontsize",
    "exit",
];
/// The settings of a configuration file that would change results, and have no equal here.
const REFUSED: [&str; 11] = [
    "variant",
    "through",
    "initwrites",
    "machsize",
    "endian",
    "checkfilter",
    "strictskip",
    "kinds",
    "conds",
    "names",
    "excl",
];

/// What the options have said so far. A later one overrides an earlier one.
#[derive(Default)]
struct Options {
    model: Option<String>,
    bell: Option<String>,
    unroll: Option<u32>,
    timeout: Option<String>,
    folders: Vec<PathBuf>,
    skipped: Vec<String>,
}

fn herd_option(argument: &OsString) -> Option<&str> {
    argument.to_str()?.strip_prefix('-').filter(|name| FOLLOWED.contains(name) || IGNORED.contains(name))
}

/// Rewrites a command line that has one of herd7's options, or that calls this program `herd7`.
pub fn translate(arguments: Vec<OsString>) -> anyhow::Result<Vec<OsString>> {
    let is_herd =
        arguments.first().is_some_and(|program| Path::new(program).file_stem() == Some("herd7".as_ref()));
    if !is_herd
        && !arguments.iter().take_while(|&argument| argument != "--").any(|own| herd_option(own).is_some())
    {
        return Ok(arguments);
    }
    let mut arguments = arguments.into_iter().peekable();
    let mut translated = Vec::from_iter(arguments.next());
    let command = arguments.next_if(|first| first == "check" || first == "explain" || first == "tune");
    let is_check = command.as_ref().is_none_or(|command| command == "check");
    translated.push(command.unwrap_or_else(|| "check".into()));
    let (mut options, mut rest) = (Options::default(), Vec::new());
    while let Some(argument) = arguments.next() {
        if let Some(name) = herd_option(&argument).or((argument == "-I").then_some("include")) {
            let value =
                arguments.next().with_context(|| format!("`{}` needs a value", argument.display()))?;
            options.set(name, &value.to_string_lossy(), 0)?;
        } else if argument != "-q" && argument != "-v" {
            let ends_options = argument == "--";
            rest.push(argument);
            rest.extend(arguments.by_ref().take(if ends_options { usize::MAX } else { 0 }));
        }
    }
    if is_check && !rest.iter().any(|argument| argument.as_encoded_bytes().starts_with(b"--format")) {
        translated.push("--format=herd".into());
    }
    translated.extend(options.flags().into_iter().flat_map(|(flag, value)| [flag.into(), value]).chain(rest));
    Ok(translated)
}

impl Options {
    fn set(&mut self, name: &str, value: &str, depth: usize) -> anyhow::Result<()> {
        match name {
            "model" | "cat" => self.model = Some(value.to_owned()),
            "bell" => self.bell = Some(value.to_owned()),
            "include" | "set-libdir" => self.folders.push(value.into()),
            "unroll" => self.unroll = Some(value.parse().with_context(|| format!("`unroll {value}`"))?),
            "timeout" => self.timeout = Some(value.to_owned()),
            "skipcheck" | "skipchecks" => self.skipped.push(value.to_owned()),
            // This file of herd's library sets up pictures, and picks a model unless a later option does.
            "conf" if value == "cpp11.cfg" && self.find(value).is_none() => {
                self.model = Some("c11_partialSC.cat".to_owned())
            }
            "conf" if depth == MAX_DEPTH => bail!("configuration files name each other too deeply"),
            "conf" => {
                let source = Source::open(&self.find(value).unwrap_or_else(|| value.into()))?;
                for (index, line) in source.text().lines().enumerate() {
                    let (name, value) = line.trim().split_once(char::is_whitespace).unwrap_or_default();
                    let outcome = self.set(name, value.trim(), depth + 1);
                    if depth > 0 {
                        outcome
                    } else {
                        outcome.context(format!("{}:{}", source.name(), index + 1))
                    }?;
                }
            }
            "macros" if value == "c11.def" => {}
            _ if name == "macros" || REFUSED.contains(&name) => {
                bail!("herd's setting `{name}` is not supported")
            }
            _ => {}
        }
        Ok(())
    }

    /// As herd does, looks for a file in the current folder, then in those of `-I`.
    fn find(&self, file: &str) -> Option<PathBuf> {
        let in_folders = self.folders.iter().map(|folder| folder.join(file));
        [file.into()].into_iter().chain(in_folders).find(|path| path.is_file())
    }

    fn flags(&self) -> Vec<(&'static str, OsString)> {
        let locate = |file: &String| self.find(file).map_or_else(|| file.into(), PathBuf::into_os_string);
        // A model of herd's library, when there is no such file, stands for the bundled one like it.
        let bundled = self.model.as_deref().filter(|file| self.find(file).is_none()).and_then(|file| {
            cat::bundled(file.strip_suffix(".cat").unwrap_or(file).trim_start_matches("x86"))
        });
        let mut flags = Vec::new();
        match bundled {
            Some(model) => flags.push(("--model", model.name.into())),
            None => flags.extend(self.model.as_ref().map(|file| ("--model", locate(file)))),
        }
        let needs_bell = bundled.is_none() && self.model.is_some();
        flags.extend(self.bell.as_ref().filter(|_| needs_bell).map(|file| ("--bell", locate(file))));
        flags.extend(self.folders.iter().map(|folder| ("-I", folder.into())));
        // herd counts the jumps back, and `--unroll` the iterations.
        flags.extend(self.unroll.map(|jumps| ("--unroll", jumps.saturating_add(1).to_string().into())));
        flags.extend(self.timeout.as_ref().map(|seconds| ("--timeout", seconds.into())));
        flags.extend(self.skipped.iter().map(|names| ("--skip-check", names.into())));
        flags
    }
}
