//! The integration tests, in one binary.

mod brute_force;
mod engine;
mod random;
