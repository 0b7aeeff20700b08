//! The integration tests, in one binary.

mod baseline;
mod brute_force;
mod cat;
mod certificates;
mod cli;
mod cut_outs;
mod dialects;
mod engine;
mod explain;
mod fuzz;
mod kernel_differential;
mod kernels;
mod language;
mod lower;
mod mapping;
mod metamorphic;
mod nvshmem;
mod proofs;
mod random;
mod read;
mod serve;
mod suite;
mod termination;
mod tune;
mod tutorial;
mod twins;
