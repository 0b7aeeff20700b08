//! Searches the programs of one shape.
//!
//! The formula holds a program and an execution of its lowering. The litmus engine then looks for what would
//! make that no counterexample: a race of the source, or a source execution with the same outcome. Each that
//! it finds is denied for all programs of the shape at once, until the formula has no solution.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::events::OpenEvents;
use super::instance::{Instance, choices, races};
use super::schedule::Schedule;
use super::search::{Fault, Prepared};
use super::symbolic::{Matrix, OpenProgram};
use super::{Program, Shape};
use crate::cat::{Model, OrderKind};
use crate::decide::{self, Goal, Search};
use crate::encode::{Relations, Side};
use crate::events::{Kind, Layout};
use crate::isa::Order;
use crate::limits::Stop;
use crate::replay::Execution;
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

    /// Finds a counterexample, as plain as it can be made.
    pub fn solve(&mut self) -> Result<Option<Program>, Stop> {
        let Some(mut solution) = self.solve_assuming(&[])? else { return Ok(None) };
        let mut granted = Vec::new();
        for wish in self.wishes() {
            granted.push(wish);
            // A gate that is newer than the solution reads as false there, and so is asked for.
            if !solution.holds(wish) || !wish.is_positive() {
                match self.solve_assuming(&granted)? {
                    Some(plainer) => solution = plainer,
                    None => _ = granted.pop(),
                }
            }
        }
        Ok(Some(self.program.decode(&solution)))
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
        for share in &program.shares {
            wishes.extend(
                program
                    .steps
                    .iter()
                    .map(|step| step.thread)
                    .dedup()
                    .array_combinations()
                    .map(|[a, b]| share[(a, b)]),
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
                problem.needs_race_freedom().then(|| find_race(&mut search)).transpose()?.flatten()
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

fn find_race(search: &mut Search) -> Result<Option<Execution>, Stop> {
    let model: &Model = search.model;
    search.deepen(0, |search, depth| {
        let mut query = search.query(depth, Goal::FINISHED)?;
        let flags = model.flags.iter().positions(|flag| flag.is_race);
        let wanted = flags.flat_map(|flag| query.encoding.pairs_of(query.flag(flag))).collect_vec();
        query.next(Some(&wanted))
    })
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

/// Guesses the source's orders from the target's: an order of the same name where there is one, else writes
/// in coherence order, each followed by its readers.
fn mimic(
    circuit: &mut Circuit,
    program: &OpenProgram,
    source: &OpenEvents,
    target: &OpenEvents,
    relations: &mut Relations,
) -> Vec<Matrix> {
    let counterpart = |event: usize| {
        let event = &source.all[event];
        let is_like = |own: &super::events::OpenEvent| own.step == event.step && own.kind() == event.kind();
        target.principal(event.step, event.kind()).or_else(|| target.all.iter().position(is_like))
    };
    let mut lifted = |circuit: &mut Circuit, node, a, b| match counterpart(a).zip(counterpart(b)) {
        Some((a, b)) => relations.witnessed(circuit, node, a, b),
        None => Lit::FALSE,
    };
    let size = source.all.len();
    let is_write = |event: usize| source.all[event].is_principal() && source.all[event].kind() == Kind::Write;
    let mut writes = Matrix::from_fn(size, |_, _| Lit::FALSE);
    for [a, b] in (0..size).filter(|&event| is_write(event)).array_combinations() {
        let [forth, back] = [(a, b), (b, a)].map(|(a, b)| lifted(circuit, target.model.coherence, a, b));
        let may_lead = circuit.and([!back, !program.steps[source.all[a].step].is_final]);
        writes[(a, b)] = circuit.or([forth, may_lead]);
        writes[(b, a)] = !writes[(a, b)];
    }
    // The write that an access is, or sees.
    let anchors = |event: usize| match source.all[event].kind() {
        Kind::Write => vec![(Some(event), Lit::TRUE)],
        Kind::Read => {
            let options = program.steps[source.all[event].step].sight.options.iter();
            options
                .map(|&(writer, lit)| (writer.and_then(|step| source.principal(step, Kind::Write)), lit))
                .collect()
        }
        _ => vec![(None, Lit::TRUE)],
    };
    let any_reads = Matrix::from_fn(size, |a, b| {
        (source.all[a].kind() == Kind::Write && source.all[b].kind() == Kind::Read).into()
    });
    let ranges = source.relations(source.existence(), &any_reads, None).bounds;
    let guesses = source.model.choices.iter().map(|choice| {
        let namesake =
            choices(target.model).find(|(_, _, own)| own.name == choice.name).map(|(node, ..)| node);
        let is_initial = |event: usize| source.all[event].is_initial();
        let mut guess = Matrix::from_fn(size, |a, b| (is_initial(a) && (a < b || !is_initial(b))).into());
        for [a, b] in (0..size).filter(|&event| !is_initial(event)).array_combinations() {
            let over = &ranges.of(choice.over).may;
            let node = namesake.or((is_write(a) && is_write(b)).then_some(target.model.coherence));
            (guess[(a, b)], guess[(b, a)]) = if !over.contains(a, b) && !over.contains(b, a) {
                (Lit::TRUE, Lit::FALSE)
            } else if choice.kind == OrderKind::Partial {
                [(a, b), (b, a)]
                    .map(|(a, b)| node.map_or(Lit::FALSE, |node| lifted(circuit, node, a, b)))
                    .into()
            } else if let Some(node) = namesake.filter(|_| !is_write(a) || !is_write(b)) {
                let back = lifted(circuit, node, b, a);
                (!back, back)
            } else {
                let ways =
                    anchors(a).into_iter().cartesian_product(anchors(b)).map(|((x, sees_x), (y, sees_y))| {
                        let leads = match x.zip(y) {
                            _ if x == y => (!is_write(b)).into(),
                            Some(pair) => writes[pair],
                            None => x.is_none().into(),
                        };
                        circuit.and([sees_x, sees_y, leads])
                    });
                let ways = ways.collect_vec();
                let forth = circuit.or(ways);
                (forth, !forth)
            };
        }
        guess
    });
    guesses.collect()
}
