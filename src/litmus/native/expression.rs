//! The operators, which mean the same in threads, conditions and initial values.

use itertools::Itertools;

use super::syntax::{Call, Expression, Form, Place};
use super::words::{CONSTANTS, OPERATORS, TYPES, UNSIGNED};
use super::{Read, fail};
use crate::litmus::Expr;
use crate::term::BinaryOp;

/// What names stand for where an expression is written.
pub trait Names: Sized {
    /// The value of a register or variable.
    fn value(&mut self, place: &Place) -> Read<Expr>;

    /// The address of a variable or of one of its elements.
    fn address(&mut self, place: &Place) -> Read<Expr>;

    /// The result of a call that is no arithmetic.
    fn call(&mut self, call: &Call) -> Read<Expr>;

    /// The value of `*pointer` or `[address]`.
    fn indirect(&mut self, whole: &Expression) -> Read<Expr> {
        fail(whole.span, "only a thread can follow an address")
    }

    /// The truth of `a && b && ...`, or with `Or` of `a || b || ...`.
    fn connect(&mut self, op: BinaryOp, operands: &[Expression]) -> Read<Expr> {
        connect_eagerly(self, op, operands)
    }

    /// The value of one side of `?:`.
    fn alternative(&mut self, side: &Expression) -> Read<Expr> {
        evaluate(self, side)
    }
}

pub fn connect_eagerly(names: &mut impl Names, op: BinaryOp, operands: &[Expression]) -> Read<Expr> {
    let truths: Vec<Expr> =
        operands.iter().map(|operand| evaluate(names, operand).map(truth)).try_collect()?;
    Ok(Expr::join(op, truths).expect("a chain has operands"))
}

/// Whether an expression can only be 0 or 1.
pub fn is_truth(value: &Expr) -> bool {
    match value {
        Expr::Const(value) => *value <= 1,
        Expr::Binary(BinaryOp::And | BinaryOp::Or, both) => both.iter().all(is_truth),
        Expr::Binary(op, _) => op.is_comparison(),
        _ => false,
    }
}

/// 1 if the value is not zero, else 0.
pub fn truth(value: Expr) -> Expr {
    if is_truth(&value) { value } else { value.differs(0) }
}

/// 1 if the value is zero, else 0, without piling up negations.
pub fn negation(value: Expr) -> Expr {
    match value {
        Expr::Binary(BinaryOp::Eq, both) if both[1] == Expr::Const(0) && is_truth(&both[0]) => {
            both[0].clone()
        }
        _ => value.is_zero(),
    }
}

pub fn apply(operator: &str, a: Expr, b: Expr) -> Expr {
    match operator {
        "!=" => a.differs(b),
        ">" => b.op(BinaryOp::SLt, a),
        "<=" => b.op(BinaryOp::SLt, a).is_zero(),
        ">=" => a.op(BinaryOp::SLt, b).is_zero(),
        _ => a.op(OPERATORS.meaning(operator).expect("the grammar lists the operators"), b),
    }
}

pub fn evaluate(names: &mut impl Names, expression: &Expression) -> Read<Expr> {
    Ok(match &expression.form {
        Form::Number(value) => Expr::Const(*value),
        Form::Place(place) => match expression.word().and_then(|word| CONSTANTS.meaning(word)) {
            Some(value) => Expr::Const(value),
            None => names.value(place)?,
        },
        Form::Prefix("&", operand) => match &operand.form {
            Form::Place(place) => names.address(place)?,
            _ => return fail(operand.span, "only a variable has an address"),
        },
        Form::Prefix("*", _) | Form::Address(_) => names.indirect(expression)?,
        Form::Prefix("!", operand) => negation(evaluate(names, operand)?),
        Form::Prefix("~", operand) => evaluate(names, operand)?.op(BinaryOp::Xor, u64::MAX),
        Form::Prefix(_, operand) => Expr::Const(0).op(BinaryOp::Sub, evaluate(names, operand)?),
        Form::Chain(operands, operators) if operators[0] == "&&" => names.connect(BinaryOp::And, operands)?,
        Form::Chain(operands, operators) if operators[0] == "||" => names.connect(BinaryOp::Or, operands)?,
        Form::Chain(operands, operators) => {
            let mut value = evaluate(names, &operands[0])?;
            for (operator, operand) in operators.iter().zip(&operands[1..]) {
                value = apply(operator, value, evaluate(names, operand)?);
            }
            value
        }
        Form::Select(parts) => match evaluate(names, &parts[0])? {
            Expr::Const(condition) => evaluate(names, &parts[if condition != 0 { 1 } else { 2 }])?,
            condition => condition.select(names.alternative(&parts[1])?, names.alternative(&parts[2])?),
        },
        Form::Vector(_) => return fail(expression.span, "a list in braces cannot stand here"),
        Form::Call(call) => {
            let name = call.name.as_str();
            match (TYPES.meaning(name), UNSIGNED.meaning(name), &call.arguments[..]) {
                (Some(element), _, [value]) => element.widen(evaluate(names, value)?),
                (_, Some(op), [a, b]) => evaluate(names, a)?.op(op, evaluate(names, b)?),
                (None, None, _) => names.call(call)?,
                (cast, ..) => {
                    return fail(
                        call.name,
                        format!("`{name}` takes {}", if cast.is_some() { "one value" } else { "two values" }),
                    );
                }
            }
        }
    })
}

/// Whether a call only computes.
pub fn is_arithmetic(call: &Call) -> bool {
    TYPES.meaning(call.name.as_str()).is_some() || UNSIGNED.meaning(call.name.as_str()).is_some()
}
