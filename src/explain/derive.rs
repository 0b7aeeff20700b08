//! Finds the shortest derivation of a pair in one execution, by walking the model's graph.

use std::rc::Rc;

use petgraph::algo::astar;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use super::shape::{Shape, Shapes};
use super::trail::{Fact, Link, Trail};
use crate::cat::{Axiom, Base, Node, RelId, Test};
use crate::relation::Relation;
use crate::replay::Execution;

/// The length of a derivation: [`STEP`] for each primitive link. Passing a recursive definition adds 1,
/// so that a shortest derivation never rests on itself.
type Length = u32;
const STEP: Length = 64;
const DETOUR: Length = 16 * STEP;
const ENDLESS: Length = Length::MAX;
/// The most nodes that one derivation may visit. Past it, links are left folded.
const MAX_VISITS: usize = 20_000;

/// Derives pairs of one execution.
pub struct Deriver<'a> {
    shapes: &'a Shapes<'a>,
    execution: &'a Execution,
    lengths: FxHashMap<(RelId, usize, usize), Length>,
    recursive: FxHashMap<(RelId, usize, usize), Length>,
    graphs: FxHashMap<RelId, Rc<DiGraph<(), Length>>>,
    visits: usize,
    /// Pairs of primitives and choices to go round, if there is a way.
    avoided: &'a [Fact],
}

impl<'a> Deriver<'a> {
    /// Settles the lengths of recursive definitions, by iterating to their least solution.
    pub fn new(shapes: &'a Shapes<'a>, execution: &'a Execution, avoided: &'a [Fact]) -> Self {
        let (lengths, recursive, graphs) = Default::default();
        let mut this = Self { shapes, execution, lengths, recursive, graphs, visits: 0, avoided };
        let mut is_settled = shapes.model.recursions.is_empty();
        while !is_settled {
            is_settled = true;
            for &(variable, body) in shapes.model.recursions.iter().flat_map(|recursion| &recursion.equations)
            {
                for (a, b) in execution.relation(variable).pairs() {
                    let length = this.length(body, a, b).saturating_add(1);
                    let known = this.recursive.entry((variable, a, b)).or_insert(ENDLESS);
                    is_settled &= length >= *known;
                    *known = length.min(*known);
                }
            }
            this.lengths.clear();
            this.graphs.clear();
        }
        this
    }

    fn pairs(&self, node: RelId) -> &'a Relation {
        self.execution.relation(node)
    }

    /// The shortest offence against an axiom, if it fails: its length, its two ends and its trail.
    pub fn offence(&mut self, axiom: &Axiom) -> Option<(Length, (usize, usize), Trail)> {
        let (node, pairs) = (axiom.relation, self.pairs(axiom.relation));
        if axiom.test == Test::Acyclic {
            let closure = pairs.closure();
            let on_cycle = (0..pairs.size()).filter(|&a| closure.contains(a, a));
            let (length, path) = on_cycle.filter_map(|a| self.path(node, a, a)).min()?;
            self.visits = 0;
            return Some((length, (path[0], path[0]), self.along(node, &path)));
        }
        let offending = pairs.pairs().filter(|(a, b)| axiom.test == Test::Empty || a == b);
        let (length, ends) = offending.map(|(a, b)| (self.length(node, a, b), (a, b))).min()?;
        Some((length, ends, self.derive(node, ends)))
    }

    /// Why a node holds a pair.
    pub fn derive(&mut self, node: RelId, (a, b): (usize, usize)) -> Trail {
        self.visits = 0;
        self.unfold(node, a, b)
    }

    /// Why a node does not hold a pair, if that is because a relation that it subtracts does.
    pub fn excuse(&mut self, node: RelId, (a, b): (usize, usize)) -> Option<Trail> {
        let mut stack = vec![node];
        for _ in 0..MAX_VISITS {
            match self.shapes.model.node(stack.pop()?) {
                Node::Difference([kept, removed]) if self.pairs(kept).contains(a, b) => {
                    return Some(self.derive(removed, (a, b)));
                }
                Node::Difference([kept, _]) => stack.push(kept),
                Node::Union(both) | Node::Intersection(both) => {
                    stack.extend(both.into_iter().rev().filter(|&part| !self.pairs(part).contains(a, b)))
                }
                _ => {}
            }
        }
        None
    }

    fn length(&mut self, node: RelId, a: usize, b: usize) -> Length {
        if !self.pairs(node).contains(a, b) {
            return ENDLESS;
        }
        if self.shapes.of(node) <= Shape::Filter {
            return STEP * Length::from(a != b);
        }
        if let Some(&length) = self.lengths.get(&(node, a, b)) {
            return length;
        }
        let length = match self.shapes.model.node(node) {
            Node::Recursive(_) => self.recursive.get(&(node, a, b)).copied().unwrap_or(ENDLESS),
            Node::Union([x, y]) => self.length(x, a, b).min(self.length(y, a, b)),
            Node::Intersection(both) => {
                let [path, _] = self.path_and_condition(both, a, b);
                self.length(path, a, b)
            }
            Node::Difference([x, _]) => self.length(x, a, b),
            Node::Inverse(x) => self.length(x, b, a),
            Node::Sequence([x, y]) => self.middle(x, y, a, b).0,
            Node::Closure(step) => self.path(step, a, b).map_or(ENDLESS, |(length, _)| length),
            _ if self.avoided.iter().any(|fact| (fact.relation, fact.ends) == (node, (a, b))) => DETOUR,
            _ => STEP,
        };
        self.lengths.insert((node, a, b), length);
        length
    }

    fn path_and_condition(&mut self, [x, y]: [RelId; 2], a: usize, b: usize) -> [RelId; 2] {
        let mut rank = |node| (self.shapes.of(node), self.length(node, a, b));
        if rank(x) >= rank(y) { [x, y] } else { [y, x] }
    }

    fn middle(&mut self, x: RelId, y: RelId, a: usize, b: usize) -> (Length, usize) {
        let (first, second) = (self.pairs(x), self.pairs(y));
        let middles = first.successors(a).filter(|&middle| second.contains(middle, b));
        let through = |middle| (self.length(x, a, middle).saturating_add(self.length(y, middle, b)), middle);
        middles.map(through).min().expect("the sequence holds the pair")
    }

    /// A shortest non-empty path. Each event has a second vertex that paths only leave, so it may be a cycle.
    fn path(&mut self, step: RelId, a: usize, b: usize) -> Option<(Length, Vec<usize>)> {
        let size = self.pairs(step).size();
        if !self.graphs.contains_key(&step) {
            let mut graph = DiGraph::new();
            (0..2 * size).for_each(|_| _ = graph.add_node(()));
            for (from, to) in self.pairs(step).pairs() {
                let length = self.length(step, from, to);
                // Sums of real lengths stay far from overflow.
                for from in
                    [from, size + from].into_iter().filter(|_| length < ENDLESS / (2 * size as Length))
                {
                    graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), length);
                }
            }
            self.graphs.insert(step, graph.into());
        }
        let (start, is_goal) = (NodeIndex::new(size + a), |vertex: NodeIndex| vertex.index() == b);
        let (length, path) = astar(&*self.graphs[&step], start, is_goal, |edge| *edge.weight(), |_| 0)?;
        Some((length, path.into_iter().map(|vertex| vertex.index() % size).collect()))
    }

    fn along(&mut self, step: RelId, path: &[usize]) -> Trail {
        let mut trail = Trail::default();
        path.windows(2).for_each(|ends| trail.append(self.unfold(step, ends[0], ends[1])));
        trail
    }

    fn unfold(&mut self, node: RelId, a: usize, b: usize) -> Trail {
        self.visits += 1;
        let link = |inner| Link { relation: node, ends: (a, b), is_backward: false, inner };
        let whole = |inner| Trail { links: vec![link(inner)], facts: Vec::new() };
        if self.shapes.of(node) <= Shape::Filter {
            let facts = Trail { links: Vec::new(), facts: self.facts(node, a, b, true) };
            return if a == b { facts } else { whole(facts) };
        }
        if self.visits > MAX_VISITS || self.length(node, a, b) == ENDLESS {
            return whole(Trail::default());
        }
        let mut trail = match self.shapes.model.node(node) {
            Node::Recursive(_) => self.unfold(self.shapes.model.body(node), a, b),
            Node::Union([x, y]) => {
                let shorter = if self.length(x, a, b) <= self.length(y, a, b) { x } else { y };
                self.unfold(shorter, a, b)
            }
            Node::Intersection(both) => {
                let [path, condition] = self.path_and_condition(both, a, b);
                let mut trail = self.unfold(path, a, b);
                trail.facts.extend(self.facts(condition, a, b, true));
                trail
            }
            Node::Difference([kept, removed]) => {
                let mut trail = self.unfold(kept, a, b);
                trail.facts.extend(self.facts(removed, a, b, false));
                trail
            }
            Node::Inverse(x) => self.unfold(x, b, a).reversed(),
            Node::Sequence([x, y]) => {
                let (_, middle) = self.middle(x, y, a, b);
                let mut trail = self.unfold(x, a, middle);
                trail.append(self.unfold(y, middle, b));
                trail
            }
            Node::Closure(step) => {
                let (_, path) = self.path(step, a, b).expect("its length is finite");
                self.along(step, &path)
            }
            _ => return whole(Trail::default()),
        };
        if self.shapes.is_defined(node) && !trail.links.is_empty() {
            // Of the names that nest around one and the same chain, the outermost is kept, and `fr`.
            if matches!(&trail.links[..], [only] if !only.inner.links.is_empty() && only.overwritten_source(self.shapes.model).is_none())
            {
                let mut inner = trail.links.remove(0).inner;
                inner.append(trail);
                trail = inner;
            }
            return whole(trail);
        }
        trail
    }

    /// Why a node holds a pair, or does not, as conditions.
    fn facts(&mut self, node: RelId, a: usize, b: usize, holds: bool) -> Vec<Fact> {
        self.visits += 1;
        let whole = |because| vec![Fact { relation: node, ends: (a, b), holds, because }];
        let (operator, is_defined) = (self.shapes.model.node(node), self.shapes.is_defined(node));
        let is_named_path = is_defined && self.shapes.of(node) > Shape::Filter;
        if self.visits > MAX_VISITS || is_named_path && !matches!(operator, Node::Difference(_)) {
            return whole(Vec::new());
        }
        // Each operand with its pair, and whether the node wants it to hold.
        let (needs_all, parts) = match operator {
            Node::Empty | Node::Base(Base::Id) => return Vec::new(),
            _ if self.shapes.of(node) == Shape::Set && a != b => return Vec::new(),
            Node::Union([x, y]) => (!holds, vec![(x, a, b, holds), (y, a, b, holds)]),
            Node::Intersection([x, y]) => (holds, vec![(x, a, b, holds), (y, a, b, holds)]),
            Node::Difference([x, y]) => (holds, vec![(x, a, b, holds), (y, a, b, !holds)]),
            Node::Product([x, y]) => (holds, vec![(x, a, a, holds), (y, b, b, holds)]),
            Node::Inverse(x) => (true, vec![(x, b, a, holds)]),
            _ => return whole(Vec::new()),
        };
        let mut because = Vec::new();
        for (part, a, b, holds) in parts {
            if self.pairs(part).contains(a, b) == holds {
                because.extend(self.facts(part, a, b, holds));
                if !needs_all {
                    break;
                }
            }
        }
        let keeps_name = is_defined && self.shapes.of(node) == Shape::Filter && !self.shapes.varies(node);
        if keeps_name { whole(because) } else { because }
    }
}
