//! The syntax tree of a cat file.

use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;
use pest::Parser;
use pest::iterators::Pair;

use super::Test;
use crate::source::{InputError, Source};

#[derive(pest_derive::Parser)]
#[grammar = "../grammar/cat.pest"]
struct Grammar;

/// How deeply expressions may nest, and functions call each other.
pub const MAX_DEPTH: usize = 200;

pub type Name = Rc<str>;

/// A range of one of the files that make up a model.
#[derive(Clone)]
pub struct Span {
    pub source: Rc<Source>,
    pub bytes: Range<usize>,
}

impl Span {
    pub fn error(&self, message: impl std::fmt::Display) -> InputError {
        self.source.error(self.bytes.clone(), message)
    }

    pub fn line(&self) -> u32 {
        self.source.line_of(self.bytes.start)
    }
}

/// Binary operators, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::Display)]
pub enum Operator {
    #[strum(to_string = "|")]
    Union,
    #[strum(to_string = ";")]
    Sequence,
    #[strum(to_string = "\\")]
    Difference,
    #[strum(to_string = "&")]
    Intersection,
    #[strum(to_string = "*")]
    Product,
}

#[derive(Clone, Copy, strum::EnumString)]
pub enum Unary {
    #[strum(serialize = "~")]
    Complement,
    #[strum(serialize = "^-1")]
    Inverse,
    #[strum(serialize = "+", serialize = "^+")]
    Plus,
    #[strum(serialize = "*", serialize = "^*")]
    Star,
    #[strum(serialize = "?")]
    Optional,
    #[strum(disabled)]
    Identity,
}

pub struct Expression {
    pub form: Form,
    pub span: Span,
}

pub enum Form {
    Nothing,
    Name(Name),
    Tuple(Vec<Expression>),
    /// Two or more operands, grouped from the left.
    Chain(Operator, Vec<Expression>),
    Unary(Unary, Box<Expression>),
    Apply(Box<Expression>, Box<Expression>),
    Function(Vec<Name>, Rc<Expression>),
    Local(Definition, Box<Expression>),
    Attempt(Box<Expression>, Box<Expression>),
}

pub struct Definition {
    pub recursive: bool,
    pub bindings: Vec<(Name, Expression)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Axiom,
    Flag,
    UndefinedUnless,
}

pub struct Check {
    pub role: Role,
    pub negated: bool,
    pub test: Test,
    pub subject: Expression,
    pub name: Option<Name>,
}

pub enum Statement {
    Define(Definition),
    Check(Check),
    Choose(Name, Expression),
    Include(String, Span),
    Procedure(Name, Vec<Name>, Rc<[Statement]>),
    Call { procedure: Expression, argument: Expression, name: Option<Name> },
}

/// Parses a file into its statements.
pub fn parse(source: Source) -> Result<Vec<Statement>, InputError> {
    let reader = Reader(Rc::new(source));
    let model = Grammar::parse(Rule::model, reader.0.text()).map_err(|error| reader.0.syntax_error(error))?;
    reader.statements(model.flat_map(Pair::into_inner), 0)
}

struct Reader(Rc<Source>);

fn names(pair: Pair<Rule>) -> Vec<Name> {
    pair.into_inner().map(|name| name.as_str().into()).collect()
}

fn next<'a>(pairs: &mut impl Iterator<Item = Pair<'a, Rule>>) -> Pair<'a, Rule> {
    pairs.next().expect("the grammar demands it")
}

impl Reader {
    fn span(&self, pair: &Pair<Rule>) -> Span {
        let start = pair.as_span().start();
        Span { source: self.0.clone(), bytes: start..start + pair.as_str().trim_end().len() }
    }

    fn check_depth(&self, pair: &Pair<Rule>, depth: usize) -> Result<(), InputError> {
        if depth > MAX_DEPTH {
            return Err(self.0.error_at(pair, format!("this nests more than {MAX_DEPTH} levels deep")));
        }
        Ok(())
    }

    fn statements<'a>(
        &self,
        pairs: impl Iterator<Item = Pair<'a, Rule>>,
        depth: usize,
    ) -> Result<Vec<Statement>, InputError> {
        pairs.filter_map(|pair| self.statement(pair, depth).transpose()).collect()
    }

    /// `None` for a title or a `show`, which say nothing about executions.
    fn statement(&self, pair: Pair<Rule>, depth: usize) -> Result<Option<Statement>, InputError> {
        self.check_depth(&pair, depth)?;
        let mut parts = pair.clone().into_inner().peekable();
        Ok(Some(match pair.as_rule() {
            Rule::definition => Statement::Define(self.definition(pair, depth)?),
            Rule::check => {
                let mut has = |rule| parts.next_if(|part| part.as_rule() == rule).is_some();
                let role = match (has(Rule::flag), has(Rule::undefined_unless)) {
                    (true, _) => Role::Flag,
                    (_, true) => Role::UndefinedUnless,
                    _ => Role::Axiom,
                };
                Statement::Check(Check {
                    role,
                    negated: has(Rule::negation),
                    test: next(&mut parts).as_str().parse().expect("the grammar lists the tests"),
                    subject: self.expression(next(&mut parts), depth)?,
                    name: parts.next().map(|name| name.as_str().into()),
                })
            }
            Rule::choice => {
                Statement::Choose(next(&mut parts).as_str().into(), self.expression(next(&mut parts), depth)?)
            }
            Rule::include => {
                Statement::Include(next(&mut parts).as_str().trim_matches('"').to_owned(), self.span(&pair))
            }
            Rule::procedure => {
                let (name, parameters) = (next(&mut parts).as_str().into(), names(next(&mut parts)));
                Statement::Procedure(name, parameters, self.statements(parts, depth + 1)?.into())
            }
            Rule::call => Statement::Call {
                procedure: self.expression(next(&mut parts), depth)?,
                argument: self.expression(next(&mut parts), depth)?,
                name: parts.next().map(|name| name.as_str().into()),
            },
            _ => return Ok(None),
        }))
    }

    fn definition(&self, pair: Pair<Rule>, depth: usize) -> Result<Definition, InputError> {
        let mut parts = pair.into_inner().peekable();
        let recursive = parts.next_if(|part| part.as_rule() == Rule::recursive).is_some();
        let bindings = parts.map(|binding| {
            let (span, mut parts) = (self.span(&binding), binding.into_inner());
            let name = next(&mut parts).as_str().into();
            let body = self.expression(next(&mut parts.by_ref().rev()), depth + parts.len())?;
            let curry = |body, parameters| Expression {
                form: Form::Function(names(parameters), Rc::new(body)),
                span: span.clone(),
            };
            Ok((name, parts.rev().fold(body, curry)))
        });
        Ok(Definition { recursive, bindings: bindings.collect::<Result<_, InputError>>()? })
    }

    fn expression(&self, pair: Pair<Rule>, depth: usize) -> Result<Expression, InputError> {
        self.check_depth(&pair, depth)?;
        let (span, mut parts) = (self.span(&pair), pair.clone().into_inner());
        let inner = |pair| self.expression(pair, depth + 1);
        let form = match pair.as_rule() {
            Rule::expression => {
                let operators = parts.clone().skip(1).step_by(2);
                let operators = operators.map(|sign| sign.as_str().parse().expect("the grammar lists them"));
                let operands = parts.step_by(2).map(|operand| self.expression(operand, depth));
                return Ok(by_precedence(operands.try_collect()?, &operators.collect_vec()));
            }
            Rule::term => return self.term(pair, depth),
            Rule::group if parts.len() == 1 => return inner(next(&mut parts)),
            Rule::group => Form::Tuple(parts.map(inner).try_collect()?),
            Rule::identity => Form::Unary(Unary::Identity, inner(next(&mut parts))?.into()),
            Rule::local => {
                Form::Local(self.definition(next(&mut parts), depth + 1)?, inner(next(&mut parts))?.into())
            }
            Rule::function => Form::Function(names(next(&mut parts)), inner(next(&mut parts))?.into()),
            Rule::attempt => Form::Attempt(inner(next(&mut parts))?.into(), inner(next(&mut parts))?.into()),
            Rule::nothing => Form::Nothing,
            _ => Form::Name(pair.as_str().into()),
        };
        Ok(Expression { form, span })
    }

    /// Application binds tightest, then suffixes, then `~`.
    fn term(&self, pair: Pair<Rule>, depth: usize) -> Result<Expression, InputError> {
        let (span, parts) = (self.span(&pair), pair.into_inner());
        let depth = depth + parts.len() - 1;
        let mut parts = parts.peekable();
        let negations = parts.peeking_take_while(|part| part.as_rule() == Rule::negation).collect_vec();
        let mut term = self.expression(next(&mut parts), depth)?;
        for part in parts.chain(negations) {
            let form = match part.as_rule() {
                Rule::suffix | Rule::negation => {
                    let sign = part.as_str();
                    // A bare star's match runs on over the blanks and comments after it.
                    let sign = if sign.starts_with('*') { "*" } else { sign };
                    Form::Unary(sign.parse().expect("the grammar lists them"), term.into())
                }
                _ => Form::Apply(term.into(), self.expression(part, depth)?.into()),
            };
            term = Expression { form, span: span.clone() };
        }
        Ok(term)
    }
}

/// Groups operands around the operators between them.
fn by_precedence(operands: Vec<Expression>, operators: &[Operator]) -> Expression {
    let mut operands = operands.into_iter();
    let Some(&loosest) = operators.iter().min() else {
        return operands.next().expect("there is one operand more than operators");
    };
    let tighter = operators.split(|&operator| operator == loosest);
    let parts =
        tighter.map(|run| by_precedence(operands.by_ref().take(run.len() + 1).collect(), run)).collect_vec();
    let mut span = parts[0].span.clone();
    span.bytes.end = parts[parts.len() - 1].span.bytes.end;
    Expression { form: Form::Chain(loosest, parts), span }
}
