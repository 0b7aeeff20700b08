//! All that can be known of a test's executions before the solver is asked.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::bounds::{Bound, Bounds, Presence, reads_from_bound};
use super::counters::{Counter, counters};
use super::domains::{Domains, Reader, forbids_thin_air};
use super::symmetry::break_symmetry;
use super::{Question, Shortcut};
use crate::cat::Base;
use crate::events::{EventGraph, Kind, fixed_relation};
use crate::limits::Stop;
use crate::relation::Relation;
use crate::term::Term;

/// Bounds on relations and on values, each narrowed by the other.
pub(super) struct Analysis<'m> {
    pub bounds: Bounds<'m>,
    pub domains: Domains,
    /// The reads in order, then the watched cells.
    pub readers: Vec<Reader>,
    /// For each event, whether it is known to execute, or known not to.
    pub executes: Vec<Option<bool>>,
    /// Pairs of events of which the second is to execute if the first does, though the program does not say so.
    pub requires: Vec<(usize, usize)>,
    /// The counters whose sums the solver is to be told.
    pub counters: Vec<Counter>,
    /// The pairs that reads-from may hold.
    reads_from: Relation,
}

impl<'m> Analysis<'m> {
    pub fn new(question: &Question<'_, 'm>, graph: &EventGraph) -> Result<Self, Stop> {
        let (size, events) = (graph.events.len(), &graph.events);
        let mut domains = Domains::new(&graph.terms, question.facts);
        let executes = known_guards(graph, &mut domains);
        let reads_from = Relation::from_fn(size, |write, read| {
            (events[write].kind, events[read].kind) == (Kind::Write, Kind::Read)
                && events[write].cell() == events[read].cell()
        });
        let reads_from = reads_from.difference(&graph.exclusive);
        let initial = Relation::set(size, |event| events[event].thread.is_none());
        let bounds = Bounds::within(
            question.model,
            Presence::new(with_certain(&graph.implies, &executes)),
            initial,
            question.deadline,
            |base| match base {
                Base::Rf => reads_from_bound(&reads_from),
                Base::Po => Bound::exact(
                    fixed_relation(question.test, events, base)
                        .expect("it is fixed")
                        .difference(&graph.exclusive),
                ),
                _ => fixed_relation(question.test, events, base).map(Bound::exact).unwrap_or_else(|| {
                    let edges = || graph.edges.iter().filter(|edge| edge.0 == base).map(|edge| edge.1);
                    let pairs = |holds: fn(Term) -> bool| {
                        Relation::from_pairs(
                            size,
                            edges().filter(|edge| holds(edge.condition)).map(|edge| (edge.from, edge.to)),
                        )
                    };
                    Bound::new(
                        pairs(|condition| condition != Term::FALSE),
                        pairs(|condition| condition == Term::TRUE),
                    )
                }),
            },
        )?;
        let candidates =
            if question.shortcuts.contains(Shortcut::Counting) { counters(graph) } else { Vec::new() };
        let unpruned = (!candidates.is_empty()).then(|| (bounds.clone(), reads_from.clone()));
        let (readers, requires, counters) = Default::default();
        let mut analysis = Self { bounds, domains, readers, executes, requires, counters, reads_from };
        if question.shortcuts.contains(Shortcut::Symmetry) {
            analysis.requires = break_symmetry(&mut analysis.bounds, question.test, graph, question.formulas);
            analysis.update(false)?;
        }
        analysis.settle(question, graph)?;
        for (counter, (bounds, reads_from)) in candidates.into_iter().zip(unpruned.iter().cycle()) {
            if counter.is_open(&analysis.reads_from) && counter.is_chain(graph, bounds, reads_from)? {
                analysis.counters.push(counter);
            }
        }
        Ok(analysis)
    }

    fn settle(&mut self, question: &Question, graph: &EventGraph) -> Result<(), Stop> {
        let prunes = question.shortcuts.contains(Shortcut::Pruning);
        loop {
            while prunes && !self.is_contradictory() && self.bounds.prune(&mut self.reads_from)? {
                self.update(false)?;
            }
            self.readers = self.find_readers(graph);
            if !question.shortcuts.contains(Shortcut::Domains) {
                return Ok(());
            }
            loop {
                self.domains.flow(graph, &self.readers, || forbids_thin_air(question.model, graph));
                question.deadline.check()?;
                if question.facts.is_empty() && !prunes {
                    return Ok(());
                }
                if !self.domains.narrow(graph) {
                    break;
                }
            }
            let executes = known_guards(graph, &mut self.domains).into_iter().zip(&self.executes);
            let executes = executes.map(|(new, &old)| old.or(new)).collect_vec();
            let possible = self.reads_from.pairs().filter(|&(write, read)| {
                executes[write] != Some(false)
                    && self.domains.can_take(&graph.terms, graph.values[read], graph.values[write])
            });
            let possible = Relation::from_pairs(self.reads_from.size(), possible);
            let is_same = possible == self.reads_from && executes == self.executes;
            (self.reads_from, self.executes) = (possible, executes);
            let presence = self.presence(graph);
            let presence_changed = presence != self.bounds.presence;
            if is_same && !presence_changed {
                return Ok(());
            }
            self.bounds.presence = presence;
            self.update(presence_changed)?;
        }
    }

    /// Adds to what is known of the events that execute together: a guard's conjuncts may be settled by
    /// the domains, and a read that has one source left needs it.
    fn presence(&mut self, graph: &EventGraph) -> Presence {
        if self.executes.iter().all(|&executes| executes == Some(true)) {
            return Presence::default();
        }
        let size = graph.events.len();
        let open = graph
            .guards
            .iter()
            .unique()
            .map(|&guard| (guard, self.domains.open_conjuncts(&graph.terms, guard)));
        let open: FxHashMap<Term, Vec<Term>> = open.collect();
        let implies = Relation::from_fn(size, |a, b| {
            let is_implied = |term| open[&graph.guards[a]].binary_search(term).is_ok();
            self.bounds.presence.implies(a, b)
                || graph.events[a].thread == graph.events[b].thread
                    && open[&graph.guards[b]].iter().all(is_implied)
        });
        let needs = reads_from_bound(&self.reads_from)
            .must()
            .inverse()
            .union(&Relation::from_pairs(size, self.requires.iter().copied()));
        Presence::new(with_certain(&implies.union(&needs), &self.executes).closure())
    }

    fn update(&mut self, afresh: bool) -> Result<(), Stop> {
        self.bounds.update_reads(afresh, &self.reads_from)
    }

    /// Whether it is plain that there is no execution.
    pub fn is_contradictory(&self) -> bool {
        self.bounds
            .conflicts
            .pairs()
            .any(|(a, b)| [a, b].iter().all(|&event| self.executes[event] == Some(true)))
    }

    fn find_readers(&self, graph: &EventGraph) -> Vec<Reader> {
        let events = || graph.events.iter().enumerate();
        let sources = self.reads_from.inverse();
        let reads = events().filter(|(_, event)| event.kind == Kind::Read).map(|(read, _)| Reader {
            value: graph.values[read],
            event: Some(read),
            sources: sources.successors(read).collect(),
        });
        let coherence = self.bounds.of(self.bounds.model.coherence).must();
        let can_be_last =
            |write| !coherence.successors(write).any(|later| self.bounds.presence.implies(write, later));
        let finals = graph.finals.iter().map(|&(cell, value)| {
            let writes =
                events().filter(|(_, event)| event.kind == Kind::Write && event.cell() == Some(cell));
            Reader {
                value,
                event: None,
                sources: writes.map(|(write, _)| write).filter(|&write| can_be_last(write)).collect(),
            }
        });
        reads.chain(finals).collect()
    }
}

fn known_guards(graph: &EventGraph, domains: &mut Domains) -> Vec<Option<bool>> {
    graph
        .guards
        .iter()
        .map(|&guard| if guard == Term::TRUE { Some(true) } else { domains.truth(&graph.terms, guard) })
        .collect()
}

/// `implies`, and from every event to those that are known to execute.
fn with_certain(implies: &Relation, executes: &[Option<bool>]) -> Relation {
    let [all, certain] =
        [true, false].map(|all| Relation::set(executes.len(), |event| all || executes[event] == Some(true)));
    implies.union(&all.product(&certain))
}
