//! Dartagnan's Vulkan dialect. A queue family takes the place of a cluster.

use enumset::{EnumSet, enum_set};

use super::Read;
use super::builder::{Builder, arithmetic, word};
use super::table::Cell;
use crate::cat::EventSet as Set;
use crate::isa::{Order, Scope};
use crate::litmus::{Attributes, Op};
use crate::term::BinaryOp;

const CLASSES: EnumSet<Set> = enum_set!(Set::Class0 | Set::Class1 | Set::Class2 | Set::Class3);
const SEMANTICS: EnumSet<Set> = enum_set!(Set::Orders0 | Set::Orders1 | Set::Orders2 | Set::Orders3);

pub fn instruction<'a>(builder: &mut Builder<'a>, cell: &Cell<'a>) -> Read {
    if !matches!(cell.mnemonic(), "ld" | "st" | "rmw" | "membar" | "cbar" | "avdevice" | "visdevice") {
        return builder.local_instruction(cell);
    }
    let (attributes, update) =
        decode(cell.opcode.as_str()).map_err(|why| builder.error(&cell.opcode, why))?;
    let op = match cell.mnemonic() {
        "ld" => {
            let [result, address] = builder.operands(cell)?;
            Op::Load(builder.destination(result)?, word(builder.address(address)?, attributes))
        }
        "st" => {
            let [address, value] = builder.operands(cell)?;
            Op::Store(word(builder.address(address)?, attributes), builder.value(value)?)
        }
        "rmw" => {
            let [result, address, operand] = builder.operands(cell)?;
            let (result, address) = (builder.destination(result)?, builder.address(address)?);
            let operand = builder.value(operand)?;
            builder.modify(Some(result), word(address, attributes), |old| match update {
                Some(op) => old.op(op, operand),
                None => operand,
            });
            return Ok(());
        }
        "cbar" => return builder.named_barrier(cell, true, attributes),
        _ => builder.operands(cell).map(|[]| Op::Fence(attributes))?,
    };
    builder.emit(op);
    Ok(())
}

/// An opcode's attributes, and its operation if it is a read-modify-write other than an exchange.
fn decode(opcode: &str) -> Result<(Attributes, Option<BinaryOp>), String> {
    let mut words = opcode.split('.');
    let mnemonic = words.next().unwrap_or_default();
    let (reads, writes) = (matches!(mnemonic, "ld" | "rmw"), matches!(mnemonic, "st" | "rmw"));
    let (is_access, is_barrier) = (reads || writes, matches!(mnemonic, "membar" | "cbar"));
    let (mut sets, mut atomic, mut order, mut scope, mut update) = (EnumSet::new(), false, None, None, None);
    for word in words {
        let (set, fits) = match word {
            "atom" => (None, is_access && !std::mem::replace(&mut atomic, true)),
            "acq" => (None, (reads || is_barrier) && order.replace(Order::Acquire).is_none()),
            "rel" => (None, (writes || is_barrier) && order.replace(Order::Release).is_none()),
            "acq_rel" => (None, (reads && writes || is_barrier) && order.replace(Order::AcqRel).is_none()),
            "sg" | "wg" | "qf" | "dv" => {
                (None, std::mem::replace(&mut scope, super::frame::scope_named(word)).is_none())
            }
            "nonpriv" => (Some(Set::NonPrivate), is_access),
            "av" => (Some(Set::Av), writes),
            "vis" => (Some(Set::Vis), reads),
            "semav" => (Some(Set::SemAv), order.is_some_and(Order::releases)),
            "semvis" => (Some(Set::SemVis), order.is_some_and(Order::acquires)),
            "sc0" | "sc1" | "sc2" | "sc3" => {
                (numbered(CLASSES, word), is_access && sets.is_disjoint(CLASSES))
            }
            "semsc0" | "semsc1" | "semsc2" | "semsc3" => (numbered(SEMANTICS, word), order.is_some()),
            _ => {
                let is_first = std::mem::replace(&mut update, arithmetic(word)).is_none();
                (None, reads && writes && is_first && update.is_some())
            }
        };
        if !fits {
            return Err(format!("`.{word}` is not understood in `{opcode}`"));
        }
        sets.extend(set);
    }
    if atomic {
        sets.extend([writes.then_some(Set::Av), reads.then_some(Set::Vis)].into_iter().flatten());
    }
    let is_coherent = !sets.is_disjoint(Set::Av | Set::Vis);
    let requirements = [
        (is_access && sets.is_disjoint(CLASSES), "a storage class such as `.sc0`"),
        (is_access && !atomic && (order.is_some() || reads && writes), "`.atom`"),
        ((is_coherent || is_barrier) && scope.is_none(), "a scope: `.sg`, `.wg`, `.qf` or `.dv`"),
        (is_access && !is_coherent && scope.is_some(), "`.atom`, `.av` or `.vis` to have a scope"),
        (mnemonic == "membar" && order.is_none(), "an order: `.acq`, `.rel` or `.acq_rel`"),
        (order.is_some() && sets.is_disjoint(SEMANTICS), "the classes that it orders, such as `.semsc0`"),
    ];
    if let Some((_, what)) = requirements.iter().find(|(lacks, _)| *lacks) {
        return Err(format!("`{opcode}` needs {what}"));
    }
    sets.extend(match mnemonic {
        "avdevice" => Some(Set::AvDevice),
        "visdevice" => Some(Set::VisDevice),
        _ => is_coherent.then_some(Set::NonPrivate),
    });
    let order = order.unwrap_or(if atomic || is_barrier { Order::Relaxed } else { Order::Weak });
    Ok((Attributes { sets, ..Attributes::new(order, scope.unwrap_or(Scope::Thread)) }, update))
}

/// The member of a family that a word's last digit picks.
fn numbered(family: EnumSet<Set>, word: &str) -> Option<Set> {
    family.iter().nth(word.chars().last()?.to_digit(10)? as usize)
}
