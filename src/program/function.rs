//! Functions, blocks and instructions.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::{Attributes, GlobalId, PositionId};
use crate::isa::{Operation, Space};
use crate::term::{BinaryOp, Width};

/// A kernel or device function.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// The symbol; see [`super::demangle`].
    pub name: String,
    /// The line of the input where it starts.
    pub line: u32,
    /// Whether it can be launched.
    pub is_kernel: bool,
    /// The limits that it declares.
    pub attributes: Attributes,
    /// The parameters, in order. Of a kernel's struct parameter, the first field keeps the place, and the
    /// others follow all declared parameters. In other functions the fields stay together.
    pub params: Vec<Param>,
    /// The width of each register, by [`Reg`].
    pub registers: Vec<Width>,
    /// Each thread's own memory, by [`LocalId`].
    pub locals: Vec<Local>,
    /// The code, by [`BlockId`].
    pub blocks: Vec<Block>,
}

impl Function {
    /// The width of an operand.
    pub fn width(&self, operand: Operand) -> Width {
        match operand {
            Operand::Reg(reg) => self.registers[reg.index()],
            Operand::Const(_, width) => width,
        }
    }

    /// Every instruction, block by block.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks.iter().flat_map(|block| &block.instructions)
    }
}

/// A parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    /// The name in the source if known, else in the input. A later field of a struct is `name+offset`.
    pub name: String,
    /// The register that holds it on entry.
    pub reg: Reg,
    /// What it is.
    pub kind: ParamKind,
}

/// What a parameter is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParamKind {
    /// A number.
    Scalar,
    /// An address in a space. PTX does not always say; there it is one that the code uses as an address.
    /// A tensor map passed by value is a pointer into [`Space::Param`].
    Pointer(Space),
}

/// An index into [`Function::registers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub u32);

impl Reg {
    /// The index.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An index into [`Function::blocks`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub u32);

impl BlockId {
    /// The index.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An index into [`Function::locals`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LocalId(pub u32);

/// A variable in a thread's own memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Local {
    /// The size in bytes.
    pub size: u64,
    /// The alignment in bytes, at least 1.
    pub align: u64,
}

/// A value that an instruction reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A register.
    Reg(Reg),
    /// A constant, zero-extended, and its width.
    Const(u64, Width),
}

impl Operand {
    /// The register, if it is one.
    pub fn reg(self) -> Option<Reg> {
        match self {
            Self::Reg(reg) => Some(reg),
            Self::Const(..) => None,
        }
    }

    /// The value, if it is a constant.
    pub fn constant(self) -> Option<u64> {
        match self {
            Self::Reg(_) => None,
            Self::Const(value, _) => Some(value),
        }
    }
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

/// Where an instruction was written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    /// The line of the input, from 1.
    pub line: u32,
    /// The source position, if there is debug information.
    pub position: Option<PositionId>,
}

/// Straight-line code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// The instructions.
    pub instructions: Vec<Instruction>,
    /// Where control goes next.
    pub terminator: Terminator,
    /// Where the terminator was written.
    pub site: Site,
}

/// The end of a block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Terminator {
    /// Goes on.
    Jump(BlockId),
    /// Goes to the first block if the condition is 1, else to the second.
    Branch(Operand, BlockId, BlockId),
    /// Returns these values. In a kernel, the thread exits.
    Return(Vec<Operand>),
    /// Does not go on.
    Stop(Stop),
}

impl Terminator {
    /// The blocks that can come next.
    pub fn successors(&self) -> SmallVec<[BlockId; 2]> {
        match *self {
            Self::Jump(next) => smallvec![next],
            Self::Branch(_, then, otherwise) => smallvec![then, otherwise],
            Self::Return(_) | Self::Stop(_) => smallvec![],
        }
    }

    /// The values that it reads.
    pub fn operands(&self) -> &[Operand] {
        match self {
            Self::Branch(condition, ..) => std::slice::from_ref(condition),
            Self::Return(values) => values,
            Self::Jump(_) | Self::Stop(_) => &[],
        }
    }
}

/// Why a thread does not go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// `exit`.
    Exit,
    /// `trap`, which aborts the kernel.
    Trap,
    /// An assertion failed.
    AssertionFailed,
    /// The compiler holds that this is never reached.
    Unreachable,
    /// The reader did not understand what comes here. If it is reached, the verdict is `unknown`, with this reason.
    Unsupported(Arc<str>),
}

/// One instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// What it does.
    pub kind: Kind,
    /// If present and 0, the instruction does nothing, and its results keep their values.
    pub guard: Option<Reg>,
    /// Where it was written.
    pub site: Site,
}

/// What an instruction does. It reads all its operands before it writes any result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Integer arithmetic.
    Assign(Reg, Expr),
    /// Arithmetic that is not interpreted.
    Pure {
        /// The function.
        function: Pure,
        /// Its results.
        results: Vec<Reg>,
        /// Its arguments.
        args: Vec<Operand>,
    },
    /// A memory, synchronisation or cross-lane operation, whose variant documents the operands.
    Machine {
        /// The operation.
        operation: Operation,
        /// Its results.
        results: Vec<Reg>,
        /// Its arguments.
        args: Vec<Operand>,
    },
    /// `llvm.assume`: the program promises that the condition is 1.
    Assume(Operand),
    /// A call. Only readers see one: none is left in a [`super::Module`].
    Call {
        /// The callee's symbol.
        callee: Arc<str>,
        /// Its results.
        results: Vec<Reg>,
        /// Its arguments.
        args: Vec<Operand>,
    },
}

impl Kind {
    /// The registers that it writes.
    pub fn results(&self) -> &[Reg] {
        match self {
            Self::Assign(result, _) => std::slice::from_ref(result),
            Self::Pure { results, .. } | Self::Machine { results, .. } | Self::Call { results, .. } => {
                results
            }
            Self::Assume(_) => &[],
        }
    }

    /// The values that it reads.
    pub fn operands(&self) -> SmallVec<[Operand; 4]> {
        match self {
            Self::Assign(_, expr) => match *expr {
                Expr::Copy(a) | Expr::Resize(a) | Expr::SignExtend(a) => smallvec![a],
                Expr::Binary(_, a, b) | Expr::NoSignedWrap(_, a, b) => smallvec![a, b],
                Expr::Select(c, a, b) => smallvec![c, a, b],
                Expr::Special(_) | Expr::Global(_) | Expr::Local(_) | Expr::Arbitrary => smallvec![],
            },
            Self::Pure { args, .. } | Self::Machine { args, .. } | Self::Call { args, .. } => args[..].into(),
            Self::Assume(condition) => smallvec![*condition],
        }
    }
}

/// A value of the width of the register that it is assigned to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// The operand.
    Copy(Operand),
    /// A wrapping operation, or a comparison.
    Binary(BinaryOp, Operand, Operand),
    /// An `Add`, `Sub`, `Mul` or `Shl` that the program promises does not overflow as signed (`nsw`).
    NoSignedWrap(BinaryOp, Operand, Operand),
    /// Condition, value if 1, value if 0.
    Select(Operand, Operand, Operand),
    /// Truncation or zero extension.
    Resize(Operand),
    /// Sign extension.
    SignExtend(Operand),
    /// A special register, in 32 bits.
    Special(Special),
    /// The address of a variable in its own space, in 64 bits.
    Global(GlobalId),
    /// The address of a local variable in [`Space::Local`], in 64 bits.
    Local(LocalId),
    /// Any value, anew each time: a clock, or the number of the multiprocessor.
    Arbitrary,
}

/// An uninterpreted function: equal names and arguments give equal results, result by result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pure {
    /// The name, such as `fadd.32`.
    pub name: Arc<str>,
    /// Whether the first two arguments can be swapped.
    pub commutative: bool,
    /// Whether it is a function of the lane's number and the arguments of all the warp's lanes, as `mma` is.
    pub across_lanes: bool,
}

/// An axis of the launch: 0 for x, 1 for y, 2 for z.
pub type Axis = u8;

/// A number that the launch gives a thread. Readers compute all others from these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    /// `%tid`.
    Thread(Axis),
    /// `%ntid`.
    BlockSize(Axis),
    /// `%ctaid`.
    Block(Axis),
    /// `%nctaid`.
    GridSize(Axis),
    /// `%cluster_nctaid`.
    ClusterSize(Axis),
    /// `%laneid`.
    Lane,
}
