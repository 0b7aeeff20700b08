//! Forbids cycles, by vertex elimination within each strongly connected component.
//!
//! Eliminating an event joins each edge into it with each edge out of it, so a cycle shrinks to a loop
//! (Rankooh and Rintanen, "Propositional Encodings of Acyclicity and Reachability by Using Vertex
//! Elimination", AAAI 2022).

use petgraph::algo::TarjanScc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::relations::{Derivations, Relations, Side, implied_by};
use crate::cat::RelId;
use crate::limits::Stop;
use crate::relation::Relation;
use crate::sat::{Circuit, Lit};

/// The strongly connected components of a relation, each after those that it leads to.
pub(super) fn components(edges: &Relation) -> Vec<Vec<usize>> {
    let mut graph = DiGraph::<(), ()>::with_capacity(edges.size(), edges.count());
    (0..edges.size()).for_each(|_| _ = graph.add_node(()));
    edges.pairs().for_each(|(a, b)| _ = graph.add_edge(NodeIndex::new(a), NodeIndex::new(b), ()));
    let mut found = Vec::new();
    TarjanScc::new().run(&graph, |members| found.push(members.iter().map(|member| member.index()).collect()));
    found
}

/// Forbids every cycle of executed events along `edges`. `literal` must be true of each edge that holds.
pub(super) fn forbid_cycles(
    circuit: &mut Circuit,
    executes: &[Lit],
    edges: &Relation,
    mut literal: impl FnMut(&mut Circuit, usize, usize) -> Lit,
) -> Result<(), Stop> {
    let mut left = edges.intersection(&edges.closure().inverse());
    if left.is_empty() {
        return Ok(());
    }
    let mut ways: FxHashMap<(usize, usize), Derivations> = FxHashMap::default();
    for (a, b) in left.clone().pairs() {
        let lit = literal(circuit, a, b);
        if a == b {
            circuit.clause([!executes[a], !lit]);
            left.remove(a, a);
        } else {
            ways.insert((a, b), smallvec![[lit, Lit::TRUE, Lit::TRUE]]);
        }
    }
    let mut back = left.inverse();
    let mut remaining: Vec<usize> =
        (0..left.size()).filter(|&a| left.successors(a).next().is_some()).collect();
    while let Some((index, &event)) = remaining
        .iter()
        .enumerate()
        .min_by_key(|&(_, &event)| left.successors(event).count() * back.successors(event).count())
    {
        remaining.swap_remove(index);
        let [sources, targets]: [SmallVec<[usize; 16]>; 2] =
            [&back, &left].map(|side| side.successors(event).collect());
        let is_passable = !sources.is_empty() && !targets.is_empty();
        let mut take = |a, b| {
            left.remove(a, b);
            back.remove(b, a);
            let derivations = ways.remove(&(a, b)).filter(|_| is_passable);
            implied_by(circuit, derivations.unwrap_or_default())
        };
        let entering: SmallVec<[(usize, Lit); 16]> = sources.iter().map(|&a| (a, take(a, event))).collect();
        let leaving: SmallVec<[(usize, Lit); 16]> = targets.iter().map(|&b| (b, take(event, b))).collect();
        for (&(a, enters), &(b, leaves)) in itertools::iproduct!(&entering, &leaving) {
            if enters == Lit::FALSE || leaves == Lit::FALSE || enters == !leaves {
                continue;
            }
            if a == b {
                circuit.clause([!executes[a], !enters, !executes[event], !leaves]);
            } else {
                ways.entry((a, b)).or_default().push([enters, executes[event], leaves]);
                left.insert(a, b);
                back.insert(b, a);
            }
        }
        circuit.check_limits()?;
    }
    Ok(())
}

impl Relations<'_> {
    /// Forbids every cycle of a node.
    pub fn forbid_cycles(&mut self, circuit: &mut Circuit, node: RelId) -> Result<(), Stop> {
        let (edges, executes) = (self.bounds.presence.steps(self.bounds.of(node)), self.executes.clone());
        forbid_cycles(circuit, &executes, &edges, |circuit, a, b| self.pair(circuit, node, a, b, Side::Over))
    }
}
