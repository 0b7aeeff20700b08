//! A listing of the kernel IR, for debugging and for snapshots.

use std::fmt::{Display, Formatter, Result};

use itertools::Itertools;

use super::{Expr, Function, Kind, Module, Operand, Reg, Terminator};
use crate::isa::{Access, Operation, Order};

impl Display for Reg {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "r{}", self.0)
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match *self {
            Self::Reg(reg) => reg.fmt(f),
            Self::Const(value, 1) => write!(f, "{}", value == 1),
            Self::Const(value, width) => write!(f, "{}", crate::term::signed(value, width)),
        }
    }
}

fn access(f: &mut Formatter<'_>, name: impl Display, access: Access) -> Result {
    write!(f, "{name} {} {}x{}B", access.space, access.count, access.element_bytes())?;
    if access.order == Order::Weak { Ok(()) } else { write!(f, " {} {}", access.order, access.scope) }
}

impl Display for Kind {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Assign(_, Expr::Copy(value)) => return value.fmt(f),
            Self::Assign(_, Expr::Special(special)) => return write!(f, "{special:?}"),
            Self::Assign(_, Expr::Global(id)) => return write!(f, "&g{}", id.0),
            Self::Assign(_, Expr::Local(id)) => return write!(f, "&local{}", id.0),
            Self::Assign(_, Expr::Binary(op, ..)) => write!(f, "{op:?}"),
            Self::Assign(_, Expr::NoSignedWrap(op, ..)) => write!(f, "{op:?} nsw"),
            Self::Assign(_, Expr::Select(..)) => f.write_str("Select"),
            Self::Assign(_, Expr::Resize(_)) => f.write_str("Resize"),
            Self::Assign(_, Expr::SignExtend(_)) => f.write_str("SignExtend"),
            Self::Assign(_, Expr::Arbitrary) => f.write_str("Arbitrary"),
            Self::Pure { function, .. } => write!(f, "`{}`", function.name),
            Self::Machine { operation: Operation::Load(own), .. } => access(f, "Load", *own),
            Self::Machine { operation: Operation::Store(own), .. } => access(f, "Store", *own),
            Self::Machine { operation: Operation::Atomic(own, op), .. } => {
                access(f, format_args!("Atomic {op:?}"), *own)
            }
            Self::Machine { operation: Operation::Reduce(own, op), .. } => {
                access(f, format_args!("Reduce {op:?}"), *own)
            }
            Self::Machine { operation, .. } => write!(f, "{operation:?}"),
            Self::Assume(_) => f.write_str("Assume"),
            Self::Call { callee, .. } => write!(f, "Call {callee}"),
        }?;
        write!(f, "({})", self.operands().iter().format(", "))
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let typed = |reg: Reg| format!("{reg}:{}", self.registers[reg.index()]);
        let params =
            self.params.iter().map(|param| format!("{} = {} {:?}", param.name, typed(param.reg), param.kind));
        writeln!(
            f,
            "{} {}({})",
            if self.is_kernel { "kernel" } else { "function" },
            self.name,
            params.format(", ")
        )?;
        for (index, local) in self.locals.iter().enumerate() {
            writeln!(f, "  local{index}: {} bytes", local.size)?;
        }
        for (index, block) in self.blocks.iter().enumerate() {
            writeln!(f, "  b{index}:")?;
            for instruction in &block.instructions {
                let guard = instruction.guard.map(|guard| format!("if {guard}: ")).unwrap_or_default();
                let results = instruction.kind.results().iter().map(|&reg| typed(reg)).join(", ");
                let equals = if results.is_empty() { "" } else { " = " };
                writeln!(f, "{:8}  {guard}{results}{equals}{}", instruction.site.line, instruction.kind)?;
            }
            write!(f, "{:8}  ", block.site.line)?;
            match &block.terminator {
                Terminator::Jump(next) => writeln!(f, "Jump b{}", next.0),
                Terminator::Branch(condition, then, otherwise) => {
                    writeln!(f, "Branch {condition} b{} b{}", then.0, otherwise.0)
                }
                Terminator::Return(values) => writeln!(f, "Return({})", values.iter().format(", ")),
                Terminator::Stop(why) => writeln!(f, "{why:?}"),
            }?;
        }
        Ok(())
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        for (index, global) in self.globals.iter().enumerate() {
            let size = global.size.map_or("dynamic".to_owned(), |size| format!("{size} bytes"));
            writeln!(f, "g{index}: {} {}, {size}", global.space, global.name)?;
        }
        self.functions.iter().try_for_each(|function| function.fmt(f))?;
        self.launches.iter().try_for_each(|launch| writeln!(f, "{launch:?}"))
    }
}
