//! Local variables become registers, unless their address escapes or is computed.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::simplify::written_once;
use crate::isa::{Access, Operation};
use crate::program::{BlockId, Expr, Function, Instruction, Kind, LocalId, Operand, Reg};
use crate::read::build::{Builder, Values, constant};
use crate::term::{BinaryOp, Width, signed};

/// A byte of a local variable.
#[derive(Clone, Copy)]
struct Place {
    local: usize,
    offset: u64,
}

/// The place whose address an instruction computes.
fn address_made(kind: &Kind, function: &Function, places: &[Option<Place>]) -> Option<Place> {
    let place = |operand: Operand| places[operand.reg()?.index()];
    let moved = |base, by: u64, width| {
        place(base).map(|at| Place { offset: at.offset.wrapping_add(signed(by, width) as u64), ..at })
    };
    match *kind {
        Kind::Assign(result, expr) => match expr {
            Expr::Local(local) => Some(Place { local: local.0 as usize, offset: 0 }),
            Expr::Copy(base) => place(base),
            Expr::Resize(base) if function.registers[result.index()] >= 32 => place(base),
            Expr::Binary(BinaryOp::Add, base, Operand::Const(by, width))
            | Expr::Binary(BinaryOp::Add, Operand::Const(by, width), base) => moved(base, by, width),
            // LLVM adds to an aligned address with `or`.
            Expr::Binary(BinaryOp::Or, base, Operand::Const(bits, _)) => {
                let at = place(base).filter(|at| bits < function.locals[at.local].align)?;
                Some(Place { offset: at.offset | bits, ..at })
            }
            _ => None,
        },
        Kind::Machine {
            operation: Operation::ToGeneric(_) | Operation::FromGeneric(_), ref args, ..
        } => place(args[0]),
        _ => None,
    }
}

/// The place that a load or store uses.
fn accessed(kind: &Kind, places: &[Option<Place>]) -> Option<(Place, Access)> {
    let Kind::Machine { operation: Operation::Load(access) | Operation::Store(access), args, .. } = kind
    else {
        return None;
    };
    Some((places[args[0].reg()?.index()]?, *access))
}

/// The byte range of each value of an access.
fn spans(place: Place, access: Access) -> impl Iterator<Item = (u64, u64)> {
    let bytes = u64::from(access.element_bytes().min(8));
    (0..u64::from(access.bytes()) / bytes).map(move |index| {
        (place.offset.wrapping_add(index * bytes), place.offset.wrapping_add((index + 1) * bytes))
    })
}

/// For each register, the place whose address it always holds.
fn addresses(function: &Function) -> Vec<Option<Place>> {
    let once = written_once(function);
    let mut places = vec![None; once.len()];
    for instruction in function.instructions() {
        if let Some(result) = instruction.kind.results().first().filter(|result| once[result.index()]) {
            places[result.index()] = address_made(&instruction.kind, function, &places);
        }
    }
    places
}

/// For the registers that are loaded from a fixed place in local memory, those that are stored there.
pub fn stored_values(function: &Function) -> FxHashMap<Reg, Vec<Reg>> {
    let places = addresses(function);
    let (mut loaded, mut stored) = (Vec::new(), FxHashMap::<_, Vec<Reg>>::default());
    for Instruction { kind, .. } in function.instructions() {
        let Some((place, access)) = accessed(kind, &places) else { continue };
        let keys = || spans(place, access).map(|span| (place.local, span));
        loaded.extend(kind.results().iter().copied().zip(keys()));
        keys()
            .zip(&kind.operands()[1..])
            .for_each(|(key, value)| stored.entry(key).or_default().extend(value.reg()));
    }
    loaded.into_iter().filter_map(|(reg, key)| Some((reg, stored.get(&key)?.clone()))).collect()
}

/// Promotes what it can, and says whether there was anything. That may uncover more addresses.
pub fn promote_locals(function: &mut Function) -> bool {
    if function.locals.is_empty() {
        return false;
    }
    let places = addresses(function);
    // For each local that can go, the offsets at which some access starts or ends.
    let mut cuts: Vec<_> = function.locals.iter().map(|_| Some(BTreeSet::new())).collect();
    let escape = |cuts: &mut [Option<_>], operands: &[Operand]| {
        operands
            .iter()
            .filter_map(|operand| places[operand.reg()?.index()])
            .for_each(|place: Place| cuts[place.local] = None);
    };
    for block in &function.blocks {
        escape(&mut cuts, block.terminator.operands());
        for Instruction { kind, .. } in &block.instructions {
            match (accessed(kind, &places), kind) {
                _ if kind.results().first().is_some_and(|result| places[result.index()].is_some()) => {}
                (Some((place, access)), _)
                    if place.offset.saturating_add(access.bytes().into())
                        <= function.locals[place.local].size =>
                {
                    cuts[place.local]
                        .iter_mut()
                        .for_each(|cuts| cuts.extend(spans(place, access).flat_map(<[u64; 2]>::from)));
                    escape(&mut cuts, &kind.operands()[1..]);
                }
                (_, Kind::Assign(_, Expr::Local(local))) => cuts[local.0 as usize] = None,
                _ => escape(&mut cuts, &kind.operands()),
            }
        }
    }
    let any = cuts.iter().any(Option::is_some);
    if any {
        rewrite(function, &places, &cuts);
    }
    any
}

fn rewrite(function: &mut Function, places: &[Option<Place>], cuts: &[Option<BTreeSet<u64>>]) {
    let mut numbers = Vec::new();
    for (local, cuts) in std::mem::take(&mut function.locals).into_iter().zip(cuts) {
        numbers.push(LocalId(function.locals.len() as u32));
        function.locals.extend(cuts.is_none().then_some(local));
    }
    let bodies: Vec<_> =
        function.blocks.iter_mut().map(|block| std::mem::take(&mut block.instructions)).collect();
    let b = &Builder::new(std::mem::take(function));
    let mut pieces: BTreeMap<(usize, u64), Reg> = BTreeMap::new();
    for (index, body) in (0..).zip(bodies) {
        b.enter(BlockId(index));
        for mut instruction in body {
            let Some((place, access, cuts)) = accessed(&instruction.kind, places)
                .and_then(|(place, access)| Some((place, access, cuts[place.local].as_ref()?)))
            else {
                if let Kind::Assign(_, expr @ Expr::Local(_)) = &mut instruction.kind
                    && let Expr::Local(LocalId(old)) = *expr
                {
                    // The addresses of a promoted variable are now dead code.
                    *expr = if cuts[old as usize].is_some() {
                        Expr::Copy(constant(0, 64))
                    } else {
                        Expr::Local(numbers[old as usize])
                    };
                }
                b.append(instruction);
                continue;
            };
            b.site.set(instruction.site);
            b.guard.set(instruction.guard);
            let (results, operands) = (instruction.kind.results(), instruction.kind.operands());
            for (index, (start, end)) in spans(place, access).enumerate() {
                let bounds = itertools::Itertools::tuple_windows(cuts.range(start..=end));
                let piece = |(&from, &to): (&u64, &u64)| {
                    *pieces.entry((place.local, from)).or_insert_with(|| b.reg(8 * (to - from) as Width))
                };
                let registers: Vec<Reg> = bounds.map(piece).collect();
                if let Some(&result) = results.get(index) {
                    let values: Values = registers.iter().map(|&reg| reg.into()).collect();
                    b.set(result, b.repack(&values, &[b.width(result.into())])[0]);
                } else {
                    let widths: Vec<_> = registers.iter().map(|&reg| b.width(reg.into())).collect();
                    registers
                        .iter()
                        .zip(b.repack(&[operands[index + 1]], &widths))
                        .for_each(|(&reg, value)| b.set(reg, value));
                }
            }
            b.guard.set(None);
        }
    }
    *function = b.take();
}
