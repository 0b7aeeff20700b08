//! Checks litmus tests and GPU kernels against scoped memory models.

pub mod isa;
pub mod limits;
pub mod program;
pub mod sat;
pub mod source;
pub mod term;
pub mod verdict;
