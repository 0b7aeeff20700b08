//! The tests in `litmus/`: each meets its expectations, and together they need every axiom.

use std::path::Path;

use fenceline::cat::{self, Model};
use fenceline::decide::{self, Options};
use fenceline::litmus::{self, Test};
use fenceline::source::Source;
use fenceline::verdict::{Outcome, Property, Verdict};
use itertools::Itertools;
use walkdir::WalkDir;

/// Every test of the folder, with its text.
pub fn tests() -> Vec<(Source, Test)> {
    tests_in("litmus")
}

/// Every test of another of the project's folders.
pub fn tests_in(folder: &str) -> Vec<(Source, Test)> {
    let folder = WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).sort_by_file_name();
    let files = folder.into_iter().map(|entry| entry.unwrap().into_path());
    let read = |source: Source| {
        let test = litmus::parse(&source).unwrap_or_else(|error| panic!("{error}"));
        (source, test)
    };
    let is_test = |file: &std::path::PathBuf| file.extension().is_some_and(|extension| extension == "litmus");
    files.filter(is_test).map(|file| read(Source::open(&file).unwrap())).collect()
}

/// Decides what a test states, and nothing else.
fn stated(test: &Test, model: &Model) -> Outcome {
    let condition = test.conditions.first().map(|_| Property::Condition);
    let properties = test.expectations.iter().map(|&(property, _)| property).chain(condition).collect();
    decide::check(test, model, &Options { properties, ..Options::default() }).outcome
}

fn surprises(outcome: &Outcome) -> Vec<&String> {
    let failed = outcome.findings.iter().filter(|finding| finding.class == decide::FAILED_EXPECTATION);
    failed.map(|finding| &finding.message).collect()
}

#[test]
fn every_test_meets_its_expectations() {
    let tests = tests();
    assert!(tests.len() >= 80);
    for (source, test) in tests {
        let name = source.name();
        let expects =
            test.conditions.iter().any(|condition| condition.expected) || !test.expectations.is_empty();
        assert!(expects && source.text().starts_with("//"), "{name} needs a comment and an expectation");
        let outcome = stated(&test, &cat::bundled(&test.model).unwrap().model());
        assert_eq!(surprises(&outcome), [""; 0], "{name}");
        assert_eq!(outcome.warnings, [""; 0], "{name}");
        let is_decided = |verdict: &Verdict| !matches!(verdict, Verdict::Unknown(_));
        assert!(outcome.results.values().all(is_decided), "{name}: {:?}", outcome.results);
    }
}

#[test]
fn the_folder_passes_as_a_suite_under_the_default_properties() {
    let (status, out, _) = crate::cli::run(Path::new(env!("CARGO_MANIFEST_DIR")), &["check", "litmus"], b"");
    assert_eq!(status, 0, "{out}");
}

#[test]
fn every_axiom_changes_a_verdict_or_is_said_to_be_redundant() {
    let tests = tests();
    let mut wrong = Vec::new();
    for name in ["ptx", "hsa", "amdgpu"] {
        let bundled = cat::bundled(name).unwrap();
        let model = bundled.model();
        for axiom in model.axioms.iter().map(|axiom| &axiom.name).unique() {
            let weaker = model.without_checks(std::slice::from_ref(axiom)).unwrap();
            let mut own = tests.iter().filter(|(_, test)| test.model == name);
            let is_needed = own.any(|(_, test)| !surprises(&stated(test, &weaker)).is_empty());
            let paragraph = bundled.text.split("\n\n").find(|text| {
                text.contains(&format!("as {axiom}\n")) || text.ends_with(&format!("as {axiom}"))
            });
            if is_needed == paragraph.is_some_and(|text| text.contains("Redundant")) {
                wrong.push(format!("{axiom} of {name} (needed: {is_needed})"));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}
