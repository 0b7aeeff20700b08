//! What names and addresses mean inside a thread.

use itertools::Itertools;
use pest::Span;
use rustc_hash::FxHashSet;

use super::expression::{Names, connect_eagerly, evaluate, is_arithmetic, truth};
use super::statement::ThreadReader;
use super::syntax::{Call, Expression, Form, Place};
use super::{Read, fail, problem, suggestion};
use crate::isa::{Scope, Space};
use crate::litmus::{Access, Attributes, Element, Expr, Placement};
use crate::term::BinaryOp;

/// What a variable's bare name means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bare {
    /// A plain load, as in C.
    Loads,
    /// Its address, as in PTX's brackets.
    IsAddress,
    /// Nothing, as in the other operands of an instruction.
    IsWrong,
}

impl ThreadReader<'_, '_> {
    /// Evaluates an expression, with a meaning for bare variables.
    pub fn evaluate_as(&mut self, bare: Bare, expression: &Expression) -> Read<Expr> {
        let outer = std::mem::replace(&mut self.bare, bare);
        let value = evaluate(self, expression);
        self.bare = outer;
        value
    }

    pub fn is_in_memory(&self, expression: &Expression) -> bool {
        match &expression.form {
            Form::Place(place) => self.world.variables.contains_key(place.name.as_str()),
            form => matches!(form, Form::Prefix("*", _) | Form::Address(_)),
        }
    }

    /// Whether evaluating an expression may make events.
    fn has_effect(&self, expression: &Expression) -> bool {
        let any = |operands: &[Expression]| operands.iter().any(|operand| self.has_effect(operand));
        match &expression.form {
            Form::Prefix("&", _) => false,
            _ if self.is_in_memory(expression) => self.bare == Bare::Loads,
            Form::Prefix(_, operand) => self.has_effect(operand),
            Form::Chain(operands, _) => any(operands),
            Form::Select(parts) => any(&parts[..]),
            Form::Call(call) => !is_arithmetic(call) || any(&call.arguments),
            _ => false,
        }
    }

    /// The address of `x`, `x[i]`, `*p` or `[address]`.
    pub fn location(&mut self, expression: &Expression) -> Read<Expr> {
        match &expression.form {
            Form::Place(place) => self.address(place),
            Form::Prefix("*", pointer) => evaluate(self, pointer),
            Form::Address(parts) if parts.len() == 1 => self.evaluate_as(Bare::IsAddress, &parts[0]),
            _ => fail(expression.span, "a variable or an address in brackets is expected here"),
        }
    }

    pub fn plain_access(&mut self, expression: &Expression) -> Read<(Access, Element)> {
        let address = self.location(expression)?;
        self.plain_access_at(expression.span, address)
    }

    fn plain_access_at(&mut self, span: Span, address: Expr) -> Read<(Access, Element)> {
        let element = self.builder.element(&address, None);
        let access = self.builder.access(address, element.bytes, Space::Generic, Attributes::WEAK);
        Ok((access.map_err(|error| problem(span, error))?, element))
    }

    fn plain_load(&mut self, span: Span, address: Expr) -> Read<Expr> {
        let ((access, element), result) = (self.plain_access_at(span, address)?, self.builder.register());
        self.builder.load(result, access, element.signed);
        Ok(result.into())
    }

    /// The value of `%tid` and its like.
    fn special(&self, name: &str) -> Option<u64> {
        let builder = &self.builder;
        let number = |level: Scope| u64::from(builder.placement().0[level as usize]);
        let blocks = |scope: Scope| {
            let threads =
                builder.neighbours(scope).into_iter().map(|thread| builder.test.threads[thread.0].placement);
            threads.map(|place| place.with(Scope::Thread, 0).with(Scope::Warp, 0)).unique().collect_vec()
        };
        let is_own = |block: &Placement| block.common_scope(builder.placement()) <= Scope::Block;
        Some(match name.trim_end_matches(".x") {
            "%id" => self.world.threads[self.thread.0].copy,
            "%tid" => builder.neighbours(Scope::Block).iter().position(|&other| other == self.thread)? as u64,
            "%ntid" => builder.neighbours(Scope::Block).len() as u64,
            "%laneid" => number(Scope::Thread),
            "%warpid" => number(Scope::Warp),
            "%ctaid" => blocks(Scope::Device).iter().position(is_own)? as u64,
            "%nctaid" => blocks(Scope::Device).len() as u64,
            "%cluster_ctarank" => number(Scope::Block),
            "%cluster_nctarank" => blocks(Scope::Cluster).len() as u64,
            "%pe" => builder.pe(),
            "%npes" => builder.pe_count(),
            _ => return None,
        })
    }
}

impl Names for ThreadReader<'_, '_> {
    fn value(&mut self, place: &Place) -> Read<Expr> {
        let name = place.name.as_str();
        if self.world.variables.contains_key(name) || place.owner.is_some() || place.index.is_some() {
            let address = self.address(place)?;
            return match self.bare {
                Bare::Loads => self.plain_load(place.span, address),
                Bare::IsAddress => Ok(address),
                Bare::IsWrong => {
                    let message = format!(
                        "`{name}` is a variable: write `[{name}]` to access it, or `&{name}` for its address"
                    );
                    fail(place.span, message)
                }
            };
        }
        let known = self
            .local
            .constants
            .iter()
            .rfind(|(constant, _)| *constant == name)
            .map(|&(_, value)| value.into());
        let register = || self.local.registers.get(name).map(|&register| register.into());
        known.or_else(register).or_else(|| self.special(name).map(Expr::Const)).ok_or_else(|| {
            let names: FxHashSet<&str> =
                self.local.registers.keys().chain(self.world.variables.keys()).copied().collect();
            let hint = suggestion(name, names);
            problem(
                place.span,
                format!("`{name}` is neither a declared variable nor a register that this thread sets{hint}"),
            )
        })
    }

    fn address(&mut self, place: &Place) -> Read<Expr> {
        let instance = self.world.find(place, Some(self.builder.placement()), &self.builder.test)?;
        let instance = instance.ok_or_else(|| self.world.undeclared(place.name))?;
        let bare = if self.bare == Bare::Loads { Bare::Loads } else { Bare::IsWrong };
        Ok(instance.address(place.index.as_ref().map(|index| self.evaluate_as(bare, index)).transpose()?))
    }

    fn call(&mut self, call: &Call) -> Read<Expr> {
        let result = self.builder.register();
        self.value_call(call, result)
    }

    fn indirect(&mut self, whole: &Expression) -> Read<Expr> {
        let address = self.location(whole)?;
        if self.bare == Bare::Loads { self.plain_load(whole.span, address) } else { Ok(address) }
    }

    /// As in C, an operand is evaluated only if those before it leave the answer open.
    fn connect(&mut self, op: BinaryOp, operands: &[Expression]) -> Read<Expr> {
        if !operands[1..].iter().any(|operand| self.has_effect(operand)) {
            return connect_eagerly(self, op, operands);
        }
        let (result, mut decided) = (self.builder.register(), Vec::new());
        for (index, operand) in operands.iter().enumerate() {
            if index > 0 {
                let so_far = Expr::Reg(result);
                decided.push(self.builder.jump_if(if op == BinaryOp::And {
                    so_far.is_zero()
                } else {
                    so_far
                }));
            }
            let value = truth(evaluate(self, operand)?);
            self.builder.assign(result, value);
        }
        decided.into_iter().for_each(|jump| self.builder.land(jump));
        Ok(result.into())
    }

    fn alternative(&mut self, side: &Expression) -> Read<Expr> {
        match self.has_effect(side) {
            true => fail(side.span, "the sides of `?:` cannot touch memory; use `if`"),
            false => evaluate(self, side),
        }
    }
}
