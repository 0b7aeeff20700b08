//! `--certificate`, `--emit-cnf` and `verify`.

use std::fs;
use std::path::Path;

use fenceline::certificate::{Certificate, Refusal};
use serde_json::{Value, json};

use crate::mapping::run;

/// Claims of every kind, as the first release wrote them. Every later one must accept this file unchanged.
const STORED: &str = include_str!("../certificates/version-1.json");

const MESSAGE: &str = "\
test message
global x, y
thread a { st [x], 1; st.release.gpu [y], 1 }
thread b { ld.acquire.gpu flag, [y]; ld data, [x]; assert flag <= data }
forbidden flag == 1 && data == 0
allowed flag == 0 && data == 1
";

#[test]
fn a_certificate_of_the_first_version_is_accepted() {
    let (status, output) =
        run(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/certificates"), "verify version-1.json");
    assert_eq!(status, 0, "{output}");
    // The bundled models may move on from the stored ones.
    let lasting: Vec<&str> = output.lines().filter(|line| !line.contains("warning")).collect();
    insta::assert_snapshot!(lasting.join("\n"));
    assert!(Certificate::from_text(&STORED.replace('\n', "\r\n")).is_ok());
}

#[test]
fn each_command_writes_a_certificate_that_verifies() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("message.litmus"), MESSAGE).unwrap();
    let commands = [
        ("check message.litmus", 0, 4),
        ("check message.litmus --model hsa --skip-check GdoCons --property race", 0, 1),
        ("mapping scoped-cpp-to-ptx --bound 3", 0, 1),
        ("mapping scoped-cpp-to-ptx-abi --shape RxWx|RxUx", 1, 3),
        ("compare ptx ptx-6.0 --bound 2", 0, 4),
        ("compare sc ptx --only race", 1, 2),
        ("compare tso tso", 0, 1),
    ];
    for (command, status, claims) in commands {
        assert_eq!(run(folder, &format!("{command} --certificate proof.json")).0, status, "{command}");
        let (status, output) = run(folder, "verify proof.json");
        assert_eq!((status, output.matches("  verified: ").count()), (0, claims), "{command}\n{output}");
        assert_eq!(output.contains("differs from"), command.contains("--skip-check"), "{command}\n{output}");
    }
    assert_eq!(run(folder, "check message.litmus --certificate nowhere/proof.json").0, 2);
}

#[test]
fn any_damage_is_refused() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let mut bytes = STORED.as_bytes().to_vec();
        let at = std::iter::repeat_with(|| rng.usize(..bytes.len()))
            .find(|&at| bytes[at].is_ascii_alphanumeric())
            .unwrap();
        match rng.u8(..3) {
            0 => bytes.truncate(at),
            1 => _ = bytes.remove(at),
            _ => bytes[at] ^= 1,
        }
        assert!(Certificate::from_text(&String::from_utf8(bytes).unwrap()).is_err(), "at {at}");
    }
    let newer = STORED.replacen("\"version\": 1", "\"version\": 2", 1);
    assert_eq!(Certificate::from_text(&newer).unwrap_err(), Refusal::Newer(2));
    assert_eq!(Certificate::from_text("[1]").unwrap_err(), Refusal::Foreign);
}

#[test]
fn false_evidence_is_refused_even_with_a_right_checksum() {
    let content = serde_json::from_str::<Value>(STORED).unwrap()["content"].take();
    let claims = content["claims"].as_array().unwrap();
    let first = |kind: &str| claims.iter().position(|claim| claim["claim"] == kind).unwrap();
    let (witnessed, refuted, cleared) =
        (first("reachable"), first("unreachable"), first("no-counterexample"));
    let last_shape =
        claims[cleared]["shapes"].as_array().unwrap().iter().rfind(|shape| !shape[1].is_null()).unwrap();
    let edits = [
        (format!("/claims/{witnessed}/witness/values/1/0"), json!(1)),
        (format!("/claims/{witnessed}/witness/reads_from"), json!([[99, 0]])),
        (format!("/claims/{witnessed}/witness/cells/0/0"), json!(99)),
        (format!("/claims/{witnessed}/about/question"), json!({ "condition": 0 })),
        (format!("/claims/{witnessed}/about/question"), json!({ "condition": 9 })),
        (format!("/claims/{witnessed}/about/model"), json!(99)),
        (
            format!("/claims/{witnessed}"),
            json!({ "claim": "unreachable", "about": claims[witnessed]["about"], "refutations": [] }),
        ),
        (format!("/claims/{refuted}/refutations/0/varisat"), last_shape[1]["varisat"].clone()),
        (format!("/claims/{refuted}/refutations/0/cnf"), json!("AAAA")),
        (format!("/claims/{cleared}/bound"), json!(4)),
        (format!("/claims/{cleared}/shapes/0/0"), json!("R R R R")),
        (format!("/claims/{}/models/0", first("equal")), json!(0)),
        ("/models/0/nodes/1".to_owned(), json!({ "closure": 1 })),
    ];
    let refusals = edits.map(|(pointer, value)| {
        let mut content = content.clone();
        *content.pointer_mut(&pointer).expect(&pointer) = value;
        let text = serde_json::from_value::<Certificate>(content).unwrap().to_text().unwrap();
        format!("{pointer}\n    {}", Certificate::from_text(&text).unwrap().verify().expect_err(&pointer))
    });
    insta::assert_snapshot!(refusals.join("\n"));
}

#[test]
fn an_exported_formula_has_a_solution_exactly_if_there_is_a_witness() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("message.litmus"), MESSAGE).unwrap();
    assert_eq!(run(folder, "check message.litmus --emit-cnf cnf").0, 0);
    assert_eq!(run(folder, "mapping scoped-cpp-to-ptx --shape WW|RR --emit-cnf cnf").0, 0);
    let files = [
        ("message.condition1.1", false),
        ("message.condition2.1", true),
        ("message.race.1", true),
        ("message.assert.1", false),
        ("scoped-rc11-to-ptx-outcome.WW-RR", false),
    ];
    for (name, is_solvable) in files {
        let mut solver = varisat::Solver::new();
        solver.add_dimacs_cnf(fs::File::open(folder.join(format!("cnf/{name}.cnf"))).expect(name)).unwrap();
        assert_eq!(solver.solve().unwrap(), is_solvable, "{name}");
    }
    assert_eq!(fs::read_dir(folder.join("cnf")).unwrap().count(), files.len());
}
