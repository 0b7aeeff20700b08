//! Evaluates cat expressions.

use itertools::Itertools;

use super::elaborate::{Elaborator, MAX_NODES};
use super::orders::classes;
use super::syntax::{Expression, Form, MAX_DEPTH, Operator, Pattern, Span, Unary};
use super::value::{Builtin, Scope, Sort, Value};
use super::{Node, OrderKind, RelId};
use crate::source::InputError;

/// The most expressions that running a model may evaluate.
const MAX_STEPS: usize = 200_000;
/// The most values that a tuple or a set may be made of.
const MAX_VALUE_SIZE: usize = 300;

impl Elaborator<'_> {
    pub fn nested<T>(
        &mut self,
        span: &Span,
        run: impl FnOnce(&mut Self) -> Result<T, InputError>,
    ) -> Result<T, InputError> {
        self.steps += 1;
        if self.depth > MAX_DEPTH || self.steps > MAX_STEPS || self.model.size() > MAX_NODES {
            return Err(span.error(format!(
                "the model nests too deeply, or is over the limit of {MAX_NODES} operators"
            )));
        }
        self.depth += 1;
        let result = run(self);
        self.depth -= 1;
        result
    }

    /// A value as a set of events or a relation, whichever is `wanted`.
    pub fn as_node(&mut self, value: Value, wanted: Sort, span: &Span) -> Result<(Sort, RelId), InputError> {
        let message = match (value, wanted) {
            (Value::Node(Sort::Set, _), Sort::Relation) => {
                "expected a relation, found a set; `[S]` makes one of a set"
            }
            (Value::Node(Sort::Relation, _), Sort::Set) => "expected a set, found a relation",
            (Value::Node(Sort::Either, id), _) => return Ok((wanted, id)),
            (Value::Node(sort, id), _) => return Ok((sort, id)),
            (Value::Set(members), _) if members.is_empty() => {
                return Ok((wanted, self.model.add(Node::Empty)));
            }
            (Value::Class(_), _) => "a class is supported only as an argument of `linearisations`",
            (Value::Linearisations(_), _) => "a linearisation can be used only once `with` has chosen it",
            _ => "expected a set of events or a relation",
        };
        Err(span.error(message))
    }

    pub fn node(
        &mut self,
        expression: &Expression,
        wanted: Sort,
        scope: &Scope,
    ) -> Result<(Sort, RelId), InputError> {
        let value = self.evaluate(expression, scope)?;
        self.as_node(value, wanted, &expression.span)
    }

    pub fn relation(&mut self, expression: &Expression, scope: &Scope) -> Result<RelId, InputError> {
        Ok(self.node(expression, Sort::Relation, scope)?.1)
    }

    /// The members of a set of values.
    pub fn members(&self, value: Value, span: &Span) -> Result<Vec<Value>, InputError> {
        match value {
            Value::Set(members) => Ok(members),
            Value::Node(..) if self.is_empty(&value) => Ok(Vec::new()),
            Value::Node(..) => Err(span.error("taking a set of events or a relation apart is not supported")),
            _ => Err(span.error("expected a set")),
        }
    }

    fn is_empty(&self, value: &Value) -> bool {
        match value {
            Value::Set(members) => members.is_empty(),
            Value::Node(_, id) => self.model.node(*id) == Node::Empty,
            _ => false,
        }
    }

    pub fn evaluate(&mut self, expression: &Expression, scope: &Scope) -> Result<Value, InputError> {
        let span = &expression.span;
        let value = self.nested(span, |run| match &expression.form {
            Form::Nothing => Ok(Value::Node(Sort::Either, run.model.add(Node::Empty))),
            Form::Name(name) => run.lookup(name, span, scope),
            Form::Tag(tag) => Ok(Value::Tag(tag.clone())),
            Form::Tuple(parts) => run.evaluate_all(parts, scope).map(Value::Tuple),
            Form::Set(members) => Ok(Value::Set(united(Vec::new(), run.evaluate_all(members, scope)?))),
            Form::Chain(operator, operands) => run.chain(*operator, operands, scope),
            Form::Unary(operator, operand) => run.unary(*operator, operand, scope),
            Form::Apply(function, argument) => {
                let (function, value) = (run.evaluate(function, scope)?, run.evaluate(argument, scope)?);
                run.apply(function, value, &argument.span)
            }
            Form::Function(parameters, body) => {
                Ok(Value::Function(parameters.clone(), body.clone(), scope.clone()))
            }
            Form::Local(definition, body) => {
                let mut inner = scope.clone();
                run.define(definition, &mut inner)?;
                run.evaluate(body, &inner)
            }
            // Only an undefined name is caught, so that nothing unsupported goes unnoticed.
            Form::Attempt(first, fallback) => match run.evaluate(first, scope) {
                Err(_) if run.undefined.take().is_some() => run.evaluate(fallback, scope),
                result => result,
            },
            Form::Match(subject, arms) => run.select(subject, arms, scope),
            Form::If { membership, parts } => run.conditional(*membership, parts, scope),
        })?;
        if value.size() > MAX_VALUE_SIZE {
            return Err(
                span.error(format!("this is over the limit of {MAX_VALUE_SIZE} values in a set or tuple"))
            );
        }
        Ok(value)
    }

    fn evaluate_all(&mut self, parts: &[Expression], scope: &Scope) -> Result<Vec<Value>, InputError> {
        parts.iter().map(|part| self.evaluate(part, scope)).collect()
    }

    fn select(
        &mut self,
        subject: &Expression,
        arms: &[(Pattern, Expression)],
        scope: &Scope,
    ) -> Result<Value, InputError> {
        let (value, mut inner) = (self.evaluate(subject, scope)?, scope.clone());
        for (pattern, body) in arms {
            let fits = match pattern {
                Pattern::Anything => true,
                Pattern::Tag(tag) => value.is(&Value::Tag(tag.clone())),
                Pattern::NoMember => self.members(value.clone(), &subject.span)?.is_empty(),
                Pattern::Member(first, rest) => {
                    let mut members = self.members(value.clone(), &subject.span)?;
                    let Some(member) = members.pop() else { continue };
                    inner.bind(first.clone(), member);
                    inner.bind(rest.clone(), Value::Set(members));
                    true
                }
            };
            if fits {
                return self.evaluate(body, &inner);
            }
        }
        Err(subject.span.error("no case of the `match` fits this"))
    }

    fn conditional(
        &mut self,
        membership: bool,
        parts: &[Expression; 4],
        scope: &Scope,
    ) -> Result<Value, InputError> {
        let [left, right, then, otherwise] = parts;
        let (a, b) = (self.evaluate(left, scope)?, self.evaluate(right, scope)?);
        if !a.is_constant() || !b.is_constant() {
            return Err(left.span.error("`if` is supported on tags, but not on events or relations"));
        }
        let holds = if membership { a.is_in(&self.members(b, &right.span)?) } else { a.is(&b) };
        self.evaluate(if holds { then } else { otherwise }, scope)
    }

    fn chain(
        &mut self,
        operator: Operator,
        operands: &[Expression],
        scope: &Scope,
    ) -> Result<Value, InputError> {
        let mut values =
            self.evaluate_all(operands, scope)?.into_iter().zip(operands.iter().map(|part| &part.span));
        let (node, mut sort): (fn(_) -> _, _) = match operator {
            Operator::Insert => {
                let (set, span) = values.next_back().expect("a chain has operands");
                return Ok(Value::Set(united(self.members(set, span)?, values.map(|(member, _)| member))));
            }
            Operator::Product if operands.len() > 2 => {
                return Err(operands[2].span.error("`*` takes two sets"));
            }
            Operator::Product => (Node::Product, Sort::Set),
            Operator::Sequence => (Node::Sequence, Sort::Relation),
            Operator::Difference => (Node::Difference, Sort::Either),
            Operator::Intersection => (Node::Intersection, Sort::Either),
            Operator::Union => match self.union_of_values(values.clone().map(|(value, _)| value)) {
                Some(union) => return Ok(union),
                None => (Node::Union, Sort::Either),
            },
        };
        let mut result = None;
        for (value, span) in values {
            let id;
            (sort, id) = self.as_node(value, sort, span)?;
            result = Some(result.map_or(id, |left| self.model.add(node([left, id]))));
        }
        let sort = if operator == Operator::Product { Sort::Relation } else { sort };
        Ok(Value::Node(sort, result.expect("a chain has operands")))
    }

    /// The union of sets of values, or of linearisations.
    fn union_of_values(&self, values: impl Iterator<Item = Value>) -> Option<Value> {
        let mut values = values.filter(|value| !self.is_empty(value));
        let first = values.next().filter(|first| !matches!(first, Value::Node(..)))?;
        values.try_fold(first, |union, value| match (union, value) {
            (Value::Set(a), Value::Set(b)) => Some(Value::Set(united(a, b))),
            (Value::Linearisations(a), Value::Linearisations(b)) => {
                Some(Value::Linearisations(a.into_iter().merge(b).dedup().collect()))
            }
            _ => None,
        })
    }

    fn unary(&mut self, operator: Unary, operand: &Expression, scope: &Scope) -> Result<Value, InputError> {
        let id = self.id();
        let node = match operator {
            Unary::Identity => {
                return Ok(Value::Node(Sort::Relation, self.node(operand, Sort::Set, scope)?.1));
            }
            Unary::Complement => match self.node(operand, Sort::Either, scope)? {
                (Sort::Set, set) => {
                    return Ok(Value::Node(Sort::Set, self.model.add(Node::Difference([id, set]))));
                }
                (_, relation) => Node::Difference([self.model.add(Node::Product([id, id])), relation]),
            },
            Unary::Inverse => Node::Inverse(self.relation(operand, scope)?),
            Unary::Plus => Node::Closure(self.relation(operand, scope)?),
            Unary::Optional => Node::Union([self.relation(operand, scope)?, id]),
            Unary::Star => {
                let step = self.relation(operand, scope)?;
                Node::Union([self.model.add(Node::Closure(step)), id])
            }
        };
        Ok(Value::Node(Sort::Relation, self.model.add(node)))
    }

    pub fn apply(&mut self, function: Value, argument: Value, span: &Span) -> Result<Value, InputError> {
        let builtin = match function {
            Value::Function(parameters, body, mut inner) => {
                inner.pass(&parameters, argument, span)?;
                return self.evaluate(&body, &inner);
            }
            Value::Recursive(definition, index, mut inner) => {
                inner.bind_recursive(&definition);
                let function = self.evaluate(&definition.bindings[index].1, &inner)?;
                return self.apply(function, argument, span);
            }
            Value::Builtin(Builtin::Linearisations) => return self.linearisations(argument, span),
            Value::Builtin(builtin) => builtin,
            _ => return Err(span.error("expected an operator before this")),
        };
        let relation = self.as_node(argument, Sort::Relation, span)?.1;
        let pairs = match builtin {
            Builtin::TotalOrders => return Ok(Value::Orders(OrderKind::Total, relation)),
            Builtin::PartialOrders => return Ok(Value::Orders(OrderKind::Partial, relation)),
            Builtin::Classes => return Ok(classes(relation)),
            Builtin::Range => self.model.add(Node::Inverse(relation)),
            _ => relation,
        };
        Ok(Value::Node(Sort::Set, self.model.add(Node::Domain(pairs))))
    }
}

fn united(mut set: Vec<Value>, more: impl IntoIterator<Item = Value>) -> Vec<Value> {
    for member in more {
        if !member.is_in(&set) {
            set.push(member);
        }
    }
    set
}
