//! Which axioms survive the deletion of a loop's idle iterations.
//!
//! Searches stop a path at an idle iteration. That covers every outcome only if an execution stays
//! consistent without the iteration's reads and fences, which holds for an axiom whose relation can only
//! lose pairs with them. An axiom that demands some order, as `empty rf \ hb` does, may need them.

use crate::cat::{Base, EventSet, Model, Node, RelId};

/// What the shape of a node shows.
#[derive(Clone, Copy)]
struct Traits {
    is_set: bool,
    /// Whether each pair starts at a write, and whether each ends at one.
    at_writes: [bool; 2],
    /// Whether deleting events other than writes adds no pair among the rest.
    only_loses: bool,
    /// Whether it removes none.
    only_gains: bool,
}

impl Traits {
    fn of(model: &Model, id: RelId, known: &[Self]) -> Self {
        let of = |id: RelId| known[usize::from(id)];
        let leaf = |is_set, at_writes| Self { is_set, at_writes, only_loses: true, only_gains: true };
        let both = |a: Self, b: Self, is_set, at_writes| Self {
            is_set,
            at_writes,
            only_loses: a.only_loses && b.only_loses,
            only_gains: a.only_gains && b.only_gains,
        };
        let through_writes =
            |traits: Self, is_so: bool| Self { only_gains: traits.only_gains && is_so, ..traits };
        match model.node(id) {
            Node::Empty | Node::Base(Base::Set(EventSet::W | EventSet::Iw)) => leaf(true, [true; 2]),
            Node::Base(base) => {
                leaf(matches!(base, Base::Set(_) | Base::Id), [base == Base::Rf, base == Base::Rmw])
            }
            Node::Chosen(choice) => {
                let over = of(model.choices[choice.0].over);
                Self { only_loses: over.only_loses && over.only_gains, ..over }
            }
            Node::Recursive(_) => Self {
                only_loses: of(model.body(id)).only_loses,
                only_gains: false,
                ..leaf(false, [false; 2])
            },
            Node::Union([a, b]) => both(
                of(a),
                of(b),
                of(a).is_set && of(b).is_set,
                [0, 1].map(|end| of(a).at_writes[end] && of(b).at_writes[end]),
            ),
            Node::Intersection([a, b]) => both(
                of(a),
                of(b),
                of(a).is_set || of(b).is_set,
                [0, 1].map(|end| of(a).at_writes[end] || of(b).at_writes[end]),
            ),
            Node::Difference([a, b]) => {
                let negated = Self { only_loses: of(b).only_gains, only_gains: of(b).only_loses, ..of(b) };
                both(of(a), negated, of(a).is_set, of(a).at_writes)
            }
            Node::Product([a, b]) => both(of(a), of(b), false, [of(a).at_writes[0], of(b).at_writes[0]]),
            Node::Sequence([a, b]) => {
                let (a, b) = (of(a), of(b));
                let ends = [
                    a.at_writes[0] || a.is_set && b.at_writes[0],
                    b.at_writes[1] || b.is_set && a.at_writes[1],
                ];
                through_writes(
                    both(a, b, a.is_set && b.is_set, ends),
                    a.is_set || b.is_set || a.at_writes[1] || b.at_writes[0],
                )
            }
            Node::Inverse(a) => Self { at_writes: [of(a).at_writes[1], of(a).at_writes[0]], ..of(a) },
            Node::Closure(a) => through_writes(of(a), of(a).at_writes.contains(&true)),
            Node::Domain(a) => through_writes(
                Self { is_set: true, at_writes: [of(a).at_writes[0]; 2], ..of(a) },
                of(a).at_writes[1],
            ),
        }
    }
}

/// The model without the axioms that may need idle iterations, if it has any.
pub(super) fn without_needy_axioms(model: &Model) -> Option<Model> {
    let mut traits = vec![
        Traits { is_set: false, at_writes: [false; 2], only_loses: true, only_gains: false };
        model.size()
    ];
    let equations: usize = model.recursions.iter().map(|recursion| recursion.equations.len()).sum();
    for id in (0..=equations).flat_map(|_| 0..model.size()) {
        traits[id] = Traits::of(model, id.into(), &traits);
    }
    let needy = model.axioms.iter().filter(|axiom| !traits[usize::from(axiom.relation)].only_loses);
    needy.fold(None, |weaker: Option<Model>, axiom| {
        Some(weaker.as_ref().unwrap_or(model).without_axiom(&axiom.name))
    })
}
