//! All that can be known of a test's executions before the solver is asked.

use itertools::Itertools;

use super::bounds::{Bound, Bounds, Presence};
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
        let bounds = Bounds::new(question.model, presence(graph, &executes), initial, |base| match base {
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
        });
        let mut analysis = Self { bounds, domains, readers: Vec::new(), executes, reads_from };
        if question.shortcuts.contains(Shortcut::Symmetry)
            && break_symmetry(&mut analysis.bounds, question.test, graph, question.formulas)
        {
            analysis.update(false);
        }
        analysis.settle(question, graph)?;
        Ok(analysis)
    }

    fn settle(&mut self, question: &Question, graph: &EventGraph) -> Result<(), Stop> {
        let prunes = question.shortcuts.contains(Shortcut::Pruning);
        loop {
            while prunes && !self.is_contradictory() && self.bounds.prune(&mut self.reads_from) {
                self.update(false);
                question.deadline.check()?;
            }
            self.readers = self.find_readers(graph);
            if !question.shortcuts.contains(Shortcut::Domains) {
                return Ok(());
            }
            loop {
                self.domains.flow(graph, &self.readers, || forbids_thin_air(question.model, graph));
                question.deadline.check()?;
                if question.facts.is_empty() {
                    return Ok(());
                }
                if !self.domains.narrow(&graph.terms) {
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
            let presence_changed = executes != self.executes;
            if possible == self.reads_from && !presence_changed {
                return Ok(());
            }
            self.bounds.presence = presence(graph, &executes);
            (self.reads_from, self.executes) = (possible, executes);
            self.update(presence_changed);
        }
    }

    fn update(&mut self, afresh: bool) {
        self.bounds.update(afresh, |base, _| (base == Base::Rf).then(|| reads_from_bound(&self.reads_from)));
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

fn presence(graph: &EventGraph, executes: &[Option<bool>]) -> Presence {
    let [all, certain] =
        [true, false].map(|all| Relation::set(executes.len(), |event| all || executes[event] == Some(true)));
    Presence::new(graph.implies.union(&all.product(&certain)))
}

/// A read that has one possible source must take it.
fn reads_from_bound(may: &Relation) -> Bound {
    let sources = may.inverse();
    let only = (0..may.size()).filter_map(|read| Some((sources.successors(read).exactly_one().ok()?, read)));
    Bound::new(may.clone(), Relation::from_pairs(may.size(), only))
}
