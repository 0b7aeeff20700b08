//! NVSHMEM's device calls.
//!
//! A transfer is an asynchronous operation on each side that outlives the call. A quiet completes those
//! that come before it. A fence completes earlier deliveries only for later puts and atomics to the same PE.

use std::rc::Rc;

use super::atomics::{Atomic, Update};
use super::barriers::Arrival;
use super::memory::{Owner, PE_SHIFT, Place, Touch};
use super::release::{Published, Reach};
use super::state::{Lane, Status};
use super::{Run, Running};
use crate::isa::{Nvshmem, NvshmemCall, Operation, Order, RmwOp, Scope, Space};
use crate::kernel::order::{Family, Flavour, OperationId, Plane, Stamp};
use crate::kernel::symbolic::Value;
use crate::kernel::trace::{Deed, Meeting, Visit};
use crate::program::{Operand, Reg};
use crate::term::{BinaryOp, Width};

/// The block barrier that a block's calls use, beyond those that programs can name.
const GROUP_BARRIER: u64 = 1 << 32;
/// Acting towards this leaves out what fences have ordered, which holds only for this PE's own operations.
const NO_PE: u32 = u32::MAX;
const SIGNAL_SET: u64 = 9;
const WORLD: Reach = Reach { scope: Scope::System, plane: Plane::All };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// The update of memory on this PE.
    Delivery(u32),
    /// The reading of what is delivered to this PE.
    Source(u32),
    Get,
}

#[derive(Default)]
pub struct Network {
    /// The operations so far, each with the moment that it was issued.
    transfers: Vec<(OperationId, Stamp, Role)>,
    published: Published,
    /// One caller from each PE that waits for the others.
    waiters: Vec<Lane>,
    /// What the last rendezvous handed on, and the threads that have yet to take it.
    released: Option<Rc<Published>>,
    leaving: Vec<usize>,
    rounds: u32,
}

impl Run<'_> {
    /// Makes a call. Returns whether the lane goes on. A warp or a block meets before and after its first
    /// thread makes the call for all.
    pub(super) fn nvshmem(
        &mut self,
        lane: Lane,
        call: Nvshmem,
        results: &[Reg],
        args: &[Operand],
    ) -> Running<bool> {
        if call.group == Scope::Thread {
            return self.call(lane, call, results, args);
        }
        self.report
            .assumptions
            .insert("NVSHMEM's warp and block calls synchronise their threads on entry and on exit".into());
        let is_leader =
            if call.group == Scope::Warp { lane.index } else { self.threads[lane.thread].agent.index() } == 0;
        let has_entered = self.threads[lane.thread].stage == 1;
        if has_entered && is_leader && !self.call(lane, call, results, args)? {
            return Ok(false);
        }
        self.threads[lane.thread].stage = u8::from(!has_entered);
        if has_entered {
            self.set_result(lane, results.first(), Value::Fixed(0));
        }
        let arrival = Arrival::sync(Order::AcqRel, lane.pc + usize::from(has_entered));
        match call.group {
            Scope::Warp => self.warp_barrier(lane, lane.bit(), u64::MAX, arrival),
            _ => self.block_barrier(lane, lane.bit(), GROUP_BARRIER, arrival, &[])?,
        }
        Ok(false)
    }

    fn call(&mut self, lane: Lane, nvshmem: Nvshmem, results: &[Reg], args: &[Operand]) -> Running<bool> {
        use NvshmemCall::*;
        let (own, size) = (self.blocks[lane.block].pe, u32::from(nvshmem.element_bytes));
        let value = |run: &mut Self, at: usize, bytes: u32| {
            run.session.symbols.resize(run.get(lane, args[at]), 8 * bytes.min(8) as Width)
        };
        let mut result = Value::Fixed(0);
        match nvshmem.call {
            MyPe | PeCount | Barrier | Sync | Broadcast | Collect | AllToAll | Reduce
                if !args.is_empty() && self.number(lane, args[0])? != 0 =>
            {
                return self.unsupported(lane.pc, "only the world team is modelled");
            }
            MyPe => result = Value::Fixed(own.into()),
            PeCount => result = Value::Fixed(self.launch.pes.into()),
            Pointer => {
                let (address, tag) =
                    (self.get(lane, args[0]), u64::from(self.target(lane, args)? + 1) << PE_SHIFT);
                result = self.symbols().binary(BinaryOp::Add, address, Value::Fixed(tag), 64);
            }
            Put { .. } | Get { .. } | PutStrided | GetStrided => _ = self.transfer(lane, nvshmem, args)?,
            PutSignal { .. } => {
                let (delivery, pe) = (self.transfer(lane, nvshmem, args)?, self.target(lane, args)?);
                let update = self.signal_update(lane, args[4], args[5])?;
                // The signal alone tells that its own data has been read and has arrived.
                let (before, arrived) =
                    (self.threads[lane.thread].clock.clone(), Stamp { agent: self.new_agent(), time: 1 });
                delivery
                    .into_iter()
                    .flatten()
                    .for_each(|operation| self.operations.complete(operation, arrived));
                self.threads[lane.thread].clock.learn(Plane::All, arrived);
                let sent = self.update(lane, (args[3], pe), 8, update, false)?;
                self.threads[lane.thread].clock = before;
                if sent.is_none() {
                    return Ok(false);
                }
            }
            PutValue if !self.is_awaited(lane) => {
                let (pe, values) = (self.target(lane, args)?, [value(self, 1, size)]);
                let (place, operation) =
                    (self.remote(lane, args[0], pe)?, self.start_transfer(lane, Role::Delivery(pe)));
                self.towards(lane, pe, |run| {
                    run.write(
                        lane,
                        place,
                        Touch { values: &values, ..Touch::new(Flavour::WRITE, size).by(operation) },
                    )
                })?;
            }
            GetValue => {
                let pe = self.target(lane, args)?;
                let place = self.remote(lane, args[0], pe)?;
                self.touch(lane, place, Touch::new(Flavour::READ, size))?;
                result = self.load(place, size.min(8));
            }
            PutValue
            | Atomic { .. }
            | Increment { .. }
            | AtomicFetch
            | Signal
            | SignalFetch
            | WaitUntil
            | Test => {
                let (update, fetches) = match nvshmem.call {
                    PutValue | Atomic { op: RmwOp::Exchange, fetches: false } => {
                        (Update::Store(value(self, 1, size)), false)
                    }
                    Atomic { op: RmwOp::CompareExchange, .. } => (
                        Update::Swap {
                            expected: value(self, 1, size),
                            new: value(self, 2, size),
                            failure_order: Order::Acquire,
                        },
                        true,
                    ),
                    Atomic { op, fetches } => (Update::Modify(op, value(self, 1, size)), fetches),
                    Increment { fetches } => (Update::Modify(RmwOp::Add, Value::Fixed(1)), fetches),
                    Signal => (self.signal_update(lane, args[1], args[2])?, false),
                    WaitUntil => (self.awaited(lane, nvshmem, args[1], args[2])?, true),
                    _ => (Update::Load, true),
                };
                let pe = if matches!(nvshmem.call, SignalFetch | WaitUntil | Test) {
                    own
                } else {
                    self.target(lane, args)?
                };
                let Some(old) = self.update(lane, (args[0], pe), size, update, fetches)? else {
                    return Ok(false);
                };
                result = old;
                if nvshmem.call == Test
                    && let Update::Await { op, other, is_swapped, holds } =
                        self.awaited(lane, nvshmem, args[1], args[2])?
                {
                    let (a, b) = if is_swapped { (other, old) } else { (old, other) };
                    let comparison = self.symbols().binary(op, a, b, 8 * size as Width);
                    result = self.symbols().binary(BinaryOp::Eq, comparison, Value::Fixed(holds.into()), 1);
                }
            }
            WaitUntilAll => {
                if self.get(lane, args[2]) != Value::Fixed(0) {
                    return self.unsupported(lane.pc, "a wait with a status array is not modelled");
                }
                let (update, count) = (
                    self.awaited(lane, nvshmem, args[3], args[4])?,
                    self.copy_size(lane, self.get(lane, args[1]))?,
                );
                let first = self.remote(lane, args[0], own)?;
                for element in self.threads[lane.thread].stage.into()..count.min(u8::MAX.into()) {
                    if self
                        .update_at(lane, first.plus((element * size).into()), size, update, None)?
                        .is_none()
                    {
                        return Ok(false);
                    }
                    self.threads[lane.thread].stage += 1;
                }
                self.threads[lane.thread].stage = 0;
            }
            Fence => {
                self.order_deliveries(lane);
                self.release_stores(lane);
            }
            Quiet => {
                self.complete_transfers(lane, |_| true);
                self.release_stores(lane);
            }
            Flush => self.complete_transfers(lane, |role| matches!(role, Role::Source(_))),
            Barrier | Sync | Broadcast | Collect | AllToAll | Reduce => {
                if !self.rendezvous(lane, nvshmem, args)? {
                    return Ok(false);
                }
            }
        }
        self.set_result(lane, results.first(), result);
        Ok(true)
    }

    /// Whether the kernel waits on memory that this step may write, which makes a `p` a flag.
    fn is_awaited(&self, lane: Lane) -> bool {
        use NvshmemCall::*;
        self.code.steps.iter().any(|step| {
            step.reads & self.code.steps[lane.pc].writes != 0
                && matches!(
                    step.operation(),
                    Some(Operation::Nvshmem(Nvshmem { call: WaitUntil | WaitUntilAll | Test, .. }))
                )
        })
    }

    /// The PE that a call's last argument names.
    fn target(&mut self, lane: Lane, args: &[Operand]) -> Running<u32> {
        match self.number(lane, args[args.len() - 1])? {
            pe if pe < self.launch.pes.into() => Ok(pe as u32),
            pe => self
                .unsupported(lane.pc, format!("there is no PE {}; set their number with --pes", pe as i32)),
        }
    }

    fn remote(&mut self, lane: Lane, address: Operand, pe: u32) -> Running<Place> {
        let place = self.place(lane, self.get(lane, address), Space::Generic)?;
        match self.memories.all[place.memory].owner {
            Owner::Buffer { buffer, .. } => {
                Ok(Place { memory: self.memory_of(Owner::Buffer { buffer, pe }), ..place })
            }
            _ => self.unsupported(lane.pc, "the address is not in a symmetric buffer"),
        }
    }

    /// The place of an atomic. A thread's own variable is taken to be that of its twin on the other PE.
    fn flag_on(&mut self, lane: Lane, address: Operand, pe: u32) -> Running<Place> {
        let place = self.place(lane, self.get(lane, address), Space::Generic)?;
        let Owner::Local { thread } = self.memories.all[place.memory].owner else {
            return self.remote(lane, address, pe);
        };
        let line = self.code.steps[lane.pc].site.line;
        self.report.warnings.insert(format!("line {line} uses a local variable as if it were symmetric"));
        let on_each = self.threads.len() / self.launch.pes as usize;
        Ok(Place {
            memory: self.memory_of(Owner::Local { thread: thread % on_each + pe as usize * on_each }),
            ..place
        })
    }

    fn start_transfer(&mut self, lane: Lane, role: Role) -> OperationId {
        let operation = self.operations.issue();
        self.network.transfers.push((operation, self.threads[lane.thread].now(), role));
        operation
    }

    /// Does something that is sent to a PE, and so comes after the deliveries there that a fence has ordered.
    fn towards<T>(&mut self, lane: Lane, pe: u32, act: impl FnOnce(&mut Self) -> T) -> T {
        let thread = &mut self.threads[lane.thread];
        let before = std::mem::take(&mut thread.clock);
        thread.clock.join_moved(&before, |plane| match plane {
            Plane::Delivery(to) => (to == pe).then_some(Plane::All),
            other => Some(other),
        });
        let result = act(self);
        self.threads[lane.thread].clock = before;
        result
    }

    /// A put or a get. Returns the operations that read and write, where they outlive the call.
    fn transfer(
        &mut self,
        lane: Lane,
        nvshmem: Nvshmem,
        args: &[Operand],
    ) -> Running<[Option<OperationId>; 2]> {
        use NvshmemCall::*;
        let (pe, size) = (self.target(lane, args)?, u32::from(nvshmem.element_bytes));
        let is_put = matches!(nvshmem.call, Put { .. } | PutSignal { .. } | PutStrided);
        let is_blocking = !matches!(
            nvshmem.call,
            Put { blocking: false } | PutSignal { blocking: false } | Get { blocking: false }
        );
        let local = self.place(lane, self.get(lane, args[usize::from(is_put)]), Space::Generic)?;
        let remote = self.remote(lane, args[usize::from(!is_put)], pe)?;
        if !is_blocking && matches!(self.memories.all[local.memory].owner, Owner::Local { .. }) {
            let line = self.code.steps[lane.pc].site.line;
            self.report.doubt(
                None,
                format!("races on the local variable that line {line} transfers are not checked"),
            );
        }
        let is_strided = matches!(nvshmem.call, PutStrided | GetStrided);
        let count = self.copy_size(lane, self.get(lane, args[if is_strided { 4 } else { 2 }]))?;
        let (pieces, bytes, strides) = match is_strided {
            true => (count, size, [self.number(lane, args[2])? as i64, self.number(lane, args[3])? as i64]),
            false => (1, self.copy_size(lane, Value::Fixed(u64::from(count) * u64::from(size)))?, [0; 2]),
        };
        let reading = (!is_blocking)
            .then(|| self.start_transfer(lane, if is_put { Role::Source(pe) } else { Role::Get }));
        let writing = if is_put { Some(self.start_transfer(lane, Role::Delivery(pe))) } else { reading };
        let touch = |flavour, operation: Option<OperationId>| {
            let touch = Touch { align: 1, ..Touch::new(flavour, bytes) };
            operation.map_or(touch, |operation| touch.by(operation))
        };
        for piece in 0..i64::from(pieces) {
            let [to, from] = if is_put { [remote, local] } else { [local, remote] };
            let [to, from] = [(to, strides[0]), (from, strides[1])]
                .map(|(place, stride)| place.plus(stride.wrapping_mul(piece * i64::from(size))));
            let word = size.min(8);
            let words =
                if self.code.steps[lane.pc].moves_data && bytes <= 1024 { 0..bytes / word } else { 0..0 };
            let values: Vec<Value> = words.map(|at| self.load(from.plus((at * word).into()), word)).collect();
            let read = |run: &mut Self| run.touch(lane, from, touch(Flavour::READ, reading));
            let write = |run: &mut Self| {
                run.write(lane, to, Touch { values: &values, ..touch(Flavour::WRITE, writing) })
            };
            if is_put {
                read(self)?;
                self.towards(lane, pe, write)?;
            } else {
                read(self)?;
                write(self)?;
            }
        }
        Ok([reading, writing])
    }

    fn signal_update(&mut self, lane: Lane, value: Operand, operation: Operand) -> Running<Update> {
        let value = self.session.symbols.resize(self.get(lane, value), 64);
        Ok(if self.number(lane, operation)? == SIGNAL_SET {
            Update::Store(value)
        } else {
            Update::Modify(RmwOp::Add, value)
        })
    }

    fn awaited(
        &mut self,
        lane: Lane,
        nvshmem: Nvshmem,
        comparison: Operand,
        other: Operand,
    ) -> Running<Update> {
        let other = self.session.symbols.resize(self.get(lane, other), 8 * nvshmem.element_bytes);
        let less = if nvshmem.signed { BinaryOp::SLt } else { BinaryOp::ULt };
        let comparison = self.number(lane, comparison)?;
        let op = if comparison < 2 { BinaryOp::Eq } else { less };
        Ok(Update::Await { op, other, is_swapped: comparison / 2 == 1, holds: comparison % 2 == 0 })
    }

    /// An atomic on a PE. One that fetches has ended when it returns, and any other is a delivery.
    fn update(
        &mut self,
        lane: Lane,
        (address, pe): (Operand, u32),
        bytes: u32,
        update: Update,
        fetches: bool,
    ) -> Running<Option<Value>> {
        let place = self.flag_on(lane, address, pe)?;
        if matches!(update, Update::Load | Update::Await { .. }) {
            return self.update_at(lane, place, bytes, update, None);
        }
        if fetches {
            // The caller keeps what the update acquires, and the reply shows that the deliveries before it are over.
            let (old, after) = self.towards(lane, pe, |run| {
                (run.update_at(lane, place, bytes, update, None), run.threads[lane.thread].clock.clone())
            });
            self.threads[lane.thread].clock.join(&after);
            return old;
        }
        let operation = self.start_transfer(lane, Role::Delivery(pe));
        self.towards(lane, pe, |run| {
            // Whoever sees it knows that it has been delivered.
            let arrived = Stamp { agent: run.new_agent(), time: 1 };
            run.operations.complete(operation, arrived);
            run.threads[lane.thread].clock.learn(Plane::All, arrived);
            run.update_at(lane, place, bytes, update, Some(operation))
        })
    }

    fn update_at(
        &mut self,
        lane: Lane,
        place: Place,
        bytes: u32,
        update: Update,
        operation: Option<OperationId>,
    ) -> Running<Option<Value>> {
        let writes = !matches!(update, Update::Load | Update::Await { .. });
        let flavour = Flavour {
            writes,
            family: Family::Nvshmem {
                is_float: matches!(self.code.steps[lane.pc].operation(), Some(Operation::Nvshmem(call)) if call.is_float && !matches!(call.call, NvshmemCall::PutSignal { .. })),
            },
            scope: Scope::System,
            element: bytes as u8,
            ..Flavour::READ
        };
        let touch = operation
            .map_or(Touch::new(flavour, bytes), |operation| Touch::new(flavour, bytes).by(operation));
        let step = &self.code.steps[lane.pc];
        if !step.is_followed
            && (self.memories.all[place.memory].is_tracked
                && self.setup.mode.precision.followed & step.writes == 0
                || !step.moves_data)
        {
            self.is_abstract |= step.moves_data;
            if writes {
                self.write(lane, place, touch)?
            } else {
                self.touch(lane, place, touch)?
            }
            if matches!(update, Update::Await { .. }) {
                self.report
                    .doubt(Some(crate::verdict::Property::Termination), "a wait is not followed".into());
            }
            return Ok(Some(self.fresh(8 * bytes as Width)));
        }
        self.atomic(
            lane,
            Atomic {
                place,
                touch,
                order: Order::AcqRel,
                reach: WORLD,
                update,
                observes: operation.is_none(),
            },
        )
    }

    /// The transfers that the lane's PE has issued before the lane, and that the lane does not know to have ended.
    fn pending_transfers(&mut self, lane: Lane) -> Vec<(OperationId, Role)> {
        self.session.work += self.network.transfers.len() as u64 / 4;
        let (thread, pe) = (&self.threads[lane.thread], self.blocks[lane.block].pe);
        let is_past = |stamp: Stamp| stamp.agent == thread.agent || thread.clock.knows(Plane::All, stamp);
        let issued = self
            .network
            .transfers
            .iter()
            .filter(|(_, issue, _)| self.blocks[issue.agent.block()].pe == pe && is_past(*issue));
        let pending = issued
            .filter(|(operation, ..)| !self.operations.ends(*operation).iter().any(|&end| is_past(end)));
        pending.map(|&(operation, _, role)| (operation, role)).collect()
    }

    fn complete_transfers(&mut self, lane: Lane, is_covered: impl Fn(Role) -> bool) {
        self.record(lane, || Deed::Wait(0, Vec::new()));
        self.threads[lane.thread].tick();
        for (operation, _) in self.pending_transfers(lane).into_iter().filter(|&(_, role)| is_covered(role)) {
            self.operations.complete(operation, self.threads[lane.thread].now());
            self.record_completion(&[operation]);
        }
    }

    /// A fence or a quiet is a release fence for the thread's plain stores.
    fn release_stores(&mut self, lane: Lane) {
        self.threads[lane.thread].fenced = vec![self.towards(lane, NO_PE, |run| run.release(lane, WORLD))];
    }

    fn order_deliveries(&mut self, lane: Lane) {
        self.record(lane, || Deed::Fence);
        let mut moments = vec![None; self.launch.pes as usize];
        for (operation, role) in self.pending_transfers(lane) {
            // What has been delivered has been read.
            let (Role::Delivery(pe) | Role::Source(pe)) = role else { continue };
            let moment =
                *moments[pe as usize].get_or_insert_with(|| Stamp { agent: self.new_agent(), time: 1 });
            self.operations.complete(operation, moment);
            self.threads[lane.thread].clock.learn(Plane::Delivery(pe), moment);
        }
    }

    /// A barrier, a sync or a collective. Returns whether the lane goes on.
    fn rendezvous(&mut self, lane: Lane, nvshmem: Nvshmem, args: &[Operand]) -> Running<bool> {
        if let Some(at) = self.network.leaving.iter().position(|&thread| thread == lane.thread) {
            self.network.leaving.swap_remove(at);
            let released = self.network.released.clone().expect("a rendezvous has ended");
            self.acquire(lane, &released, WORLD);
            if !matches!(nvshmem.call, NvshmemCall::Barrier | NvshmemCall::Sync) {
                self.move_collectively(lane, nvshmem, args, true)?;
            }
            return Ok(true);
        }
        let pe = self.blocks[lane.block].pe;
        let is_rival = |thread: usize| self.blocks[self.threads[thread].agent.block()].pe == pe;
        if self
            .network
            .waiters
            .iter()
            .map(|waiter| waiter.thread)
            .chain(self.network.leaving.iter().copied())
            .any(is_rival)
        {
            return self.unsupported(lane.pc, "several threads of one PE are in a collective at once");
        }
        match nvshmem.call {
            NvshmemCall::Barrier => self.complete_transfers(lane, |_| true),
            NvshmemCall::Sync => {}
            _ => self.move_collectively(lane, nvshmem, args, false)?,
        }
        let mut published = std::mem::take(&mut self.network.published);
        // What a broadcast delivers depends on its root alone.
        if nvshmem.call != NvshmemCall::Broadcast || self.target(lane, args)? == pe {
            self.towards(lane, NO_PE, |run| run.publish(lane, &mut published, Order::Release, WORLD));
        }
        let visit = Visit::arrival(Meeting::World(self.network.rounds), Order::AcqRel, Scope::System);
        self.record(lane, || Deed::Meet(Visit { waits: true, ..visit }));
        self.note_change(lane);
        self.threads[lane.thread].status = Status::Blocked(lane.pc);
        self.network.waiters.push(lane);
        if self.network.waiters.len() < self.launch.pes as usize {
            self.network.published = published;
            return Ok(false);
        }
        self.network.released = Some(Rc::new(published));
        self.network.rounds += 1;
        for waiter in std::mem::take(&mut self.network.waiters) {
            self.network.leaving.push(waiter.thread);
            self.wake(waiter, waiter.pc);
        }
        Ok(false)
    }

    /// A PE's part in a collective. As it enters, it writes its share on every PE. Its own buffers are in use
    /// until it leaves, which another PE may do first.
    fn move_collectively(&mut self, lane: Lane, nvshmem: Nvshmem, args: &[Operand], leaves: bool) -> Running {
        use NvshmemCall::*;
        self.report
            .assumptions
            .insert("no PE leaves an NVSHMEM collective before all have entered it".into());
        let (own, pes) = (self.blocks[lane.block].pe, self.launch.pes);
        let count = self.number(lane, args[3])?;
        let share = self.copy_size(lane, Value::Fixed(count.saturating_mul(nvshmem.element_bytes.into())))?;
        let all = self.copy_size(lane, Value::Fixed(u64::from(share) * u64::from(pes)))?;
        let (gives, gathers) = (
            nvshmem.call != Broadcast || self.target(lane, args)? == own,
            matches!(nvshmem.call, Collect | AllToAll),
        );
        let span = |flavour, bytes| Touch { align: 1, ..Touch::new(flavour, bytes) };
        if gives {
            let source = self.remote(lane, args[2], own)?;
            self.touch(
                lane,
                source,
                span(Flavour::READ, if nvshmem.call == AllToAll { all } else { share }),
            )?;
        }
        if leaves {
            let target = self.remote(lane, args[1], own)?;
            return self.write(lane, target, span(Flavour::WRITE, if gathers { all } else { share }));
        }
        for pe in (0..pes).filter(|&pe| gives && (nvshmem.call != Reduce || pe == own)) {
            let target = self.remote(lane, args[1], pe)?.plus(if gathers { (own * share).into() } else { 0 });
            self.write(lane, target, span(Flavour::WRITE, share))?;
        }
        Ok(())
    }
}
