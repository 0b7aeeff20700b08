//! The integration tests, in one binary.

mod baseline;
mod brute_force;
mod cat;
mod certificates;
mod dialects;
mod engine;
mod language;
mod mapping;
mod proofs;
mod random;
mod read;
mod suite;
mod termination;
