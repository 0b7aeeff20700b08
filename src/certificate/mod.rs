//! Certificates: verdicts stored with their evidence, to be checked again without a search.
//!
//! A certificate holds its own models, tests and formulas, so it does not depend on the bundled models or on
//! how the encoder numbers its variables. `docs/certificates.md` describes the layout.

mod file;
mod formula;
mod issue;
mod layout;
mod refutation;
mod verify;

pub use file::Refusal;
pub use formula::{Formula, Listener, recording};
pub use issue::{Export, Issuer, Refutations, export};
pub use layout::{Certificate, Claim, Question};
pub use verify::{Basis, Checked, Verified};
