//! The facts about a model that the arguments here rest on, found out from its content.
//!
//! A probe is a test of a few accesses with the attributes and placements in question. It is run without the
//! axioms that further events could satisfy, so that what it forbids stays forbidden in a larger test.

use itertools::Itertools;

use super::Problem;
use crate::cat::{self, Base, EventSet, Node, RelId};
use crate::decide::idle::without_needy_axioms;
use crate::decide::{Goal, Options, Search};
use crate::events::{Cell, Event, Layout};
use crate::isa::{Order, Scope, Space};
use crate::litmus::{
    Access, Address, Attributes, Expr, Instruction, Observed, Op, Placement, Reg, Rmw, Test, Thread,
    ThreadId, Variable, VariableId,
};
use crate::term::BinaryOp;

/// One access of a probe.
#[derive(Clone, Copy, Hash)]
enum Step {
    /// A read, and the value that it gets.
    Read(u64),
    Write(u64),
    /// A read-modify-write, with the value that it gets and the one that it stores.
    Modify(u64, u64),
}

/// Up to three threads, and the final value if that matters.
type Shape = (&'static [&'static [Step]], Option<u64>);

use Step::{Modify, Read, Write};

/// The outcomes whose absence makes one thread's accesses to a location follow its code.
const ALONE: [Shape; 4] = [
    (&[&[Write(1), Write(2)]], Some(1)),
    (&[&[Read(1), Write(1)]], None),
    (&[&[Write(1), Read(0)]], None),
    (&[&[Write(1), Write(2), Read(1)]], None),
];

/// With [`ALONE`], those whose absence is sequential consistency per location ("Herding Cats", Alglave,
/// Maranget and Tautschnig, 2014). The final value shows the coherence order, and that there is one.
const TOGETHER: [Shape; 4] = [
    (&[&[Write(1), Read(2)], &[Write(2)]], Some(1)),
    (&[&[Read(2), Write(1)], &[Write(2)]], Some(2)),
    (&[&[Read(1), Read(0)], &[Write(1)]], None),
    (&[&[Read(2), Read(1)], &[Write(1)], &[Write(2)]], Some(2)),
];

/// Those whose absence makes a read-modify-write atomic.
const ATOMIC: [Shape; 3] = [
    (&[&[Modify(1, 1)]], None),
    (&[&[Modify(0, 1)], &[Write(2)]], Some(1)),
    (&[&[Modify(1, 3)], &[Write(1), Write(2)]], Some(3)),
];

/// All that a probe's answer depends on, besides the model.
#[derive(Clone, Hash)]
struct Setting {
    /// Those of the reads, and of a read-modify-write that is under test.
    reader: Attributes,
    writer: Attributes,
    /// The narrowest scope that holds the threads.
    span: Scope,
    bytes: u32,
    space: Space,
    sets: Vec<EventSet>,
}

impl Setting {
    fn new(test: &Test, cell: Cell, span: Scope, [reader, writer]: [Attributes; 2]) -> Self {
        let sets = test.location_sets.iter().filter(|(of, _)| *of == cell.variable).map(|&(_, set)| set);
        let space = test.variables[cell.variable.0].space;
        Self { reader, writer, span, bytes: cell.bytes, space, sets: sets.collect() }
    }

    /// Whether the model forbids each of some outcomes: if `firmly`, whatever else happens.
    fn forbids(&self, problem: &Problem, shapes: &[Shape], firmly: bool) -> bool {
        let answer = problem.model.facts.remember(&(self, shapes, firmly), || {
            let options = Options { deadline: problem.options.deadline, ..Options::default() };
            let weaker = firmly.then(|| without_needy_axioms(problem.model)).flatten();
            let model = weaker.as_ref().unwrap_or(problem.model);
            for &shape in shapes {
                let (test, outcome) = self.test(shape);
                let goal = Goal { formula: Some((&outcome, true)), ..Goal::FINISHED };
                if Search::new(&Layout::new(&test), model, &options).find(goal).ok()?.is_some() {
                    return Some(false);
                }
            }
            Some(true)
        });
        answer.unwrap_or(false)
    }

    fn test(&self, (threads, last): Shape) -> (Test, Expr) {
        let (variable, address) = (VariableId(0), Address::of(VariableId(0)));
        let mut test = Test {
            variables: vec![Variable { space: self.space, ..Variable::scalar("x", self.bytes) }],
            location_sets: self.sets.iter().map(|&set| (variable, set)).collect(),
            ..Test::default()
        };
        let mut seen = Vec::from_iter(last.map(|value| (Observed::Memory(address), value)));
        for (index, steps) in threads.iter().enumerate() {
            let mut placement = Placement::default();
            placement.0[..self.span as usize].fill(index as u32);
            let mut thread = Thread { placement, ..Thread::default() };
            for &step in *steps {
                let old = thread.new_register();
                thread.code.push(Instruction::new(self.operation(step, old, address), 0));
                if let Read(value) | Modify(value, _) = step {
                    seen.push((Observed::Register(ThreadId(index), old), value));
                }
            }
            test.threads.push(thread);
        }
        let equations = seen.into_iter().map(|(observed, value)| {
            Expr::from(test.watch(String::new(), observed, true)).op(BinaryOp::Eq, value)
        });
        let outcome = Expr::join(BinaryOp::And, equations).unwrap_or(Expr::TRUE);
        (test, outcome)
    }

    fn operation(&self, step: Step, old: Reg, address: Address) -> Op {
        let attributes = if let Write(_) = step { self.writer } else { self.reader };
        let access = Access { address: address.value().into(), bytes: self.bytes, attributes };
        match step {
            Read(_) => Op::Load(old, access),
            Write(value) if !attributes.sets.contains(EventSet::Rmw) => Op::Store(access, value.into()),
            Write(value) | Modify(_, value) => {
                Op::Rmw(Rmw { old, access, value: value.into(), only_if: None })
            }
        }
    }
}

/// Whether the model makes these operations on a cell, each by its thread, sequentially consistent.
pub fn is_coherent(problem: &Problem, cell: Cell, operations: &[(usize, &Op)]) -> bool {
    let test = problem.layout.test;
    let accesses = || operations.iter().filter_map(|(_, op)| op.access());
    let is_plain = accesses().all(|access| access.bytes == cell.bytes)
        && accesses().map(|access| access.attributes.proxy).all_equal()
        && test.variables.iter().all(|variable| variable.alias_of != Some(cell.variable));
    if !is_plain {
        return false;
    }
    let (mut readers, mut writers, mut modifiers) = (Vec::new(), Vec::new(), Vec::new());
    for (_, op) in operations {
        match op {
            Op::Load(_, access) => readers.push(access.attributes),
            Op::Store(access, _) => writers.push(access.attributes),
            Op::Rmw(Rmw { access, only_if, .. }) => {
                let attributes =
                    Attributes { sets: access.attributes.sets | EventSet::Rmw, ..access.attributes };
                [&mut readers, &mut writers, &mut modifiers]
                    .into_iter()
                    .for_each(|list| list.push(attributes));
                readers.extend(only_if.iter().map(|&(_, order)| Attributes { order, ..attributes }));
            }
            _ => {}
        }
    }
    let placement = |&(thread, _): &(usize, &Op)| test.threads[thread].placement;
    let span = operations.iter().map(|user| placement(user).common_scope(placement(&operations[0]))).max();
    let span = span.unwrap_or(Scope::Thread);
    let forbids = |readers: &[Attributes], shapes: &[Shape]| {
        let shapes =
            shapes.iter().filter(|shape| span > Scope::Thread || shape.0.len() == 1).copied().collect_vec();
        readers.iter().unique().cartesian_product(writers.iter().unique().collect_vec()).all(
            |(&reader, &writer)| {
                Setting::new(test, cell, span, [reader, writer]).forbids(problem, &shapes, true)
            },
        )
    };
    let is_fair =
        |&attributes: &Attributes| sees_racing_writes(problem, &Event { attributes, ..Event::initial(cell) });
    (span == Scope::Thread || readers.iter().unique().all(is_fair))
        && forbids(&readers, &TOGETHER)
        && forbids(&readers, &ALONE)
        && forbids(&modifiers, &ATOMIC)
}

/// Whether a read can take its value from a write that races with it. If not, as with OpenCL's plain reads,
/// fair memory does not make it see the last write.
pub fn sees_racing_writes(problem: &Problem, read: &Event) -> bool {
    let Some(cell) = read.cell().filter(|_| read.attributes.order == Order::Weak) else { return true };
    let setting = Setting::new(problem.layout.test, cell, Scope::Block, [read.attributes; 2]);
    !setting.forbids(problem, &[(&[&[Read(1)], &[Write(1)]], None)], false)
}

/// Whether one axiom forbids every cycle of program order, communication and, if the test has any, barriers.
pub fn is_sequentially_consistent(problem: &Problem) -> bool {
    let model = problem.model;
    let is_base = |id: RelId, base| model.node(id) == Node::Base(base);
    let is_from_reads = |id| {
        matches!(model.node(id), Node::Sequence([back, co]) if co == model.coherence
            && matches!(model.node(back), Node::Inverse(rf) if is_base(rf, Base::Rf)))
    };
    let passes_barrier = |id| matches!(model.node(id), Node::Sequence([a, b]) if is_base(a, Base::Barrier) && is_base(b, Base::Po));
    model.axioms.iter().filter(|axiom| axiom.test == cat::Test::Acyclic).any(|axiom| {
        let parts = model.united_parts(axiom.relation);
        [Base::Po, Base::Rf].into_iter().all(|base| parts.iter().any(|&id| is_base(id, base)))
            && parts.contains(&model.coherence)
            && parts.iter().copied().any(is_from_reads)
            && (problem.layout.test.barriers.is_empty() || parts.iter().copied().any(passes_barrier))
    })
}
