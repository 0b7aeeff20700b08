//! What a cat expression evaluates to while a model is read.

use std::rc::Rc;

use super::orders::{Class, Linearisation};
use super::syntax::{Definition, Expression, Name, Span, Statement};
use super::{OrderKind, RelId};
use crate::source::InputError;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Set,
    Relation,
    /// `0`, and a recursive variable: whichever the context needs.
    Either,
}

#[derive(Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Builtin {
    Domain,
    Range,
    TotalOrders,
    PartialOrders,
    Classes,
    Linearisations,
}

#[derive(Clone)]
pub enum Value {
    /// A set of events, or a relation.
    Node(Sort, RelId),
    Tag(Name),
    Tuple(Vec<Value>),
    /// A set of anything but events, with no member twice.
    Set(Vec<Value>),
    Function(Vec<Name>, Rc<Expression>, Scope),
    /// One of the functions of a `let rec`, and the names in force before it.
    Recursive(Rc<Definition>, usize, Scope),
    Procedure(Vec<Name>, Rc<[Statement]>, Scope),
    Builtin(Builtin),
    /// The orders that `with` chooses among.
    Orders(OrderKind, RelId),
    Class(Class),
    /// A union of linearisations, sorted.
    Linearisations(Vec<Linearisation>),
}

impl Value {
    /// Whether two values are written alike. Sets of events that differ so may still have the same members.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Node(_, a), Self::Node(_, b)) => a == b,
            (Self::Tag(a), Self::Tag(b)) => a == b,
            (Self::Class(a), Self::Class(b)) => a == b,
            (Self::Linearisations(a), Self::Linearisations(b)) => a == b,
            (Self::Tuple(a), Self::Tuple(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is(b)),
            (Self::Set(a), Self::Set(b)) => a.len() == b.len() && a.iter().all(|a| a.is_in(b)),
            _ => false,
        }
    }

    pub fn is_in(&self, set: &[Self]) -> bool {
        set.iter().any(|member| self.is(member))
    }

    /// Whether it is the same in every execution, so that it can be compared while the model is read.
    pub fn is_constant(&self) -> bool {
        match self {
            Self::Tuple(parts) | Self::Set(parts) => parts.iter().all(Self::is_constant),
            _ => matches!(self, Self::Tag(_)),
        }
    }

    /// How many values it is made of.
    pub fn size(&self) -> usize {
        match self {
            Self::Tuple(parts) | Self::Set(parts) => 1 + parts.iter().map(Self::size).sum::<usize>(),
            _ => 1,
        }
    }
}

/// The names in force, innermost first.
#[derive(Clone, Default)]
pub struct Scope(Option<Rc<(Name, Value, Scope)>>, usize);

impl Scope {
    pub fn bind(&mut self, name: Name, value: Value) {
        *self = Self(Some(Rc::new((name, value, self.clone()))), self.1 + 1);
    }

    /// The number of names, hidden ones included.
    pub fn len(&self) -> usize {
        self.1
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        let mut bindings = std::iter::successors(self.0.as_deref(), |(_, _, outer)| outer.0.as_deref());
        bindings.find(|(bound, ..)| &**bound == name).map(|(_, value, _)| value)
    }

    /// Binds the functions of a `let rec`.
    pub fn bind_recursive(&mut self, definition: &Rc<Definition>) {
        let outer = self.clone();
        for (index, (names, _)) in definition.bindings.iter().enumerate() {
            self.bind(names[0].clone(), Value::Recursive(definition.clone(), index, outer.clone()));
        }
    }

    /// Binds a function's parameters to its argument.
    pub fn pass(&mut self, parameters: &[Name], argument: Value, span: &Span) -> Result<(), InputError> {
        match (parameters, argument) {
            ([only], argument) => self.bind(only.clone(), argument),
            (_, Value::Tuple(parts)) if parts.len() == parameters.len() => {
                parameters.iter().zip(parts).for_each(|(name, part)| self.bind(name.clone(), part));
            }
            _ => return Err(span.error(format!("expected {} arguments", parameters.len()))),
        }
        Ok(())
    }
}
