//! Inlining.

use rustc_hash::FxHashMap;

use super::flow::refusal;
use crate::program::{
    Block, BlockId, Expr, Function, GlobalId, Instruction, Kind, LocalId, Operand, Position, PositionId, Reg,
    Site, Terminator, demangle,
};
use crate::read::build::{Builder, word};
use crate::read::library::REFLECT;
use crate::read::unit::Unit;

/// The most instructions that inlining adds to one module.
const MAX_INLINED: usize = 4_000_000;

/// A function by its symbol: none if it has no body, and `Some(None)` if it is still being linked.
type Lookup<'f> = dyn Fn(&str) -> Option<Option<&'f Function>> + 'f;

#[derive(Default)]
pub struct Linker {
    inlined: usize,
    /// A callee's position, as seen from a call.
    positions: FxHashMap<(PositionId, PositionId), PositionId>,
}

impl Linker {
    /// Replaces every call, by its callee or by a refusal.
    pub fn inline<'f>(&mut self, mut function: Function, unit: &mut Unit, lookup: &Lookup<'f>) -> Function {
        let is_call = |instruction: &Instruction| matches!(instruction.kind, Kind::Call { .. });
        if !function.instructions().any(is_call) {
            return function;
        }
        let ends: Vec<_> =
            function.blocks.iter().map(|block| (block.terminator.clone(), block.site)).collect();
        let bodies: Vec<_> =
            function.blocks.iter_mut().map(|block| std::mem::take(&mut block.instructions)).collect();
        let b = &Builder::new(function);
        let mut variables: FxHashMap<Reg, GlobalId> = FxHashMap::default();
        for ((index, body), (terminator, site)) in (0..).zip(bodies).zip(ends) {
            b.enter(BlockId(index));
            for instruction in body {
                let Kind::Call { callee, results, args } = &instruction.kind else {
                    track_variable(&instruction.kind, &mut variables);
                    b.append(instruction);
                    continue;
                };
                b.site.set(instruction.site);
                let next = b.block();
                if let Some(guard) = instruction.guard {
                    b.jump_if(b.not(guard.into()), next);
                }
                let size = |callee: &Function| {
                    callee.blocks.iter().map(|block| block.instructions.len() + 1).sum::<usize>()
                };
                let name = || demangle(callee);
                let end = match lookup(callee) {
                    None if **callee == *REFLECT => {
                        let variable = args[0].reg().and_then(|reg| variables.get(&reg).copied());
                        b.set(results[0], word(reflected(unit, variable)));
                        Terminator::Jump(next)
                    }
                    None => refusal(format!("`{}` is called but not defined here; link it in first", name())),
                    Some(None) => refusal(format!("recursion through `{}` is not modelled", name())),
                    Some(Some(body)) if body.params.len() != args.len() => refusal(format!(
                        "a call of `{}` with other parameters than it declares is not modelled",
                        name()
                    )),
                    Some(Some(body)) if self.inlined + size(body) > MAX_INLINED => refusal(format!(
                        "inlining passes the limit of {MAX_INLINED} instructions; compile with -O1 or more"
                    )),
                    Some(Some(body)) => {
                        self.inlined += size(body);
                        self.splice(b, unit, body, (results, args), next);
                        Terminator::Jump(next)
                    }
                };
                b.end_then(end, next);
            }
            b.site.set(site);
            b.end_then(terminator, BlockId(index));
        }
        b.take()
    }

    /// Emits a copy of `callee` that returns to `next`, and goes on in an unreachable block.
    fn splice(
        &mut self,
        b: &Builder,
        unit: &mut Unit,
        callee: &Function,
        (results, args): (&[Reg], &[Operand]),
        next: BlockId,
    ) {
        let call = b.site.get();
        let registers: Vec<_> = callee.registers.iter().map(|&width| b.reg(width)).collect();
        let locals: Vec<_> = callee.locals.iter().map(|local| b.local(local.size, local.align)).collect();
        let blocks: Vec<_> = callee.blocks.iter().map(|_| b.block()).collect();
        let pass = |to: Reg, value| b.set(to, b.resize(value, b.width(to.into())));
        callee.params.iter().zip(args).for_each(|(param, &arg)| pass(registers[param.reg.index()], arg));
        b.end(Terminator::Jump(blocks[0]));
        for (block, &id) in callee.blocks.iter().zip(&blocks) {
            let mut copy: Block = block.clone();
            copy.map_registers(|reg| registers[reg.index()]);
            copy.terminator.map_successors(|successor| blocks[successor.index()]);
            b.enter(id);
            for mut instruction in copy.instructions {
                if let Kind::Assign(_, Expr::Local(LocalId(local))) = &mut instruction.kind {
                    *local = locals[*local as usize].0;
                }
                b.append(Instruction { site: self.within(instruction.site, call, unit), ..instruction });
            }
            b.site.set(self.within(copy.site, call, unit));
            if let Terminator::Return(values) = &copy.terminator {
                results.iter().zip(values).for_each(|(&result, &value)| pass(result, value));
                copy.terminator = Terminator::Jump(next);
            }
            b.end(copy.terminator);
        }
    }

    /// A callee's site, as seen from a call.
    fn within(&mut self, site: Site, call: Site, unit: &mut Unit) -> Site {
        let (Some(own), Some(caller)) = (site.position, call.position) else {
            return Site { position: site.position.or(call.position), ..site };
        };
        let position = *self.positions.entry((own, caller)).or_insert_with(|| {
            let at = |id: PositionId| &unit.module.positions[id.0 as usize];
            let chain: Vec<Position> =
                std::iter::successors(Some(at(own)), |inner| inner.inlined_at.map(at)).cloned().collect();
            chain
                .into_iter()
                .rev()
                .fold(caller, |outer, inner| unit.position(Position { inlined_at: Some(outer), ..inner }))
        });
        Site { position: Some(position), ..site }
    }
}

/// Notes a register that holds the address of a variable.
fn track_variable(kind: &Kind, variables: &mut FxHashMap<Reg, GlobalId>) {
    let found = match kind {
        Kind::Assign(_, Expr::Global(id)) => Some(*id),
        Kind::Machine { args, .. } => args.first().and_then(|arg| variables.get(&arg.reg()?).copied()),
        _ => None,
    };
    variables.extend(kind.results().first().copied().zip(found));
}

/// What `__nvvm_reflect` answers for the name in a variable. Options are off; they only choose how floats round.
fn reflected(unit: &Unit, name: Option<GlobalId>) -> u64 {
    let name = name.and_then(|id| unit.module.globals[id.0 as usize].initial.as_deref());
    let processor = unit.module.target.processor.as_deref().unwrap_or("sm_80");
    let number = processor.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u16>().unwrap_or(0);
    if name == Some(b"__CUDA_ARCH") { 10 * u64::from(number) } else { 0 }
}
