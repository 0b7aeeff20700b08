//! The integration tests, in one binary.

mod baseline;
mod brute_force;
mod cat;
mod dialects;
mod engine;
mod language;
mod random;
mod read;
mod suite;
mod termination;
