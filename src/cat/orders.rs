//! `with ... from`: turns a set of orders into orders that an execution chooses.
//!
//! herd's models build that set from `classes` and `linearisations`, with a cross product that is written
//! in cat and takes sets apart. Here each of those sets is given two stand-ins for members, the model's code
//! runs on them, and `with` checks that the result is their whole cross product.

use egg::Language;
use itertools::Itertools;

use super::elaborate::Elaborator;
use super::syntax::Span;
use super::value::{Sort, Value};
use super::{Axiom, Base, Choice, ChoiceId, EventSet, Node, OrderKind, RelId, Test};
use crate::source::InputError;

/// A stand-in for the classes of an equivalence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    equivalence: RelId,
    /// Which of the two stand-ins it is; `None` if there is just one class.
    copy: Option<bool>,
}

/// A stand-in for the total orders of a class that extend a relation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Linearisation {
    extends: RelId,
    class: Class,
    copy: bool,
}

pub fn classes(equivalence: RelId) -> Value {
    Value::Set([false, true].map(|copy| Value::Class(Class { equivalence, copy: Some(copy) })).into())
}

impl Elaborator<'_> {
    pub fn linearisations(&mut self, argument: Value, span: &Span) -> Result<Value, InputError> {
        let parts = if let Value::Tuple(parts) = argument { parts.into_iter().collect_tuple() } else { None };
        let (set, extends) = parts.ok_or_else(|| span.error("expected a set and a relation"))?;
        let class = match set {
            Value::Class(class) => class,
            set => {
                let set = self.as_node(set, Sort::Set, span)?.1;
                Class { equivalence: self.model.add(Node::Product([set, set])), copy: None }
            }
        };
        let extends = self.as_node(extends, Sort::Relation, span)?.1;
        let orders =
            [false, true].map(|copy| Value::Linearisations(vec![Linearisation { extends, class, copy }]));
        Ok(Value::Set(orders.into()))
    }

    pub fn choose(&mut self, name: &str, options: Value, span: &Span) -> Result<Value, InputError> {
        let families = match options {
            Value::Orders(kind, pairs) => {
                let mirrored = self.model.add(Node::Inverse(pairs));
                let symmetric = self.model.add(Node::Union([pairs, mirrored]));
                return Ok(Value::Node(Sort::Relation, self.add_choice(name, kind, symmetric).0));
            }
            Value::Set(mut only) if matches!(only[..], [Value::Node(..)]) => return Ok(only.remove(0)),
            Value::Set(options) => crossed(&options),
            _ => None,
        };
        let families = families.ok_or_else(|| {
            span.error(
                "`with` is supported on `total-orders(r)`, `partial-orders(r)`, `linearisations(S, r)` and cross \
                 products of linearisations",
            )
        })?;
        let orders = families
            .into_iter()
            .map(|(equivalence, extends)| self.linearise(name, equivalence, extends, span));
        let union = orders.collect_vec().into_iter().reduce(|a, b| self.model.add(Node::Union([a, b])));
        Ok(Value::Node(Sort::Relation, union.expect("a product has a factor")))
    }

    /// The new order, and the pairs that it ranges over.
    fn add_choice(&mut self, name: &str, kind: OrderKind, symmetric: RelId) -> (RelId, RelId) {
        let id = self.id();
        let over = self.model.add(Node::Difference([symmetric, id]));
        self.model.choices.push(Choice { name: name.to_owned(), kind, over });
        (self.model.add(Node::Chosen(ChoiceId(self.model.choices.len() - 1))), over)
    }

    fn linearise(&mut self, name: &str, equivalence: RelId, extends: RelId, span: &Span) -> RelId {
        let (order, over) = self.add_choice(name, OrderKind::Total, equivalence);
        let paths = self.model.add(Node::Closure(extends));
        let required = self.model.add(Node::Intersection([paths, over]));
        let missing = self.model.add(Node::Difference([required, order]));
        for (test, relation) in [(Test::Acyclic, extends), (Test::Empty, missing)] {
            self.model.axioms.push(Axiom {
                name: format!("choice-of-{name}"),
                line: span.line(),
                test,
                relation,
            });
        }
        let per_location = matches!(self.model.node(equivalence), Node::Intersection(both)
            if both.iter().any(|&part| self.model.node(part) == Node::Base(Base::Loc)));
        if per_location && self.location_order.is_none() {
            let writes = self.model.add(Node::Base(Base::Set(EventSet::W)));
            let reads = self.model.add(Node::Base(Base::Set(EventSet::R)));
            let whole_sets = [writes, self.model.add(Node::Union([reads, writes]))];
            let is_whole = |&part: &RelId| matches!(self.model.node(part), Node::Product([set, _]) if whole_sets.contains(&set));
            self.orders_some_writes = !self.model.node(equivalence).children().iter().any(is_whole);
            let from_writes = self.model.add(Node::Sequence([writes, order]));
            self.location_order = Some(self.model.add(Node::Sequence([from_writes, writes])));
        }
        order
    }
}

/// Each equivalence and the relation that its orders extend, if the options are the whole cross product of
/// the linearisations of all their classes.
fn crossed(options: &[Value]) -> Option<Vec<(RelId, RelId)>> {
    let factors = |option: &Value| match option {
        Value::Linearisations(parts) => {
            Some(parts.iter().map(|part| (part.extends, part.class)).collect_vec())
        }
        _ => None,
    };
    let first = factors(options.first()?)?;
    let has_twin = |&(extends, class): &(RelId, Class)| {
        first.contains(&(extends, Class { copy: class.copy.map(|copy| !copy), ..class }))
    };
    let is_product = Some(options.len()) == 1usize.checked_shl(first.len() as u32)
        && options.iter().all(|option| factors(option).as_ref() == Some(&first))
        && first.windows(2).all(|pair| pair[0] != pair[1])
        && first.iter().all(has_twin);
    is_product.then(|| first.iter().map(|(extends, class)| (class.equivalence, *extends)).dedup().collect())
}
