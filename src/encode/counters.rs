//! Sums for counters: cells that only atomic additions of constants write.
//!
//! Where the model makes each addition read its predecessor in coherence order, a counter's value is the
//! sum of the additions before it. A solver would need a case for every order to see that, so it is told.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::bounds::{Bounds, Presence};
use super::{Encoding, Side};
use crate::cat::{Base, Node as Operator, RelId};
use crate::events::{Cell, EventGraph, Kind};
use crate::limits::Stop;
use crate::relation::Relation;
use crate::sat::Lit;
use crate::term::{BinaryOp, Node, Term, Terms, Width, mask};

/// With fewer additions the solver needs no help.
const MIN_ADDITIONS: usize = 3;
/// The most gates that the sums of one counter may take.
const MAX_GATES: usize = 300_000;

#[derive(Clone, Copy)]
struct Addition {
    read: usize,
    write: usize,
    amount: u64,
}

pub(super) struct Counter {
    cell: Cell,
    initial: usize,
    additions: Vec<Addition>,
}

/// The cells that look like counters.
pub(super) fn counters(graph: &EventGraph) -> Vec<Counter> {
    let read_of: BTreeMap<usize, usize> =
        graph.edges.iter().filter(|edge| edge.0 == Base::Rmw).map(|(_, edge)| (edge.to, edge.from)).collect();
    let events = || graph.events.iter().enumerate();
    let counter = |(initial, cell): (usize, Cell)| {
        let writes = events().filter(|(_, event)| {
            event.thread.is_some() && event.kind == Kind::Write && event.cell() == Some(cell)
        });
        let additions = writes.map(|(write, _)| {
            let read = *read_of.get(&write)?;
            let amount =
                offset(&graph.terms, graph.values[write], graph.values[read], cell.bytes as Width * 8)?;
            (graph.guards[read] == graph.guards[write]).then_some(Addition { read, write, amount })
        });
        let additions: Vec<Addition> = additions.collect::<Option<_>>()?;
        (additions.len() >= MIN_ADDITIONS).then_some(Counter { cell, initial, additions })
    };
    events()
        .filter_map(|(index, event)| Some((index, event.cell().filter(|_| event.thread.is_none())?)))
        .filter_map(counter)
        .collect()
}

/// The constant by which the low `width` bits of `term` exceed `base`.
fn offset(terms: &Terms, term: Term, base: Term, width: Width) -> Option<u64> {
    match terms.node(term) {
        _ if terms.width(term) < width => None,
        _ if term == base => Some(0),
        Node::Resize(inner) | Node::SignExtend(inner) => offset(terms, inner, base, width),
        Node::Binary(op, a, b) => match (op, terms.node(a), terms.as_const(b)?) {
            (BinaryOp::Add, _, amount) => Some(offset(terms, a, base, width)?.wrapping_add(amount)),
            (BinaryOp::And, _, bits) if !bits & mask(width) == 0 => offset(terms, a, base, width),
            (BinaryOp::AShr, Node::Binary(BinaryOp::Shl, inner, up), down)
                if up == b && down <= u64::from(terms.width(term) - width) =>
            {
                offset(terms, inner, base, width)
            }
            _ => None,
        },
        _ => None,
    }
}

impl Counter {
    /// Whether the bounds leave open which addition reads from which.
    pub fn is_open(&self, reads_from: &Relation) -> bool {
        self.additions.iter().any(|addition| reads_from.predecessors(addition.read).nth(1).is_some())
    }

    /// Whether the axioms make the additions a chain. It supposes that coherence orders the threads one
    /// way, then the other, and sees whether that leaves each addition only its predecessor to read.
    pub fn is_chain(&self, graph: &EventGraph, bounds: &Bounds, reads_from: &Relation) -> Result<bool, Stop> {
        let size = bounds.size();
        let own = Relation::set(size, |event| {
            self.additions.iter().any(|addition| [addition.read, addition.write].contains(&event))
        });
        let presence =
            Presence::new(graph.implies.union(&Relation::set(size, |_| true).product(&own)).closure());
        let backwards = self
            .additions
            .iter()
            .copied()
            .sorted_by_key(|addition| Reverse(graph.events[addition.write].thread));
        for order in [self.additions.clone(), backwards.collect()] {
            let (mut bounds, mut reads_from) = (bounds.clone(), reads_from.clone());
            let writes = std::iter::once(self.initial)
                .chain(order.iter().map(|addition| addition.write))
                .collect_vec();
            let later = Relation::from_pairs(size, writes.iter().copied().tuple_windows()).closure();
            bounds.presence = presence.clone();
            bounds.known.iter_mut().for_each(|known| known.forbidden = later.inverse());
            bounds.update(true, |_| None)?;
            while bounds.conflicts.is_empty() && bounds.prune(&mut reads_from)? {
                bounds.update_reads(false, &reads_from)?;
            }
            let is_linked = order
                .iter()
                .zip(&writes)
                .all(|(addition, &before)| reads_from.predecessors(addition.read).eq([before]));
            if !is_linked
                || !bounds.conflicts.is_empty()
                || !later.is_subset(bounds.of(bounds.model.coherence).must())
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Encoding<'_> {
    /// Adds what follows from a counter's being a chain.
    pub(super) fn encode_counter(&mut self, graph: &EventGraph, counter: &Counter) {
        let executes =
            counter.additions.iter().map(|addition| self.relations.executes[addition.write]).collect_vec();
        let budget = self.circuit.size().0 + MAX_GATES;
        for &(_, value) in graph.finals.iter().filter(|&&(cell, _)| cell == counter.cell) {
            self.require_sum(graph, counter, &executes, Lit::FALSE, value, budget);
        }
        if self.circuit.is_contradictory() {
            return;
        }
        let (coherence, deferred) = (self.relations.bounds.model.coherence, self.relations.deferred.take());
        let mut precedes = |a: &Addition, b: &Addition| {
            self.relations.witnessed(&mut self.circuit, coherence, a.write, b.write)
        };
        let earlier = counter
            .additions
            .iter()
            .map(|b| counter.additions.iter().map(|a| precedes(a, b)).collect_vec())
            .collect_vec();
        self.relations.deferred = deferred;
        for ((addition, earlier), &executes) in counter.additions.iter().zip(&earlier).zip(&executes) {
            self.require_sum(graph, counter, earlier, !executes, graph.values[addition.read], budget);
        }
        self.follow_chain(counter, &earlier);
    }

    /// Makes `value` the initial value plus the additions that `counted` selects, unless `unless` is true
    /// or that takes more variables than `budget`.
    fn require_sum(
        &mut self,
        graph: &EventGraph,
        counter: &Counter,
        counted: &[Lit],
        unless: Lit,
        value: Term,
        budget: usize,
    ) {
        let (initial, bits) = (graph.values[counter.initial], mask(graph.terms.width(value)));
        let mut sums = BTreeMap::from([(
            graph.terms.as_const(initial).expect("initial values are constants"),
            Lit::TRUE,
        )]);
        for (addition, &is_counted) in counter.additions.iter().zip(counted) {
            if self.circuit.size().0 + sums.len() * 2 > budget {
                return;
            }
            let of = |sum: u64| sums.get(&(sum & bits)).copied().unwrap_or(Lit::FALSE);
            let reached = sums.keys().flat_map(|&sum| [sum, sum.wrapping_add(addition.amount) & bits]);
            let next = reached.map(|sum| {
                (sum, self.circuit.select(is_counted, of(sum.wrapping_sub(addition.amount)), of(sum)))
            });
            sums = next.filter(|&(_, lit)| lit != Lit::FALSE).collect();
        }
        self.circuit.clause(sums.values().copied());
        for (sum, lit) in sums {
            let equal = self.equals(graph, value, sum);
            self.circuit.clause([unless, !lit, equal]);
        }
    }

    /// A closure that steps from each addition to the one that reads it, as a release sequence does, leads
    /// from each to all the later ones.
    fn follow_chain(&mut self, counter: &Counter, earlier: &[Vec<Lit>]) {
        let Self { circuit, relations, .. } = self;
        let model = relations.bounds.model;
        let Some(reads_from) = model.find(Base::Rf) else { return };
        let pairs = || {
            itertools::iproduct!(counter.additions.iter().enumerate(), counter.additions.iter().enumerate())
        };
        for closure in (0..model.size()).map(RelId::from) {
            let Operator::Closure(step) = model.node(closure) else { continue };
            // A literal is shared only by pairs that are equivalent.
            let follows = pairs().all(|((_, a), (_, b))| {
                relations.pair(circuit, step, a.write, b.write, Side::Over)
                    == relations.leaf(reads_from, a.write, b.read)
            });
            for ((first, a), (second, b)) in pairs().filter(|_| follows) {
                let leads = relations.pair(circuit, closure, a.write, b.write, Side::Over);
                circuit.clause([!earlier[second][first], leads]);
            }
        }
    }
}
