//! What operations mean, wherever they are written.

mod sync;

pub use sync::{Order, Proxy, RmwOp, Scope, Space};
