//! Gives literals to the open pairs of a model's relations, as a query reaches them.
//!
//! A pair's literal matters only if both its events execute, so whoever passes through an event, or
//! draws a conclusion from a pair, adds that event's own literal.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::bounds::Bounds;
use crate::cat::{Axiom, Node, RelId, Test};
use crate::limits::Stop;
use crate::relation::Relation;
use crate::sat::{Circuit, Lit};

/// The direction in which a literal is tied to its pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The literal is true if the pair holds, so that denying it denies the pair.
    Over,
    /// The pair holds if the literal is true. A closure is then the least fixpoint: nothing supports itself.
    Under,
}

impl std::ops::Not for Side {
    type Output = Self;

    fn not(self) -> Self {
        if self == Self::Over { Self::Under } else { Self::Over }
    }
}

/// One pair of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pair {
    pub node: RelId,
    ends: [u16; 2],
}

impl Pair {
    pub fn new(node: RelId, a: usize, b: usize) -> Self {
        Self { node, ends: [a as u16, b as u16] }
    }

    pub fn ends(self) -> (usize, usize) {
        (self.ends[0].into(), self.ends[1].into())
    }
}

/// Ways to derive a pair: a disjunction of conjunctions, padded with `TRUE`.
pub(super) type Derivations = SmallVec<[[Lit; 3]; 4]>;

/// A composition with more middles than this is left to [`super::lazy`], if that is on.
const MAX_EAGER_MIDDLES: usize = 2;

/// A model over a set of events that may execute, as part of a formula.
pub struct Relations<'m> {
    /// What is known without the solver.
    pub bounds: Bounds<'m>,
    /// When each event executes.
    pub executes: Vec<Lit>,
    /// The `Over` literals whose clauses wait for a candidate that needs them; absent if none is to wait.
    pub(super) deferred: Option<Vec<(Pair, Lit)>>,
    literals: FxHashMap<(Pair, Side), Lit>,
    /// The `Over` literals of closures and recursions whose clauses are still to be written.
    unfinished: Vec<(Pair, Lit)>,
    /// For each closure, from each event to those that step to it.
    steps_into: FxHashMap<RelId, Relation>,
}

impl<'m> Relations<'m> {
    /// Each open pair of a primitive must then be given with [`Self::define`], and the orders with [`Self::choose`].
    pub fn new(bounds: Bounds<'m>, executes: Vec<Lit>) -> Self {
        let (literals, steps_into) = Default::default();
        Self { bounds, executes, deferred: None, literals, unfinished: Vec::new(), steps_into }
    }

    /// Says that a pair holds exactly if `lit` is true.
    pub fn define(&mut self, node: RelId, a: usize, b: usize, lit: Lit) {
        self.literals.extend([Side::Over, Side::Under].map(|side| ((Pair::new(node, a, b), side), lit)));
    }

    /// The literal of a pair.
    pub fn pair(&mut self, circuit: &mut Circuit, node: RelId, a: usize, b: usize, side: Side) -> Lit {
        let lit = self.literal(circuit, node, a, b, side);
        self.finish(circuit);
        lit
    }

    /// A literal under which both events execute and the pair holds.
    pub fn witnessed(&mut self, circuit: &mut Circuit, node: RelId, a: usize, b: usize) -> Lit {
        let holds = self.pair(circuit, node, a, b, Side::Under);
        circuit.and([self.executes[a], self.executes[b], holds])
    }

    /// Requires every axiom of the model.
    pub fn require_axioms(&mut self, circuit: &mut Circuit) -> Result<(), Stop> {
        self.bounds.model.axioms.iter().try_for_each(|axiom| self.require(circuit, axiom))
    }

    /// Requires one axiom.
    pub fn require(&mut self, circuit: &mut Circuit, axiom: &Axiom) -> Result<(), Stop> {
        let (node, size) = (axiom.relation, self.bounds.size());
        let may = &self.bounds.of(node).may;
        let denied = match axiom.test {
            Test::Acyclic if self.deferred.is_some() => return Ok(()),
            Test::Acyclic => return self.forbid_cycles(circuit, node),
            Test::Irreflexive => Relation::set(size, |a| may.contains(a, a)),
            Test::Empty => may.clone(),
        };
        for (a, b) in denied.pairs() {
            let is_plain = !matches!(self.bounds.model.node(node), Node::Closure(_) | Node::Recursive(_));
            let derivations = match self.known(node, a, b, Side::Over) {
                None if is_plain && self.deferred.is_none() => {
                    self.derivations(circuit, node, a, b, Side::Over)
                }
                _ => smallvec![[self.literal(circuit, node, a, b, Side::Over), Lit::TRUE, Lit::TRUE]],
            };
            for [x, y, z] in derivations {
                circuit.clause([!self.executes[a], !self.executes[b], !x, !y, !z]);
            }
            self.finish(circuit);
            circuit.check_limits()?;
        }
        Ok(())
    }

    /// A pair's literal, if the bounds decide it or it has one already.
    #[inline]
    pub(super) fn known(&self, node: RelId, a: usize, b: usize, side: Side) -> Option<Lit> {
        let bound = self.bounds.of(node);
        if !bound.may.contains(a, b) {
            Some(Lit::FALSE)
        } else if bound.must().contains(a, b) {
            Some(Lit::TRUE)
        } else {
            self.literals.get(&(Pair::new(node, a, b), side)).copied()
        }
    }

    fn literal(&mut self, circuit: &mut Circuit, node: RelId, a: usize, b: usize, side: Side) -> Lit {
        if let Some(lit) = self.known(node, a, b, side) {
            return lit;
        }
        let pair = Pair::new(node, a, b);
        let is_cyclic = matches!(self.bounds.model.node(node), Node::Closure(_) | Node::Recursive(_));
        let lit = match side {
            Side::Over if self.is_deferred(node, a, b) || is_cyclic => {
                let lit = circuit.fresh();
                self.deferred.as_mut().unwrap_or(&mut self.unfinished).push((pair, lit));
                lit
            }
            Side::Over => {
                let derivations = self.derivations(circuit, node, a, b, side);
                implied_by(circuit, derivations)
            }
            Side::Under if is_cyclic => {
                match self.bounds.model.node(node) {
                    Node::Closure(step) => self.least_closure(circuit, node, step),
                    _ => self.least_solution(circuit, node),
                }
                return self.literals[&(pair, side)];
            }
            Side::Under => {
                let derivations = self.derivations(circuit, node, a, b, side);
                let ways: SmallVec<[Lit; 4]> =
                    derivations.into_iter().map(|lits| circuit.and(lits)).collect();
                circuit.or(ways)
            }
        };
        self.literals.insert((pair, side), lit);
        lit
    }

    /// Whether the `Over` literal of an open pair waits for its clauses.
    pub(super) fn is_deferred(&self, node: RelId, a: usize, b: usize) -> bool {
        self.deferred.is_some()
            && match self.bounds.model.node(node) {
                Node::Sequence([left, right]) => {
                    self.middles(left, right, a, b).nth(MAX_EAGER_MIDDLES).is_some()
                }
                operator => matches!(operator, Node::Closure(_)),
            }
    }

    fn middles(&self, left: RelId, right: RelId, a: usize, b: usize) -> impl Iterator<Item = usize> {
        self.bounds
            .of(left)
            .may
            .successors(a)
            .filter(move |&middle| self.bounds.of(right).may.contains(middle, b))
    }

    /// The literal of an event that a pair of `a` and `b` is derived through.
    pub(super) fn passes(&self, a: usize, middle: usize, b: usize) -> Lit {
        let is_implied = self.bounds.presence.implies(a, middle) || self.bounds.presence.implies(b, middle);
        if is_implied { Lit::TRUE } else { self.executes[middle] }
    }

    fn derivations(
        &mut self,
        circuit: &mut Circuit,
        node: RelId,
        a: usize,
        b: usize,
        side: Side,
    ) -> Derivations {
        const T: Lit = Lit::TRUE;
        let mut of = |this: &mut Self, node, a, b, side| this.literal(circuit, node, a, b, side);
        let mut through = |this: &mut Self, left, middles: SmallVec<[usize; 8]>, right| -> Derivations {
            let way = |middle| {
                [of(this, left, a, middle, side), this.passes(a, middle, b), of(this, right, middle, b, side)]
            };
            middles.into_iter().map(way).collect()
        };
        match self.bounds.model.node(node) {
            Node::Empty | Node::Base(_) | Node::Chosen(_) => {
                unreachable!("the open pairs of leaves are defined")
            }
            Node::Sequence([x, y]) => {
                let middles = self.middles(x, y, a, b).collect();
                through(self, x, middles, y)
            }
            Node::Closure(step) => {
                let bounds = &self.bounds;
                let into = self
                    .steps_into
                    .entry(node)
                    .or_insert_with(|| bounds.presence.steps(bounds.of(step)).inverse());
                let is_middle =
                    |&middle: &usize| middle != a && middle != b && bounds.of(node).may.contains(a, middle);
                let middles = into.successors(b).filter(is_middle).collect();
                let mut derivations = through(self, node, middles, step);
                derivations.push([of(self, step, a, b, side), T, T]);
                derivations
            }
            Node::Recursive(_) => smallvec![[of(self, self.bounds.model.body(node), a, b, side), T, T]],
            Node::Union(both) => both.into_iter().map(|part| [of(self, part, a, b, side), T, T]).collect(),
            Node::Intersection([x, y]) => smallvec![[of(self, x, a, b, side), of(self, y, a, b, side), T]],
            Node::Difference([x, y]) => smallvec![[of(self, x, a, b, side), !of(self, y, a, b, !side), T]],
            Node::Product([x, y]) => smallvec![[of(self, x, a, a, side), of(self, y, b, b, side), T]],
            Node::Inverse(x) => smallvec![[of(self, x, b, a, side), T, T]],
            Node::Domain(x) => {
                let targets: SmallVec<[usize; 8]> = self.bounds.of(x).may.successors(a).collect();
                targets
                    .into_iter()
                    .map(|target| [of(self, x, a, target, side), self.passes(a, target, a), T])
                    .collect()
            }
        }
    }

    fn finish(&mut self, circuit: &mut Circuit) {
        // Past a limit the formula is never solved.
        while let Some((pair, lit)) = self.unfinished.pop().filter(|_| circuit.check_limits().is_ok()) {
            let (a, b) = pair.ends();
            for [x, y, z] in simplified(self.derivations(circuit, pair.node, a, b, Side::Over)) {
                circuit.clause([!x, !y, !z, lit]);
            }
        }
    }

    /// Gives all open pairs of a closure their `Under` literals, by Warshall's algorithm on gates.
    fn least_closure(&mut self, circuit: &mut Circuit, node: RelId, step: RelId) {
        let (bound, size) = (self.bounds.of(node).clone(), self.bounds.size());
        let mut paths = vec![Lit::FALSE; size * size];
        bound.must().pairs().for_each(|(a, b)| paths[a * size + b] = Lit::TRUE);
        for (a, b) in bound.open() {
            paths[a * size + b] = self.literal(circuit, step, a, b, Side::Under);
        }
        for middle in 0..size {
            for a in bound.may.predecessors(middle).filter(|&a| a != middle) {
                for b in bound.may.successors(middle).filter(|&b| b != middle && !bound.must().contains(a, b))
                {
                    let via = circuit.and([
                        paths[a * size + middle],
                        self.passes(a, middle, b),
                        paths[middle * size + b],
                    ]);
                    paths[a * size + b] = circuit.or([paths[a * size + b], via]);
                }
            }
            if circuit.check_limits().is_err() {
                break;
            }
        }
        self.literals
            .extend(bound.open().map(|(a, b)| ((Pair::new(node, a, b), Side::Under), paths[a * size + b])));
    }

    /// Gives all open pairs of a recursion their `Under` literals, by iterating from nothing. Each round
    /// short of the fixpoint adds a pair, which bounds their number.
    fn least_solution(&mut self, circuit: &mut Circuit, variable: RelId) {
        let defines = |equations: &[(RelId, RelId)]| equations.iter().any(|&(id, _)| id == variable);
        let recursion = self.bounds.model.recursions.iter().find(|recursion| defines(&recursion.equations));
        let recursion = recursion.expect("every variable has an equation");
        let bodies = usize::from(recursion.equations[0].0) + recursion.equations.len()..recursion.end;
        let mut open = Vec::new();
        for &(variable, body) in &recursion.equations {
            open.extend(self.bounds.of(variable).open().map(|(a, b)| (Pair::new(variable, a, b), body)));
        }
        let mut round = vec![Lit::FALSE; open.len()];
        for remaining in (0..=open.len()).rev() {
            self.literals
                .extend(open.iter().zip(&round).map(|(&(pair, _), &lit)| ((pair, Side::Under), lit)));
            let model = self.bounds.model;
            self.literals.retain(|&(pair, side), _| {
                let is_derived = !matches!(model.node(pair.node), Node::Base(_) | Node::Chosen(_));
                !(side == Side::Under && is_derived && bodies.contains(&pair.node.into()))
            });
            if remaining == 0 || circuit.check_limits().is_err() {
                break;
            }
            let step = |&(pair, body): &(Pair, RelId)| {
                self.literal(circuit, body, pair.ends().0, pair.ends().1, Side::Under)
            };
            let next: Vec<Lit> = open.iter().map(step).collect();
            if std::mem::replace(&mut round, next) == round {
                break;
            }
        }
    }
}

/// The same disjunction without its false and repeated parts. In each part the constants come first.
fn simplified(mut derivations: Derivations) -> Derivations {
    derivations.retain(|lits| {
        lits.sort_unstable();
        for repeated in 0..2 {
            if lits[repeated] == lits[repeated + 1] && lits[repeated] != Lit::FALSE {
                lits[repeated] = Lit::TRUE;
            }
        }
        lits.sort_unstable();
        lits[0] != Lit::FALSE && lits[0] != !lits[1] && lits[1] != !lits[2]
    });
    derivations.sort_unstable();
    derivations.dedup();
    derivations
}

/// A literal that is true if any of the derivations is.
pub(super) fn implied_by(circuit: &mut Circuit, derivations: Derivations) -> Lit {
    match simplified(derivations)[..] {
        [] => Lit::FALSE,
        [[_, Lit::TRUE, only]] | [[_, _, only @ Lit::TRUE], ..] => only,
        ref derivations => {
            let output = circuit.fresh();
            derivations.iter().for_each(|&[x, y, z]| circuit.clause([!x, !y, !z, output]));
            output
        }
    }
}
