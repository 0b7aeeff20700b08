//! Writes some entries of a run as a test in the litmus language.
//!
//! The test is a scale model. The bytes that the two accesses share become one variable. Each atomic
//! write stores a number of its own, and a filter makes each atomic read see the write that it saw in
//! the run. Each phase of an mbarrier becomes an mbarrier that counts only the threads that are kept.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::select::{group_of, is_followed, meeting_of, order_of};
use crate::isa::{Fence, Group, NvshmemCall, Operation, Order, Proxy, ProxyFence, Restriction, Scope};
use crate::kernel::trace::{Access, Agent, Deed, Meeting, Memory, Trace, Visit};
use crate::litmus::native::Identifiers;
use crate::litmus::native::words::{ORDERS, RESTRICTIONS};

/// A test, and where its lines come from.
pub struct Spelt {
    pub text: String,
    /// For each line of the text, counted from 1, the kernel's line or 0.
    pub origins: Vec<u32>,
    /// The lines of the text that hold the two accesses.
    pub pair: [u32; 2],
}

/// Where a variable is declared.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Home {
    Global,
    Shared(usize),
    Mbarrier(usize),
}

#[derive(PartialEq, Eq, Hash)]
enum Object {
    Bytes(usize, i64),
    Phase(Meeting),
    /// The other side of a thread's copy.
    Spare(Agent, bool),
}

struct Speller<'a> {
    trace: &'a Trace,
    pair: [usize; 2],
    kept: &'a [usize],
    threads: Vec<Agent>,
    pes: Vec<u32>,
    uses_ptx: bool,
    variables: IndexMap<Object, (String, Home)>,
    /// The value that each kept write stores, by its number.
    values: FxHashMap<u32, usize>,
    /// The kernel's barriers that only some threads use, with those threads; each gets a number of its own.
    barriers: IndexSet<(u64, Vec<Agent>)>,
    filters: Vec<String>,
    names: Identifiers,
    registers: usize,
}

/// Spells the `kept` entries, among which is `pair`.
pub fn test(trace: &Trace, pair: [usize; 2], kept: &[usize], model: &str, is_racy: bool) -> Spelt {
    let place = |thread: Agent| (trace.blocks[thread.block()].pe, thread);
    let threads = kept
        .iter()
        .map(|&at| trace.entries[at].thread)
        .unique()
        .sorted_by_key(|&thread| place(thread))
        .collect_vec();
    let accesses = kept.iter().filter_map(|&at| trace.entries[at].access());
    let homes = accesses.clone().filter_map(|access| {
        if let Memory::Global(_, pe) = trace.memories[access.memory] { Some(pe) } else { None }
    });
    let pes = threads.iter().map(|&thread| place(thread).0).chain(homes).sorted().dedup().collect();
    let written = accesses
        .filter_map(|access| Some(((access.memory, access.bytes.start), access.number?)))
        .into_group_map();
    let values = written.into_values().flat_map(|numbers| numbers.into_iter().zip(1..)).collect();
    let (variables, barriers, filters, names) = Default::default();
    let uses_ptx = model != "amdgpu" && model != "scoped-rc11";
    let mut speller = Speller {
        trace,
        pair,
        kept,
        threads,
        pes,
        uses_ptx,
        variables,
        values,
        barriers,
        filters,
        names,
        registers: 0,
    };
    let mut statements = kept
        .iter()
        .flat_map(|&at| speller.entry(at).into_iter().map(move |text| (at, text)))
        .map(|(at, text)| (trace.entries[at].thread, Some(at), text))
        .collect_vec();
    statements.splice(0..0, speller.set_up().into_iter().map(|(thread, text)| (thread, None, text)));

    let lines = pair.map(|at| trace.line(at));
    let mut page = Page::default();
    page.line(
        format!(
            "// The accesses on lines {} and {} of a kernel, and the synchronisation around them.",
            lines[0], lines[1]
        ),
        None,
    );
    page.line("test cut-out".to_owned(), None);
    let is_networked = statements.iter().any(|(.., text)| text.contains("nvshmem_"));
    // The calls choose the model that adds their rules to PTX.
    crate::cat::bundled(model)
        .filter(|_| !is_networked)
        .into_iter()
        .for_each(|model| page.line(format!("model {}", model.name), None));
    speller.tree(&mut page, &statements, is_networked || speller.pes.len() > 1);
    page.line(String::new(), None);
    if !speller.filters.is_empty() {
        page.line(format!("filter {}", speller.filters.join(" && ")), None);
    }
    page.line(if is_racy { "racy" } else { "race-free" }.to_owned(), None);

    let width = page
        .lines
        .iter()
        .filter(|(_, at)| at.is_some())
        .map(|(text, _)| text.len())
        .filter(|&length| length < 64)
        .max()
        .unwrap_or(0);
    let commented = page.lines.iter().map(|(text, at)| match at {
        Some(at) => format!("{text:width$}  // line {}\n", trace.line(*at)),
        None => format!("{text}\n"),
    });
    let line_of =
        |entry| page.lines.iter().rposition(|(_, at)| *at == Some(entry)).map_or(0, |index| index as u32 + 1);
    let origins = [0].into_iter().chain(page.lines.iter().map(|(_, at)| at.map_or(0, |at| trace.line(at))));
    Spelt { text: commented.collect(), origins: origins.collect(), pair: pair.map(line_of) }
}

/// Indented lines, each with the entry that it stands for.
#[derive(Default)]
struct Page {
    lines: Vec<(String, Option<usize>)>,
    depth: usize,
}

impl Page {
    fn line(&mut self, text: String, entry: Option<usize>) {
        self.lines.push(("    ".repeat(self.depth) + &text, entry));
    }

    /// Puts `body` in braces after a heading, if there is one.
    fn within(&mut self, heading: Option<&str>, body: impl FnOnce(&mut Self)) {
        let Some(heading) = heading else { return body(self) };
        self.line(format!("{heading} {{"), None);
        self.depth += 1;
        body(self);
        self.depth -= 1;
        self.line("}".to_owned(), None);
    }
}

fn ptx_scope(scope: Scope) -> &'static str {
    match scope {
        Scope::Thread | Scope::Warp | Scope::Block => "cta",
        Scope::Cluster => "cluster",
        Scope::Device => "gpu",
        Scope::System => "sys",
    }
}

/// The tags of an operation in the form of a call.
fn tags(order: Order, scope: Scope, one_space: bool, restriction: Option<Restriction>) -> String {
    let scope = if scope == Scope::Thread { "singlethread".to_owned() } else { scope.to_string() };
    let extras = [one_space.then_some("one_as"), restriction.and_then(|only| RESTRICTIONS.word(only))];
    ORDERS.word(order).into_iter().chain([scope.as_str()]).chain(extras.into_iter().flatten()).join(", ")
}

impl Speller<'_> {
    fn access_at(&self, at: usize) -> &Access {
        self.trace.entries[at].access().expect("the pair are accesses")
    }

    fn declare(&mut self, object: Object, wanted: &str, home: Home) -> String {
        self.variables.entry(object).or_insert_with(|| (self.names.claim(wanted), home)).0.clone()
    }

    fn variable(&mut self, access: &Access) -> String {
        let [first, second] = self.pair.map(|at| self.access_at(at));
        let is_contested = access.overlaps(first) && access.overlaps(second);
        let start = if is_contested { first.bytes.start.max(second.bytes.start) } else { access.bytes.start };
        let (home, memory) = match self.trace.memories[access.memory] {
            Memory::Shared(block) => (Home::Shared(block), access.memory),
            // The copies of a buffer on all PEs are one symmetric variable.
            Memory::Global(ref name, _) => {
                let is_copy = |other: &Memory| matches!(other, Memory::Global(own, _) if own == name);
                (Home::Global, self.trace.memories.iter().position(is_copy).unwrap_or(access.memory))
            }
        };
        let (name, offset) = self.trace.object(access.memory, start);
        let name = if is_contested || offset == 0 { name.to_owned() } else { format!("{name}_at{offset}") };
        self.declare(Object::Bytes(memory, start), &name, home)
    }

    fn spare(&mut self, thread: Agent, is_shared: bool) -> String {
        self.declare(
            Object::Spare(thread, is_shared),
            "spare",
            if is_shared { Home::Shared(thread.block()) } else { Home::Global },
        )
    }

    fn mbarrier(&mut self, meeting: Meeting) -> String {
        let Meeting::Phase(memory, offset, phase) = meeting else {
            unreachable!("only phases have mbarriers")
        };
        let block = if let Memory::Shared(block) = self.trace.memories[memory] {
            block
        } else {
            self.threads[0].block()
        };
        let (array, offset) = self.trace.object(memory, offset);
        let name = format!("{array}{}_phase{phase}", offset / 8);
        self.declare(Object::Phase(meeting), &name, Home::Mbarrier(block))
    }

    fn register(&mut self) -> String {
        self.registers += 1;
        self.names.claim(&format!("r{}", self.registers - 1))
    }

    fn parts(&self, meeting: Meeting) -> impl Iterator<Item = usize> + Clone {
        self.kept.iter().copied().filter(move |&at| meeting_of(&self.trace.entries[at].deed) == Some(meeting))
    }

    /// The statements of one entry. The last is the one that matters.
    fn entry(&mut self, at: usize) -> Vec<String> {
        let (entry, operation) = (&self.trace.entries[at], self.trace.operation(at));
        let family = |group| match group {
            Group::CopyAsync => "cp.async",
            Group::Bulk => "cp.async.bulk",
            Group::Wgmma => "wgmma",
        };
        let suffix = |group| if group == Group::Wgmma { ".sync.aligned" } else { "" };
        vec![match (&entry.deed, operation) {
            (Deed::Access(access), Some(Operation::Nvshmem(_))) if self.is_remote(at) => {
                self.nvshmem_access(at, access)
            }
            (Deed::Access(access), _) if access.operation.is_some() => return self.asynchronous(at, access),
            (Deed::Access(access), _) => self.synchronous(at, access),
            (&Deed::Meet(visit), _) => return self.visit(at, visit).into_iter().collect(),
            (&Deed::Attach(meeting, _), Some(Operation::CopyAsyncArrive { .. })) => {
                format!("cp.async.mbarrier.arrive.noinc [{}]", self.mbarrier(meeting))
            }
            (Deed::Commit, _) => {
                return group_of(operation)
                    .map(|group| format!("{}.commit_group{}", family(group), suffix(group)))
                    .into_iter()
                    .collect();
            }
            (Deed::Wait(pending, _), Some(Operation::Wait(group))) => {
                format!("{}.wait_group{} {pending}", family(group), suffix(group))
            }
            (Deed::Wait(pending, _), Some(Operation::WaitBulkRead)) => {
                format!("cp.async.bulk.wait_group.read {pending}")
            }
            (Deed::Wait(..), Some(Operation::WaitAll)) => "cp.async.wait_group 0".to_owned(),
            (Deed::Wait(..), Some(Operation::Nvshmem(call))) if call.call == NvshmemCall::Flush => {
                "nvshmem_flush()".to_owned()
            }
            (Deed::Wait(..), _) => "nvshmem_quiet()".to_owned(),
            (Deed::Fence, Some(Operation::Fence(fence))) => self.fence(fence),
            (Deed::Fence, Some(Operation::ProxyFence(fence))) => proxy_fence(fence),
            (Deed::Fence, _) => "nvshmem_fence()".to_owned(),
            (Deed::Attach(..), _) => return Vec::new(),
        }]
    }

    fn fence(&self, Fence { order, scope, one_space, restriction, .. }: Fence) -> String {
        match order {
            _ if !self.uses_ptx || restriction.is_some() => {
                format!("fence({})", tags(order, scope, one_space, restriction))
            }
            Order::SeqCst => format!("fence.sc.{}", ptx_scope(scope)),
            _ => format!("fence.{order}.{}", ptx_scope(scope)),
        }
    }

    /// The value that a read is to see: that of the nearest kept write whose release sequence it read from.
    fn seen(&self, at: usize, access: &Access) -> Option<usize> {
        let mut number = access.source?;
        let earlier = self.trace.entries[..at].iter().rev().filter_map(|entry| entry.access());
        for write in earlier.filter(|other| other.overlaps(access)) {
            match (write.number == Some(number), self.values.get(&number)) {
                (true, Some(&value)) => return Some(value),
                (true, None) => number = write.source?,
                (false, _) => {}
            }
        }
        Some(0)
    }

    /// A register for a read, which the filter ties to its write.
    fn result(&mut self, at: usize, access: &Access) -> String {
        let register = self.register();
        self.filters.extend(self.seen(at, access).map(|value| format!("{register} == {value}")));
        register
    }

    fn stored(&self, at: usize, access: &Access) -> usize {
        let beyond = self.values.len()
            + 1
            + usize::from(at == self.pair[1] && self.access_at(self.pair[0]).flavour.writes);
        access.number.map_or(beyond, |number| self.values[&number])
    }

    fn synchronous(&mut self, at: usize, access: &Access) -> String {
        let (operation, flavour, name, value) =
            (self.trace.operation(at), access.flavour, self.variable(access), self.stored(at, access));
        let updates =
            matches!(operation, Some(Operation::Atomic(..) | Operation::Reduce(..) | Operation::Mbarrier(_)))
                && flavour.is_strong();
        let (mut order, mut one_space) = (order_of(operation), false);
        if let Some(Operation::Load(own) | Operation::Store(own) | Operation::Atomic(own, _)) = operation {
            (order, one_space) =
                (own.failure_order.filter(|_| !flavour.writes).unwrap_or(order), own.one_space);
        }
        let order = match (order, flavour.writes) {
            _ if !flavour.is_strong() => Order::Weak,
            (Order::Weak, _) | (Order::Release, false) => Order::Relaxed,
            (Order::AcqRel, false) => Order::Acquire,
            (Order::AcqRel, true) if !updates => Order::Release,
            _ => order,
        };
        // Two atomics that race for their sizes alone keep different ones.
        let other = self.access_at(self.pair[usize::from(at == self.pair[0])]).flavour;
        let is_narrow = self.pair.contains(&at)
            && flavour.is_strong()
            && other.is_strong()
            && flavour.element < other.element;
        let result = if flavour.writes && !updates { String::new() } else { self.result(at, access) };
        if order != Order::Weak && (!self.uses_ptx || order == Order::SeqCst || is_narrow) {
            let tags = tags(order, flavour.scope, one_space, None) + if is_narrow { ", u16" } else { "" };
            return match (flavour.writes, updates) {
                (false, _) => format!("{result} = {name}.load({tags})"),
                (true, false) => format!("{name}.store({value}, {tags})"),
                (true, true) => format!("{result} = {name}.exchange({value}, {tags})"),
            };
        }
        let qualifiers = if order == Order::Weak {
            String::new()
        } else {
            format!(".{order}.{}", ptx_scope(flavour.scope))
        };
        match (flavour.writes, updates) {
            (false, _) => format!("ld{qualifiers} {result}, [{name}]"),
            (true, false) => format!("st{qualifiers} [{name}], {value}"),
            (true, true) => format!("atom{qualifiers}.exch.b32 {result}, [{name}], {value}"),
        }
    }

    fn asynchronous(&mut self, at: usize, access: &Access) -> Vec<String> {
        let (thread, name) = (self.trace.entries[at].thread, self.variable(access));
        let is_shared = matches!(self.trace.memories[access.memory], Memory::Shared(_));
        let phase =
            self.kept.iter().find_map(|&other| match (&self.trace.entries[other].deed, access.operation) {
                (Deed::Attach(meeting, done), Some(operation)) if done.contains(&operation) => Some(*meeting),
                _ => None,
            });
        let sides = |this: &mut Self| {
            let spare = this.spare(thread, !is_shared);
            if access.flavour.writes {
                format!("[{name}], [{spare}], 4")
            } else {
                format!("[{spare}], [{name}], 4")
            }
        };
        let signalling = |this: &mut Self, meeting, statement: String| {
            let mbarrier = this.mbarrier(meeting);
            vec![
                format!("mbarrier.arrive.expect_tx.relaxed.cluster _, [{mbarrier}], 4"),
                format!("{statement}, [{mbarrier}]"),
            ]
        };
        const SIGNAL: &str = "mbarrier::complete_tx::bytes";
        vec![match (self.trace.operation(at), phase) {
            (Some(Operation::CopyAsync), _) => format!("cp.async.ca.shared.global {}", sides(self)),
            (Some(Operation::Wgmma(_)), _) => {
                format!(
                    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {}, [{name}], [{}]",
                    self.register(),
                    self.spare(thread, true)
                )
            }
            (Some(Operation::BulkCopy(_)), Some(meeting)) if access.flavour.writes || !is_shared => {
                let statement = format!("cp.async.bulk.shared::cluster.global.{SIGNAL} {}", sides(self));
                return signalling(self, meeting, statement);
            }
            (Some(Operation::BulkCopy(_)), Some(meeting)) => {
                let statement = format!(
                    "cp.async.bulk.shared::cluster.shared::cta.{SIGNAL} [{}], [{name}], 4",
                    self.spare(thread, true)
                );
                return signalling(self, meeting, statement);
            }
            (Some(Operation::BulkCopy(copy)), None) if !copy.mbarrier && copy.reduce.is_some() => {
                format!("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 {}", sides(self))
            }
            (Some(Operation::BulkCopy(copy)), None) if !copy.mbarrier => {
                format!("cp.async.bulk.global.shared::cta.bulk_group {}", sides(self))
            }
            (Some(Operation::StoreAsync(..)), Some(meeting)) => {
                return signalling(
                    self,
                    meeting,
                    format!("st.async.weak.shared::cluster.{SIGNAL}.u32 [{name}], 1"),
                );
            }
            _ => {
                let proxy = if access.flavour.proxy == Proxy::Generic {
                    "weak".to_owned()
                } else {
                    format!("{}_proxy", access.flavour.proxy)
                };
                let body = if access.flavour.writes {
                    format!("{name}.store(1, {proxy})")
                } else {
                    format!("{} = {name}.load({proxy})", self.register())
                };
                format!("async(200, 0) {{ {body} }}")
            }
        }]
    }

    /// The number in the test of the PE whose memory an access touches.
    fn pe_of(&self, at: usize) -> usize {
        let own = self.trace.blocks[self.trace.entries[at].thread.block()].pe;
        let pe =
            if let Memory::Global(_, pe) = self.trace.memories[self.access_at(at).memory] { pe } else { own };
        self.pes.iter().position(|&known| known == pe).unwrap_or(0)
    }

    /// Whether an NVSHMEM call's access is more than a plain one to its own PE.
    fn is_remote(&self, at: usize) -> bool {
        let access = self.access_at(at);
        access.operation.is_some()
            || access.flavour.is_strong()
            || self.pes[self.pe_of(at)] != self.trace.blocks[self.trace.entries[at].thread.block()].pe
    }

    fn nvshmem_access(&mut self, at: usize, access: &Access) -> String {
        use NvshmemCall::*;
        let Some(Operation::Nvshmem(call)) = self.trace.operation(at) else { unreachable!("it is a call") };
        let (thread, name, pe, value) =
            (self.trace.entries[at].thread, self.variable(access), self.pe_of(at), self.stored(at, access));
        let target = (pe + 1) % self.pes.len();
        match (access.flavour.is_strong(), access.flavour.writes, call.call) {
            (true, true, PutSignal { .. }) => {
                format!("nvshmem_fence(); nvshmem_int_atomic_set({name}, {value}, {pe})")
            }
            (true, true, _) if access.operation.is_some() => {
                format!("nvshmem_int_atomic_set({name}, {value}, {pe})")
            }
            (true, true, _) => {
                format!("{} = nvshmem_int_atomic_swap({name}, {value}, {pe})", self.result(at, access))
            }
            (true, false, WaitUntil | WaitUntilAll | Test | SignalFetch) => {
                let seen = self.seen(at, access).filter(|_| is_followed(access));
                format!("nvshmem_int_wait_until({name}, NVSHMEM_CMP_GE, {})", seen.unwrap_or(0))
            }
            (true, false, _) => {
                format!("{} = nvshmem_int_atomic_fetch({name}, {pe})", self.result(at, access))
            }
            (false, true, Get { .. }) => {
                format!("nvshmem_int_get_nbi({name}, {}, 1, {target})", self.spare(thread, false))
            }
            (false, false, Get { blocking: false }) => {
                format!("nvshmem_int_get_nbi({}, {name}, 1, {pe})", self.spare(thread, false))
            }
            (false, false, Put { .. } | PutSignal { .. }) => {
                format!("nvshmem_int_put_nbi({}, {name}, 1, {target})", self.spare(thread, false))
            }
            (false, true, _) if access.operation.is_some() => format!("nvshmem_int_p({name}, {value}, {pe})"),
            (false, true, _) => format!("nvshmem_int_p({name}, {value}, {pe}); nvshmem_quiet()"),
            (false, false, _) => format!("{} = nvshmem_int_g({name}, {pe})", self.register()),
        }
    }

    fn visit(&mut self, at: usize, Visit { meeting, arrives, waits, order, scope }: Visit) -> Option<String> {
        let thread = self.trace.entries[at].thread;
        let members =
            self.parts(meeting).map(|part| self.trace.entries[part].thread).sorted().dedup().collect_vec();
        let warp = |other: &Agent| (other.block(), other.index() / self.trace.warp_size);
        Some(match meeting {
            Meeting::Local(..) if !self.uses_ptx || order == Order::Relaxed => match (scope, order) {
                (Scope::Warp, _) => "wave_barrier()",
                (_, Order::Relaxed) => "s_barrier()",
                _ => "syncthreads()",
            }
            .to_owned(),
            Meeting::Local(..) if scope == Scope::Warp => {
                let lanes = self
                    .threads
                    .iter()
                    .filter(|other| warp(other) == warp(&thread))
                    .positions(|other| members.contains(other));
                format!("bar.warp.sync {:#x}", lanes.map(|lane| 1u32 << lane).sum::<u32>())
            }
            Meeting::Local(_, id) => {
                let all_wait = self.parts(meeting).all(|part| {
                    matches!(self.trace.entries[part].deed, Deed::Meet(Visit { waits: true, .. }))
                });
                if all_wait
                    && self.threads.iter().filter(|other| other.block() == thread.block()).eq(&members)
                {
                    return Some("bar.sync 0".to_owned());
                }
                let count = 32 * members.iter().map(warp).dedup().count();
                format!(
                    "bar.{} {}, {count}",
                    if waits { "sync" } else { "arrive" },
                    self.barriers.insert_full((id, members)).0 % 15 + 1
                )
            }
            Meeting::Cluster(..) if arrives => {
                format!("barrier.cluster.arrive{}", if order == Order::Relaxed { ".relaxed" } else { "" })
            }
            Meeting::Cluster(..) => "barrier.cluster.wait".to_owned(),
            Meeting::Phase(..) if arrives => {
                format!("mbarrier.arrive.{order}.{} _, [{}]", ptx_scope(scope), self.mbarrier(meeting))
            }
            Meeting::Phase(..) => {
                let (mbarrier, done) = (self.mbarrier(meeting), self.register());
                format!(
                    "mbarrier.try_wait.parity.{order}.{} {done}, [{mbarrier}], 0 until {done}",
                    ptx_scope(scope)
                )
            }
            Meeting::World(_) if members.len() == self.pes.len() && members.len() > 1 => {
                "nvshmem_sync_all()".to_owned()
            }
            Meeting::World(_) => return None,
        })
    }

    /// The statements that initialise the mbarriers, before all else.
    fn set_up(&self) -> Vec<(Agent, String)> {
        let mut statements = Vec::new();
        for (object, (name, home)) in &self.variables {
            let (&Object::Phase(meeting), &Home::Mbarrier(block)) = (object, home) else { continue };
            let arrivals = self.parts(meeting).filter(|&at| {
                !matches!(self.trace.entries[at].deed, Deed::Meet(Visit { arrives: false, .. }))
            });
            let owner =
                self.threads.iter().find(|thread| thread.block() == block).unwrap_or(&self.threads[0]);
            statements.push((*owner, format!("mbarrier.init [{name}], {}", arrivals.count())));
        }
        if !statements.is_empty() && self.threads.len() > 1 {
            let is_one_block = self.threads.iter().map(|thread| thread.block()).all_equal();
            let barrier =
                if is_one_block { "bar.sync 0" } else { "barrier.cluster.arrive; barrier.cluster.wait" };
            statements.extend(self.threads.iter().map(|&thread| (thread, barrier.to_owned())));
        }
        statements
    }

    fn declarations(&self, page: &mut Page, home: Home, keyword: &str) {
        let names = self.variables.values().filter(|(_, own)| *own == home).map(|(name, _)| name).join(", ");
        if !names.is_empty() {
            page.line(format!("{keyword} {names}"), None);
        }
    }

    /// The declarations and the threads. A level is written only where it holds threads together.
    fn tree(&self, page: &mut Page, statements: &[(Agent, Option<usize>, String)], is_networked: bool) {
        let trace = self.trace;
        self.declarations(page, Home::Global, if is_networked { "symmetric" } else { "global" });
        page.line(String::new(), None);
        let owners = self.variables.values().filter_map(|(_, home)| {
            if let Home::Shared(block) | Home::Mbarrier(block) = *home { Some(block) } else { None }
        });
        let blocks =
            self.threads.iter().map(|thread| thread.block()).chain(owners).sorted().dedup().collect_vec();
        let has_warp_barriers = self
            .kept
            .iter()
            .any(|&at| matches!(trace.entries[at].deed, Deed::Meet(Visit { scope: Scope::Warp, .. })));
        let thread = |page: &mut Page, thread: Agent| {
            let block = &trace.blocks[thread.block()];
            let axes = block.index.iter().rposition(|&axis| axis != Some(0)).unwrap_or(0);
            let index = block.index[..=axes]
                .iter()
                .map(|axis| axis.map_or(thread.block() as u64, |known| known))
                .join("_");
            let is_among_blocks =
                blocks.iter().any(|&other| other != thread.block() && trace.blocks[other].pe == block.pe);
            let prefix = if is_networked { format!("pe{}_", block.pe) } else { String::new() }
                + &if is_among_blocks { format!("b{index}_") } else { String::new() };
            page.within(Some(&format!("thread {prefix}t{}", thread.index())), |page| {
                statements
                    .iter()
                    .filter(|statement| statement.0 == thread)
                    .for_each(|(_, at, text)| page.line(text.clone(), *at))
            })
        };
        let block = |page: &mut Page, block: usize| {
            self.declarations(page, Home::Shared(block), "shared");
            self.declarations(page, Home::Mbarrier(block), "mbarrier");
            let own = self.threads.iter().copied().filter(|thread| thread.block() == block).collect_vec();
            for warp in own.chunk_by(|a, b| a.index() / trace.warp_size == b.index() / trace.warp_size) {
                let heading = (warp.len() > 1
                    && (has_warp_barriers || !self.uses_ptx || !self.barriers.is_empty()))
                .then_some("warp");
                page.within(heading, |page| warp.iter().for_each(|&lane| thread(page, lane)));
            }
            if own.is_empty() {
                page.line("thread {}".to_owned(), None);
            }
        };
        for &pe in &self.pes {
            let own = blocks.iter().copied().filter(|&block| trace.blocks[block].pe == pe).collect_vec();
            page.within(is_networked.then_some("pe"), |page| {
                for cluster in own.chunk_by(|&a, &b| trace.blocks[a].cluster == trace.blocks[b].cluster) {
                    page.within((cluster.len() > 1).then_some("cluster"), |page| {
                        cluster
                            .iter()
                            .for_each(|&number| page.within(Some("block"), |page| block(page, number)))
                    });
                }
                if own.is_empty() {
                    page.line(format!("thread pe{pe} {{}}"), None);
                }
            });
        }
    }
}

fn proxy_fence(ProxyFence { proxy, one_way, restriction }: ProxyFence) -> String {
    match (proxy, one_way, restriction) {
        (Proxy::Generic, ..) => "fence.proxy.alias".to_owned(),
        (Proxy::Async, None, None) => "fence.proxy.async".to_owned(),
        _ => {
            let (order, scope) = one_way.unwrap_or((Order::Relaxed, Scope::Thread));
            format!("proxy_fence({proxy}_proxy, {})", tags(order, scope, false, restriction))
        }
    }
}
