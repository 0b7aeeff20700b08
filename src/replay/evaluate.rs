//! Evaluates a model on one concrete execution.

use crate::cat::{Axiom, Base, Choice, ChoiceId, Model, Node, OrderKind, RelId, Test};
use crate::relation::Relation;

/// How an execution breaks a model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    /// A chosen order is not one that the model offers.
    #[error("`{0}` is not an order that the model offers")]
    Choice(String),
    /// An axiom fails.
    #[error("it breaks the axiom {0}")]
    Axiom(String),
}

/// The pairs of every node of a model, given the set of initial writes, the chosen orders and the primitives.
pub fn evaluate(
    model: &Model,
    initial: &Relation,
    orders: &[Vec<(usize, usize)>],
    primitive: impl Fn(Base) -> Relation,
) -> Result<Vec<Relation>, Violation> {
    let given = |id: ChoiceId, _: &Relation| {
        Relation::from_pairs(initial.size(), orders.get(id.0).into_iter().flatten().copied())
    };
    evaluate_choosing(model, initial, given, primitive)
}

/// Like [`evaluate`], with each order chosen once the pairs that it ranges over are known.
pub(super) fn evaluate_choosing(
    model: &Model,
    initial: &Relation,
    mut choose: impl FnMut(ChoiceId, &Relation) -> Relation,
    primitive: impl Fn(Base) -> Relation,
) -> Result<Vec<Relation>, Violation> {
    let size = initial.size();
    let mut values: Vec<Relation> = Vec::with_capacity(model.size());
    let mut recursions = model.recursions.iter().peekable();
    while values.len() < model.size() {
        let of = |id: RelId| &values[usize::from(id)];
        values.push(match model.node(values.len().into()) {
            Node::Empty | Node::Recursive(_) => Relation::empty(size),
            Node::Base(base) => primitive(base),
            Node::Chosen(id) => {
                let choice = &model.choices[id.0];
                let order = choose(id, of(choice.over));
                if !is_offered(choice, of(choice.over), initial, &order) {
                    return Err(Violation::Choice(choice.name.clone()));
                }
                order
            }
            Node::Union([a, b]) => of(a).union(of(b)),
            Node::Intersection([a, b]) => of(a).intersection(of(b)),
            Node::Difference([a, b]) => of(a).difference(of(b)),
            Node::Sequence([a, b]) => of(a).then(of(b)),
            Node::Product([a, b]) => of(a).product(of(b)),
            Node::Inverse(a) => of(a).inverse(),
            Node::Closure(a) => of(a).closure(),
            Node::Domain(a) => of(a).domain(),
        });
        while let Some(recursion) = recursions.peek().filter(|recursion| recursion.end == values.len()) {
            let mut grew = false;
            for &(variable, body) in &recursion.equations {
                let value = values[usize::from(body)].clone();
                grew |= values[usize::from(variable)] != value;
                values[usize::from(variable)] = value;
            }
            if grew {
                values.truncate(usize::from(recursion.equations[0].0) + recursion.equations.len());
            } else {
                recursions.next();
            }
        }
    }
    Ok(values)
}

fn is_offered(choice: &Choice, over: &Relation, initial: &Relation, order: &Relation) -> bool {
    let is_order = match choice.kind {
        OrderKind::Total => order.union(&order.inverse()) == *over && order.closure().is_irreflexive(),
        OrderKind::Partial => order.is_subset(over) && order.then(order).is_subset(order),
    };
    let among_initial = initial.product(initial);
    is_order && initial.then(over).difference(&among_initial).is_subset(order)
}

/// The axioms that fail, given the result of [`evaluate`].
pub fn violated_axioms<'a>(model: &'a Model, relations: &'a [Relation]) -> impl Iterator<Item = &'a Axiom> {
    model.axioms.iter().filter(|axiom| {
        let relation = &relations[usize::from(axiom.relation)];
        match axiom.test {
            Test::Empty => !relation.is_empty(),
            Test::Irreflexive => !relation.is_irreflexive(),
            Test::Acyclic => !relation.closure().is_irreflexive(),
        }
    })
}
