//! A source execution of one program, in a form that fits every program of its shape.

use itertools::Itertools;

use super::events::OpenEvents;
use super::instance::Instance;
use super::symbolic::{Matrix, OpenProgram, Sight};
use crate::cat::OrderKind;
use crate::events::Kind;
use crate::relation::Relation;
use crate::replay::Execution;
use crate::sat::{Circuit, Lit};

/// A line of events in which each read sees the latest write to its location, whatever the locations are.
pub struct Schedule {
    /// The events, without the initial writes.
    line: Vec<usize>,
    /// Which events execute. It is absent if the line keeps program order: the guards then decide as it runs.
    executed: Option<Vec<bool>>,
    /// The pairs of each of the model's choices.
    orders: Vec<Relation>,
}

/// `preferred`, reordered as little as `edges` demand, unless they have a cycle.
fn sorted_by(edges: &Relation, preferred: &[usize]) -> Option<Vec<usize>> {
    let (mut rest, mut line) = (preferred.to_vec(), Vec::new());
    while !rest.is_empty() {
        let next = rest.iter().position(|&b| rest.iter().all(|&a| a == b || !edges.contains(a, b)))?;
        line.push(rest.remove(next));
    }
    Some(line)
}

fn order_of(size: usize, line: &[usize]) -> Relation {
    Relation::from_pairs(size, line.iter().copied().array_combinations().map(|[a, b]| (a, b)))
}

impl Schedule {
    /// Runs whole steps, one after another.
    pub fn interleaving(events: &OpenEvents, steps: &[usize]) -> Self {
        let of_step =
            |&step: &usize| events.all.iter().positions(move |own| own.step == step && !own.is_initial());
        let line = steps.iter().flat_map(of_step).collect_vec();
        let orders = vec![order_of(events.all.len(), &line); events.model.choices.len()];
        Self { line, executed: None, orders }
    }

    /// Generalises an execution of [`super::Program::source`].
    pub fn of(program: &OpenProgram, events: &OpenEvents, execution: &Execution) -> Self {
        let (size, steps) = (events.all.len(), program.steps.len());
        // An instruction's line is its step's number.
        let own = execution.events.iter().map(|event| {
            let step = event.line.checked_sub(1).filter(|_| event.thread.is_some())? as usize;
            events.all.iter().position(|own| own.step == step && own.kind() == event.kind)
        });
        let own = own.collect_vec();
        let lift = |pairs: &mut dyn Iterator<Item = (usize, usize)>| {
            Relation::from_pairs(size, pairs.filter_map(|(a, b)| own[a].zip(own[b])))
        };
        let reads = Relation::from_pairs(own.len(), execution.witness.reads_from.iter().copied());
        let coherence = execution.relation(events.model.coherence);
        let communication = lift(&mut reads.union(coherence).union(&reads.inverse().then(coherence)).pairs());
        let reads = lift(&mut reads.pairs());

        let among_steps = communication.pairs().map(|(a, b)| (events.all[a].step, events.all[b].step));
        let in_threads =
            (0..steps).tuple_windows().filter(|&(a, b)| program.steps[a].thread == program.steps[b].thread);
        let edges = Relation::from_pairs(steps, among_steps.chain(in_threads));
        let interleaving =
            sorted_by(&edges, &(0..steps).collect_vec()).map(|steps| Self::interleaving(events, &steps));
        let cell =
            |event| own.iter().position(|&own| own == Some(event)).and_then(|at| execution.events[at].cell());
        let keeps_reads = |schedule: &Self| {
            let mut reading =
                schedule.line.iter().enumerate().filter(|(_, read)| events.all[**read].kind() == Kind::Read);
            reading.all(|(at, &read)| {
                let is_source =
                    |&&write: &&usize| events.all[write].kind() == Kind::Write && cell(write) == cell(read);
                cell(read).is_none()
                    || schedule.line[..at].iter().rfind(is_source).copied() == reads.predecessors(read).next()
            })
        };
        let mut schedule = interleaving.filter(keeps_reads).unwrap_or_else(|| {
            let all = events.all.iter().positions(|event| !event.is_initial()).collect_vec();
            let ranked = sorted_by(&lift(&mut coherence.pairs()), &all).unwrap_or(all);
            let (unsourced, others): (Vec<usize>, Vec<usize>) = ranked
                .into_iter()
                .filter(|&event| reads.predecessors(event).next().is_none())
                .partition(|&event| events.all[event].kind() == Kind::Read);
            let with_readers =
                others.into_iter().flat_map(|write| [write].into_iter().chain(reads.successors(write)));
            let executed = (0..size).map(|event| own.contains(&Some(event))).collect();
            Self {
                line: unsourced.into_iter().chain(with_readers).collect(),
                executed: Some(executed),
                orders: Vec::new(),
            }
        });
        let orders = events.model.choices.iter().zip(&execution.witness.orders).map(|(choice, pairs)| {
            let pairs = lift(&mut pairs.iter().copied());
            let extended = sorted_by(&pairs, &schedule.line).filter(|_| choice.kind == OrderKind::Total);
            extended.map_or(pairs, |line| order_of(size, &line))
        });
        schedule.orders = orders.collect();
        schedule
    }

    /// Its orders, with the initial writes first.
    pub fn guesses(&self, events: &OpenEvents) -> Vec<Matrix> {
        let guess = |order: &Relation| {
            Matrix::from_fn(events.all.len(), |a, b| {
                let is_first = events.all[a].is_initial() && (a < b || !events.all[b].is_initial());
                (is_first || order.contains(a, b)).into()
            })
        };
        self.orders.iter().map(guess).collect()
    }

    /// What it does to an open program.
    pub fn run<'a>(
        &self,
        circuit: &mut Circuit,
        program: &OpenProgram,
        events: &OpenEvents<'a>,
    ) -> Instance<'a> {
        let steps = &program.steps;
        let mut executes = events.existence();
        let mut sights = vec![Sight::default(); steps.len()];
        // Whether the thread goes on to a step, given that it has executed the one before.
        let reaches = |circuit: &mut Circuit, sights: &[Sight], step: usize| {
            let before = step.checked_sub(1).filter(|&before| steps[before].thread == steps[step].thread)?;
            let is_expected = match steps[before].is_guarded {
                Lit::FALSE => Lit::TRUE,
                _ => sights[before].agrees(&steps[before].sight, circuit),
            };
            Some(circuit.or([!steps[before].is_guarded, is_expected]))
        };
        let mut runs = vec![Lit::TRUE; steps.len()];
        let mut written = Vec::new();
        for &event in &self.line {
            let step = events.all[event].step;
            runs[step] = match &self.executed {
                Some(executed) => executed[event].into(),
                None => reaches(circuit, &sights, step)
                    .map_or(Lit::TRUE, |lit| circuit.and([runs[step - 1], lit])),
            };
            executes[event] = runs[step];
            match events.all[event].kind() {
                Kind::Write => written.push(step),
                Kind::Read => {
                    let mut is_open = Lit::TRUE;
                    for &writer in written.iter().rev() {
                        let fits = circuit.and([runs[writer], program.same_location[(writer, step)]]);
                        sights[step].options.push((Some(writer), circuit.and([is_open, fits])));
                        is_open = circuit.and([is_open, !fits]);
                    }
                    sights[step].options.push((None, is_open));
                }
                _ => {}
            }
        }
        let reads_from = events.reads_from(circuit, program, |_, read| sights[read.step].clone());
        let mut instance = Instance::new(circuit, events, executes, &reads_from, &self.guesses(events));
        for step in (0..steps.len()).filter(|_| self.executed.is_some()) {
            let due =
                reaches(circuit, &sights, step).map_or(Lit::TRUE, |lit| circuit.and([runs[step - 1], lit]));
            instance.excuses.push(circuit.xor(due, runs[step]));
        }
        instance
    }
}
