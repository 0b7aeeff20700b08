//! Times the litmus engine on one core, through the library.
//!
//! - `cargo bench --bench litmus` times the families in `benches/families`, in which `$N` counts the repeated threads.
//! - `cargo bench --bench litmus -- --ablate` times each again without each shortcut.
//! - `cargo bench --bench litmus -- --corpus DIR` times all the tests in a folder as one batch.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Parser;
use enumset::EnumSet;
use fenceline::cat;
use fenceline::check::{Settings, check};
use fenceline::encode::Shortcut;
use fenceline::source::Source;
use fenceline::verdict::Property;
use itertools::Itertools;
use walkdir::WalkDir;

#[derive(Parser)]
struct Arguments {
    /// Only the families whose name contains this
    #[arg(default_value = "")]
    family: String,
    /// The numbers of threads
    #[arg(long, value_delimiter = ',', default_value = "4,8,16,32,64")]
    threads: Vec<usize>,
    /// The seconds after which a family grows no further
    #[arg(long, default_value_t = 20)]
    timeout: u64,
    /// Time each family without each shortcut too
    #[arg(long)]
    ablate: bool,
    /// Time the tests of a folder in place of the families
    #[arg(long)]
    corpus: Option<PathBuf>,
    /// A bundled model
    #[arg(long)]
    model: Option<String>,
    /// The properties to decide
    #[arg(long, value_delimiter = ',', default_value = "condition,race,assert")]
    property: Vec<Property>,
    /// List every final state
    #[arg(long)]
    states: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = WalkDir::new(folder).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "litmus")).collect()
}

/// The time that some tests take, unless one is left unknown. No test may contradict its expectations.
fn time(sources: impl IntoIterator<Item = Source>, settings: &Settings) -> Option<Duration> {
    let start = Instant::now();
    for source in sources {
        for report in check(&source, settings).unwrap() {
            let fault = report.outcome().findings.iter().find(|finding| report.is_fault(finding));
            assert_eq!(fault, None, "{}", source.name());
            if report.is_incomplete() {
                return None;
            }
        }
    }
    Some(start.elapsed())
}

fn main() {
    let arguments = Arguments::parse();
    let mut settings = Settings {
        model: arguments.model.map(|name| cat::bundled(&name).expect("no such model").model()),
        timeout: Some(Duration::from_secs(arguments.timeout)),
        ..Settings::default()
    };
    (settings.litmus.properties, settings.litmus.list_states) = (arguments.property, arguments.states);
    if let Some(folder) = arguments.corpus {
        let tests = files(&folder);
        let runs = (0..10).map(|_| time(tests.iter().map(|path| Source::open(path).unwrap()), &settings));
        return println!(
            "{} tests: best of 10, {:.1?}",
            tests.len(),
            runs.min().flatten().expect("a test is unknown")
        );
    }
    println!("| family | {} |", arguments.threads.iter().join(" | "));
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/families");
    for path in files(&folder) {
        let (name, text) =
            (path.file_stem().unwrap().to_string_lossy(), std::fs::read_to_string(&path).unwrap());
        let ablations = EnumSet::<Shortcut>::all().iter().filter(|_| arguments.ablate).map(Some);
        for without in [None].into_iter().chain(ablations).filter(|_| name.contains(&arguments.family)) {
            settings.litmus.shortcuts = !without.into_iter().collect::<EnumSet<Shortcut>>();
            let sources = arguments
                .threads
                .iter()
                .map(|count| Source::new(&*name, text.replace("$N", &count.to_string())));
            let times =
                sources.map_while(|source| time([source], &settings)).map(|time| format!("{time:.1?}"));
            let label = without.map(|shortcut| format!(" without {shortcut}")).unwrap_or_default();
            println!(
                "| {name}{label} | {} |",
                times
                    .collect_vec()
                    .into_iter()
                    .pad_using(arguments.threads.len(), |_| "-".into())
                    .join(" | ")
            );
        }
    }
}
