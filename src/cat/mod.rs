//! Memory models: the cat language, elaborated into a graph of relation operators.

mod bundled;
mod elaborate;
mod equal;
mod expressions;
mod extract;
mod facts;
mod model;
mod orders;
mod simplify;
mod stored;
mod syntax;
mod value;
mod vocabulary;

pub use bundled::{BUNDLED, Bundled, bundled};
pub use facts::Facts;
pub use model::{
    Axiom, Choice, ChoiceId, Definition, Flag, Model, NoSuchCheck, Node, OrderKind, RelId, Test, VariableId,
};
pub use simplify::{RULES, Rule};
pub use stored::StoredModel;
pub use vocabulary::{Base, EventSet};
