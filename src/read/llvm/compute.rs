//! The instructions that give a value.

use smallvec::smallvec;

use super::ast::{Op, Typed};
use super::function::Lowering;
use super::types::{Type, TypeId};
use crate::isa::Space;
use crate::program::{Operand, Stop};
use crate::read::build::{Builder, Comparison, Values, constant};
use crate::read::fault::{Translated, invalid, unsupported};
use crate::term::BinaryOp::{self, *};
use crate::term::Width;

/// Joins the results of a function over the lanes of vectors.
pub(super) fn concat(lanes: impl Iterator<Item = Translated<Values>>) -> Translated<Values> {
    lanes.into_iter().try_fold(Values::new(), |mut all, lane| {
        all.extend(lane?);
        Ok(all)
    })
}

impl<'a> Lowering<'a, '_> {
    /// The number of registers for a scalar, or for one element of a vector.
    pub fn lane_size(&self, of_type: TypeId) -> Translated<usize> {
        match self.types.bits(of_type) {
            0 => invalid("expected a number, a pointer or a vector"),
            bits => Ok(bits.div_ceil(64) as usize),
        }
    }

    /// A name for an uninterpreted function of values of a type.
    pub fn function_name(&self, name: &str, of_type: TypeId) -> String {
        let brain = matches!(
            self.types.get(self.types.scalar(of_type)),
            Type::Float(crate::isa::TypeClass::BFloat, _)
        );
        format!("{name}.{}{}", if brain { "bf" } else { "" }, self.types.bits(of_type))
    }

    fn is_float(&self, of_type: TypeId) -> bool {
        matches!(self.types.get(self.types.scalar(of_type)), Type::Float(..))
    }

    pub fn evaluate(&mut self, op: &'a Op<'a>) -> Translated<Values> {
        let b = self.b;
        match op {
            Op::Binary { opcode, no_signed_wrap, left, right } => {
                let (x, y, size) = (self.typed(left)?, self.value(left.0, right)?, self.lane_size(left.0)?);
                let lanes = x.chunks(size).zip(y.chunks(size));
                let Some(op) = integer_op(opcode) else {
                    let (name, commutative) =
                        (self.function_name(opcode, left.0), size == 1 && matches!(*opcode, "fadd" | "fmul"));
                    let widths = self.types.widths(self.types.scalar(left.0))?;
                    return concat(
                        lanes.map(|(x, y)| Ok(b.opaque(&name, commutative, &widths, &[x, y].concat()))),
                    );
                };
                concat(lanes.map(|lane| match lane {
                    (&[x], &[y]) if *no_signed_wrap && matches!(op, Add | Sub | Mul | Shl) => {
                        Ok(smallvec![b.no_signed_wrap(op, x, y)])
                    }
                    (&[x], &[y]) => Ok(smallvec![b.binary(op, x, y)]),
                    (x, y) => wide_binary(b, op, x, y),
                }))
            }
            Op::Compare { predicate, left, right } => {
                let (x, y, size) = (self.typed(left)?, self.value(left.0, right)?, self.lane_size(left.0)?);
                let lanes = x.chunks(size).zip(y.chunks(size));
                if self.is_float(left.0) {
                    let name = self.function_name(&format!("fcmp.{predicate}"), left.0);
                    return concat(lanes.map(|(x, y)| Ok(b.opaque(&name, false, &[1], &[x, y].concat()))));
                }
                let Ok(relation) = predicate.trim_start_matches(['u', 's']).parse() else {
                    return invalid(format!("`{predicate}` is no comparison of integers"));
                };
                Ok(lanes.map(|(x, y)| wide_compare(b, relation, predicate.starts_with('s'), x, y)).collect())
            }
            Op::Cast { opcode, value, to } => self.cast(opcode, value, *to),
            Op::Simple { opcode, operands } => self.simple(opcode, operands),
            Op::Member { aggregate, inserted, path } => {
                let (mut values, mut of_type, mut first) = (self.typed(aggregate)?, aggregate.0, 0usize);
                for &index in path {
                    let member = self.types.member(of_type, index)?;
                    (of_type, first) = (member.of_type, first.saturating_add(member.first_scalar));
                }
                let count = self.types.fields(of_type)?.len();
                let Some(place) = values.get_mut(first..first.saturating_add(count)) else {
                    return invalid("the index is out of range");
                };
                let Some(inserted) = inserted else { return Ok((&*place).into()) };
                place.copy_from_slice(&self.value(of_type, &inserted.1)?);
                Ok(values)
            }
            Op::ElementPointer { pointee, base, indices } => self.element_pointer(*pointee, base, indices),
            Op::Alloca { of_type, count, align, pointer } => {
                let Some(count) =
                    count.as_ref().map_or(Ok(constant(1, 64)), |count| self.scalar(count))?.constant()
                else {
                    return unsupported("an `alloca` whose size is not constant");
                };
                let layout = self.types.layout(*of_type)?;
                let local = b.local(layout.size.saturating_mul(count), align.unwrap_or(layout.align));
                self.pointer_value(b.local_pointer(local).address, Space::Local, *pointer)
            }
            Op::Load { of_type, pointer, memory } => self.load(*of_type, pointer, memory),
            Op::Store { value, pointer, memory } => {
                self.store(value, pointer, memory).map(|()| Values::new())
            }
            Op::Atomic { operation, pointer, operands, memory } => {
                self.atomic(operation, pointer, operands, memory)
            }
            Op::Fence(memory) => self.fence(memory).map(|()| Values::new()),
            Op::Call(call) => self.call(call),
            Op::Unreachable => {
                b.stop(Stop::Unreachable);
                Ok(Values::new())
            }
            Op::Unmodelled(what) => unsupported(what),
            Op::Phi { .. } | Op::Switch { .. } | Op::Return(_) => invalid("this is no value"),
        }
    }

    fn cast(&mut self, opcode: &str, value: &'a Typed<'a>, to: TypeId) -> Translated<Values> {
        let (b, values) = (self.b, self.typed(value)?);
        // LLVM 3.3 and older changed address spaces with `bitcast`.
        let spaces = self.types.address_space(value.0).zip(self.types.address_space(to));
        let changes_space = spaces.is_some_and(|(from, to)| from != to);
        if opcode == "bitcast" && !changes_space {
            return Ok(b.repack(&values, &self.types.widths(to)?));
        }
        let element = self.types.scalar(to);
        let widths = self.types.widths(element)?;
        concat(values.chunks(self.lane_size(value.0)?).map(|lane| match opcode {
            _ if changes_space => self.pointer_value(lane[0], self.space(value.0)?, element),
            "sext" => Ok(sign_extended(b, lane, &widths)),
            "zext" | "trunc" | "ptrtoint" | "ptrtoaddr" | "inttoptr" | "addrspacecast" => {
                Ok(b.repack(lane, &widths))
            }
            _ => Ok(b.opaque(
                &self.function_name(&self.function_name(opcode, value.0), to),
                false,
                &widths,
                lane,
            )),
        }))
    }

    fn simple(&mut self, opcode: &str, operands: &'a [Typed<'a>]) -> Translated<Values> {
        let b = self.b;
        let values = operands.iter().map(|operand| self.typed(operand)).collect::<Translated<Vec<_>>>()?;
        let choose = |condition, x: &[Operand], y: &[Operand]| -> Translated<Values> {
            let agree =
                b.width(condition) == 1 && x.iter().map(|&x| b.width(x)).eq(y.iter().map(|&y| b.width(y)));
            if agree {
                Ok(x.iter().zip(y).map(|(&x, &y)| b.select(condition, x, y)).collect())
            } else {
                invalid("the operands' types do not fit")
            }
        };
        let is_lane = |index: &[Operand], lane: usize| b.with(Eq, b.resize(index[0], 64), lane as u64);
        let size = || self.lane_size(operands[0].0);
        match (opcode, &values[..]) {
            _ if values.iter().any(|value| value.is_empty()) => Ok(Values::new()),
            ("freeze", [value]) => Ok(value.clone()),
            ("fneg", [value]) => {
                let (name, widths) = (
                    self.function_name(opcode, operands[0].0),
                    self.types.widths(self.types.scalar(operands[0].0))?,
                );
                concat(value.chunks(size()?).map(|lane| Ok(b.opaque(&name, false, &widths, lane))))
            }
            ("select", [conditions, x, y]) => {
                let size = (x.len() / conditions.len()).max(1);
                concat(
                    conditions
                        .iter()
                        .zip(x.chunks(size).zip(y.chunks(size)))
                        .map(|(&condition, (x, y))| choose(condition, x, y)),
                )
            }
            ("extractelement", [vector, index]) => {
                let first = vector[..size()?].into();
                let mut lanes = vector.chunks(size()?).enumerate().skip(1);
                lanes.try_fold(first, |other: Values, (lane, own)| choose(is_lane(index, lane), own, &other))
            }
            ("insertelement", [vector, element, index]) => concat(
                vector
                    .chunks(size()?)
                    .enumerate()
                    .map(|(lane, own)| choose(is_lane(index, lane), element, own)),
            ),
            ("shufflevector", [x, y, mask]) => {
                let lanes: Vec<_> = x.chunks(size()?).chain(y.chunks(size()?)).collect();
                concat(mask.iter().map(|index| {
                    match index.constant().and_then(|index| lanes.get(index as usize)) {
                        Some(&lane) => Ok(lane.into()),
                        None => invalid("the mask is no constant, or out of range"),
                    }
                }))
            }
            _ => invalid(format!("these are not the operands of `{opcode}`")),
        }
    }

    fn element_pointer(
        &mut self,
        pointee: TypeId,
        base: &'a Typed<'a>,
        indices: &'a [Typed<'a>],
    ) -> Translated<Values> {
        let b = self.b;
        if self.lane_size(base.0)? != 1 {
            return unsupported("arithmetic on a buffer pointer");
        }
        let (mut addresses, mut within) = (self.typed(base)?, None);
        for index in indices {
            let (lanes, width) = (self.typed(index)?, self.types.bits(base.0) as Width);
            let (Some(&first), 1) = (lanes.first(), self.lane_size(index.0)?) else {
                return unsupported("an index of over 64 bits");
            };
            let (inner, offsets): (_, Values) = match within.map(|outer| (outer, self.types.get(outer))) {
                Some((outer, Type::Struct { .. })) => {
                    let member = self.types.member(outer, first.constant().unwrap_or(u64::MAX))?;
                    (member.of_type, smallvec![constant(member.offset, width)])
                }
                sequence => {
                    let element = sequence.map_or(Ok(pointee), |(outer, _)| {
                        self.types.member(outer, 0).map(|first| first.of_type)
                    })?;
                    let size = self.types.layout(element)?.size;
                    (
                        element,
                        lanes.iter().map(|&lane| b.with(Mul, b.extend(lane, width, true), size)).collect(),
                    )
                }
            };
            let count = addresses.len().max(offsets.len());
            addresses = addresses
                .iter()
                .cycle()
                .zip(offsets.iter().cycle())
                .take(count)
                .map(|(&x, &y)| b.add(x, y))
                .collect();
            within = Some(inner);
        }
        Ok(addresses)
    }
}

fn integer_op(opcode: &str) -> Option<BinaryOp> {
    Some(match opcode {
        "add" => Add,
        "sub" => Sub,
        "mul" => Mul,
        "udiv" => UDiv,
        "sdiv" => SDiv,
        "urem" => URem,
        "srem" => SRem,
        "and" => And,
        "or" => Or,
        "xor" => Xor,
        "shl" => Shl,
        "lshr" => LShr,
        "ashr" => AShr,
        _ => return None,
    })
}

/// An integer in parts, sign-extended to other parts.
fn sign_extended(b: &Builder, parts: &[Operand], widths: &[Width]) -> Values {
    let top = parts[parts.len() - 1];
    let part = |(index, &width): (usize, &Width)| match parts.get(index) {
        Some(&own) => b.extend(own, width, true),
        None => b.extend(b.is_negative(top), width, true),
    };
    widths.iter().enumerate().map(part).collect()
}

/// Compares integers that are in parts, lowest first.
pub(super) fn wide_compare(
    b: &Builder,
    relation: Comparison,
    signed: bool,
    x: &[Operand],
    y: &[Operand],
) -> Operand {
    let part = |index: usize| b.compare(relation, signed && index + 1 == x.len(), x[index], y[index]);
    (1..x.len()).fold(part(0), |lower, index| b.select(b.binary(Eq, x[index], y[index]), lower, part(index)))
}

/// Arithmetic on integers of over 64 bits, as far as compilers use it for copies and long products.
fn wide_binary(b: &Builder, op: BinaryOp, x: &[Operand], y: &[Operand]) -> Translated<Values> {
    let widths: Vec<_> = x.iter().map(|&part| b.width(part)).collect();
    let amount = y[0].constant().filter(|&amount| amount < 64 * x.len() as u64);
    // Whole words, then the odd bits.
    let gap = |amount: u64| {
        std::iter::repeat_n(64, amount as usize / 64)
            .chain(Some(amount as Width % 64).filter(|&bits| bits > 0))
    };
    Ok(match (op, x, y, amount) {
        (And | Or | Xor, ..) => x.iter().zip(y).map(|(&x, &y)| b.binary(op, x, y)).collect(),
        (Add | Sub, &[x0, x1], &[y0, y1], _) => {
            let carry = b.resize(b.overflows(op, false, x0, y0), widths[1]);
            smallvec![b.binary(op, x0, y0), b.binary(op, b.binary(op, x1, y1), carry)]
        }
        (Mul, &[x0, x1], &[y0, y1], _) => {
            let upper = |value| b.resize(value, widths[1]);
            let cross = b.add(b.mul(x1, upper(y0)), b.mul(upper(x0), y1));
            smallvec![b.mul(x0, y0), b.add(upper(b.mul_high(false, x0, y0)), cross)]
        }
        (Shl, _, _, Some(amount)) => b.repack(
            &gap(amount).map(|width| constant(0, width)).chain(x.iter().copied()).collect::<Vec<_>>(),
            &widths,
        ),
        (LShr | AShr, _, _, Some(amount)) => {
            let source = if op == AShr { sign_extended(b, x, &vec![64; 2 * x.len()]) } else { x.into() };
            b.repack(&source, &gap(amount).chain(widths).collect::<Vec<_>>())[gap(amount).count()..].into()
        }
        _ => return unsupported(format!("this `{op:?}` on over 64 bits")),
    })
}
