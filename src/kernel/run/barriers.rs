//! The barriers of blocks, warps and clusters.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::mbarrier::Mbarrier;
use super::memory::MemoryId;
use super::release::{Published, Reach};
use super::state::{Lane, Status, lanes};
use super::{Run, Running};
use crate::isa::{BarrierKind, Order, RmwOp, Scope};
use crate::kernel::code::Pc;
use crate::kernel::order::{Agent, Plane, Stamp};
use crate::kernel::symbolic::Value;
use crate::kernel::trace::{self, Deed, Visit};
use crate::program::{Reg, Vendor};
use crate::term::Term;
use crate::verdict::Property;

/// What some lanes do at a barrier.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub kind: BarrierKind,
    /// `AcqRel`, or `Relaxed` for a barrier that orders no memory.
    pub order: Order,
    /// Whether all lanes of a warp must come by the same instruction.
    pub is_aligned: bool,
    /// The number of threads to wait for, if not all.
    pub count: Option<u64>,
    /// Where the lanes go on, and the register for a reduction's result.
    pub resume: Pc,
    pub result: Option<Reg>,
}

impl Arrival {
    pub fn sync(order: Order, resume: Pc) -> Self {
        Self { kind: BarrierKind::Sync, order, is_aligned: false, count: None, resume, result: None }
    }
}

/// One use of a barrier.
#[derive(Default)]
pub struct Meeting {
    published: Published,
    /// The first lane and the mask of each group that has arrived.
    arrivals: Vec<(Lane, u64, Arrival)>,
    votes: Vec<Value>,
    /// For a barrier that only some threads use: its agent, and how many uses have ended.
    uses: Option<Stamp>,
    /// What the trace calls it, and its barrier.
    number: u32,
    barrier: u64,
}

struct ClusterBarrier {
    published: Published,
    completed: Vec<Rc<Published>>,
    /// How many times each thread has arrived.
    rounds: Vec<usize>,
    waiters: Vec<Lane>,
}

#[derive(Default)]
pub struct Meetings {
    /// By block and number.
    pub blocks: BTreeMap<(usize, u64), Meeting>,
    /// By warp and members.
    warps: BTreeMap<(usize, u64), Meeting>,
    clusters: FxHashMap<usize, ClusterBarrier>,
    pub mbarriers: FxHashMap<(MemoryId, i64), Mbarrier>,
    begun: u32,
}

impl Meeting {
    fn lanes_of(&self, warp: usize) -> u64 {
        self.arrivals.iter().filter(|(first, ..)| first.warp == warp).fold(0, |all, (_, mask, _)| all | mask)
    }
}

impl Run<'_> {
    fn arrive(&mut self, meeting: &mut Meeting, first: Lane, mask: u64, arrival: Arrival, scope: Scope) {
        if meeting.arrivals.is_empty() {
            self.meetings.begun = self.meetings.begun.wrapping_add(1);
            meeting.number = self.meetings.begun;
        }
        let visit =
            Visit::arrival(trace::Meeting::Local(meeting.number, meeting.barrier), arrival.order, scope);
        for lane in lanes(mask).map(|index| Self::sibling(first, index)) {
            self.record(lane, || Deed::Meet(Visit { waits: arrival.kind != BarrierKind::Arrive, ..visit }));
            self.publish(lane, &mut meeting.published, arrival.order, Reach::of(scope));
            if arrival.kind != BarrierKind::Arrive {
                self.threads[lane.thread].status = Status::Blocked(lane.pc);
            }
        }
        self.session.work += 4;
        meeting.arrivals.push((first, mask, arrival));
    }

    fn end_meeting(&mut self, meeting: &mut Meeting, scope: Scope) {
        let mut published = std::mem::take(&mut meeting.published);
        if let Some(uses) = &mut meeting.uses {
            uses.time += 1;
            published.releases.iter_mut().for_each(|release| release.clock.learn(Plane::Timing, *uses));
        }
        let (published, votes) = (Rc::new(published), std::mem::take(&mut meeting.votes));
        for (first, mask, arrival) in std::mem::take(&mut meeting.arrivals) {
            let op = match arrival.kind {
                BarrierKind::Arrive => continue,
                BarrierKind::And => RmwOp::And,
                BarrierKind::Or => RmwOp::Or,
                BarrierKind::Count | BarrierKind::Sync => RmwOp::Add,
            };
            let result = (!votes.is_empty()).then(|| self.reduce(op, &votes, 32));
            for lane in lanes(mask).map(|index| Self::sibling(first, index)) {
                match &published.releases[..] {
                    // All that the lane knew is in there.
                    [only] if arrival.order == Order::AcqRel => {
                        self.threads[lane.thread].clock = only.clock.clone()
                    }
                    _ => self.observe(lane, &published, arrival.order, Reach::of(scope)),
                }
                result.into_iter().for_each(|result| self.set_result(lane, arrival.result.as_ref(), result));
                let thread = &mut self.threads[lane.thread];
                thread.status = Status::Running;
                thread.last_write = thread.last_write.filter(|_| scope < Scope::Block);
            }
            self.resume(first.warp, mask, arrival.resume);
        }
    }

    fn diverge(&mut self, class: &'static str, sites: &[(Agent, Pc)], what: &str) {
        let names: Vec<String> = sites.iter().map(|&(thread, _)| self.thread_name(thread)).collect();
        let help = "make every thread that the barrier waits for execute the same barrier instruction";
        self.raise(
            Property::Barrier,
            class,
            Term::TRUE,
            sites,
            format!("{} {what}", names.join(" and ")),
            Some(help.into()),
        );
    }

    /// Brings lanes to one of their block's barriers. Unless they only arrive, they wait there.
    pub(super) fn block_barrier(
        &mut self,
        first: Lane,
        mask: u64,
        id: u64,
        arrival: Arrival,
        votes: &[Value],
    ) -> Running {
        let mut meeting = self.meetings.blocks.remove(&(first.block, id)).unwrap_or_default();
        let here = (self.threads[first.thread].agent, first.pc);
        let site = |run: &Self, lane: Lane| (run.threads[lane.thread].agent, lane.pc);
        let is_whole_block = arrival.count.is_none() && self.launch.module.target.vendor != Vendor::Amd;
        let is_apart = |&&(other, _, theirs): &&(Lane, u64, Arrival)| {
            other.pc != first.pc
                && arrival.is_aligned
                && theirs.is_aligned
                && (other.warp == first.warp || is_whole_block)
        };
        if let Some(&(other, ..)) = meeting.arrivals.iter().find(is_apart) {
            let class = if other.warp == first.warp { "barrier-divergence" } else { "barrier-mismatch" };
            self.diverge(class, &[site(self, other), here], "meet at one barrier by different instructions");
        }
        let whole = |count: Option<u64>| {
            count.unwrap_or(self.block_threads.next_multiple_of(self.launch.warp_size()) as u64)
        };
        if let Some(&(other, ..)) =
            meeting.arrivals.first().filter(|first| whole(first.2.count) != whole(arrival.count))
        {
            self.diverge(
                "barrier-mismatch",
                &[site(self, other), here],
                "give one barrier different thread counts",
            );
        }
        if meeting.lanes_of(first.warp) & mask != 0 {
            self.diverge(
                "barrier-overrun",
                &[here],
                "arrives at a barrier again before its earlier use has ended",
            );
            self.report
                .doubt(None, format!("line {}: a barrier is misused", self.code.steps[first.pc].site.line));
        }
        if arrival.count.is_some_and(|count| count < self.block_threads as u64)
            || arrival.kind == BarrierKind::Arrive
        {
            meeting.uses = meeting.uses.or_else(|| Some(Stamp { agent: self.new_agent(), time: 0 }));
        }
        // Otherwise the lane could be counted in the use before, and the run's pairing is only one of several.
        if meeting.uses.is_some_and(|uses| !self.has_ended(first, uses)) {
            let line = self.code.steps[first.pc].site.line;
            self.report
                .doubt(None, format!("which threads meet at the barrier on line {line} depends on timing"));
        }
        meeting.barrier = id;
        self.arrive(&mut meeting, first, mask, arrival, Scope::Block);
        meeting.votes.extend(votes);
        self.try_to_end(first.block, id, meeting)
    }

    fn try_to_end(&mut self, block: usize, id: u64, mut meeting: Meeting) -> Running {
        let arrived: u32 = meeting.arrivals.iter().map(|(_, mask, _)| mask.count_ones()).sum();
        let count = meeting.arrivals.first().and_then(|(.., arrival)| arrival.count);
        let is_complete = match count {
            _ if arrived == 0 => false,
            Some(count) if count < self.block_threads as u64 => {
                let is_here = |&warp: &usize| {
                    let here = meeting.lanes_of(warp);
                    here != 0 && self.warps[warp].live & !here == 0
                };
                (self.blocks[block].warps.clone().filter(is_here).count() * self.launch.warp_size()) as u64
                    >= count
            }
            Some(count) if count > self.block_threads.next_multiple_of(self.launch.warp_size()) as u64 => {
                false
            }
            _ => {
                arrived as usize >= self.blocks[block].live
                    && self.blocks[block].warps.clone().all(|warp| {
                        arrived as usize == self.block_threads
                            || self.warps[warp].live & !meeting.lanes_of(warp) == 0
                    })
            }
        };
        if is_complete {
            if count.is_none() && (arrived as usize) < self.block_threads {
                self.look_for_bypass(block, meeting.arrivals[0]);
            }
            self.end_meeting(&mut meeting, Scope::Block);
        }
        self.meetings.blocks.insert((block, id), meeting);
        if is_complete { self.retire(block) } else { Ok(()) }
    }

    /// A thread that has exited holds up no barrier. But one that went on to the code after it has skipped it.
    fn look_for_bypass(&mut self, block: usize, (waiter, _, arrival): (Lane, u64, Arrival)) {
        let exited = self.threads[self.threads_of(block..block + 1)]
            .iter()
            .filter(|thread| thread.status == Status::Exited);
        let mut writes: Vec<(Agent, Pc)> =
            exited.filter_map(|thread| Some((thread.agent, thread.last_write? as Pc))).collect();
        writes.dedup_by_key(|write| write.1);
        if let Some(&skipper) =
            writes.iter().find(|&&(_, pc)| arrival.is_aligned && self.code.reaches(waiter.pc, pc))
        {
            let sites = [(self.threads[waiter.thread].agent, waiter.pc), skipper];
            self.diverge(
                "barrier-divergence",
                &sites,
                "part ways: the first waits at a barrier that the second goes around",
            );
        }
    }

    /// Brings lanes to a barrier among the lanes `members` of their warp, where they wait.
    pub(super) fn warp_barrier(&mut self, first: Lane, mask: u64, members: u64, arrival: Arrival) {
        let mut meeting = self.meetings.warps.remove(&(first.warp, members)).unwrap_or_default();
        if let Some(outsider) = lanes(mask & !members).next() {
            let site = (self.threads[Self::sibling(first, outsider).thread].agent, first.pc);
            self.diverge("barrier-divergence", &[site], "executes a warp barrier whose mask leaves it out");
        }
        self.arrive(&mut meeting, first, mask, arrival, Scope::Warp);
        self.try_to_end_in_warp(first.warp, members, meeting);
    }

    fn try_to_end_in_warp(&mut self, warp: usize, members: u64, mut meeting: Meeting) {
        if members & self.warps[warp].live & !meeting.lanes_of(warp) == 0 {
            self.end_meeting(&mut meeting, Scope::Warp);
        } else {
            self.meetings.warps.insert((warp, members), meeting);
        }
    }

    fn take_cluster_barrier(&mut self, block: usize) -> (usize, ClusterBarrier) {
        let threads = self.threads_of(self.cluster_of(block));
        let barrier = self.meetings.clusters.remove(&threads.start).unwrap_or_else(|| ClusterBarrier {
            published: Published::default(),
            completed: Vec::new(),
            rounds: vec![0; threads.len()],
            waiters: Vec::new(),
        });
        (threads.start, barrier)
    }

    pub(super) fn cluster_arrive(&mut self, first: Lane, mask: u64, order: Order) -> Running {
        let (start, mut barrier) = self.take_cluster_barrier(first.block);
        for lane in lanes(mask).map(|index| Self::sibling(first, index)) {
            if barrier.rounds[lane.thread - start] > barrier.completed.len() {
                return self
                    .unsupported(lane.pc, "a thread arrives at the cluster's barrier twice without a wait");
            }
            barrier.rounds[lane.thread - start] += 1;
            let meeting = trace::Meeting::Cluster(start, barrier.rounds[lane.thread - start]);
            self.record(lane, || Deed::Meet(Visit::arrival(meeting, order, Scope::Cluster)));
            self.publish(lane, &mut barrier.published, order, Reach::of(Scope::Cluster));
        }
        self.try_to_end_in_cluster(start, barrier);
        Ok(())
    }

    fn try_to_end_in_cluster(&mut self, start: usize, mut barrier: ClusterBarrier) {
        let has_arrived = |&round: &usize| round > barrier.completed.len();
        let mut states = barrier.rounds.iter().zip(&self.threads[start..]);
        if barrier.rounds.iter().any(has_arrived)
            && states.all(|(round, thread)| has_arrived(round) || thread.status == Status::Exited)
        {
            barrier.completed.push(Rc::new(std::mem::take(&mut barrier.published)));
            barrier.waiters.drain(..).for_each(|lane| self.wake(lane, lane.pc));
        }
        self.meetings.clusters.insert(start, barrier);
    }

    /// Returns the lanes that go on.
    pub(super) fn cluster_wait(&mut self, first: Lane, mut mask: u64) -> u64 {
        let (start, mut barrier) = self.take_cluster_barrier(first.block);
        for lane in lanes(mask).map(|index| Self::sibling(first, index)) {
            if let Some(published) =
                barrier.completed.get(barrier.rounds[lane.thread - start].wrapping_sub(1))
            {
                self.observe(lane, published, Order::Acquire, Reach::of(Scope::Cluster));
                let meeting = trace::Meeting::Cluster(start, barrier.rounds[lane.thread - start]);
                self.record(lane, || Deed::Meet(Visit::wait(meeting, Order::Acquire, Scope::Cluster)));
            } else {
                self.threads[lane.thread].status = Status::Blocked(lane.pc);
                barrier.waiters.push(lane);
                mask &= !lane.bit();
            }
        }
        self.meetings.clusters.insert(start, barrier);
        mask
    }

    /// Ends the barriers that were waiting only for lanes that have now exited.
    pub(super) fn notice_exit(&mut self, lane: Lane) -> Running {
        let keys = |map: &BTreeMap<(usize, u64), Meeting>, of| {
            map.range((of, 0)..=(of, u64::MAX)).map(|(key, _)| key.1).collect::<Vec<_>>()
        };
        for members in keys(&self.meetings.warps, lane.warp) {
            let meeting = self.meetings.warps.remove(&(lane.warp, members)).expect("it was listed");
            self.try_to_end_in_warp(lane.warp, members, meeting);
        }
        for id in keys(&self.meetings.blocks, lane.block) {
            let meeting = self.meetings.blocks.remove(&(lane.block, id)).expect("it was listed");
            self.try_to_end(lane.block, id, meeting)?;
        }
        if !self.meetings.clusters.is_empty() {
            let (start, barrier) = self.take_cluster_barrier(lane.block);
            self.try_to_end_in_cluster(start, barrier);
        }
        Ok(())
    }

    /// What a thread that is blocked at a block's barrier waits for.
    pub(super) fn describe_barrier(&self, block: usize, pc: Pc) -> Option<String> {
        let mut meetings = self.meetings.blocks.range((block, 0)..=(block, u64::MAX));
        let (key, meeting) =
            meetings.find(|(_, meeting)| meeting.arrivals.iter().any(|arrival| arrival.0.pc == pc))?;
        let arrived: u32 = meeting.arrivals.iter().map(|(_, mask, _)| mask.count_ones()).sum();
        let needed = meeting.arrivals[0].2.count.unwrap_or(self.blocks[block].live as u64);
        Some(format!("barrier {}, which has {arrived} of its {needed} threads", key.1))
    }
}
