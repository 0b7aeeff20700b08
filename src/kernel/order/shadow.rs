//! For each byte, the accesses that a later one may still race with.

use std::ops::Range;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Family, Flavour, Operations, Record, Stamp, Viewer};
use crate::isa::{Proxy, Scope};

/// The bytes in a cell: the widest access of one thread.
pub const GRANULE: i64 = 16;

/// Offsets below this many cells are found without hashing.
const DENSE_CELLS: i64 = 1 << 14;

#[derive(Clone, Copy)]
struct Entry {
    record: Record,
    /// The bytes of the cell that it touches.
    bytes: u16,
}

#[derive(Default)]
struct Cell {
    granule: i64,
    reads: Vec<Entry>,
    writes: Vec<Entry>,
    /// Accesses that are all atomic with each other, whichever threads made them.
    atomics: Vec<Entry>,
}

/// The live accesses to one memory.
#[derive(Default)]
pub struct Shadow {
    cells: Vec<Cell>,
    /// One more than the index in `cells`, for low offsets.
    dense: Vec<u32>,
    sparse: FxHashMap<i64, u32>,
    /// The cells that hold something.
    occupied: Vec<u32>,
    /// The number of entries added since the last sweep, and the number that survived it.
    added: usize,
    survivors: usize,
    /// Plain reads of cells that held no write. They go into the cells only if a write comes before they are swept.
    deferred: Vec<DeferredRead>,
    /// By index in its block, each thread's latest among them.
    latest: Vec<Option<Stamp>>,
    /// For each low cell, [`WRITTEN`] and [`DEFERRED`].
    marks: Vec<u8>,
}

/// The cell may hold something other than plain reads.
const WRITTEN: u8 = 1;
/// The cell has a deferred read.
const DEFERRED: u8 = 2;
const MAX_DEFERRED: usize = 1 << 20;

#[derive(Clone, Copy)]
struct DeferredRead {
    stamp: Stamp,
    pc: u32,
    granule: u16,
    bytes: u16,
}

fn plain_read(stamp: Stamp, pc: u32) -> Record {
    Record { thread: stamp.agent, time: stamp.time, pc, detail: 0, flavour: Flavour::READ }
}

impl Shadow {
    #[inline]
    fn cell(&mut self, granule: i64) -> &mut Cell {
        let number = if (0..DENSE_CELLS).contains(&granule) {
            if self.dense.len() <= granule as usize {
                self.dense.resize((granule as usize + 1).next_power_of_two(), 0);
            }
            &mut self.dense[granule as usize]
        } else {
            self.sparse.entry(granule).or_insert(0)
        };
        if *number == 0 {
            self.cells.push(Cell { granule, ..Cell::default() });
            *number = self.cells.len() as u32;
        }
        let cell = &mut self.cells[*number as usize - 1];
        if cell.reads.is_empty() && cell.writes.is_empty() && cell.atomics.is_empty() {
            self.occupied.push(*number - 1);
        }
        cell
    }

    #[inline]
    fn mark(&mut self, granule: usize) -> &mut u8 {
        if self.marks.len() <= granule {
            self.marks.resize((granule + 1).next_power_of_two(), 0);
        }
        &mut self.marks[granule]
    }

    /// Adds an aligned plain read by a thread of the memory's own block, if there is no write to compare it with.
    #[inline]
    pub fn defer_read(&mut self, stamp: Stamp, pc: u32, offset: u32, bytes: u32) -> bool {
        let (granule, index) = (offset / GRANULE as u32, stamp.agent.index());
        if self.deferred.len() >= MAX_DEFERRED {
            self.file_deferred();
        }
        if i64::from(granule) >= DENSE_CELLS || *self.mark(granule as usize) & WRITTEN != 0 {
            return false;
        }
        self.marks[granule as usize] = DEFERRED;
        if self.latest.len() <= index {
            self.latest.resize(index + 1, None);
        }
        self.latest[index] = Some(stamp);
        let bytes = (((1u32 << bytes) - 1) << (offset % GRANULE as u32)) as u16;
        self.deferred.push(DeferredRead { stamp, pc, granule: granule as u16, bytes });
        true
    }

    fn file_deferred(&mut self) {
        self.added += self.deferred.len();
        for at in 0..self.deferred.len() {
            let DeferredRead { stamp, pc, granule, bytes } = self.deferred[at];
            push(&mut self.cell(granule.into()).reads, Entry { record: plain_read(stamp, pc), bytes });
        }
        self.drop_deferred();
    }

    fn drop_deferred(&mut self) {
        self.deferred.clear();
        self.latest.clear();
        self.marks.iter_mut().for_each(|mark| *mark &= !DEFERRED);
    }

    /// The number of cells ever touched.
    pub fn size(&self) -> usize {
        self.cells.len() + self.deferred.len().min(1)
    }

    /// Adds an access, and calls `unordered` with each earlier one that overlaps it and is not ordered
    /// before it, unless both only read. `reach` is the scope that holds all threads which can come here.
    ///
    /// A plain write that certainly happens stands in for the accesses before it: whatever would race
    /// with one of those races with it too.
    #[inline]
    pub fn add(
        &mut self,
        record: Record,
        range: Range<i64>,
        (viewer, operations): (&Viewer, &Operations),
        reach: Scope,
        unordered: &mut impl FnMut(&Record, Range<i64>),
    ) {
        let flavour = record.flavour;
        let replaces =
            flavour.writes && flavour.family == Family::Plain && !flavour.is_async && record.detail == 0;
        for granule in range.start.div_euclid(GRANULE)..=(range.end - 1).div_euclid(GRANULE) {
            let base = granule * GRANULE;
            let (low, high) = ((range.start - base).max(0), (range.end - base).min(GRANULE));
            let bytes = ((1u32 << high) - (1 << low)) as u16;
            self.added += 1;
            if (flavour.writes || flavour.is_strong()) && (0..DENSE_CELLS).contains(&granule) {
                if *self.mark(granule as usize) & DEFERRED != 0 {
                    self.file_deferred();
                }
                self.marks[granule as usize] = WRITTEN;
            }
            let cell = self.cell(granule);
            let mut compare = |entries: &mut Vec<Entry>| {
                let mut has_empty = false;
                for earlier in entries.iter_mut().filter(|earlier| earlier.bytes & bytes != 0) {
                    if !viewer.follows(&earlier.record, operations) {
                        let both = earlier.bytes & bytes;
                        let end = GRANULE - i64::from(both.leading_zeros());
                        unordered(&earlier.record, base + i64::from(both.trailing_zeros())..base + end);
                    } else if replaces {
                        earlier.bytes &= !bytes;
                        has_empty |= earlier.bytes == 0;
                    }
                }
                if has_empty {
                    entries.retain(|earlier| earlier.bytes != 0);
                }
            };
            compare(&mut cell.writes);
            if flavour.writes {
                compare(&mut cell.reads);
            }
            let like = cell.atomics.first().map_or(flavour, |first| first.record.flavour);
            let list = if flavour.is_atomic_with(like, reach) {
                &mut cell.atomics
            } else {
                compare(&mut cell.atomics);
                if flavour.writes { &mut cell.writes } else { &mut cell.reads }
            };
            push(list, Entry { record, bytes });
        }
    }

    /// Whether a sweep would cost no more than the additions since the last one did.
    pub fn is_due(&self) -> bool {
        self.added + self.deferred.len() > self.survivors / 4
    }

    /// Whether enough has been added to pay for comparing many threads' clocks.
    pub fn is_crowded(&self) -> bool {
        self.added + self.deferred.len() > self.survivors + (1 << 14)
    }

    /// Forgets the accesses that `is_dead` holds for.
    pub fn sweep(&mut self, is_dead: impl Fn(&Record) -> bool) {
        if self.latest.iter().flatten().all(|&stamp| is_dead(&plain_read(stamp, 0))) {
            self.drop_deferred();
        } else {
            self.file_deferred();
        }
        (self.added, self.survivors) = (0, 0);
        self.occupied.retain(|&index| {
            let cell = &mut self.cells[index as usize];
            let left: usize = [&mut cell.reads, &mut cell.writes, &mut cell.atomics]
                .map(|entries| {
                    entries.retain(|entry| !is_dead(&entry.record));
                    entries.len()
                })
                .iter()
                .sum();
            self.survivors += left;
            if cell.writes.is_empty()
                && cell.atomics.is_empty()
                && let Some(mark) = self.marks.get_mut(cell.granule as usize)
            {
                *mark = 0;
            }
            left > 0
        });
    }
}

#[inline]
fn push(entries: &mut Vec<Entry>, entry: Entry) {
    if entries.len() >= 256 && entries.len() == entries.capacity() {
        drop_repeats(entries);
    }
    entries.push(entry);
}

/// Keeps the last of the accesses that one thread made with one instruction, and leaves room to grow.
fn drop_repeats(entries: &mut Vec<Entry>) {
    let key = |entry: &&Entry| {
        let Record { thread, time, pc, detail, flavour } = entry.record;
        let is_ordered = !flavour.is_async && flavour.proxy == Proxy::Generic;
        (thread, pc, detail, entry.bytes, flavour.writes, if is_ordered { 0 } else { time })
    };
    let kept = entries.iter().rev().unique_by(key).copied().collect_vec();
    *entries = Vec::with_capacity(2 * kept.len());
    entries.extend(kept.into_iter().rev());
}
