//! Constants, dead code and unused registers.

use super::flow::successors;
use crate::program::{Expr, Function, Kind, Operand, Reg, Terminator};
use crate::read::build::{constant, fold_binary};
use crate::read::order::graph;
use crate::term::{Width, signed};

/// Whether each register is written exactly once, and without a guard.
pub fn written_once(function: &Function) -> Vec<bool> {
    let mut writes = vec![0u8; function.registers.len()];
    let mut count = |reg: &Reg, times: u8| writes[reg.index()] = writes[reg.index()].saturating_add(times);
    function.params.iter().for_each(|param| count(&param.reg, 1));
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

/// Reads the original in place of a copy, where both are written once and each write dominates what follows it.
/// The original can then not have been written again without the copy being made again.
pub fn propagate_copies(function: &mut Function) {
    let once = written_once(function);
    let graph = graph(function.blocks.len(), |index| successors(&function.blocks[index]));
    let dominators = petgraph::algo::dominators::simple_fast(&graph, 0.into());
    // Blocks are in reverse postorder, so a dominator has a lower index. Far ones are not worth the walk.
    let dominates = |above: usize, below: usize| {
        let chain = dominators.dominators((below as u32).into()).into_iter().flatten().take(64);
        chain.map(|node| node.index()).find(|&index| index <= above) == Some(above)
    };
    // For each register that has been written: its block, and the register that stands for it.
    let mut known: Vec<Option<(usize, Reg)>> = vec![None; once.len()];
    function
        .params
        .iter()
        .filter(|param| once[param.reg.index()])
        .for_each(|param| known[param.reg.index()] = Some((0, param.reg)));
    for (index, block) in function.blocks.iter_mut().enumerate() {
        let original = |known: &[Option<(usize, Reg)>], reg: Reg| {
            known[reg.index()].filter(|own| dominates(own.0, index)).map(|own| own.1)
        };
        let replace = |known: &[_], operand: Operand| {
            operand.reg().and_then(|reg| original(known, reg)).map_or(operand, Operand::Reg)
        };
        for instruction in &mut block.instructions {
            let copied = if let Kind::Assign(_, Expr::Copy(Operand::Reg(reg))) = instruction.kind {
                original(&known, reg)
            } else {
                None
            };
            instruction.kind.map_operands(|operand| replace(&known, operand));
            for &result in instruction.kind.results().iter().filter(|result| once[result.index()]) {
                known[result.index()] = Some((index, copied.unwrap_or(result)));
            }
        }
        block.terminator.map_operands(|operand| replace(&known, operand));
    }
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
