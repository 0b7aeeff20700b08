//! The integration tests, in one binary.

mod baseline;
mod brute_force;
mod engine;
mod language;
mod random;
mod suite;
