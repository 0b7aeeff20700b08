//! Constants, dead code and unused registers.

use crate::program::{Expr, Function, Kind, Operand, Reg, Terminator};
use crate::read::build::{constant, fold_binary};
use crate::term::{Width, signed};

/// Whether each register is written exactly once, and without a guard.
pub fn written_once(function: &Function) -> Vec<bool> {
    let mut writes = vec![0u8; function.registers.len()];
    let mut count = |reg: &Reg, times: u8| writes[reg.index()] = writes[reg.index()].saturating_add(times);
    function.params.iter().for_each(|param| count(&param.reg, 2));
    for instruction in function.instructions() {
        instruction
            .kind
            .results()
            .iter()
            .for_each(|reg| count(reg, 1 + u8::from(instruction.guard.is_some())));
    }
    writes.into_iter().map(|times| times == 1).collect()
}

/// The operand that an expression of this width equals, if it needs no computing.
fn folded(expr: Expr, width: Width, registers: &[Width]) -> Option<Operand> {
    match expr {
        Expr::Copy(value) => Some(value),
        Expr::Binary(op, a, b) | Expr::NoSignedWrap(op, a, b) => {
            let (Operand::Const(_, width), _) = (a, b) else {
                return fold_binary(op, a, b, registers[a.reg()?.index()]);
            };
            fold_binary(op, a, b, width)
        }
        Expr::Select(Operand::Const(condition, _), then, otherwise) => {
            Some(if condition == 1 { then } else { otherwise })
        }
        Expr::Resize(Operand::Const(bits, _)) => Some(constant(bits, width)),
        Expr::SignExtend(Operand::Const(bits, from)) => Some(constant(signed(bits, from) as u64, width)),
        _ => None,
    }
}

/// Replaces registers that only ever hold one constant. Says whether a branch became a jump.
pub fn propagate_constants(function: &mut Function) -> bool {
    let once = written_once(function);
    let mut known: Vec<Option<Operand>> = vec![None; once.len()];
    let mut cut_a_branch = false;
    for block in &mut function.blocks {
        block.instructions.retain_mut(|instruction| {
            instruction
                .kind
                .map_operands(|operand| operand.reg().and_then(|reg| known[reg.index()]).unwrap_or(operand));
            if let Some(guard) = instruction.guard.and_then(|guard| known[guard.index()]) {
                instruction.guard = None;
                if guard.constant() == Some(0) {
                    return false;
                }
            }
            if let Kind::Assign(result, expr) = &mut instruction.kind
                && let Some(value) = folded(*expr, function.registers[result.index()], &function.registers)
            {
                *expr = Expr::Copy(value);
                known[result.index()] =
                    Some(value).filter(|value| once[result.index()] && value.constant().is_some());
            }
            true
        });
        block
            .terminator
            .map_operands(|operand| operand.reg().and_then(|reg| known[reg.index()]).unwrap_or(operand));
        if let Terminator::Branch(Operand::Const(taken, _), then, otherwise) = block.terminator {
            block.terminator = Terminator::Jump(if taken == 1 { then } else { otherwise });
            cut_a_branch = true;
        }
    }
    cut_a_branch
}

/// Whether an instruction matters only for its results. A division also promises that its divisor is not 0, but
/// LLVM drops an unused one as well.
fn only_computes(kind: &Kind) -> bool {
    use crate::isa::Operation::{FromGeneric, ToGeneric};
    matches!(
        kind,
        Kind::Assign(..) | Kind::Pure { .. } | Kind::Machine { operation: ToGeneric(_) | FromGeneric(_), .. }
    )
}

/// Removes computations whose results nothing reads.
pub fn remove_dead_code(function: &mut Function) {
    let mut reads = vec![0u32; function.registers.len()];
    let inputs = |instruction: &crate::program::Instruction| {
        instruction.kind.operands().into_iter().filter_map(Operand::reg).chain(instruction.guard)
    };
    let at_ends = function
        .blocks
        .iter()
        .flat_map(|block| block.terminator.operands())
        .filter_map(|operand| operand.reg());
    function.instructions().flat_map(inputs).chain(at_ends).for_each(|reg| reads[reg.index()] += 1);
    for block in function.blocks.iter_mut().rev() {
        block.instructions.reverse();
        block.instructions.retain(|instruction| {
            let is_dead = only_computes(&instruction.kind)
                && instruction.kind.results().iter().all(|reg| reads[reg.index()] == 0);
            if is_dead {
                inputs(instruction).for_each(|reg| reads[reg.index()] -= 1);
            }
            !is_dead
        });
        block.instructions.reverse();
    }
}

/// Numbers the registers that are still in use from 0, in the order of their first mention.
pub fn renumber_registers(function: &mut Function) {
    let old = std::mem::take(&mut function.registers);
    let mut numbers: Vec<Option<Reg>> = vec![None; old.len()];
    let mut rename = |reg: Reg| {
        *numbers[reg.index()].get_or_insert_with(|| {
            function.registers.push(old[reg.index()]);
            Reg(function.registers.len() as u32 - 1)
        })
    };
    function.params.iter_mut().for_each(|param| param.reg = rename(param.reg));
    function.blocks.iter_mut().for_each(|block| block.map_registers(&mut rename));
}
