//! Renaming what instructions refer to.

use super::{Block, BlockId, Expr, Kind, Operand, Reg, Terminator};

impl Kind {
    /// Replaces each value that it reads.
    pub fn map_operands(&mut self, mut map: impl FnMut(Operand) -> Operand) {
        let mut visit = |operand: &mut Operand| *operand = map(*operand);
        match self {
            Self::Assign(_, Expr::Copy(a) | Expr::Resize(a) | Expr::SignExtend(a)) | Self::Assume(a) => {
                visit(a)
            }
            Self::Assign(_, Expr::Binary(_, a, b) | Expr::NoSignedWrap(_, a, b)) => {
                [a, b].into_iter().for_each(visit)
            }
            Self::Assign(_, Expr::Select(c, a, b)) => [c, a, b].into_iter().for_each(visit),
            Self::Assign(_, Expr::Special(_) | Expr::Global(_) | Expr::Local(_) | Expr::Arbitrary) => {}
            Self::Pure { args, .. } | Self::Machine { args, .. } | Self::Call { args, .. } => {
                args.iter_mut().for_each(visit)
            }
        }
    }

    fn results_mut(&mut self) -> &mut [Reg] {
        match self {
            Self::Assign(result, _) => std::slice::from_mut(result),
            Self::Pure { results, .. } | Self::Machine { results, .. } | Self::Call { results, .. } => {
                results
            }
            Self::Assume(_) => &mut [],
        }
    }
}

impl Terminator {
    /// Replaces each value that it reads.
    pub fn map_operands(&mut self, mut map: impl FnMut(Operand) -> Operand) {
        match self {
            Self::Branch(condition, ..) => *condition = map(*condition),
            Self::Return(values) => values.iter_mut().for_each(|value| *value = map(*value)),
            Self::Jump(_) | Self::Stop(_) => {}
        }
    }

    /// Replaces each block that can come next.
    pub fn map_successors(&mut self, map: impl Fn(BlockId) -> BlockId) {
        match self {
            Self::Jump(next) => *next = map(*next),
            Self::Branch(_, then, otherwise) => (*then, *otherwise) = (map(*then), map(*otherwise)),
            Self::Return(_) | Self::Stop(_) => {}
        }
    }
}

impl Block {
    /// Replaces each register that is read or written.
    pub fn map_registers(&mut self, mut map: impl FnMut(Reg) -> Reg) {
        for instruction in &mut self.instructions {
            instruction.guard = instruction.guard.map(&mut map);
            instruction.kind.map_operands(|operand| operand.reg().map_or(operand, |reg| map(reg).into()));
            instruction.kind.results_mut().iter_mut().for_each(|reg| *reg = map(*reg));
        }
        self.terminator.map_operands(|operand| operand.reg().map_or(operand, |reg| map(reg).into()));
    }
}
