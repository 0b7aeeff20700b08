//! Expressions over 64-bit registers. Zero is false; comparisons give 0 or 1.

use crate::isa::RmwOp;
use crate::term::BinaryOp;

/// A register of one thread. In a final condition, an index into [`super::Test::watches`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub usize);

/// An expression with no effect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A constant.
    Const(u64),
    /// A register's value.
    Reg(Reg),
    /// An operation on 64 bits.
    Binary(BinaryOp, Box<[Expr; 2]>),
    /// Condition, value if true, value if false.
    Select(Box<[Expr; 3]>),
}

impl From<u64> for Expr {
    fn from(value: u64) -> Self {
        Self::Const(value)
    }
}

impl From<Reg> for Expr {
    fn from(register: Reg) -> Self {
        Self::Reg(register)
    }
}

impl Expr {
    /// The constant 1.
    pub const TRUE: Self = Self::Const(1);

    /// `self op other`, folded if both are constants. Nothing else is folded, since dependencies are syntactic.
    pub fn op(self, op: BinaryOp, other: impl Into<Self>) -> Self {
        match (self, other.into()) {
            (Self::Const(a), Self::Const(b)) => Self::Const(op.apply(a, b, 64)),
            (a, b) => Self::Binary(op, Box::new([a, b])),
        }
    }

    /// `self ? then : otherwise`.
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self::Select(Box::new([self, then.into(), otherwise.into()]))
    }

    /// 1 if `self` is zero, else 0.
    pub fn is_zero(self) -> Self {
        self.op(BinaryOp::Eq, 0)
    }

    /// `self != other`.
    pub fn differs(self, other: impl Into<Self>) -> Self {
        self.op(BinaryOp::Eq, other).is_zero()
    }

    /// The low `bytes` bytes, sign- or zero-extended.
    pub fn extend(self, bytes: u32, signed: bool) -> Self {
        let shift = u64::from(64 - 8 * bytes);
        match (shift, signed) {
            (0, _) => self,
            (_, true) => self.op(BinaryOp::Shl, shift).op(BinaryOp::AShr, shift),
            (_, false) => self.op(BinaryOp::And, u64::MAX >> shift),
        }
    }

    /// Joins operands with an associative operation, as a balanced tree so that long lists stay shallow.
    pub fn join(op: BinaryOp, operands: impl IntoIterator<Item = Self>) -> Option<Self> {
        itertools::Itertools::tree_reduce(operands.into_iter(), |a, b| a.op(op, b))
    }

    /// What a read-modify-write of `bytes` bytes stores; `None` for floating point. A compare-exchange
    /// stores its operand.
    pub fn modified(op: RmwOp, old: Self, operand: Self, bytes: u32) -> Option<Self> {
        use BinaryOp::*;
        let less = |op, a: &Self, b: &Self| {
            a.clone().extend(bytes, op == SLt).op(op, b.clone().extend(bytes, op == SLt))
        };
        Some(match op {
            RmwOp::Exchange | RmwOp::CompareExchange => operand,
            RmwOp::Add => old.op(Add, operand),
            RmwOp::Sub => old.op(Sub, operand),
            RmwOp::And => old.op(And, operand),
            RmwOp::Or => old.op(Or, operand),
            RmwOp::Xor => old.op(Xor, operand),
            RmwOp::Nand => old.op(And, operand).op(Xor, u64::MAX),
            RmwOp::SMin => less(SLt, &old, &operand).select(old, operand),
            RmwOp::SMax => less(SLt, &old, &operand).select(operand, old),
            RmwOp::UMin => less(ULt, &old, &operand).select(old, operand),
            RmwOp::UMax => less(ULt, &old, &operand).select(operand, old),
            RmwOp::Inc => less(ULt, &old, &operand).select(old.op(Add, 1), 0),
            RmwOp::Dec => {
                less(ULt, &operand, &old).op(Or, old.clone().is_zero()).select(operand, old.op(Sub, 1))
            }
            RmwOp::FAdd | RmwOp::FSub | RmwOp::FMin | RmwOp::FMax => return None,
        })
    }

    /// Its operands.
    pub fn operands(&self) -> &[Self] {
        match self {
            Self::Const(_) | Self::Reg(_) => &[],
            Self::Binary(_, operands) => &operands[..],
            Self::Select(operands) => &operands[..],
        }
    }

    /// Calls `visit` for each mention of a register.
    pub fn for_each_register(&self, visit: &mut impl FnMut(Reg)) {
        if let Self::Reg(register) = self {
            visit(*register);
        }
        self.operands().iter().for_each(|operand| operand.for_each_register(visit));
    }

    /// Its value, given the registers' values.
    pub fn evaluate(&self, registers: &[u64]) -> u64 {
        match self {
            Self::Const(value) => *value,
            Self::Reg(register) => registers[register.0],
            Self::Binary(op, both) => op.apply(both[0].evaluate(registers), both[1].evaluate(registers), 64),
            Self::Select(parts) => {
                parts[if parts[0].evaluate(registers) != 0 { 1 } else { 2 }].evaluate(registers)
            }
        }
    }
}
