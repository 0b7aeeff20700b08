//! Programs that expose the known ways to get a lowering wrong. Some are too large for a search to reach.
//!
//! Each has one hole for the operation under test. Whether it is race-free, whether the source forbids its
//! outcome and whether the target allows it are all left to the models.

use crate::isa::Order::{self, Acquire, Relaxed, Release, SeqCst, Weak};
use crate::isa::Scope;
use crate::mapping::Action::{self, FailedCas, Fence, Load, Rmw, Store};
use crate::mapping::{Operation, Program, Row, Step};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Location {
    Data,
    Flag,
    Relay,
    Other,
}
use Location::{Data, Flag, Other, Relay};

/// One operation. Unless it says otherwise, it has the hole's scope and reads the initial value.
#[derive(Clone, Copy)]
struct Item {
    /// None for the hole.
    operation: Option<(Action, Order)>,
    location: Location,
    is_block_scoped: bool,
    /// The operation whose write it reads, counted through all threads.
    sees: Option<usize>,
    is_guarded: bool,
    is_final: bool,
}

const HOLE: Item = Item {
    operation: None,
    location: Flag,
    is_block_scoped: false,
    sees: None,
    is_guarded: false,
    is_final: false,
};

const fn op(action: Action, location: Location, order: Order) -> Item {
    Item { operation: Some((action, order)), location, ..HOLE }
}

impl Item {
    const fn sees(self, write: usize) -> Self {
        Self { sees: Some(write), ..self }
    }

    /// The thread goes on only if it reads this write.
    const fn awaits(self, write: usize) -> Self {
        Self { is_guarded: true, ..self.sees(write) }
    }

    const fn last(self) -> Self {
        Self { is_final: true, ..self }
    }
}

/// A program with a hole.
pub struct Shape {
    /// What reports call it.
    pub name: &'static str,
    fits: &'static [Action],
    threads: &'static [&'static [Item]],
    /// How many of the first threads share a block. All others are as far apart as the hole's scope allows.
    together: usize,
}

const fn shape(name: &'static str, fits: &'static [Action], threads: &'static [&'static [Item]]) -> Shape {
    Shape { name, fits, threads, together: 1 }
}

const READS: &[Action] = &[Load, FailedCas, Rmw];
const WRITES: &[Action] = &[Store, Rmw];

const SEND: Item = op(Store, Data, Weak);
const RECEIVE: Item = op(Load, Data, Weak);
const PUBLISH: Item = op(Store, Flag, Release);
const CONSUME: Item = op(Load, Flag, Acquire);
const SET: Item = op(Store, Flag, Relaxed);
const POLL: Item = op(Load, Flag, Relaxed);
const SET_DATA: Item = op(Store, Data, Relaxed);
const POLL_DATA: Item = op(Load, Data, Relaxed);
const SC_STORE: Item = op(Store, Data, SeqCst);
const SC_LOAD: Item = op(Load, Data, SeqCst);

/// The shapes, smallest first for each kind of hole.
pub const SHAPES: &[Shape] = &[
    shape("conflict", &[Load, FailedCas, Store, Rmw], &[&[HOLE], &[SET]]),
    shape("atomicity", &[Rmw], &[&[HOLE], &[op(Rmw, Flag, Relaxed)]]),
    shape("coherence", &[Load, FailedCas], &[&[SET], &[HOLE.sees(0), POLL]]),
    shape("coherence", WRITES, &[&[HOLE], &[POLL.sees(0), POLL]]),
    shape("MP", READS, &[&[SEND, PUBLISH], &[HOLE.awaits(1), RECEIVE]]),
    shape("MP", WRITES, &[&[SEND, HOLE], &[CONSUME.awaits(1), RECEIVE]]),
    shape("SB", READS, &[&[SC_STORE, HOLE], &[op(Store, Flag, SeqCst), SC_LOAD]]),
    shape("R", WRITES, &[&[SC_STORE, HOLE], &[op(Store, Flag, SeqCst).last(), SC_LOAD]]),
    shape("SB", WRITES, &[&[HOLE, SC_LOAD], &[SC_STORE, op(Load, Flag, SeqCst)]]),
    shape("MP+fence", READS, &[&[SEND, PUBLISH], &[HOLE.awaits(1), op(Fence, Flag, Acquire), RECEIVE]]),
    shape("MP+fence", WRITES, &[&[SEND, op(Fence, Flag, Release), HOLE], &[CONSUME.awaits(2), RECEIVE]]),
    shape("MP+fence", &[Fence], &[&[SEND, PUBLISH], &[POLL.awaits(1), HOLE, RECEIVE]]),
    shape("MP+fence", &[Fence], &[&[SEND, HOLE, SET], &[CONSUME.awaits(2), RECEIVE]]),
    shape("SB+fences", &[Fence], &[&[SET_DATA, HOLE, POLL], &[SET, op(Fence, Flag, SeqCst), POLL_DATA]]),
    shape(
        "release-sequence",
        &[Rmw],
        &[&[SET_DATA, PUBLISH], &[HOLE.sees(1)], &[CONSUME.sees(2), POLL_DATA]],
    ),
    // The hole acquires the flag, and a later relaxed store of its thread continues its release sequence.
    shape("fig12", &[Rmw], &[&[SET_DATA, PUBLISH], &[HOLE.sees(1), SET], &[CONSUME.sees(3), POLL_DATA]]),
    // A plain read sees the hole's write, which it happens before. The relay makes the hole read the flag
    // without ordering anything of the first thread.
    shape(
        "plain-before",
        &[Rmw],
        &[
            &[op(Load, Flag, Weak).sees(5), PUBLISH],
            &[POLL.awaits(1), op(Store, Relay, Release)],
            &[op(Load, Relay, Acquire).awaits(3), HOLE.sees(1)],
        ],
    ),
    // The hole widens a block's release. The third thread lets the fourth read the flag only after that.
    Shape {
        together: 3,
        ..shape(
            "scope-hop",
            &[Rmw],
            &[
                &[SET_DATA, Item { is_block_scoped: true, ..PUBLISH }],
                &[HOLE.awaits(1), op(Store, Other, Relaxed)],
                &[op(Load, Other, Relaxed).awaits(3), POLL.awaits(2), op(Store, Relay, Release)],
                &[op(Load, Relay, Acquire).awaits(6), CONSUME.sees(2), POLL_DATA],
            ],
        )
    },
];

impl Shape {
    /// The program with a row in its hole, and its rows, of which that one is the first. Each of the other
    /// operations gets the row that `partner` gives it.
    pub fn fill(&self, row: &Row, partner: impl Fn(Operation) -> Row) -> Option<(Program, Vec<Row>)> {
        let Operation { action, scope, .. } = row.source;
        if !self.fits.contains(&action) || self.together > 1 && scope <= Scope::Block {
            return None;
        }
        let items = self
            .threads
            .iter()
            .enumerate()
            .flat_map(|(thread, items)| items.iter().map(move |item| (thread, item)));
        let is_access = |item: &Item| item.operation.map_or(action, |(action, _)| action) != Fence;
        let (mut rows, mut steps) = (vec![row.clone()], Vec::new());
        for (thread, item) in items.clone() {
            let scope = if item.is_block_scoped { Scope::Block } else { scope };
            rows.extend(item.operation.map(|(action, order)| partner(Operation::new(action, order, scope))));
            let first =
                items.clone().position(|(_, other)| is_access(other) && other.location == item.location);
            steps.push(Step {
                thread,
                row: if item.operation.is_some() { rows.len() - 1 } else { 0 },
                location: first.filter(|_| is_access(item)),
                sees: item.sees,
                is_guarded: item.is_guarded,
                is_final: item.is_final,
            });
        }
        let share =
            |level, a: usize, b: usize| level >= if a.max(b) < self.together { Scope::Block } else { scope };
        Some((Program { placements: Program::place(self.threads.len(), share), steps }, rows))
    }
}
