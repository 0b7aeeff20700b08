//! Baselines and SARIF, through the command line.

use std::fs;
use std::path::Path;
use std::process::Command;

use fenceline::report::baseline::Signature;
use fenceline::source::Source;
use fenceline::verdict::{Finding, Property, Site};
use serde_json::Value;

const WRONG: &str = "global x\nthread a { st [x], 1 }\nthread b { ld r0, [x] }\nforbidden r0 == 1\n";

fn check(folder: &Path, arguments: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fenceline"));
    let output = command.current_dir(folder).arg("check").args(arguments.split(' ')).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_baseline_accepts_old_findings_wherever_they_move_and_no_new_ones() {
    let root = tempfile::tempdir().unwrap();
    let (root, inner) = (root.path(), root.path().join("tests"));
    fs::create_dir(&inner).unwrap();
    fs::write(inner.join("a.litmus"), WRONG).unwrap();
    fs::write(inner.join("b.litmus"), WRONG).unwrap();
    assert_eq!(check(root, "tests").0, 1);
    assert_eq!(check(root, "tests --baseline known.json").0, 2);
    assert_eq!(check(root, "tests/a.litmus --baseline known.json --update-baseline").0, 0);
    assert_eq!(check(root, "tests --baseline known.json").0, 1);
    assert_eq!(check(root, "tests/b.litmus --baseline known.json --update-baseline").0, 0);
    insta::assert_snapshot!(fs::read_to_string(root.join("known.json")).unwrap());

    fs::write(
        inner.join("a.litmus"),
        format!("// moved\n\n{}", WRONG.replace("forbidden ", "  forbidden  ")),
    )
    .unwrap();
    let (status, text) = check(&inner, ". --baseline ../known.json");
    assert!(status == 0 && text.contains("the baseline accepts 1 of the findings"), "{text}");
    fs::write(inner.join("a.litmus"), format!("{WRONG}forbidden r0 == 1\n")).unwrap();
    assert_eq!(check(root, "tests --baseline known.json").0, 1);

    fs::write(root.join("known.json"), r#"{"schema": 2, "accepted": {}}"#).unwrap();
    let (status, text) = check(root, "tests --baseline known.json --update-baseline");
    assert!(status == 2 && text.contains("schema 2"), "{text}");
}

#[test]
fn a_signature_ignores_the_compilers_numbering() {
    let site = Site { line: 1, action: "write".to_owned(), ..Site::default() };
    let finding = Finding::new(Property::Race, "data-race", "", vec![site]);
    let of = |line: &str| Signature::of(&Source::new("k.ll", line), &finding);
    assert_eq!(of("store i32 %12, ptr %arrayidx.3, !dbg !40"), of("  store i32 %7, ptr %9, !dbg !1234"));
    assert_ne!(of("store i32 %12, ptr %13"), of("store i64 %12, ptr %13"));
}

#[test]
fn sarif_holds_findings_warnings_and_errors() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("a [1].litmus"), format!("{WRONG}exists r1 == 0\n")).unwrap();
    fs::write(root.path().join("b.litmus"), "thread a {").unwrap();
    let (status, text) = check(root.path(), ". --format sarif");
    let mut document: Value = serde_json::Deserializer::from_str(&text).into_iter().next().unwrap().unwrap();
    document["runs"][0]["tool"]["driver"]["version"] = "any".into();
    assert_eq!(status, 2);
    insta::assert_snapshot!(format!("{document:#}"));
}
