//! Runs a cat file: functions, procedures and includes disappear, and a graph of operators remains.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use egg::Language;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::bundled::{PRELUDE, library_file};
use super::model::Recursion;
use super::syntax::{self, Check, Expression, Form, MAX_DEPTH, Name, Operator, Role, Span, Statement, Unary};
use super::{
    Axiom, Base, Choice, ChoiceId, Definition, Flag, Model, Node, OrderKind, RelId, Test, VariableId,
};
use crate::source::{InputError, Source};

/// The most operators that a model may have.
const MAX_NODES: usize = 5_000;
/// The most expressions that running a model may evaluate.
const MAX_STEPS: usize = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Set,
    Relation,
    /// `0`, and a recursive variable: whichever the context needs.
    Either,
}

#[derive(Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
enum Builtin {
    Domain,
    Range,
    TotalOrders,
    PartialOrders,
}

#[derive(Clone)]
enum Value {
    Node(Sort, RelId),
    Tuple(Vec<Value>),
    Function(Vec<Name>, Rc<Expression>, Scope),
    Procedure(Vec<Name>, Rc<[Statement]>, Scope),
    Builtin(Builtin),
    /// The orders that `with` chooses among.
    Orders(OrderKind, RelId),
}

/// The names in force, innermost first.
#[derive(Clone, Default)]
struct Scope(Option<Rc<(Name, Value, Scope)>>);

impl Scope {
    fn bind(&mut self, name: Name, value: Value) {
        *self = Self(Some(Rc::new((name, value, self.clone()))));
    }

    fn get(&self, name: &str) -> Option<&Value> {
        let mut bindings = std::iter::successors(self.0.as_deref(), |(_, _, outer)| outer.0.as_deref());
        bindings.find(|(bound, ..)| &**bound == name).map(|(_, value, _)| value)
    }
}

impl Model {
    /// Reads a model. Its includes are looked for beside it, in `include_folders`, and among the bundled files.
    pub fn parse(name: &str, source: Source, include_folders: &[PathBuf]) -> Result<Self, InputError> {
        let start = Span { source: Rc::new(Source::new(source.name(), "")), bytes: 0..0 };
        let mut run = Elaborator {
            model: Self { name: name.to_owned(), ..Self::default() },
            include_folders,
            included: FxHashSet::default(),
            prelude: None,
            default_coherence: None,
            caller: None,
            variables: 0,
            open_recursions: 0,
            depth: 0,
            steps: 0,
        };
        let mut scope = Scope::default();
        let statements = syntax::parse(source)?;
        if statements.is_empty() {
            return Err(InputError::whole(
                start.source.name(),
                "the file holds no model: it has no statement",
            ));
        }
        run.statements(&statements, &mut scope)?;
        run.model.coherence =
            run.relation(&Expression { form: Form::Name("co".into()), span: start }, &scope)?;
        Ok(run.model.compacted())
    }
}

struct Elaborator<'a> {
    model: Model,
    include_folders: &'a [PathBuf],
    included: FxHashSet<String>,
    prelude: Option<Rc<[Statement]>>,
    default_coherence: Option<Value>,
    /// The name of the `call` being run, which its checks take.
    caller: Option<Name>,
    variables: usize,
    open_recursions: usize,
    depth: usize,
    steps: usize,
}

impl Elaborator<'_> {
    fn statements(&mut self, statements: &[Statement], scope: &mut Scope) -> Result<(), InputError> {
        for statement in statements {
            match statement {
                Statement::Define(definition) => self.define(definition, scope)?,
                Statement::Check(check) => self.check(check, scope)?,
                Statement::Choose(name, orders) => {
                    let chosen = self.choose(name, orders, scope)?;
                    self.bind(name, chosen, &orders.span, scope)?;
                }
                Statement::Include(file, span) => {
                    let source = self.find_file(file, span)?;
                    if self.included.insert(file.clone()) {
                        self.statements(&syntax::parse(source)?, scope)?;
                    }
                }
                Statement::Procedure(name, parameters, body) => {
                    scope.bind(
                        name.clone(),
                        Value::Procedure(parameters.clone(), body.clone(), scope.clone()),
                    );
                }
                Statement::Call { procedure, argument, name } => {
                    let Value::Procedure(parameters, body, mut inner) = self.evaluate(procedure, scope)?
                    else {
                        return Err(procedure.span.error("this is not a procedure"));
                    };
                    pass(&parameters, self.evaluate(argument, scope)?, &mut inner, &argument.span)?;
                    let outer = self.caller.clone();
                    self.caller = outer.clone().or(name.clone());
                    self.nested(&procedure.span, |run| run.statements(&body, &mut inner))?;
                    self.caller = outer;
                }
            }
        }
        Ok(())
    }

    fn find_file(&self, file: &str, span: &Span) -> Result<Source, InputError> {
        let beside =
            Path::new(span.source.name()).parent().filter(|_| Path::new(span.source.name()).is_file());
        let folders = beside.into_iter().chain(self.include_folders.iter().map(PathBuf::as_path));
        match folders.map(|folder| folder.join(file)).find(|path| path.is_file()) {
            Some(path) => Source::open(&path),
            None => library_file(file)
                .ok_or_else(|| span.error(format!("cannot find `{file}`; add its folder with -I"))),
        }
    }

    fn choose(&mut self, name: &str, orders: &Expression, scope: &Scope) -> Result<Value, InputError> {
        let Value::Orders(kind, pairs) = self.evaluate(orders, scope)? else {
            return Err(orders.span.error("`with` chooses from `total-orders(r)` or `partial-orders(r)`"));
        };
        let (mirrored, id) = (self.model.add(Node::Inverse(pairs)), self.id());
        let symmetric = self.model.add(Node::Union([pairs, mirrored]));
        let over = self.model.add(Node::Difference([symmetric, id]));
        self.model.choices.push(Choice { name: name.to_owned(), kind, over });
        Ok(Value::Node(Sort::Relation, self.model.add(Node::Chosen(ChoiceId(self.model.choices.len() - 1)))))
    }

    fn check(&mut self, check: &Check, scope: &Scope) -> Result<(), InputError> {
        let Check { role, negated, test, subject, name } = check;
        let relation = match test {
            Test::Empty => self.node(subject, scope)?.1,
            _ => self.relation(subject, scope)?,
        };
        let line = subject.span.line();
        let name = self.caller.as_ref().or(name.as_ref());
        let name = name.map_or_else(|| format!("{test}-on-line-{line}"), |name| name.to_string());
        if *negated != (*role == Role::Flag) {
            let message = "an axiom must demand, and a flag must deny, that a relation is empty, irreflexive or acyclic";
            return Err(subject.span.error(message));
        }
        if *role == Role::Axiom {
            self.model.axioms.push(Axiom { name, line, test: *test, relation });
            return Ok(());
        }
        let paths = if *test == Test::Acyclic { self.model.add(Node::Closure(relation)) } else { relation };
        let id = self.id();
        let relation =
            if *test == Test::Empty { paths } else { self.model.add(Node::Intersection([paths, id])) };
        let is_race =
            *role == Role::UndefinedUnless || name == "undefined" || name.to_lowercase().contains("race");
        self.model.flags.push(Flag { name, relation, is_race });
        Ok(())
    }

    fn bind(&mut self, name: &Name, value: Value, span: &Span, scope: &mut Scope) -> Result<(), InputError> {
        if let Value::Node(_, relation) = value {
            self.model.definitions.push(Definition { name: name.to_string(), line: span.line(), relation });
        }
        if self.model.definitions.len() > MAX_NODES {
            return Err(span.error(format!("the model is over the limit of {MAX_NODES} definitions")));
        }
        scope.bind(name.clone(), value);
        Ok(())
    }

    fn define(&mut self, definition: &syntax::Definition, scope: &mut Scope) -> Result<(), InputError> {
        let values = match definition.recursive {
            true => self.least_solution(&definition.bindings, scope)?,
            false => definition.bindings.iter().map(|(_, body)| self.evaluate(body, scope)).try_collect()?,
        };
        let mut bindings = definition.bindings.iter().zip(values);
        bindings.try_for_each(|((name, body), value)| self.bind(name, value, &body.span, scope))
    }

    fn least_solution(
        &mut self,
        bindings: &[(Name, Expression)],
        scope: &Scope,
    ) -> Result<Vec<Value>, InputError> {
        let span = &bindings[0].1.span;
        if self.open_recursions > 0 {
            return Err(span.error("a `let rec` inside another is not supported; join them with `and`"));
        }
        let (mut inner, first) = (scope.clone(), self.model.size());
        for (name, _) in bindings {
            inner.bind(
                name.clone(),
                Value::Node(Sort::Either, self.model.add(Node::Recursive(VariableId(self.variables)))),
            );
            self.variables += 1;
        }
        self.open_recursions += 1;
        let bodies: Result<Vec<_>, _> = bindings.iter().map(|(_, body)| self.node(body, &inner)).collect();
        self.open_recursions -= 1;
        let bodies = bodies?;
        let mut growing: FxHashSet<RelId> = (first..first + bodies.len()).map(RelId::from).collect();
        for id in (first..self.model.size()).map(RelId::from) {
            match self.model.node(id) {
                Node::Difference([_, removed]) if growing.contains(&removed) => {
                    return Err(span.error("a recursive relation cannot be subtracted in its own definition"));
                }
                node if node.any(|child| growing.contains(&child)) => _ = growing.insert(id),
                _ => {}
            }
        }
        let equations =
            bodies.iter().zip(first..).map(|(&(_, body), variable)| (variable.into(), body)).collect();
        self.model.recursions.push(Recursion { equations, end: self.model.size() });
        Ok(bodies
            .iter()
            .zip(first..)
            .map(|(&(sort, _), variable)| Value::Node(sort, variable.into()))
            .collect())
    }

    fn id(&mut self) -> RelId {
        self.model.add(Node::Base(Base::Id))
    }

    fn lookup(&mut self, name: &Name, span: &Span, scope: &Scope) -> Result<Value, InputError> {
        if let Some(value) = scope.get(name) {
            return Ok(value.clone());
        }
        if &**name == "_" {
            return Ok(Value::Node(Sort::Set, self.id()));
        }
        if let Some(base) = Base::named(name) {
            let sort = if matches!(base, Base::Set(_)) { Sort::Set } else { Sort::Relation };
            return Ok(Value::Node(sort, self.model.add(Node::Base(base))));
        }
        if let Ok(builtin) = name.parse() {
            return Ok(Value::Builtin(builtin));
        }
        self.lookup_in_prelude(name, scope)?.ok_or_else(|| span.error(format!("`{name}` is not defined")))
    }

    /// The prelude's definitions are run on demand, and with the model's own `co` if it has chosen one.
    fn lookup_in_prelude(&mut self, name: &Name, scope: &Scope) -> Result<Option<Value>, InputError> {
        if self.prelude.is_none() {
            self.prelude = Some(syntax::parse(Source::new("prelude.cat", PRELUDE))?.into());
        }
        let mut inner = Scope::default();
        if let Some(coherence) = scope.get("co") {
            inner.bind("co".into(), coherence.clone());
        }
        for statement in self.prelude.clone().as_deref().unwrap_or_default() {
            match statement {
                Statement::Define(definition) if definition.bindings[0].0 == *name => {
                    self.define(definition, &mut inner)?
                }
                Statement::Choose(chosen, orders) if chosen == name => {
                    if self.default_coherence.is_none() {
                        self.default_coherence = Some(self.choose(name, orders, &inner)?);
                    }
                    return Ok(self.default_coherence.clone());
                }
                _ => continue,
            }
            return Ok(inner.get(name).cloned());
        }
        Ok(None)
    }

    fn nested<T>(
        &mut self,
        span: &Span,
        run: impl FnOnce(&mut Self) -> Result<T, InputError>,
    ) -> Result<T, InputError> {
        self.steps += 1;
        if self.depth > 2 * MAX_DEPTH || self.steps > MAX_STEPS || self.model.size() > MAX_NODES {
            return Err(span.error(format!(
                "the model nests too deeply, or is over the limit of {MAX_NODES} operators"
            )));
        }
        self.depth += 1;
        let result = run(self);
        self.depth -= 1;
        result
    }

    fn node(&mut self, expression: &Expression, scope: &Scope) -> Result<(Sort, RelId), InputError> {
        match self.evaluate(expression, scope)? {
            Value::Node(sort, id) => Ok((sort, id)),
            _ => Err(expression.span.error("expected a set or a relation")),
        }
    }

    fn relation(&mut self, expression: &Expression, scope: &Scope) -> Result<RelId, InputError> {
        match self.node(expression, scope)? {
            (Sort::Set, _) => {
                Err(expression.span.error("expected a relation, found a set; `[S]` makes one of a set"))
            }
            (_, id) => Ok(id),
        }
    }

    fn set(&mut self, expression: &Expression, scope: &Scope) -> Result<RelId, InputError> {
        match self.node(expression, scope)? {
            (Sort::Relation, _) => Err(expression.span.error("expected a set, found a relation")),
            (_, id) => Ok(id),
        }
    }

    fn evaluate(&mut self, expression: &Expression, scope: &Scope) -> Result<Value, InputError> {
        self.nested(&expression.span, |run| match &expression.form {
            Form::Nothing => Ok(Value::Node(Sort::Either, run.model.add(Node::Empty))),
            Form::Name(name) => run.lookup(name, &expression.span, scope),
            Form::Tuple(parts) => {
                parts.iter().map(|part| run.evaluate(part, scope)).try_collect().map(Value::Tuple)
            }
            Form::Chain(operator, operands) => run.chain(*operator, operands, scope),
            Form::Unary(operator, operand) => run.unary(*operator, operand, scope),
            Form::Apply(function, argument) => run.apply(function, argument, scope),
            Form::Function(parameters, body) => {
                Ok(Value::Function(parameters.clone(), body.clone(), scope.clone()))
            }
            Form::Local(definition, body) => {
                let mut inner = scope.clone();
                run.define(definition, &mut inner)?;
                run.evaluate(body, &inner)
            }
            Form::Attempt(first, fallback) => {
                run.evaluate(first, scope).or_else(|_| run.evaluate(fallback, scope))
            }
        })
    }

    fn chain(
        &mut self,
        operator: Operator,
        operands: &[Expression],
        scope: &Scope,
    ) -> Result<Value, InputError> {
        let mut sort = match operator {
            Operator::Sequence => Sort::Relation,
            Operator::Product if operands.len() > 2 => {
                return Err(operands[2].span.error("`*` takes two sets"));
            }
            Operator::Product => Sort::Set,
            _ => Sort::Either,
        };
        let mut ids = Vec::new();
        for operand in operands {
            let id;
            (sort, id) = match sort {
                Sort::Either => self.node(operand, scope)?,
                Sort::Set => (sort, self.set(operand, scope)?),
                Sort::Relation => (sort, self.relation(operand, scope)?),
            };
            ids.push(id);
        }
        let node = match operator {
            Operator::Union => Node::Union,
            Operator::Sequence => Node::Sequence,
            Operator::Difference => Node::Difference,
            Operator::Intersection => Node::Intersection,
            Operator::Product => Node::Product,
        };
        let id = ids[1..].iter().fold(ids[0], |left, &right| self.model.add(node([left, right])));
        Ok(Value::Node(if operator == Operator::Product { Sort::Relation } else { sort }, id))
    }

    fn unary(&mut self, operator: Unary, operand: &Expression, scope: &Scope) -> Result<Value, InputError> {
        let id = self.id();
        let node = match operator {
            Unary::Identity => return Ok(Value::Node(Sort::Relation, self.set(operand, scope)?)),
            Unary::Complement => match self.node(operand, scope)? {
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

    fn apply(
        &mut self,
        function: &Expression,
        argument: &Expression,
        scope: &Scope,
    ) -> Result<Value, InputError> {
        match self.evaluate(function, scope)? {
            Value::Function(parameters, body, mut inner) => {
                pass(&parameters, self.evaluate(argument, scope)?, &mut inner, &argument.span)?;
                self.evaluate(&body, &inner)
            }
            Value::Builtin(builtin) => {
                let relation = self.relation(argument, scope)?;
                let pairs = match builtin {
                    Builtin::TotalOrders => return Ok(Value::Orders(OrderKind::Total, relation)),
                    Builtin::PartialOrders => return Ok(Value::Orders(OrderKind::Partial, relation)),
                    Builtin::Domain => relation,
                    Builtin::Range => self.model.add(Node::Inverse(relation)),
                };
                Ok(Value::Node(Sort::Set, self.model.add(Node::Domain(pairs))))
            }
            _ => Err(argument.span.error("expected an operator before this")),
        }
    }
}

/// Binds a function's parameters to its argument.
fn pass(parameters: &[Name], argument: Value, scope: &mut Scope, span: &Span) -> Result<(), InputError> {
    match (parameters, argument) {
        ([only], argument) => scope.bind(only.clone(), argument),
        (_, Value::Tuple(parts)) if parts.len() == parameters.len() => {
            parameters.iter().zip(parts).for_each(|(name, part)| scope.bind(name.clone(), part));
        }
        _ => return Err(span.error(format!("expected {} arguments", parameters.len()))),
    }
    Ok(())
}
