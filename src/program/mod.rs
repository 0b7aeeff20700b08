//! The one form in which every reader hands over compiler output.
//!
//! A [`Function`] is a control-flow graph of instructions on integer registers of 1 to 64 bits.
//!
//! - **Registers** are mutable: phis have become copies. One that is read before any write is 0.
//!   Vectors and structs are scalarised, floats are bit patterns, and `undef` and `poison` are 0.
//! - **Widths** always agree: the operands of a binary operation have one width, conditions have one bit,
//!   and the data of a load, store or atomic has the width of its element.
//! - **Addresses** given to an [`Operation`] have 64 bits, and are in the space that the operation names.
//!   A global, constant or parameter address equals its generic address, so those conversions are copies.
//!   Shared and local addresses pass through [`Operation::ToGeneric`] and [`Operation::FromGeneric`];
//!   programs truncate them to 32 bits, and shared ones to 18 bits in `wgmma` descriptors.
//! - **Calls** are inlined, inline assembly is spliced in, and locals whose address does not escape are
//!   registers. Byte copies and AMDGPU buffer accesses have become (guarded) loads and stores.
//! - **Nothing is skipped**: what a reader does not understand is [`Stop::Unsupported`] at that point.
//! - **Blocks** are all reachable, and in reverse postorder from block 0, the entry.

mod display;
mod function;
mod launch;
mod rewrite;

pub use function::{
    Axis, Block, BlockId, Expr, Function, Instruction, Kind, Local, LocalId, Operand, Param, ParamKind, Pure,
    Reg, Site, Special, Stop, Terminator,
};
pub use launch::{Argument, Attributes, Dim3, Launch};

use crate::isa::Space;

/// One input's device code.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// What it was compiled for.
    pub target: Target,
    /// The variables, by [`GlobalId`].
    pub globals: Vec<Global>,
    /// The kernels and other device functions that have a body, in the input's order.
    pub functions: Vec<Function>,
    /// The names of those that another calls, and that a compiler may therefore inline and drop.
    pub inlined: Vec<String>,
    /// The launches that the host code makes, in order, without repeats.
    pub launches: Vec<Launch>,
    /// The source positions, by [`PositionId`].
    pub positions: Vec<Position>,
    /// What the user should be told about the reading, one sentence each.
    pub notes: Vec<String>,
}

impl Module {
    /// The functions that can be launched.
    pub fn kernels(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.is_kernel)
    }

    /// Where debug information says a site came from.
    pub fn position(&self, site: Site) -> Option<&Position> {
        site.position.map(|id| &self.positions[id.0 as usize])
    }
}

/// What a module was compiled for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Target {
    /// The language of the input.
    pub format: Format,
    /// The family of GPUs.
    pub vendor: Vendor,
    /// `sm_90a` or `gfx942`, if stated.
    pub processor: Option<String>,
    /// PTX's `.version`, as major and minor.
    pub version: Option<(u32, u32)>,
    /// The number of lanes in a warp or wavefront.
    pub warp_size: u32,
}

/// A language of compiler output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
pub enum Format {
    /// Textual LLVM IR.
    #[default]
    #[strum(to_string = "LLVM IR")]
    Llvm,
    /// MLIR.
    #[strum(to_string = "MLIR")]
    Mlir,
    /// A PTX module.
    #[strum(to_string = "PTX")]
    Ptx,
}

/// A family of GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Vendor {
    /// NVPTX, and whatever names no other.
    #[default]
    Nvidia,
    /// AMDGPU.
    Amd,
    /// SPIR-V.
    Spirv,
}

/// An index into [`Module::globals`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GlobalId(pub u32);

/// A variable outside any thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Global {
    /// The symbol; see [`demangle`].
    pub name: String,
    /// Global, shared or constant.
    pub space: Space,
    /// The size in bytes. Shared variables with none are dynamic shared memory: all of them start at one
    /// address, after the others.
    pub size: Option<u64>,
    /// The alignment in bytes, at least 1.
    pub align: u64,
    /// The first bytes, the rest being zeros; or none if the contents are unknown.
    pub initial: Option<Vec<u8>>,
}

/// An index into [`Module::positions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PositionId(pub u32);

/// A place in the source that the input was compiled from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// The file, as debug information names it; empty if it does not.
    pub file: std::sync::Arc<str>,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1; 0 if unknown.
    pub column: u32,
    /// The call that this place was inlined into.
    pub inlined_at: Option<PositionId>,
}

/// A symbol as its author wrote it, without parameters: `_ZN2ns6kernelEPi` is `ns::kernel`.
pub fn demangle(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    parsed.and_then(|parsed| parsed.demangle_with_options(&options).ok()).unwrap_or_else(|| symbol.to_owned())
}
