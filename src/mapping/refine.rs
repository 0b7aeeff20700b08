//! Searches the programs of one shape.
//!
//! The formula holds a program and an execution of its lowering. The litmus engine then looks for what would
//! make that no counterexample: a race of the source, or a source execution with the same outcome. Each that
//! it finds is denied for all programs of the shape at once, until the formula has no solution.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::events::OpenEvents;
use super::instance::{Instance, races};
use super::mimic::mimic;
use super::schedule::Schedule;
use super::search::{Fault, Prepared};
use super::symbolic::{Matrix, OpenProgram};
use super::{Program, Shape};
use crate::decide::{self, Goal, Search};
use crate::encode::{Relations, Side};
use crate::events::{Kind, Layout};
use crate::isa::{Order, Scope};
use crate::limits::Stop;
use crate::sat::{Assignment, Circuit, Lit};

/// The formula of one shape.
pub struct Refinement<'a> {
    prepared: &'a Prepared<'a>,
    circuit: Circuit,
    program: OpenProgram,
    source: OpenEvents<'a>,
    /// The source's reads-from in the outcome.
    reads_from: Matrix,
    refuted: FxHashSet<Program>,
}

impl<'a> Refinement<'a> {
    pub fn new(prepared: &'a Prepared<'a>, shape: &Shape, mut circuit: Circuit) -> Result<Self, Stop> {
        let problem = prepared.problem;
        let program = OpenProgram::new(&mut circuit, shape, problem.rows, prepared.levels);
        if let Some(required) = &problem.required_rows {
            let picks = program.steps.iter().flat_map(|step| &step.rows);
            circuit.clause(picks.filter(|(row, _)| required.contains(row)).map(|&(_, lit)| lit));
        }
        if problem.one_sc_scope {
            program.unify_sc_scopes(&mut circuit, problem.rows);
        }
        let source =
            OpenEvents::new(&mut circuit, &program, problem.rows, &prepared.source_slots, problem.source);
        let reads_from =
            source.reads_from(&mut circuit, &program, |_, read| program.steps[read.step].sight.clone());
        let mut this = Self { prepared, circuit, program, source, reads_from, refuted: FxHashSet::default() };
        if !this.circuit.is_contradictory() {
            let guesses = this.encode_target()?;
            this.deny_outcome(&guesses);
        }
        Ok(this)
    }

    /// Requires a target execution with the outcome, and returns the source's orders that are most like its own.
    fn encode_target(&mut self) -> Result<Vec<Matrix>, Stop> {
        let Self { prepared, circuit, program, source, .. } = self;
        let problem = prepared.problem;
        let target = OpenEvents::new(circuit, program, problem.rows, &prepared.target_slots, problem.target);
        let reads_from = target.reads_from(circuit, program, |circuit, read| match read.is_principal() {
            true => program.steps[read.step].sight.clone(),
            false => program.any_sight(circuit, read.step),
        });
        let mut relations = target.relations(target.existence(), &reads_from, None);
        relations.choose(circuit)?;
        relations.require_axioms(circuit)?;
        for overwritten in overwritten_finals(circuit, program, &target, &mut relations, Side::Over) {
            circuit.clause([!overwritten]);
        }
        if problem.fault == Fault::Race {
            let races = races(circuit, &mut relations, Side::Under);
            circuit.clause(races);
        }
        Ok(mimic(circuit, program, source, &target, &mut relations))
    }

    /// Denies that the source has the fault too, in the execution that has the outcome's reads and these orders.
    fn deny_outcome(&mut self, guesses: &[Matrix]) {
        let Self { circuit, program, source, .. } = self;
        let mut instance = Instance::new(circuit, source, source.existence(), &self.reads_from, guesses);
        if self.prepared.problem.fault == Fault::Race {
            return instance.deny_races(circuit);
        }
        let other_finals = overwritten_finals(circuit, program, source, &mut instance.relations, Side::Under);
        instance.deny(circuit, other_finals);
    }

    /// Whether there is a counterexample.
    pub fn is_solvable(&mut self) -> Result<bool, Stop> {
        Ok(self.solve_assuming(&[])?.is_some())
    }

    /// A counterexample that is known to exist, as plain as it can be made.
    pub fn plainest(&mut self) -> Result<Program, Stop> {
        let wishes = self.wishes();
        let lost = || Stop::BadWitness("a counterexample was not found again".to_owned());
        let mut solution = self.solve_assuming(&[])?.ok_or_else(lost)?;
        let mut granted = Vec::new();
        for wish in wishes {
            granted.push(wish);
            if !solution.holds(wish) {
                match self.solve_assuming(&granted)? {
                    Some(plainer) => solution = plainer,
                    None => _ = granted.pop(),
                }
            }
        }
        Ok(self.program.decode(&solution))
    }

    /// What makes a program easy to read, most important first: no guards, weak orders, and one wide scope.
    fn wishes(&mut self) -> Vec<Lit> {
        let (rows, Self { circuit, program, .. }) = (self.prepared.problem.rows, self);
        let steps = 0..program.steps.len();
        let mut wishes = program.steps.iter().map(|step| !step.is_guarded).collect_vec();
        let widest = rows.iter().map(|row| row.source.scope).max();
        let mut wish = |is_plain: &dyn Fn(&super::Row) -> bool| {
            wishes.extend(steps.clone().map(|step| program.takes(circuit, step, |row| is_plain(&rows[row]))));
        };
        wish(&|row| row.source.action != super::Action::FailedCas);
        wish(&|row| matches!(row.source.order, Order::Weak | Order::Relaxed));
        wish(&|row| row.source.order != Order::SeqCst);
        wish(&|row| row.source.order != Order::AcqRel);
        wish(&|row| Some(row.source.scope) == widest);
        wish(&|row| rows.iter().find(|first| first.source == row.source) == Some(row));
        // Most readers expect threads of one device, each in a block of its own.
        for (scope, is_shared) in
            [(Scope::Device, true), (Scope::Warp, false), (Scope::Cluster, false), (Scope::Block, false)]
        {
            let share = &program.shares[scope as usize];
            wishes.extend(
                program
                    .steps
                    .iter()
                    .map(|step| step.thread)
                    .dedup()
                    .array_combinations()
                    .map(|[a, b]| if is_shared { share[(a, b)] } else { !share[(a, b)] }),
            );
        }
        wishes.into_iter().filter(|&wish| wish != Lit::TRUE && wish != Lit::FALSE).unique().collect()
    }

    fn solve_assuming(&mut self, assumptions: &[Lit]) -> Result<Option<Assignment>, Stop> {
        let problem = self.prepared.problem;
        let options = decide::Options { deadline: problem.deadline, ..decide::Options::default() };
        while let Some(solution) = self.circuit.solve(assumptions)? {
            let candidate = self.program.decode(&solution);
            let test = candidate.source(problem.rows);
            let layout = Layout::new(&test);
            let mut search = Search::new(&layout, problem.source, &options);
            let outcome = Goal { formula: Some((&test.conditions[0].formula, true)), ..Goal::FINISHED };
            if let Some(racy) =
                problem.needs_race_freedom().then(|| search.find_race()).transpose()?.flatten()
            {
                let schedule = Schedule::of(&self.program, &self.source, &racy);
                schedule.run(&mut self.circuit, &self.program, &self.source).deny_races(&mut self.circuit);
            } else if let Some(alike) =
                (problem.fault == Fault::Outcome).then(|| search.find(outcome)).transpose()?.flatten()
            {
                self.deny_outcome(&Schedule::of(&self.program, &self.source, &alike).guesses(&self.source));
            } else {
                return Ok(Some(solution));
            }
            if !self.refuted.insert(candidate) {
                return Err(Stop::BadWitness("a refuted program came back".to_owned()));
            }
        }
        Ok(None)
    }
}

/// For each way in which a final write of the outcome may have a successor in coherence order, a literal.
fn overwritten_finals(
    circuit: &mut Circuit,
    program: &OpenProgram,
    events: &OpenEvents,
    relations: &mut Relations,
    side: Side,
) -> Vec<Lit> {
    let coherence = events.model.coherence;
    let pairs =
        relations.bounds.of(coherence).may.pairs().filter(|&(a, _)| events.all[a].kind() == Kind::Write);
    let pairs = pairs.filter(|&(a, _)| !events.all[a].is_initial()).collect_vec();
    let overwritten = pairs.into_iter().map(|(a, b)| {
        let follows = relations.pair(circuit, coherence, a, b, side);
        circuit.and([program.steps[events.all[a].step].is_final, relations.executes[b], follows])
    });
    overwritten.collect()
}
