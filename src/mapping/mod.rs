//! Validates mapping tables and compares models, by searching all programs up to a size.
//!
//! The [`Shape`]s of programs are enumerated. Within one, the solver picks each operation's row and location,
//! the threads' places, the guards and the outcome.

mod bundled;
mod events;
mod instance;
mod mimic;
mod program;
mod refine;
mod schedule;
mod search;
mod shape;
mod slots;
mod survey;
mod symbolic;
mod syntax;
mod table;
mod translate;

pub use bundled::{BUNDLED, Bundled, bundled};
pub use program::{Program, Step};
pub use search::{Counterexample, Fault, PerShape, Problem};
pub use shape::{BadShape, Letter, Shape};
pub use survey::{Extent, Survey, operations_for, separations, unchanged};
pub use table::{Action, Operation, Row, Table};
pub use translate::{Untranslatable, translate};
