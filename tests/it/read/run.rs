//! A plain interpreter for functions that only compute.

use fenceline::program::{Expr, Function, Kind, Operand, Terminator};
use fenceline::term::{mask, signed};

/// The values that a function returns.
pub fn run(function: &Function, args: &[u64]) -> Vec<u64> {
    let mut registers = vec![0; function.registers.len()];
    for (param, arg) in function.params.iter().zip(args) {
        registers[param.reg.index()] = arg & mask(function.width(param.reg.into()));
    }
    let value = |registers: &[u64], operand: Operand| {
        operand.constant().unwrap_or_else(|| registers[operand.reg().unwrap().index()])
    };
    let mut block = &function.blocks[0];
    loop {
        for instruction in &block.instructions {
            let Kind::Assign(result, expr) = instruction.kind else {
                panic!("{} is no arithmetic", instruction.kind)
            };
            let get = |operand| value(&registers, operand);
            let computed = match expr {
                _ if instruction.guard.is_some_and(|guard| get(guard.into()) == 0) => continue,
                Expr::Copy(a) | Expr::Resize(a) => get(a),
                Expr::SignExtend(a) => signed(get(a), function.width(a)) as u64,
                Expr::Binary(op, a, b) | Expr::NoSignedWrap(op, a, b) => {
                    op.apply(get(a), get(b), function.width(a))
                }
                Expr::Select(condition, a, b) => get(if get(condition) == 1 { a } else { b }),
                other => panic!("{other:?} is no arithmetic"),
            };
            registers[result.index()] = computed & mask(function.width(result.into()));
        }
        let next = match block.terminator {
            Terminator::Jump(next) => next,
            Terminator::Branch(condition, then, _) if value(&registers, condition) == 1 => then,
            Terminator::Branch(_, _, otherwise) => otherwise,
            Terminator::Return(ref values) => {
                return values.iter().map(|&own| value(&registers, own)).collect();
            }
            Terminator::Stop(ref why) => panic!("{why:?}"),
        };
        block = &function.blocks[next.index()];
    }
}
