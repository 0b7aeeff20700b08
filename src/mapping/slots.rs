//! Lays out the events of all the rows of one kind of operation on one line of slots, so that program
//! order is known before the rows are chosen.

use enumset::EnumSet;
use itertools::Itertools;
use strum::{IntoEnumIterator, VariantArray};

use super::{Action, Letter, Operation, Row};
use crate::cat::{Base, EventSet};
use crate::events::{Cell, Event, Kind, fixed_relation};
use crate::isa::Scope;
use crate::litmus::{Test, ThreadId, Variable, VariableId};

/// The event that one row puts in a slot.
#[derive(Clone, Copy, Debug)]
pub struct Filling {
    pub sets: EnumSet<EventSet>,
    pub scope: Scope,
    /// For the write of a read-modify-write, the slot of its read.
    pub read: Option<usize>,
}

/// A place for one event.
#[derive(Clone, Debug)]
pub struct Slot {
    pub kind: Kind,
    /// Whether it is the read that gives the operation's result, or its write. Every row fills those.
    pub is_principal: bool,
    /// What each row of the table puts here.
    pub fillings: Vec<Option<Filling>>,
}

/// The slots of each [`Letter`], on one side of a table.
pub struct Slots {
    lines: Vec<Vec<Slot>>,
    /// The sets that an initial write is in.
    pub initial: EnumSet<EventSet>,
}

fn initial_write() -> Event {
    Event::initial(Cell { variable: VariableId(0), offset: 0, bytes: 4 })
}

/// The sets that an event is in, as they are defined for litmus tests.
fn sets_of(event: Event) -> EnumSet<EventSet> {
    let test = Test { variables: vec![Variable::scalar("x", 4)], ..Test::default() };
    let holds =
        |&set: &EventSet| fixed_relation(&test, &[event], Base::Set(set)).is_some_and(|it| !it.is_empty());
    EventSet::iter().filter(holds).collect()
}

fn filling(operation: Operation, kind: Kind, read: Option<usize>) -> Filling {
    let mut attributes = operation.attributes();
    if matches!(operation.action, Action::Rmw | Action::FailedCas) {
        attributes.sets |= EventSet::Rmw;
    }
    let place = initial_write().place.filter(|_| kind != Kind::Fence);
    let event = Event { kind, thread: Some(ThreadId(0)), attributes, place, ..initial_write() };
    Filling { sets: sets_of(event), scope: operation.scope, read }
}

/// The kinds of an operation's events.
fn kinds(action: Action) -> &'static [Kind] {
    match Letter::of(action) {
        Letter::R => &[Kind::Read],
        Letter::W => &[Kind::Write],
        Letter::U => &[Kind::Read, Kind::Write],
        Letter::F => &[Kind::Fence],
    }
}

impl Slots {
    /// The slots of the rows' targets. No row may have a flaw.
    pub fn of_targets(rows: &[Row]) -> Self {
        let lines = Letter::VARIANTS.iter().map(|&letter| {
            let mut line = Vec::new();
            let own = || rows.iter().enumerate().filter(|(_, row)| Letter::of(row.source.action) == letter);
            // The first pass makes the slots, and the second fills them once their numbers are settled.
            for (_, row) in own() {
                fit(&mut line, row, rows.len());
            }
            for (index, row) in own() {
                let mut places = fit(&mut line, row, rows.len()).into_iter();
                for &operation in &row.target {
                    let mut read = None;
                    for (&kind, place) in kinds(operation.action).iter().zip(&mut places) {
                        line[place].fillings[index] = Some(filling(operation, kind, read.replace(place)));
                    }
                }
            }
            line
        });
        Self { lines: lines.collect(), initial: sets_of(initial_write()) }
    }

    /// The slots of the rows' sources.
    pub fn of_sources(rows: &[Row]) -> Self {
        Self::of_targets(&rows.iter().map(|row| Row::new(row.source, vec![row.source])).collect_vec())
    }

    pub fn of(&self, letter: Letter) -> &[Slot] {
        &self.lines[letter as usize]
    }
}

/// Finds rising slots for a row's events, and adds those that are lacking. No event passes a principal slot.
fn fit(line: &mut Vec<Slot>, row: &Row, rows: usize) -> Vec<usize> {
    let (mut places, mut next) = (Vec::new(), 0);
    for (index, operation) in row.target.iter().enumerate() {
        for &kind in kinds(operation.action) {
            let is_principal = kind == Kind::Write || kind == Kind::Read && row.result() == Some(index);
            let stop = (next..line.len()).find(|&at| line[at].is_principal);
            let end = stop.unwrap_or(line.len());
            let found = if is_principal { stop } else { (next..end).find(|&at| line[at].kind == kind) };
            if found.is_none() {
                line.insert(end, Slot { kind, is_principal, fillings: vec![None; rows] });
            }
            places.push(found.unwrap_or(end));
            next = found.unwrap_or(end) + 1;
        }
    }
    places
}
