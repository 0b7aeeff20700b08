//! What one block does to the stages of its shared buffers, against its barriers and waits.
//!
//! A stage is a run of bytes that the block fills in one go. The threads' steps are merged: the nth time
//! that each executes an instruction between two barriers is one moment.

use std::ops::Range;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use crate::isa::{Operation, Scope};
use crate::kernel::trace::{Access, Agent, Deed, Family, Meeting, Memory, OperationId, Trace, Visit};

const MAX_STAGES: usize = 12;
const MAX_MOMENTS: usize = 44;
/// The moments that are shown after the later of two accesses.
const AFTERMATH: usize = 5;
/// Rows of a padded tile lie at most this far apart.
const PADDING: i64 = 64;

/// What happens at a moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    /// Threads read.
    Read,
    /// Threads write.
    Write,
    /// The block meets.
    Barrier,
    /// Threads wait for asynchronous operations or for a phase.
    Wait,
    /// Threads arrive or execute a fence.
    Signal,
    /// Moments are left out.
    Gap,
}

/// One row.
#[derive(Clone, Debug, Serialize)]
pub struct Moment {
    /// The first and the last line of its instructions.
    pub lines: [u32; 2],
    /// Its instructions' name.
    pub name: String,
    /// What happens.
    pub mark: Mark,
}

/// The time during which a stage is being read or written.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Span {
    /// The index of the stage.
    pub stage: usize,
    /// Whether it is written.
    pub writes: bool,
    /// The moment at which it starts, and the one by which it has ended; either may lie outside those shown.
    pub moments: [isize; 2],
}

/// A timeline.
#[derive(Clone, Debug, Serialize)]
pub struct Timeline {
    /// The variable and the bytes of each stage.
    pub stages: Vec<(String, Range<i64>)>,
    /// The moments.
    pub moments: Vec<Moment>,
    /// The accesses.
    pub spans: Vec<Span>,
    /// The stage and the moments of two accesses that were asked about.
    pub pair: Option<(usize, [usize; 2])>,
    /// Whether they race.
    pub is_race: bool,
}

/// How far one thread has come.
#[derive(Default)]
struct Progress {
    barriers: u32,
    commits: u32,
    /// How often it has executed each step since its last barrier.
    visits: FxHashMap<u32, u32>,
    last_step: Option<u32>,
}

/// One moment, before neighbours are merged.
struct Row {
    /// The entry that gives it its place in time.
    at: usize,
    moment: Moment,
    accesses: Vec<usize>,
}

impl Timeline {
    /// The timeline of the block that has `pair`, or of the first; none unless it fills shared memory asynchronously
    /// or in several stages.
    pub fn new(trace: &Trace, pair: Option<[usize; 2]>, is_race: bool) -> Option<Self> {
        let is_shared = |access: &&Access| matches!(trace.memories[access.memory], Memory::Shared(_));
        let chosen = pair.and_then(|[first, _]| trace.entries[first].access());
        let memory = chosen
            .or_else(|| trace.entries.iter().filter_map(|entry| entry.access()).find(is_shared))
            .filter(is_shared)?
            .memory;
        let Rows { rows, fills, ends } = Rows::of(trace, memory);
        let stages = stages(&fills, chosen.map(|access| access.bytes.start))?;
        let stages_of = |at: usize| {
            let bytes = trace.entries[at].access().map_or(0..0, |access| access.bytes.clone());
            stages.iter().positions(move |stage| stage.start < bytes.end && bytes.start < stage.end)
        };

        // Neighbouring accesses of one kind share a moment, if they start and end alike.
        let (mut moments, mut place) = (Vec::<Moment>::new(), vec![0; rows.len()]);
        let marked = |row: &Row| pair.is_some_and(|pair| pair.iter().any(|at| row.accesses.contains(at)));
        let mut is_last_marked = false;
        for (index, row) in rows.iter().enumerate().sorted_by_key(|(_, row)| row.at) {
            let Moment { lines: [line, _], name, mark } = &row.moment;
            match moments.last_mut() {
                Some(last)
                    if (&last.name, last.mark) == (name, *mark)
                        && !row.accesses.is_empty()
                        && !(is_last_marked && marked(row)) =>
                {
                    last.lines = [last.lines[0].min(*line), last.lines[1].max(*line)];
                }
                _ => {
                    moments.push(row.moment.clone());
                    is_last_marked = false;
                }
            }
            is_last_marked |= marked(row);
            place[index] = moments.len() - 1;
        }
        let moment_of =
            |at: usize| rows.iter().position(|row| row.accesses.contains(&at)).map(|row| place[row]);
        let marks = pair.and_then(|[first, second]| {
            let stage = stages_of(first).find(|stage| stages_of(second).contains(stage))?;
            Some((stage, [moment_of(first)?, moment_of(second)?]))
        });
        let shown = Window::around(marks.map(|(_, moments)| moments), moments.len());
        let mut spans = Vec::new();
        for (row, at) in
            rows.iter().enumerate().flat_map(|(index, row)| row.accesses.iter().map(move |&at| (index, at)))
        {
            let access = trace.entries[at].access()?;
            let end = access.operation.map_or(place[row], |operation| {
                ends.get(&operation).map_or(usize::MAX, |&end| place[end].max(place[row]))
            });
            let moments = [place[row], end].map(|moment| shown.place(moment));
            spans.extend(stages_of(at).map(|stage| Span { stage, writes: access.flavour.writes, moments }));
        }
        let moments = shown.select(moments);
        let is_visible = |span: &Span| {
            let is_in_gap = span.moments[0] == span.moments[1]
                && moments.get(span.moments[0] as usize).is_some_and(|moment| moment.mark == Mark::Gap);
            span.moments[1] >= 0 && span.moments[0] < moments.len() as isize && !is_in_gap
        };
        let name = |stage: &Range<i64>| {
            let (name, start) = trace.object(memory, stage.start);
            (name.to_owned(), start..start + stage.end - stage.start)
        };
        Some(Self {
            stages: stages.iter().map(name).collect(),
            spans: spans.into_iter().unique().filter(is_visible).collect(),
            pair: marks.map(|(stage, moments)| (stage, moments.map(|moment| shown.place(moment) as usize))),
            moments,
            is_race,
        })
    }
}

/// The moments that are shown: those of `whole`, with those of `gap` as one.
struct Window {
    whole: Range<usize>,
    gap: Range<usize>,
}

impl Window {
    fn around(marks: Option<[usize; 2]>, count: usize) -> Self {
        let Some([a, b]) = marks else { return Self { whole: 0..count.min(MAX_MOMENTS), gap: 0..0 } };
        let (first, end) = (a.min(b), count.min(a.max(b) + 1 + AFTERMATH));
        if end - first <= MAX_MOMENTS {
            return Self {
                whole: first.saturating_sub(3 * AFTERMATH).max(end.saturating_sub(MAX_MOMENTS))..end,
                gap: 0..0,
            };
        }
        Self { whole: first..end, gap: first + MAX_MOMENTS / 2..end - MAX_MOMENTS / 2 }
    }

    fn place(&self, moment: usize) -> isize {
        let moment = moment.min(self.whole.end);
        let skipped =
            moment.clamp(self.gap.start, self.gap.end.saturating_sub(1).max(self.gap.start)) - self.gap.start;
        ((moment - skipped) as isize - self.whole.start as isize).max(-1)
    }

    fn select(&self, mut moments: Vec<Moment>) -> Vec<Moment> {
        moments.truncate(self.whole.end);
        let gap = Moment { lines: [0; 2], name: format!("{} more steps", self.gap.len()), mark: Mark::Gap };
        moments.splice(self.gap.clone(), (!self.gap.is_empty()).then_some(gap));
        moments.split_off(self.whole.start)
    }
}

/// What identifies the writes that fill a stage: whether they are asynchronous, and when they are made.
type Fill = (bool, u32, u32, Option<OperationId>);

struct Rows {
    rows: Vec<Row>,
    fills: IndexMap<Fill, Vec<Range<i64>>, FxBuildHasher>,
    /// The row by which each operation is complete.
    ends: FxHashMap<OperationId, usize>,
}

impl Rows {
    fn of(trace: &Trace, memory: usize) -> Self {
        let mut this = Self { rows: Vec::new(), fills: IndexMap::default(), ends: FxHashMap::default() };
        let (mut threads, mut index) = (FxHashMap::<Agent, Progress>::default(), FxHashMap::default());
        let mut attached = FxHashMap::<Meeting, Vec<OperationId>>::default();
        let is_here = |thread: Agent| matches!(trace.memories[memory], Memory::Shared(block) if block == thread.block());
        for (at, entry) in trace.entries.iter().enumerate() {
            let (progress, operation) = (threads.entry(entry.thread).or_default(), trace.operation(at));
            let is_repeat = progress.last_step.replace(entry.step) == Some(entry.step);
            let (mark, name) = match &entry.deed {
                Deed::Attach(meeting, operations) => {
                    attached.entry(*meeting).or_default().extend(operations);
                    continue;
                }
                Deed::Access(access)
                    if access.memory == memory
                        && !matches!(access.flavour.family, Family::Mbarrier | Family::MbarrierInit) =>
                {
                    let is_bulk = matches!(operation, Some(Operation::BulkCopy(_)));
                    let fill = (
                        access.operation.is_some(),
                        progress.barriers,
                        progress.commits,
                        access.operation.filter(|_| is_bulk),
                    );
                    if access.flavour.writes {
                        this.fills.entry(fill).or_default().push(access.bytes.clone());
                    }
                    (
                        if access.flavour.writes { Mark::Write } else { Mark::Read },
                        access_name(operation, access).to_owned(),
                    )
                }
                _ if !is_here(entry.thread) => continue,
                Deed::Commit => {
                    progress.commits += 1;
                    continue;
                }
                Deed::Access(_) | Deed::Meet(Visit { scope: Scope::Warp, .. }) => continue,
                Deed::Meet(Visit { meeting: Meeting::Phase(..), waits: true, .. }) => {
                    (Mark::Wait, "mbarrier wait".to_owned())
                }
                Deed::Meet(Visit { waits: true, .. }) => (Mark::Barrier, "barrier".to_owned()),
                Deed::Meet(_) => (Mark::Signal, "arrive".to_owned()),
                Deed::Wait(pending, _) => (Mark::Wait, format!("wait_group {pending}")),
                Deed::Fence if matches!(operation, Some(Operation::ProxyFence(_))) => {
                    (Mark::Signal, "proxy fence".to_owned())
                }
                Deed::Fence => (Mark::Signal, "fence".to_owned()),
            };
            let visits = progress.visits.entry(entry.step).or_default();
            *visits += u32::from(!is_repeat);
            let row = *index
                .entry((progress.barriers, entry.step, *visits, mark == Mark::Write))
                .or_insert(this.rows.len());
            if row == this.rows.len() {
                this.rows.push(Row {
                    at,
                    moment: Moment { lines: [trace.line(at); 2], name, mark },
                    accesses: Vec::new(),
                });
            }
            let completed = match &entry.deed {
                Deed::Wait(_, operations) => operations.clone(),
                Deed::Meet(Visit { meeting, waits: true, .. }) => {
                    attached.remove(meeting).unwrap_or_default()
                }
                _ => Vec::new(),
            };
            this.ends.extend(completed.into_iter().map(|operation| (operation, row)));
            match mark {
                Mark::Read | Mark::Write => this.rows[row].accesses.push(at),
                Mark::Barrier => {
                    this.rows[row].at = at;
                    *progress = Progress { barriers: progress.barriers + 1, ..Progress::default() };
                }
                _ => {}
            }
        }
        this
    }
}

fn access_name(operation: Option<Operation>, access: &Access) -> &'static str {
    match operation {
        Some(Operation::CopyAsync) => "cp.async",
        Some(Operation::BulkCopy(_)) => "bulk copy",
        Some(Operation::Wgmma(_)) => "wgmma",
        Some(Operation::LoadMatrix(_)) => "ldmatrix",
        Some(Operation::StoreMatrix(_)) => "stmatrix",
        _ if access.flavour.is_strong() => "atomic",
        _ if access.flavour.writes => "store",
        _ => "load",
    }
}

/// The runs of bytes that are filled in one go, earlier fills taking precedence. If there are too many,
/// those nearest to `focus`.
fn stages(
    fills: &IndexMap<Fill, Vec<Range<i64>>, FxBuildHasher>,
    focus: Option<i64>,
) -> Option<Vec<Range<i64>>> {
    let is_pipelined = fills.keys().any(|fill| fill.0);
    let mut stages: Vec<Range<i64>> = Vec::new();
    for (_, writes) in fills.iter().sorted_by_key(|(fill, _)| !fill.0) {
        let ordered = writes.iter().cloned().sorted_by_key(|bytes| bytes.start);
        let join = |a: Range<i64>, b: Range<i64>| {
            if b.start <= a.end + PADDING { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
        };
        for run in ordered.coalesce(join) {
            if stages.len() < 64 * MAX_STAGES
                && !stages.iter().any(|stage| stage.start < run.end && run.start < stage.end)
            {
                stages.push(run);
            }
        }
    }
    stages.sort_by_key(|stage| stage.start.abs_diff(focus.unwrap_or(0)));
    stages.truncate(MAX_STAGES);
    stages.sort_by_key(|stage| stage.start);
    (is_pipelined || stages.len() > 1).then_some(stages)
}
