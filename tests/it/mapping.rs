//! `mapping` and `compare`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use fenceline::cat::{self, Model};
use fenceline::decide::{self, State};
use fenceline::isa::{Order, Scope};
use fenceline::litmus::{Observed, Test};
use fenceline::mapping::{self, Action, Fault, Letter, Operation, Problem, Program, Row, Shape, Step, Table};
use fenceline::source::Source;
use fenceline::verdict::{Property, Verdict};
use itertools::{Itertools, iproduct};

use crate::random::seeds;

/// The exit status and all the output of a command, whose arguments hold no spaces.
pub fn run(folder: &Path, arguments: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fenceline"));
    let output = command.current_dir(folder).args(arguments.split(' ')).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn random_row(rng: &mut Rng, letter: Letter) -> Row {
    use Order::*;
    let operation = |rng: &mut Rng, action| {
        let orders: &[Order] = match action {
            Action::Load => &[Weak, Relaxed, Acquire, SeqCst],
            Action::Store => &[Weak, Relaxed, Release, SeqCst],
            Action::FailedCas => &[Relaxed, Acquire],
            Action::Rmw => &[Relaxed, Acquire, Release, AcqRel, SeqCst],
            Action::Fence => &[Acquire, Release, AcqRel, SeqCst],
        };
        let scope = if rng.u8(..4) == 0 { Scope::Block } else { Scope::System };
        Operation::new(action, *rng.choice(orders).unwrap(), scope)
    };
    let (action, targets): (_, &[&[Action]]) = match letter {
        Letter::R if rng.u8(..5) == 0 => (Action::FailedCas, &[&[Action::FailedCas], &[Action::Load]]),
        Letter::R => (Action::Load, &[&[Action::Load], &[Action::Load], &[Action::Load, Action::Load]]),
        Letter::W => (Action::Store, &[&[Action::Store], &[Action::Store], &[Action::Rmw]]),
        Letter::U => {
            (Action::Rmw, &[&[Action::Rmw], &[Action::Load, Action::Rmw], &[Action::Load, Action::Store]])
        }
        Letter::F => (Action::Fence, &[&[], &[Action::Fence]]),
    };
    let source = operation(rng, action);
    let lower = |rng: &mut Rng, own| if own == action && rng.bool() { source } else { operation(rng, own) };
    let mut target = rng.choice(targets).unwrap().iter().map(|&own| lower(rng, own)).collect_vec();
    while rng.u8(..4) == 0 {
        target.insert(rng.usize(..=target.len()), operation(rng, Action::Fence));
    }
    Row::new(source, target)
}

/// Every program of a shape. Only a guarded read is given something to see, and every location is watched.
fn programs(shape: &Shape, rows: &[Row]) -> Vec<Program> {
    let operations = shape.operations().collect_vec();
    let options = operations.iter().enumerate().map(|(index, &(thread, letter))| {
        let rows = rows.iter().positions(move |row| Letter::of(row.source.action) == letter).collect_vec();
        let locations = if letter == Letter::F { vec![None] } else { (0..=index).map(Some).collect() };
        let can_guard = letter.reads() && operations.get(index + 1).is_some_and(|next| next.0 == thread);
        let writers = operations.iter().positions(|(_, own)| own.writes()).map(Some).chain([None]);
        let guards =
            writers.filter(|_| can_guard).map(|sees| (true, sees)).chain([(false, None)]).collect_vec();
        let step = |(row, location, (is_guarded, sees))| Step {
            thread,
            row,
            location,
            sees,
            is_guarded,
            is_final: letter.writes(),
        };
        iproduct!(rows, locations, guards).map(step).collect_vec()
    });
    let is_canonical = |steps: &Vec<Step>| {
        let is_own = |step: &Step| {
            step.location.into_iter().chain(step.sees).all(|other| steps[other].location == step.location)
        };
        steps.iter().all(is_own)
    };
    let blocks = (0..shape.threads()).map(|thread| 0..=thread).multi_cartesian_product();
    let blocks = blocks.filter(|blocks| blocks.iter().all(|&first| blocks[first] == first));
    let placements = blocks.map(|blocks| {
        Program::place(blocks.len(), |scope, a, b| {
            scope == Scope::System || scope >= Scope::Block && blocks[a] == blocks[b]
        })
    });
    iproduct!(options.multi_cartesian_product().filter(is_canonical), placements.collect_vec())
        .map(|(steps, placements)| Program { placements, steps })
        .collect()
}

fn is_counterexample(problem: &Problem, program: &Program) -> bool {
    let source = program.source(problem.rows);
    let target = program.target(&source, problem.rows);
    let is_racy = |test: &Test, model: &Model| {
        let results = decide::check(test, model, &decide::Options::only(Property::Race)).outcome.results;
        results[&Property::Race] == Verdict::Fails
    };
    let states = |test: &Test, model: &Model| -> BTreeSet<State> {
        let options = decide::Options { list_states: true, ..decide::Options::only(Property::Assert) };
        decide::check(test, model, &options).states.unwrap().unwrap()
    };
    // The value that each guard waits for. Registers are watched in the order of their reads.
    let writes = |step: &&Step| problem.rows[step.row].source.action.writes();
    let value = |writer: usize| {
        program.steps[..=writer]
            .iter()
            .filter(writes)
            .filter(|step| step.location == program.steps[writer].location)
            .count()
    };
    let reads = program.steps.iter().filter(|step| problem.rows[step.row].source.action.reads());
    let guards = reads.enumerate().filter(|(_, step)| step.is_guarded).collect_vec();
    assert!(
        guards.iter().all(|&(watch, _)| matches!(source.watches[watch].observed, Observed::Register(..)))
    );
    let passes =
        |state: &State| guards.iter().all(|&(watch, step)| state[watch] == step.sees.map_or(0, value) as u64);
    match problem.fault {
        Fault::Race => is_racy(&target, problem.target) && !is_racy(&source, problem.source),
        Fault::Outcome if problem.races_are_undefined && is_racy(&source, problem.source) => false,
        Fault::Outcome => {
            states(&target, problem.target).difference(&states(&source, problem.source)).any(passes)
        }
    }
}

#[test]
fn the_search_agrees_with_plain_enumeration() {
    const MODELS: [&str; 7] = ["scoped-rc11", "scoped-rc20", "ptx", "ptx-6.0", "hsa", "amdgpu", "sc"];
    let shapes = Shape::up_to(5).filter(|shape| {
        let count = |is_kind: fn(Letter) -> bool| shape.operations().filter(|&(_, own)| is_kind(own)).count();
        (2..=3).contains(&shape.threads()) && count(Letter::writes) > 0 && count(|own| own != Letter::F) <= 4
    });
    let (shapes, mut verdicts) = (shapes.collect_vec(), Vec::new());
    for seed in seeds(40) {
        let rng = &mut Rng::with_seed(seed);
        let (shape, rows, programs) = std::iter::repeat_with(|| {
            let shape = rng.choice(&shapes).unwrap();
            let letters = shape.operations().map(|(_, letter)| letter).unique().collect_vec();
            let extra = rng.choice(letters.clone());
            let rows = letters.into_iter().chain(extra).map(|letter| random_row(rng, letter)).collect_vec();
            (shape, programs(shape, &rows), rows)
        })
        .find_map(|(shape, programs, rows)| (programs.len() <= 250).then_some((shape, rows, programs)))
        .unwrap();
        let [source, target] = [(); 2].map(|()| cat::bundled(rng.choice(MODELS).unwrap()).unwrap().model());
        let fault = if rng.u8(..5) == 0 { Fault::Race } else { Fault::Outcome };
        let problem =
            Problem { fault, races_are_undefined: rng.bool(), ..Problem::new(&rows, &source, &target) };
        let case = format!(
            "seed {seed}: {fault}, {} to {}, {shape}\n{}",
            source.name,
            target.name,
            rows.iter().join("\n")
        );
        let is_found = problem.search([shape.clone()]).expect(&case).is_some();
        let expected = programs.iter().any(|program| is_counterexample(&problem, program));
        // A race that a thread can have only by leaving at a guard belongs to a smaller shape.
        let is_smaller =
            || fault == Fault::Race && problem.search(Shape::up_to(shape.events() - 1)).unwrap().is_some();
        assert!(is_found == expected || expected && is_smaller(), "found {is_found}, {case}");
        verdicts.push(is_found);
    }
    assert!(verdicts.contains(&true) && verdicts.contains(&false));
}

const LOST_RELEASE: &str = "\
\"Stores lose their release\"
source scoped-rc11
target ptx
scopes device

load.weak     -> load.weak
store.weak    -> store.weak
load.acquire  -> load.acquire   // or, by a fence:
               | load.relaxed; fence.acquire
store.release -> store.relaxed
";

#[test]
fn a_counterexample_is_a_pair_of_tests_that_check_accepts() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("lost.map"), LOST_RELEASE).unwrap();
    let (status, report) = run(folder, "mapping lost.map --save found");
    assert_eq!(status, 1);
    insta::assert_snapshot!(report);
    assert_eq!(run(folder, "check found").0, 0);
    assert_eq!(run(folder, "check found/target.litmus --model sc").0, 1);
    assert_eq!(run(folder, "mapping lost.map --bound 2").0, 0);
    assert_eq!(run(folder, "mapping lost.map --timeout 0").0, 3);
    assert!(run(folder, "mapping lost.map --row 9").1.contains("fence.acquire.gpu"));

    fs::write(
        folder.join("lost.map"),
        format!("\u{feff}{}", LOST_RELEASE.replace('\n', "\r\n").replace("  ", "\t")),
    )
    .unwrap();
    assert_eq!(run(folder, "mapping lost.map"), (status, report));
}

#[test]
fn a_table_replaces_the_rows_of_the_one_that_it_extends() {
    let text =
        "extends scoped-cpp-to-hsa\ntarget amdgpu\nload.seq_cst.cluster -> fence.seq_cst; load.acquire";
    let (table, base) = (
        Table::parse(&Source::new("t", text)).unwrap(),
        mapping::bundled("scoped-cpp-to-hsa").unwrap().table(),
    );
    assert_eq!(
        (&*table.source, &*table.target, table.rows.len()),
        ("scoped-rc11", "amdgpu", base.rows.len())
    );
    let row = table.row_for(Operation::new(Action::Load, Order::SeqCst, Scope::Cluster)).unwrap();
    assert_eq!(row.to_string(), "load.seq_cst.cluster -> fence.seq_cst.device; load.acquire.device");
}

#[test]
fn faulty_tables_are_refused_with_their_place() {
    let rows = [
        "",
        "load.relaxed -> load.relaxed",
        "load.acquired.block -> load.acquire",
        "lod.weak -> load.weak",
        "load.relaxed.gpu -> load.relaxed",
        "load -> load.weak",
        "load.weak -> load.relaxed",
        "load.weak => load.weak",
        "store.weak -> nothing",
        "load.weak -> rmw.relaxed.block",
        "rmw.relaxed.block -> store.relaxed; load.relaxed",
        "fence.acquire.block -> load.acquire",
        "fence.weak -> nothing",
        "source sc",
        "extends mine",
    ];
    let error = |row: &str| {
        Table::parse(&Source::new("t.map", format!("source hsa\ntarget ptx\n{row}"))).unwrap_err()
    };
    insta::assert_snapshot!(rows.map(|row| format!("{row}\n    {}", error(row))).join("\n"));
}

#[test]
fn models_are_separated_or_shown_equal() {
    let folder = tempfile::tempdir().unwrap();
    let models = [
        ("union", "acyclic po | rf | co | fr\nempty rmw & (fr ; co)"),
        ("closure", "empty (rf^-1 ; co ; co) & rmw\nirreflexive ((fr | rf)+ | co | po)+"),
        ("external", "acyclic po | rfe | co | fr\nacyclic po | rf\nempty rmw & (fr ; co)"),
        ("torn", "acyclic po | rf | co | fr"),
        ("recursive", "let rec hb = po | rf | co | fr | hb ; hb\nirreflexive hb"),
    ];
    models
        .iter()
        .for_each(|(name, text)| fs::write(folder.path().join(format!("{name}.cat")), text).unwrap());
    let commands = [
        ("union.cat closure.cat", 0),
        ("union.cat external.cat --bound 3", 0),
        ("torn.cat union.cat", 1),
        ("torn.cat union.cat --one-way --bound 3", 0),
        ("torn.cat recursive.cat --bound 3", 0),
        ("sc ptx --only race", 1),
        ("sc tso --only race", 2),
    ];
    let outputs = commands.map(|(command, expected)| {
        let (status, output) = run(folder.path(), &format!("compare {command}"));
        assert_eq!(status, expected, "{command}\n{output}");
        assert_eq!(output.contains("any size"), command.contains("closure"), "{command}\n{output}");
        output
    });
    insta::assert_snapshot!(outputs.join("\n"));
}

#[test]
fn no_two_bundled_models_are_called_equal() {
    for [first, second] in ["ptx", "ptx-7.5", "scoped-rc11", "scoped-rc20"].into_iter().array_combinations() {
        let [first, second] = [first, second].map(|name| cat::bundled(name).unwrap().model());
        assert!(!first.is_provably_equal(&second));
    }
}
