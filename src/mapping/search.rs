//! Looks for the smallest program that a lowering breaks.

use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use strum::EnumCount;

use super::refine::Refinement;
use super::slots::Slots;
use super::{Letter, Program, Row, Shape};
use crate::cat::{Base, Model};
use crate::decide::{self, Decision};
use crate::isa::Scope;
use crate::limits::{Deadline, Stop};
use crate::litmus::{Quantifier, Test};
use crate::sat::Circuit;
use crate::verdict::{Property, Verdict};

/// What the target must not have unless the source has it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Fault {
    /// An outcome: the values read, and the final memory.
    Outcome,
    /// A race.
    Race,
}

/// What is called for each shape, from any thread.
pub type PerShape<'a, T> = Arc<dyn Fn(&Shape) -> T + Send + Sync + 'a>;

/// The question whether some program has a fault only once it is lowered.
#[derive(Clone)]
pub struct Problem<'a> {
    /// The operations that programs are made of, and how each may be lowered.
    pub rows: &'a [Row],
    /// The model of the programs.
    pub source: &'a Model,
    /// The model of their lowerings.
    pub target: &'a Model,
    /// What to look for.
    pub fault: Fault,
    /// Whether a program that the source model calls racy is undefined, and so no counterexample.
    pub races_are_undefined: bool,
    /// If given, only programs that use one of these rows count.
    pub required_rows: Option<Vec<usize>>,
    /// Whether only programs count whose sequentially consistent operations all have one scope.
    pub one_sc_scope: bool,
    /// When to give up.
    pub deadline: Deadline,
    /// Makes each shape's formula, with its solver, unless the usual one will do.
    pub new_circuit: PerShape<'a, Option<Circuit>>,
    /// Is told of each shape that has no counterexample.
    pub on_cleared: PerShape<'a, ()>,
}

/// A program that has the fault only once it is lowered. The litmus engine has confirmed both tests.
#[derive(Clone, Debug)]
pub struct Counterexample {
    /// Its shape.
    pub shape: Shape,
    /// The program, which expects what the source model says of it.
    pub source: Test,
    /// Its lowering, which expects what the target model says of it.
    pub target: Test,
    /// The index of the row that lowers each operation, thread by thread.
    pub rows: Vec<usize>,
    /// What the target has and the source lacks.
    pub fault: Fault,
}

/// What all shapes of a problem share.
pub(super) struct Prepared<'a> {
    pub problem: &'a Problem<'a>,
    pub source_slots: Slots,
    pub target_slots: Slots,
    /// The scopes that an operation or a model names.
    pub levels: [bool; Scope::COUNT],
}

impl<'a> Problem<'a> {
    /// Asks whether a race-free program gains an outcome.
    pub fn new(rows: &'a [Row], source: &'a Model, target: &'a Model) -> Self {
        Self {
            rows,
            source,
            target,
            fault: Fault::Outcome,
            races_are_undefined: true,
            required_rows: None,
            one_sc_scope: false,
            deadline: Deadline::default(),
            new_circuit: Arc::new(|_| None),
            on_cleared: Arc::new(|_| ()),
        }
    }

    pub(super) fn needs_race_freedom(&self) -> bool {
        (self.races_are_undefined || self.fault == Fault::Race) && self.source.defines_races()
    }

    /// The counterexample of the first shape that has one. Shapes of one size are searched in parallel.
    pub fn search(&self, shapes: impl IntoIterator<Item = Shape>) -> Result<Option<Counterexample>, Stop> {
        let prepared = self.prepare()?;
        for (_, shapes) in &shapes.into_iter().filter(|shape| self.admits(shape)).chunk_by(Shape::events) {
            let shapes = shapes.collect_vec();
            // Small blocks keep the threads near the front, where the likely shapes are.
            let mut found = shapes.chunks(64).map(|block| {
                block.par_iter().with_max_len(1).find_map_first(|shape| prepared.search(shape).transpose())
            });
            if let Some(found) = found.find_map(|found| found) {
                return found.map(Some);
            }
        }
        Ok(None)
    }

    /// Whether the rows can make a program of a shape.
    pub fn admits(&self, shape: &Shape) -> bool {
        let letter = |row: usize| Letter::of(self.rows[row].source.action);
        let uses = |row: usize| shape.operations().any(|(_, own)| own == letter(row));
        shape.operations().all(|(_, own)| (0..self.rows.len()).any(|row| letter(row) == own))
            && self.required_rows.as_ref().is_none_or(|rows| rows.iter().any(|&row| uses(row)))
    }

    fn prepare(&self) -> Result<Prepared<'_>, Stop> {
        if let Some((row, flaw)) = self.rows.iter().find_map(|row| Some((row, row.flaw()?))) {
            return Err(Stop::Unsupported(format!("`{row}`: {flaw}")));
        }
        let mut levels = [false; Scope::COUNT];
        for operation in self.rows.iter().flat_map(|row| row.target.iter().chain([&row.source])) {
            levels[operation.scope as usize] = true;
        }
        let named = [Base::SameWarp, Base::SameBlock, Base::SameCluster, Base::SameDevice];
        for (base, scope) in named.into_iter().zip([Scope::Warp, Scope::Block, Scope::Cluster, Scope::Device])
        {
            levels[scope as usize] |=
                [self.source, self.target].iter().any(|model| model.find(base).is_some());
        }
        let (source_slots, target_slots) = (Slots::of_sources(self.rows), Slots::of_targets(self.rows));
        Ok(Prepared { problem: self, source_slots, target_slots, levels })
    }

    /// The tests of a program, each expecting what makes it a counterexample.
    pub fn tests(&self, program: &Program) -> [Test; 2] {
        let mut source = program.source(self.rows);
        let mut target = program.target(&source, self.rows);
        for (test, model, name) in
            [(&mut source, self.source, "source"), (&mut target, self.target, "target")]
        {
            (test.name, test.model) = (name.to_owned(), model.name.clone());
            test.conditions[0].expected = true;
            if self.fault == Fault::Race {
                (test.conditions, test.watches) = Default::default();
            }
        }
        source.conditions.iter_mut().for_each(|condition| condition.quantifier = Quantifier::NotExists);
        source.expectations.extend(self.needs_race_freedom().then_some((Property::Race, true)));
        target.expectations.extend((self.fault == Fault::Race).then_some((Property::Race, false)));
        [source, target]
    }

    /// Has the litmus engine check whether a test meets all its expectations.
    pub fn meets_expectations(&self, test: &Test, model: &Model) -> Result<bool, Stop> {
        let conditions = test.conditions.first().map(|_| (Property::Condition, true));
        for (property, holds) in conditions.into_iter().chain(test.expectations.iter().copied()) {
            let options = decide::Options { deadline: self.deadline, ..decide::Options::only(property) };
            let Decision { outcome, .. } = decide::check(test, model, &options);
            match &outcome.results[&property] {
                Verdict::Unknown(reason) => {
                    return self.deadline.check().and(Err(Stop::Unsupported(reason.clone())));
                }
                verdict if *verdict != Verdict::of(holds) => return Ok(false),
                _ => {}
            }
        }
        Ok(true)
    }

    fn confirm(&self, test: &Test, model: &Model) -> Result<(), Stop> {
        let wrong = || Stop::BadWitness(format!("the {} test is not as found", test.name));
        self.meets_expectations(test, model)?.then_some(()).ok_or_else(wrong)
    }
}

impl Prepared<'_> {
    fn search(&self, shape: &Shape) -> Result<Option<Counterexample>, Stop> {
        let problem = self.problem;
        let circuit = (problem.new_circuit)(shape);
        let is_watched = circuit.is_some();
        let circuit = circuit.unwrap_or_else(|| Circuit::new(problem.deadline));
        let mut refinement = Refinement::new(self, shape, circuit)?;
        if !refinement.is_solvable()? {
            (problem.on_cleared)(shape);
            return Ok(None);
        }
        if is_watched {
            // Whoever watches the formula would take a wish that fails for a refutation of the shape.
            refinement = Refinement::new(self, shape, Circuit::new(problem.deadline))?;
        }
        let program = refinement.plainest()?;
        let [source, target] = problem.tests(&program);
        problem.confirm(&source, problem.source)?;
        problem.confirm(&target, problem.target)?;
        let rows = program.steps.iter().map(|step| step.row).collect();
        Ok(Some(Counterexample { shape: shape.clone(), source, target, rows, fault: problem.fault }))
    }
}
