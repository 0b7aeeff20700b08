//! Lists the paths of a target function, with a free value for everything that it reads.
//!
//! A loop is closed when the state at its head, and all that is known there, is that of the arrival
//! before with the reads renamed: whatever can follow has then been seen. One more iteration is followed
//! all the same, since a failed compare-exchange can be weaker than the load that it stands in for. A path
//! does that in one loop only, which keeps the number of paths linear in the number of retry loops.

use std::collections::hash_map::Entry;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::access::{Touch, Words};
use super::machine::{Code, Machine, Pause, Request};
use super::symbols::Symbols;
use crate::isa::{Fence, Operation};
use crate::limits::Stop;
use crate::mapping::Action;
use crate::program::{self, BlockId, Reg};
use crate::term::Term;

/// The most paths of one function.
pub const MAX_PATHS: usize = 1024;
/// The most iterations to follow of a loop that branches on unknowns and does not close.
pub const MAX_ITERATIONS: usize = 4;

/// An access that has been made.
#[derive(Clone, Debug)]
pub struct Made {
    pub touch: Touch,
    /// What the location held, unless it is a store.
    pub old: Option<Words>,
    pub writes: Term,
    pub new: Words,
}

#[derive(Clone, Debug)]
pub enum Deed {
    Access(Box<Made>),
    Fence(Fence),
    /// Any other operation, with its arguments and results.
    Other(Operation, Vec<Term>, Vec<Term>),
}

#[derive(Clone, Debug)]
pub struct Event {
    pub deed: Deed,
    pub line: u32,
}

impl Event {
    pub fn is_fence(&self) -> bool {
        matches!(self.deed, Deed::Fence(_))
    }

    pub fn access(&self) -> Option<&Made> {
        if let Deed::Access(made) = &self.deed { Some(made) } else { None }
    }
}

#[derive(Clone, Debug)]
pub enum Ending {
    Returned(Vec<Term>),
    Stopped(program::Stop),
    /// It goes round a loop again. If the loop is closed, this has the first event of the last iteration.
    Cut(Option<usize>),
}

pub struct Path {
    pub events: Vec<Event>,
    pub facts: Vec<Term>,
    pub ending: Ending,
    /// The line at which it ends.
    pub line: u32,
    pub has_asked_for_local: bool,
}

/// A path's latest arrival at the head of a loop.
#[derive(Clone)]
struct Arrival {
    state: Vec<Term>,
    facts: usize,
    reads: usize,
    events: usize,
    /// The number of reads before the first arrival.
    reads_on_entry: usize,
    iterations: usize,
}

#[derive(Clone)]
struct Walk<'a> {
    machine: Machine<'a>,
    events: Vec<Event>,
    reads: usize,
    arrivals: FxHashMap<BlockId, Arrival>,
    has_repeated: bool,
}

pub fn paths<'a>(symbols: &mut Symbols, code: &'a Code<'a>, arguments: &[Term]) -> Result<Vec<Path>, Stop> {
    let machine = Machine::new(symbols, code, arguments);
    let mut open = vec![Walk {
        machine,
        events: Vec::new(),
        reads: 0,
        arrivals: FxHashMap::default(),
        has_repeated: false,
    }];
    let (mut paths, mut live) = (Vec::new(), FxHashMap::default());
    while let Some(mut walk) = open.pop() {
        let ending = loop {
            match walk.machine.advance(symbols) {
                Pause::Request(request) => walk.answer(symbols, request),
                Pause::Undecided(condition) => {
                    open.extend(fork(symbols, &mut walk, |walk| &mut walk.machine, condition)?);
                }
                Pause::Loop(head) => {
                    let live = live.entry(head).or_insert_with(|| code.live_at(head));
                    if let Some(ending) = walk.arrive(symbols, head, live) {
                        break ending;
                    }
                }
                Pause::Returned(values) => break Ending::Returned(values),
                Pause::Stopped(why) => break Ending::Stopped(why),
            }
        };
        let Machine { facts, line, has_asked_for_local, .. } = walk.machine;
        paths.push(Path { events: walk.events, facts, ending, line, has_asked_for_local });
        if paths.len() + open.len() > MAX_PATHS {
            return Err(Stop::Unsupported(format!("the target has over {MAX_PATHS} paths")));
        }
    }
    paths.sort_by_key(|path| path.events.len());
    Ok(paths)
}

/// Decides a condition on a path, and gives the path on which it goes the other way, if there is one.
pub fn fork<'a, T: Clone>(
    symbols: &mut Symbols,
    path: &mut T,
    machine: impl Fn(&mut T) -> &mut Machine<'a>,
    condition: Term,
) -> Result<Option<T>, Stop> {
    let opposite = symbols.terms.not(condition);
    let can_hold = symbols.is_possible(&machine(path).facts, condition)?;
    let mut other = (can_hold && symbols.is_possible(&machine(path).facts, opposite)?).then(|| path.clone());
    other.iter_mut().for_each(|other| machine(other).assume(opposite));
    machine(path).assume(if can_hold { condition } else { opposite });
    Ok(other)
}

impl Walk<'_> {
    fn answer(&mut self, symbols: &mut Symbols, request: Request) {
        let (line, mut values) = (self.machine.line, Vec::new());
        let mut read = |symbols: &mut Symbols, width| {
            self.reads += 1;
            let value = symbols.read(self.reads - 1, width);
            values.push(value);
            value
        };
        let deeds = match request {
            Request::Fence(fence) => vec![Deed::Fence(fence)],
            Request::Other(operation, args, widths) => {
                vec![Deed::Other(
                    operation,
                    args,
                    widths.into_iter().map(|width| read(symbols, width)).collect(),
                )]
            }
            Request::Accesses(touches) => {
                let make = |touch: Touch| {
                    let old: Option<Words> = (touch.action != Action::Store)
                        .then(|| touch.widths().map(|width| read(symbols, width)).collect());
                    let (writes, new) = touch.effect(symbols, old.as_deref().unwrap_or_default());
                    Deed::Access(Box::new(Made { touch, old, writes, new }))
                };
                touches.into_iter().map(make).collect()
            }
        };
        self.events.extend(deeds.into_iter().map(|deed| Event { deed, line }));
        self.machine.resume(symbols, &values);
    }

    fn arrive(&mut self, symbols: &mut Symbols, head: BlockId, live: &[Reg]) -> Option<Ending> {
        let facts = &self.machine.facts;
        let mut now = Arrival {
            state: self.machine.state(live),
            facts: facts.len(),
            reads: self.reads,
            events: self.events.len(),
            reads_on_entry: self.reads,
            iterations: 0,
        };
        let Entry::Occupied(mut entry) = self.arrivals.entry(head) else {
            self.arrivals.insert(head, now);
            return None;
        };
        let before = entry.get();
        let is_open = now.facts > before.facts || now.reads > before.reads && now.state == before.state;
        (now.reads_on_entry, now.iterations) =
            (before.reads_on_entry, before.iterations + usize::from(is_open));
        let distance = now.reads - before.reads;
        // The reads just before the loop may be its seed, or belong to an earlier operation.
        let firsts = [now.reads_on_entry.saturating_sub(distance), now.reads_on_entry];
        let is_closed = now.state.len() == before.state.len()
            && firsts.into_iter().dedup().any(|first| {
                let mut shift = |term| symbols.shift_reads(term, first, distance);
                before.state.iter().zip(&now.state).all(|(&earlier, &later)| shift(earlier) == later)
                    && facts[..before.facts].iter().all(|&fact| facts.contains(&shift(fact)))
            });
        if is_closed && std::mem::replace(&mut self.has_repeated, true) {
            return Some(Ending::Cut(Some(before.events)));
        }
        let is_spent = now.iterations >= MAX_ITERATIONS;
        entry.insert(now);
        is_spent.then_some(Ending::Cut(None))
    }
}
