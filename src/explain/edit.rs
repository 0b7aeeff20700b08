//! Small changes to the synchronisation of a litmus test.

use itertools::Itertools;

use crate::isa::{Order, Proxy, Scope};
use crate::litmus::{Attributes, Barrier, Instruction, Op, Queue, Rmw, Test, ThreadId};

/// What an [`Edit`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Gives the instruction this order and scope.
    Set(Order, Scope),
    /// Puts a fence before it.
    Fence(Order, Scope),
    /// Puts a two-way fence of this proxy before it.
    ProxyFence(Proxy),
    /// Puts before it a wait for all that the thread has issued to a queue.
    Wait(Queue),
}

/// A change at one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edit {
    /// The instruction's thread.
    pub thread: ThreadId,
    /// Its index in the unedited thread.
    pub at: usize,
    /// The change.
    pub change: Change,
}

impl Edit {
    /// The instruction that it changes or precedes.
    pub fn instruction<'t>(&self, test: &'t Test) -> &'t Instruction {
        &test.threads[self.thread.0].code[self.at]
    }

    /// Whether it makes a plain access atomic.
    pub fn makes_atomic(&self, test: &Test) -> bool {
        matches!(self.change, Change::Set(..))
            && attributes(&self.instruction(test).op).is_some_and(|own| own.order == Order::Weak)
    }
}

/// The order, scope and proxy of an access, fence or barrier.
pub fn attributes(op: &Op) -> Option<Attributes> {
    attributes_mut(&mut op.clone()).copied()
}

/// The same, to be changed.
pub fn attributes_mut(op: &mut Op) -> Option<&mut Attributes> {
    match op {
        Op::Load(_, access) | Op::Store(access, _) | Op::Rmw(Rmw { access, .. }) => {
            Some(&mut access.attributes)
        }
        Op::Fence(attributes) | Op::Barrier(Barrier { attributes, .. }) => Some(attributes),
        _ => None,
    }
}

/// A test with edits made. Fences before one instruction keep their order, and jumps to it reach them.
pub fn apply(test: &Test, edits: &[Edit]) -> Test {
    let mut edited = test.clone();
    for edit in edits.iter().sorted_by_key(|edit| (edit.at, matches!(edit.change, Change::Set(..)))).rev() {
        let code = &mut edited.threads[edit.thread.0].code;
        let fence = match edit.change {
            Change::Set(order, scope) => {
                if let Some(attributes) = attributes_mut(&mut code[edit.at].op) {
                    (attributes.order, attributes.scope) = (order, scope);
                }
                continue;
            }
            Change::Fence(order, scope) => Op::Fence(Attributes::new(order, scope)),
            Change::Wait(queue) => Op::Wait { queue, below: (i64::MAX as u64).into(), reads_only: false },
            Change::ProxyFence(proxy) => {
                Op::ProxyFence(Attributes { proxy, ..Attributes::new(Order::Relaxed, Scope::System) })
            }
        };
        for instruction in code.iter_mut() {
            if let Op::Jump(_, target) = &mut instruction.op {
                *target += usize::from(*target > edit.at);
            }
        }
        code.insert(edit.at, Instruction::new(fence, code[edit.at].line));
    }
    edited
}
