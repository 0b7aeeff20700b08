//! Mutates sample inputs, and runs each through its parser and the pipeline behind it. Whatever comes
//! out must be an error that points into the input, or a report in which no witness failed its replay.
//!
//! `FENCELINE_SEEDS` lengthens the campaign, and `FENCELINE_SAMPLES` names other folders or files to start from.

use std::path::{Path, PathBuf};
use std::time::Duration;

use fastrand::Rng;
use fenceline::cat::Model;
use fenceline::check::{Settings, check};
use fenceline::mapping::Table;
use fenceline::report::{json, text};
use fenceline::source::{InputError, Source};
use itertools::Itertools;
use walkdir::WalkDir;

use crate::random;

const ODD_TOKENS: [&str; 20] = [
    "0",
    "-1",
    "1",
    "3",
    "33",
    "255",
    "65536",
    "4294967295",
    "9223372036854775807",
    "18446744073709551616",
    "",
    "(",
    ")",
    "{",
    "}",
    "\"",
    "\n",
    "é",
    "\0",
    ";",
];
const SMALL_TEST: &str = "global x, y\nthread { st [x], 1; atom.release.gpu.add r, [y], 1 }
thread { ld.acquire.gpu a, [y] until a == 1; fence.sc.gpu; ld b, [x] }\nexists b == 0";

/// Words, and each other character by itself.
fn tokens(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let breaks = text
        .char_indices()
        .tuple_windows()
        .filter(|&((_, a), (_, b))| !(is_word(a) && is_word(b)))
        .map(|(_, (at, _))| at);
    [0].into_iter()
        .chain(breaks)
        .chain([text.len()])
        .tuple_windows()
        .map(|(start, end)| &text[start..end])
        .collect()
}

fn mutated(text: &str, rng: &mut Rng) -> String {
    let mut parts = if rng.u8(..3) == 0 { text.split_inclusive('\n').collect() } else { tokens(text) };
    let is_number = |part: &str| part.starts_with(|c: char| c.is_ascii_digit());
    for _ in 0..rng.usize(1..4) {
        let [at, other] = [(); 2].map(|()| rng.usize(..parts.len()));
        let like =
            |part: &&str| is_number(part) == is_number(parts[at]) && part.starts_with(char::is_alphanumeric);
        match rng.u8(..16) {
            0 if at > 0 => parts.truncate(at),
            1..3 if parts.len() > 1 => _ = parts.remove(at),
            3..5 => parts.insert(at, parts[other]),
            5 => parts.swap(at, other),
            6 => parts[at] = ODD_TOKENS[rng.usize(..ODD_TOKENS.len())],
            7 if rng.u8(..8) == 0 => _ = parts.splice(at..at, vec![parts[at]; 5_000]),
            7..11 => {
                let number = (at..parts.len()).find(|&index| is_number(parts[index])).unwrap_or(at);
                parts[number] = ODD_TOKENS[rng.usize(..10)];
            }
            _ => parts[at] = parts[other..].iter().copied().find(like).unwrap_or(parts[other]),
        }
    }
    parts.concat()
}

fn run(extension: &str, source: &Source) -> Result<(), InputError> {
    let mut settings = Settings { timeout: Some(Duration::from_millis(100)), ..Settings::default() };
    let small = Source::new("small", SMALL_TEST);
    let input = match extension {
        "map" => return Table::parse(source).map(drop),
        "cat" => {
            settings.model = Some(Model::parse("mutant", source.clone(), &[])?.into());
            &small
        }
        _ => source,
    };
    for report in check(input, &settings)? {
        let shown = text::report(input, &report) + &json::report(input.name(), &report);
        assert!(!shown.contains("internal error"), "{shown}");
    }
    Ok(())
}

fn samples() -> Vec<PathBuf> {
    let own =
        ["litmus", "models", "examples"].map(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    let roots = std::env::var_os("FENCELINE_SAMPLES")
        .map_or(own.into(), |paths| std::env::split_paths(&paths).collect_vec());
    let files = roots
        .into_iter()
        .flat_map(|root| WalkDir::new(root).sort_by_file_name())
        .map(|entry| entry.unwrap().into_path());
    files
        .filter(|path| {
            ["litmus", "test", "cat", "map", "ll", "mlir", "ptx"]
                .iter()
                .any(|known| path.extension().is_some_and(|own| own == *known))
        })
        .collect()
}

#[test]
fn mutated_inputs_never_panic() {
    let campaign = || {
        let (samples, mut failures) = (samples(), Vec::new());
        for seed in random::seeds(500) {
            let mut rng = Rng::with_seed(seed);
            let path = &samples[rng.usize(..samples.len())];
            let extension = path.extension().unwrap().to_str().unwrap();
            let source = Source::new("mutant", mutated(Source::open(path).unwrap().text(), &mut rng));
            let attempt = std::panic::catch_unwind(|| {
                run(extension, &source).inspect_err(|error| drop(text::error(error)))
            });
            if attempt.is_err() {
                let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mutant-{seed}.{extension}"));
                std::fs::write(&kept, source.text()).unwrap();
                println!("kept {}", kept.display());
                failures.push(kept);
            }
        }
        assert_eq!(failures, [] as [PathBuf; 0]);
    };
    std::thread::Builder::new().stack_size(64 << 20).spawn(campaign).unwrap().join().unwrap();
}
