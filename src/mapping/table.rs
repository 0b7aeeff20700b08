//! Mapping tables: what each source operation becomes.

use std::fmt;

use itertools::Itertools;

use crate::isa::{Order, Scope};
use crate::litmus::{Attributes, Op};

/// What an operation does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    /// One read.
    Load,
    /// One write.
    Store,
    /// A read and a write, at once.
    Rmw,
    /// A compare-exchange that finds another value than it expects: one read, with the failure order.
    FailedCas,
    /// A fence.
    Fence,
}

impl Action {
    /// Whether it has a read.
    pub fn reads(self) -> bool {
        matches!(self, Self::Load | Self::Rmw | Self::FailedCas)
    }

    /// Whether it has a write.
    pub fn writes(self) -> bool {
        matches!(self, Self::Store | Self::Rmw)
    }
}

/// An operation, without its location and values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operation {
    /// What it does.
    pub action: Action,
    /// Its order.
    pub order: Order,
    /// Its scope; `Thread` for a weak access.
    pub scope: Scope,
}

impl Operation {
    /// An operation. A weak one has no scope, whatever `scope` is.
    pub fn new(action: Action, order: Order, scope: Scope) -> Self {
        Self { action, order, scope: if order == Order::Weak { Scope::Thread } else { scope } }
    }

    /// The operation of an instruction, if it is one. A compare-exchange counts as the `Rmw` of its success.
    pub fn of(op: &Op) -> Option<Self> {
        let (action, attributes) = match op {
            Op::Load(_, access) => (Action::Load, access.attributes),
            Op::Store(access, _) => (Action::Store, access.attributes),
            Op::Rmw(rmw) => (Action::Rmw, rmw.access.attributes),
            Op::Fence(attributes) => (Action::Fence, *attributes),
            _ => return None,
        };
        Some(Self::new(action, attributes.order, attributes.scope))
    }

    /// Its order and scope, as an instruction carries them.
    pub fn attributes(self) -> Attributes {
        Attributes::new(self.order, self.scope)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.order {
            Order::Weak => write!(f, "{}.weak", self.action),
            order => write!(f, "{}.{order}.{}", self.action, self.scope),
        }
    }
}

/// One way to lower one operation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Row {
    /// What is lowered.
    pub source: Operation,
    /// What it becomes. Every access is to the source's location, and the last read gives the result.
    pub target: Vec<Operation>,
    /// Its line in the table's file, or 0.
    pub line: u32,
}

impl Row {
    /// A row that comes from no file.
    pub fn new(source: Operation, target: Vec<Operation>) -> Self {
        Self { source, target, line: 0 }
    }

    /// The position in `target` of the read that gives the source's result.
    pub fn result(&self) -> Option<usize> {
        self.target.iter().rposition(|step| step.action.reads()).filter(|_| self.source.action.reads())
    }

    /// Why the target cannot have the source's effect, if it cannot.
    pub fn flaw(&self) -> Option<&'static str> {
        let writes = self.target.iter().positions(|step| step.action.writes()).collect_vec();
        let action = self.source.action;
        if action == Action::Fence && self.target.iter().any(|step| step.action != Action::Fence) {
            Some("a fence has no location, so it can become only fences")
        } else if action.writes() && writes.len() != 1 {
            Some("the source writes once, so the target must write exactly once")
        } else if !action.writes() && !writes.is_empty() {
            Some("the source does not write, so the target must not")
        } else if action.reads() && self.result().is_none() {
            Some("the source reads, so the target must read")
        } else if action == Action::Rmw && self.result() > writes.first().copied() {
            Some("the target of a read-modify-write must not read after its write")
        } else {
            None
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.target.is_empty() {
            true => write!(f, "{} -> nothing", self.source),
            false => write!(f, "{} -> {}", self.source, self.target.iter().join("; ")),
        }
    }
}

/// A mapping from one model's operations to another's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    /// The quoted title that its file opens with.
    pub title: String,
    /// The source model: a bundled name or a file.
    pub source: String,
    /// The target model.
    pub target: String,
    /// Its rows, one for each scope. Where several have one source, each operation of a program may take any.
    pub rows: Vec<Row>,
}

impl Table {
    /// The first row that lowers an operation.
    pub fn row_for(&self, source: Operation) -> Option<&Row> {
        self.rows.iter().find(|row| row.source == source)
    }
}
