//! Reads the CHECK lines of a test as targets, one for each RUN line that differs.
//!
//! Lines that spell out a whole function, as generated ones do, are read as that function. Others give
//! only its instructions.

mod fragments;
mod syntax;
mod whole;

use indexmap::IndexMap;
use itertools::Itertools;

use self::syntax::{Directive, Kind, Variables};
use super::Language;
use super::legal::Platform;
use super::target::{Entry, Target, is_32_bit};
use crate::program::{Module, Vendor, demangle};
use crate::read::Abi;
use crate::source::{InputError, Source};

/// What one RUN line checks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Run {
    prefixes: Vec<String>,
    triple: String,
    platform: Platform,
    /// Whether the output is assembly, unless only the patterns can tell.
    is_assembly: Option<bool>,
}

/// A directive, with its variables filled in.
struct Expected {
    kind: Kind,
    text: String,
    line: u32,
}

impl Run {
    fn parse(command: &str) -> Option<Self> {
        let (compiler, checker) = command.rsplit_once("FileCheck")?;
        let words = |text| {
            str::split(text, |c: char| c.is_whitespace() || c == '=')
                .filter(|word| !word.is_empty())
                .map(|word| word.trim_matches(['"', '\'']))
                .collect_vec()
        };
        let values = |text, flags: &[&str]| {
            let pairs = words(text).into_iter().tuple_windows();
            let given = pairs
                .filter(|(flag, _)| flag.starts_with('-') && flags.contains(&flag.trim_start_matches('-')));
            given.map(|(_, value)| value).collect_vec()
        };
        let has = |word| words(compiler).iter().any(|own| own.trim_start_matches('%') == word);
        let prefixes =
            values(checker, &["check-prefix", "check-prefixes"]).into_iter().flat_map(|list| list.split(','));
        let features =
            values(compiler, &["mattr", "target-feature"]).into_iter().flat_map(|list| list.split(','));
        let version = features.filter_map(|feature| feature.strip_prefix("+ptx")?.parse::<u32>().ok()).max();
        let processor = values(compiler, &["mcpu", "target-cpu", "march"])
            .into_iter()
            .find(|name| name.starts_with("sm_"));
        let triple = values(compiler, &["triple", "mtriple", "target", "march"])
            .into_iter()
            .find(|name| !name.starts_with("sm_"));
        // `not` marks a test of an error message.
        (!has("not")).then(|| Self {
            prefixes: prefixes.map(str::to_owned).pad_using(1, |_| "CHECK".to_owned()).collect(),
            triple: triple.unwrap_or_default().to_owned(),
            platform: Platform::new(processor, version.map(|number| (number / 10, number % 10))),
            is_assembly: (has("emit-llvm") || has("-emit-llvm") || has("opt")).then_some(false).or((has(
                "llc",
            )
                || has("-S"))
            .then_some(true)),
        })
    }

    /// The family of GPUs; none for a CPU.
    fn vendor(&self, unstated: Vendor) -> Option<Vendor> {
        let families = [("nvptx", Vendor::Nvidia), ("amdg", Vendor::Amd), ("spir", Vendor::Spirv)];
        let stated =
            families.into_iter().find(|(start, _)| self.triple.starts_with(start)).map(|family| family.1);
        stated.or(self.triple.is_empty().then_some(unstated))
    }
}

/// Each target of a test, with the source as `read` gives it for that target.
pub fn targets(
    source: &Source,
    read: impl Fn(Abi) -> Result<Module, InputError>,
) -> Result<Vec<(Module, Target)>, InputError> {
    let (commands, directives) = syntax::parse(source);
    let mut runs = commands.iter().filter_map(|command| Run::parse(command)).unique().collect_vec();
    runs.extend(commands.is_empty().then(|| Run::parse("FileCheck")).flatten());
    let mut targets = Vec::<(Module, Target)>::new();
    let mut seen = Vec::new();
    for run in runs {
        let own = directives
            .iter()
            .filter(|directive| run.prefixes.iter().any(|prefix| prefix == directive.prefix))
            .collect_vec();
        let Some(vendor) = run.vendor(Vendor::Nvidia).filter(|_| !own.is_empty()) else { continue };
        let abi = Abi { vendor, long_bits: if is_32_bit(&run.triple) { 32 } else { 64 } };
        let module = read(abi)?;
        let vendor = run.vendor(module.target.vendor).unwrap_or(vendor);
        let functions = by_function(&module, &own);
        let names_ptx =
            functions.values().flatten().any(|expected| fragments::opcode(&expected.text).is_some());
        let language = match run.is_assembly.unwrap_or(names_ptx) {
            true if vendor != Vendor::Nvidia => continue,
            true => Language::Ptx(run.platform),
            false => Language::Llvm(vendor),
        };
        // Runs that differ only in the width of pointers have the same lines to answer for.
        if seen.contains(&(run.prefixes.clone(), language)) {
            continue;
        }
        seen.push((run.prefixes.clone(), language));
        let mut bodies = whole::read(source, &module, language, &functions);
        let entries = functions.iter().map(|(&name, lines)| {
            let objection = |expected: &Expected| match language {
                Language::Ptx(platform) => {
                    Some((expected.line, platform.objection(fragments::opcode(&expected.text)?, false)?))
                }
                Language::Llvm(_) => None,
            };
            let body = bodies.remove(name).unwrap_or_else(|| fragments::read(language, lines));
            (name.to_owned(), Entry { body, illegal: lines.iter().filter_map(objection).collect() })
        });
        let target =
            Target { language, abi, prefixes: Some(run.prefixes.join(",")), functions: entries.collect() };
        targets.push((module, target));
    }
    if targets.is_empty() {
        let message = "there are no CHECK lines for PTX or for a GPU's LLVM IR; give the compiler's output as the second file";
        return Err(InputError::whole(source.name(), message));
    }
    Ok(targets)
}

/// The directives of each function: those after its label, or without labels those written in it.
fn by_function<'m>(module: &'m Module, directives: &[&Directive]) -> IndexMap<&'m str, Vec<Expected>> {
    let names: IndexMap<&str, u32> =
        module.functions.iter().map(|function| (function.name.as_str(), function.line)).collect();
    let named_in = |text: &str| {
        let mut words = text.split(|c: char| !c.is_alphanumeric() && !"_.$".contains(c));
        words
            .find_map(|word| {
                names.get_key_value(word).or_else(|| names.get_key_value(demangle(word).as_str()))
            })
            .map(|(&name, _)| name)
    };
    let (mut functions, mut variables) = (IndexMap::<&str, Vec<Expected>>::new(), Variables::default());
    let mut label = None;
    for &&Directive { kind, pattern, line, .. } in directives {
        let text = variables.instantiate(pattern);
        let is_header = text.starts_with("define") || text.contains(".func") || text.contains(".entry");
        if kind == Kind::Label || is_header {
            label = Some(named_in(text.split_once('@').map_or(&text, |(_, name)| name)));
        }
        let around = || {
            names
                .iter()
                .filter(|&(_, &start)| start <= line)
                .max_by_key(|&(_, &start)| start)
                .map(|(&name, _)| name)
        };
        if let Some(name) = label.unwrap_or_else(around) {
            functions.entry(name).or_default().push(Expected { kind, text, line });
        }
    }
    functions
}

/// The lines of a module that holds nothing but a triple.
fn preamble(vendor: Vendor) -> String {
    let triple = match vendor {
        Vendor::Nvidia => "nvptx64",
        Vendor::Amd => "amdgcn",
        Vendor::Spirv => "spirv64",
    };
    format!("target triple = \"{triple}\"")
}
