//! The pairs that each relation *may* hold, and those that it *must* hold.
//!
//! Both are conditional: they speak of a pair only in executions in which both its events execute.

use std::borrow::Cow;

use egg::Language;
use itertools::Itertools;

use crate::cat::{Base, Model, Node, OrderKind, RelId};
use crate::limits::{Deadline, Stop};
use crate::relation::Relation;

/// What is known of one relation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bound {
    /// No other pair ever holds.
    pub may: Relation,
    /// Absent if it equals `may`, as it does for most nodes.
    must: Option<Relation>,
}

impl Bound {
    /// A relation that holds exactly these pairs.
    pub fn exact(pairs: Relation) -> Self {
        Self { may: pairs, must: None }
    }

    /// A relation that lies between two others.
    pub fn new(may: Relation, must: Relation) -> Self {
        Self { must: (may != must).then_some(must), may }
    }

    /// The pairs that always hold.
    pub fn must(&self) -> &Relation {
        self.must.as_ref().unwrap_or(&self.may)
    }

    /// Whether no pair is open.
    pub fn is_exact(&self) -> bool {
        self.must.is_none()
    }

    /// The pairs that only the solver can decide.
    pub fn open(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        self.must.iter().flat_map(|must| self.may.pairs().filter(|&(a, b)| !must.contains(a, b)))
    }

    /// Applies a monotone operation that needs no third event.
    pub fn map(&self, op: impl Fn(&Relation) -> Relation) -> Self {
        self.zip(self, |pairs, _| op(pairs))
    }

    fn zip(&self, other: &Self, op: impl Fn(&Relation, &Relation) -> Relation) -> Self {
        let may = op(&self.may, &other.may);
        if self.is_exact() && other.is_exact() {
            Self::exact(may)
        } else {
            Self::new(may, op(self.must(), other.must()))
        }
    }
}

/// A read that has one possible source must take it.
pub(super) fn reads_from_bound(may: &Relation) -> Bound {
    let sources = may.inverse();
    let only = (0..may.size()).filter_map(|read| Some((sources.successors(read).exactly_one().ok()?, read)));
    Bound::new(may.clone(), Relation::from_pairs(may.size(), only))
}

/// Which events are known to execute when others do. The default is that all execute.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Presence(Option<[Relation; 2]>);

impl Presence {
    /// `implies` leads from each event to those that execute whenever it does.
    pub fn new(implies: Relation) -> Self {
        let is_full = implies.count() == implies.size() * implies.size();
        Self((!is_full).then(|| [implies.inverse(), implies]))
    }

    /// Whether `b` executes whenever `a` does.
    pub fn implies(&self, a: usize, b: usize) -> bool {
        self.0.as_ref().is_none_or(|[_, implies]| implies.contains(a, b))
    }

    /// The pairs whose second event executes whenever the first does.
    pub fn forward<'a>(&self, pairs: &'a Relation) -> Cow<'a, Relation> {
        self.0.as_ref().map_or(Cow::Borrowed(pairs), |[_, implies]| Cow::Owned(pairs.intersection(implies)))
    }

    /// `a ; b`, through those events only that execute whenever both ends do.
    pub fn then(&self, a: &Relation, b: &Relation) -> Relation {
        match &self.0 {
            None => a.then(b),
            Some([implied_by, implies]) => {
                a.intersection(implies).then(b).union(&a.then(&b.intersection(implied_by)))
            }
        }
    }

    /// `a+`, likewise.
    pub fn closure(&self, a: &Relation) -> Relation {
        let Some([implied_by, implies]) = &self.0 else { return a.closure() };
        let from_start = a.union(&a.intersection(implies).closure().then(a));
        from_start.union(&from_start.then(&a.intersection(implied_by).closure()))
    }

    /// The pairs of `bound.may` that reachability needs: a pair that always holds is left out if it
    /// spans two such pairs.
    pub fn steps(&self, bound: &Bound) -> Relation {
        let rising = Relation::from_pairs(bound.may.size(), bound.must().pairs().filter(|(a, b)| a < b));
        bound.may.difference(&self.then(&rising, &rising))
    }
}

/// Brings `nodes` up to date. `leaf` gives the bound of a primitive or a choice, or nothing if it is as
/// it was; unless `afresh`, only what depends on a changed leaf is computed again.
pub(super) fn propagate(
    model: &Model,
    presence: &Presence,
    size: usize,
    nodes: &mut Vec<Bound>,
    afresh: bool,
    check_limits: impl Fn() -> Result<(), Stop>,
    mut leaf: impl FnMut(RelId, &[Bound]) -> Option<Bound>,
) -> Result<(), Stop> {
    let afresh = afresh || !model.recursions.is_empty();
    nodes.resize(model.size(), Bound::default());
    let mut changed = vec![false; model.size()];
    let (mut at, mut recursions) = (0, model.recursions.iter().peekable());
    while at < model.size() {
        let node = model.node(at.into());
        // Reading the clock costs as much as one operation on a small relation.
        if size > 64 {
            check_limits()?;
        }
        let bound = match node {
            Node::Base(_) | Node::Chosen(_) => leaf(at.into(), nodes),
            _ if afresh || node.any(|child| changed[usize::from(child)]) => {
                Some(apply(node, presence, size, nodes))
            }
            _ => None,
        };
        if let Some(bound) = bound {
            changed[at] = !afresh && bound != nodes[at];
            nodes[at] = bound;
        }
        at += 1;
        while let Some(recursion) = recursions.peek().filter(|recursion| recursion.end == at) {
            let mut grew = false;
            for &(variable, body) in &recursion.equations {
                let bound = nodes[usize::from(body)].clone();
                grew |= nodes[usize::from(variable)] != bound;
                nodes[usize::from(variable)] = bound;
            }
            if grew {
                at = usize::from(recursion.equations[0].0) + recursion.equations.len();
            } else {
                recursions.next();
            }
        }
    }
    Ok(())
}

fn apply(node: Node, presence: &Presence, size: usize, nodes: &[Bound]) -> Bound {
    let of = |id: RelId| &nodes[usize::from(id)];
    let all_execute = presence.0.is_none();
    match node {
        Node::Empty | Node::Recursive(_) | Node::Base(_) | Node::Chosen(_) => {
            Bound::exact(Relation::empty(size))
        }
        Node::Union([a, b]) => of(a).zip(of(b), Relation::union),
        Node::Intersection([a, b]) => of(a).zip(of(b), Relation::intersection),
        Node::Product([a, b]) => of(a).zip(of(b), Relation::product),
        Node::Inverse(a) => of(a).map(Relation::inverse),
        Node::Difference([a, b]) if of(b).is_exact() => of(a).zip(of(b), Relation::difference),
        Node::Difference([a, b]) => {
            Bound::new(of(a).may.difference(of(b).must()), of(a).must().difference(&of(b).may))
        }
        Node::Sequence([a, b]) if all_execute => of(a).zip(of(b), Relation::then),
        Node::Sequence([a, b]) => {
            Bound::new(of(a).may.then(&of(b).may), presence.then(of(a).must(), of(b).must()))
        }
        Node::Closure(a) if all_execute => of(a).map(Relation::closure),
        Node::Closure(a) => Bound::new(of(a).may.closure(), presence.closure(of(a).must())),
        Node::Domain(a) => Bound::new(of(a).may.domain(), presence.forward(of(a).must()).domain()),
    }
}

/// What is known of a chosen order, beyond the pairs that it ranges over.
#[derive(Clone, Debug)]
pub(super) struct Known {
    pub forbidden: Relation,
    pub required: Relation,
}

/// The bounds of all a model's nodes.
#[derive(Clone, Debug)]
pub struct Bounds<'m> {
    pub(super) model: &'m Model,
    pub(super) presence: Presence,
    /// The set of initial writes.
    pub(super) initial: Relation,
    pub(super) known: Vec<Known>,
    /// Pairs that cannot both execute, since an order would have to hold them and cannot.
    pub(super) conflicts: Relation,
    pub(super) deadline: Deadline,
    nodes: Vec<Bound>,
}

impl<'m> Bounds<'m> {
    /// Bounds every node, given the set of initial writes and the bounds of the primitives.
    pub fn new(
        model: &'m Model,
        presence: Presence,
        initial: Relation,
        primitive: impl FnMut(Base) -> Bound,
    ) -> Self {
        Self::within(model, presence, initial, Deadline::default(), primitive).expect("there is no deadline")
    }

    /// The same, giving up at a deadline, as all later updates then do.
    pub(super) fn within(
        model: &'m Model,
        presence: Presence,
        initial: Relation,
        deadline: Deadline,
        mut primitive: impl FnMut(Base) -> Bound,
    ) -> Result<Self, Stop> {
        let none = Relation::empty(initial.size());
        let known = vec![Known { forbidden: none.clone(), required: none.clone() }; model.choices.len()];
        let mut bounds =
            Self { model, presence, initial, known, conflicts: none, deadline, nodes: Vec::new() };
        bounds.update(true, |base| Some(primitive(base)))?;
        Ok(bounds)
    }

    /// The model.
    pub fn model(&self) -> &'m Model {
        self.model
    }

    /// The number of events.
    pub fn size(&self) -> usize {
        self.initial.size()
    }

    /// The bound of one node.
    #[inline]
    pub fn of(&self, id: RelId) -> &Bound {
        &self.nodes[usize::from(id)]
    }

    /// Narrows the bounds, given for each choice pairs that its order is known not to hold.
    pub fn rule_out(&mut self, pairs: Vec<Relation>) {
        self.known.iter_mut().zip(pairs).for_each(|(known, pairs)| known.forbidden = pairs);
        self.update(false, |_| None).expect("`new` sets no deadline");
    }

    /// Computes the bounds again, given the pairs that reads-from may still hold.
    pub(super) fn update_reads(&mut self, afresh: bool, reads_from: &Relation) -> Result<(), Stop> {
        self.update(afresh, |base| (base == Base::Rf).then(|| reads_from_bound(reads_from)))
    }

    /// Computes the bounds again, with the primitives that `primitive` replaces and what is now known of the choices.
    pub(super) fn update(
        &mut self,
        afresh: bool,
        mut primitive: impl FnMut(Base) -> Option<Bound>,
    ) -> Result<(), Stop> {
        let Self { model, presence, initial, known, conflicts, deadline, nodes } = self;
        propagate(
            model,
            presence,
            initial.size(),
            nodes,
            afresh,
            || deadline.check(),
            |id, nodes| match model.node(id) {
                Node::Base(base) => primitive(base),
                Node::Chosen(id) => {
                    let (choice, known) = (&model.choices[id.0], &known[id.0]);
                    let over = &nodes[usize::from(choice.over)];
                    let from_initial = initial.then(&over.may).difference(&initial.product(initial));
                    let may = over.may.difference(&known.forbidden).difference(&from_initial.inverse());
                    let mut must = known.required.union(&from_initial.intersection(over.must()));
                    if choice.kind == OrderKind::Total {
                        must = must.union(&over.must().difference(&may.inverse()));
                    }
                    let reached = presence.closure(&must);
                    let may = may.difference(&reached.inverse());
                    let must = match choice.kind {
                        OrderKind::Total => must.union(&reached.intersection(over.must())),
                        OrderKind::Partial => reached,
                    };
                    *conflicts = conflicts.union(&must.difference(&may));
                    let must = must.intersection(&may);
                    Some(Bound::new(may, must))
                }
                _ => None,
            },
        )
    }
}
