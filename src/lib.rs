//! Checks litmus tests and GPU kernels against scoped memory models.
//!
#![doc = include_str!("../docs/library.md")]

pub mod cat;
pub mod certificate;
pub mod check;
pub mod decide;
pub mod encode;
pub mod events;
pub mod explain;
pub mod isa;
pub mod kernel;
pub mod limits;
pub mod litmus;
pub mod lower;
pub mod mapping;
pub mod program;
pub mod read;
pub mod relation;
pub mod replay;
pub mod report;
pub mod sat;
pub mod serve;
pub mod source;
pub mod term;
pub mod tune;
pub mod verdict;
