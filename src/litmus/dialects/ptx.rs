//! Dartagnan's PTX dialect.

use std::borrow::Cow;

use super::builder::{Builder, WORD, arithmetic, word};
use super::table::Cell;
use super::{Pair, Read};
use crate::cat::EventSet;
use crate::isa::{self, BarrierKind, Operation, Order, Proxy, RmwOp, Scope};
use crate::litmus::{Attributes, Expr, Op};
use crate::term::BinaryOp;

/// An opcode's meaning, and what these dialects add to the ISA.
struct Decoded {
    operation: Operation,
    proxy: Proxy,
    /// The operation of an atomic, if the ISA has none like it.
    update: Option<BinaryOp>,
}

/// Decodes an opcode. The accesses of other proxies are written with mnemonics of their own.
fn decode(builder: &Builder, opcode: &Pair) -> Read<Decoded> {
    let text = opcode.as_str();
    let (mnemonic, qualifiers) = text.split_at(text.find('.').unwrap_or(text.len()));
    let (generic, proxy) = match mnemonic {
        "cold" | "ldc" => ("ld", Proxy::Constant),
        "tld" => ("ld", Proxy::Texture),
        "suld" | "sust" | "suatom" | "sured" => (&mnemonic[2..], Proxy::Surface),
        _ => (mnemonic, Proxy::Generic),
    };
    let mut plain =
        if proxy == Proxy::Generic { Cow::from(text) } else { format!("{generic}{qualifiers}").into() };
    let extra = qualifiers.split('.').find(|word| matches!(*word, "sub" | "mul" | "div"));
    if let Some(extra) = extra {
        plain = plain.replacen(extra, "add", 1).into();
    }
    // Dartagnan lets a reduction acquire. The order is kept, and the model decides what it is worth.
    let acquiring = [("acquire", Order::Acquire), ("acq_rel", Order::AcqRel)];
    let acquiring = acquiring.into_iter().find(|(word, _)| generic == "red" && qualifiers.contains(word));
    if let Some((word, _)) = acquiring {
        plain = plain.replacen(word, "relaxed", 1).into();
    }
    let mut operation = isa::decode(&plain).map_err(|error| builder.error(opcode, error))?;
    if let (Operation::Reduce(access, _), Some((_, order))) = (&mut operation, acquiring) {
        access.order = order;
    }
    Ok(Decoded { operation, proxy, update: extra.and_then(arithmetic) })
}

pub fn instruction<'a>(builder: &mut Builder<'a>, cell: &Cell<'a>) -> Read {
    match cell.opcode.as_str() {
        "ld" | "mov" => {
            let [result, source] = builder.operands(cell)?;
            let (result, value) = (builder.destination(result)?, builder.value(source)?);
            if cell.mnemonic() == "ld"
                && matches!(value, Expr::Const(value) if builder.test.address(value).is_some())
            {
                return Err(builder.error(&cell.opcode, "a load needs an order, such as `ld.weak`"));
            }
            builder.emit(Op::Assign(result, value));
            Ok(())
        }
        opcode if !opcode.contains('.') => builder.local_instruction(cell),
        _ => operation(builder, cell),
    }
}

/// Adds a memory or synchronisation instruction.
pub fn operation<'a>(builder: &mut Builder<'a>, cell: &Cell<'a>) -> Read {
    let Decoded { operation, proxy, update } = decode(builder, &cell.opcode)?;
    let attributes =
        |access: isa::Access| Attributes { proxy, ..Attributes::new(access.order, access.scope) };
    let is_plain = |access: isa::Access| access.count == 1 && access.element.is_none_or(|ty| ty.is_integer());
    let updated = |op, old: Expr, operand: Expr| match update {
        Some(op) => old.op(op, operand),
        None => Expr::modified(op, old, operand, WORD).expect("the type is an integer"),
    };
    let op = match operation {
        Operation::Load(access) if is_plain(access) => {
            let [result, address] = builder.operands(cell)?;
            Op::Load(builder.destination(result)?, word(builder.address(address)?, attributes(access)))
        }
        Operation::Store(access) if is_plain(access) => {
            let [address, value] = builder.operands(cell)?;
            Op::Store(word(builder.address(address)?, attributes(access)), builder.value(value)?)
        }
        // As in the ISA's pseudocode, one that fails writes the old value back.
        Operation::Atomic(access, RmwOp::CompareExchange) if is_plain(access) => {
            let [result, address, expected, new] = builder.operands(cell)?;
            let (result, address) = (builder.destination(result)?, builder.address(address)?);
            let (expected, new) = (builder.value(expected)?, builder.value(new)?);
            let stored = |old: Expr| old.clone().op(BinaryOp::Eq, expected).select(new, old);
            builder.modify(Some(result), word(address, attributes(access)), stored);
            return Ok(());
        }
        Operation::Atomic(access, op) if is_plain(access) => {
            let [result, address, operand] = builder.operands(cell)?;
            let (result, address) = (builder.destination(result)?, builder.address(address)?);
            let operand = builder.value(operand)?;
            builder.modify(Some(result), word(address, attributes(access)), |old| updated(op, old, operand));
            return Ok(());
        }
        Operation::Reduce(access, op) if is_plain(access) => {
            let [address, operand] = builder.operands(cell)?;
            let attributes = Attributes { sets: EventSet::Red.into(), ..attributes(access) };
            let (address, operand) = (builder.address(address)?, builder.value(operand)?);
            builder.modify(None, word(address, attributes), |old| updated(op, old, operand));
            return Ok(());
        }
        Operation::Fence(fence) if fence.restriction.is_none() => {
            let [] = builder.operands(cell)?;
            Op::Fence(Attributes::new(fence.order, fence.scope))
        }
        Operation::ProxyFence(isa::ProxyFence { proxy, one_way: None, restriction: None }) => {
            let [] = builder.operands(cell)?;
            Op::ProxyFence(Attributes { proxy, ..Attributes::new(Order::Relaxed, Scope::Thread) })
        }
        Operation::Barrier { kind: BarrierKind::Sync, .. } => {
            return builder.named_barrier(cell, true, Attributes::new(Order::AcqRel, Scope::Block));
        }
        Operation::Barrier { kind: BarrierKind::Arrive, .. } => {
            return builder.named_barrier(cell, false, Attributes::new(Order::Release, Scope::Block));
        }
        _ => return Err(builder.unknown_instruction(cell)),
    };
    builder.emit(op);
    Ok(())
}
