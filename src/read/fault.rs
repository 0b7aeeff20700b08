//! Why a piece of input was not translated.

use std::fmt::Display;

/// What stopped the translation of one instruction or declaration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It is legal, but not modelled. This matters only if a thread reaches it.
    Unsupported(String),
    /// No compiler would accept it, so the input is refused.
    Invalid(String),
}

/// The result of translating one instruction or declaration.
pub type Translated<T = ()> = Result<T, Fault>;

/// Fails with "`what` is not modelled".
pub fn unsupported<T>(what: impl Display) -> Translated<T> {
    Err(Fault::Unsupported(format!("{what} is not modelled")))
}

/// Refuses the input.
pub fn invalid<T>(message: impl Display) -> Translated<T> {
    Err(Fault::Invalid(message.to_string()))
}

/// Exactly `N` operands.
pub fn exactly<T: Copy, const N: usize>(operands: &[T]) -> Translated<[T; N]> {
    operands.try_into().or_else(|_| invalid(format!("expected {N} operands, found {}", operands.len())))
}

/// The first `N` operands.
pub fn leading<T: Copy, const N: usize>(operands: &[T]) -> Translated<[T; N]> {
    exactly(&operands[..N.min(operands.len())])
}

impl From<crate::isa::DecodeError> for Fault {
    fn from(error: crate::isa::DecodeError) -> Self {
        Self::Unsupported(error.to_string())
    }
}
