//! What can end a search early.

use std::time::{Duration, Instant};

/// Why a search ended without an answer. Its text is the reason given with `unknown`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// The deadline passed.
    #[error("the time-out passed; raise --timeout")]
    Timeout,
    /// The input is past a stated limit, or uses something that is not modelled.
    #[error("{0}")]
    Unsupported(String),
    /// The solver's witness failed its replay. This is a fault in the checker, never a verdict.
    #[error("internal error, please report it: a witness failed its replay ({0})")]
    BadWitness(String),
}

/// The moment at which a search gives up. The default is never.
#[derive(Clone, Copy, Debug, Default)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    /// A deadline that lies `timeout` from now.
    pub fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }

    /// The same deadline, or one that lies `timeout` from now if that is earlier.
    pub fn within(self, timeout: Duration) -> Self {
        Self(self.0.into_iter().chain(Instant::now().checked_add(timeout)).min())
    }

    /// Whether there is a deadline at all.
    pub fn is_set(self) -> bool {
        self.0.is_some()
    }

    /// Fails once the deadline has passed.
    pub fn check(self) -> Result<(), Stop> {
        match self.0 {
            Some(end) if Instant::now() >= end => Err(Stop::Timeout),
            _ => Ok(()),
        }
    }
}
