//! When one sequence of instructions is at least as strong as another.

use crate::isa::Order;
use crate::mapping::{Action, Operation};

/// Whether an operation orders later ones.
pub fn acquires(operation: Operation) -> bool {
    operation.order.acquires() && operation.action != Action::Store
}

/// Whether an operation orders earlier ones.
pub fn releases(operation: Operation) -> bool {
    operation.order.releases() && (operation.action.writes() || operation.action == Action::Fence)
}

/// Whether `own` has all the events, order and scope of `other`.
fn covers(own: Operation, other: Operation) -> bool {
    let has_events = match other.action {
        Action::Fence | Action::Rmw => own.action == other.action,
        Action::Load | Action::FailedCas => matches!(own.action, Action::Load | Action::FailedCas),
        Action::Store => own.action.writes(),
    };
    let keeps = |has: fn(Operation) -> bool| has(own) || !has(other);
    has_events
        && own.scope >= other.scope
        && keeps(|it| it.order != Order::Weak)
        && keeps(|it| it.order == Order::SeqCst)
        && keeps(acquires)
        && keeps(releases)
}

/// Whether `wanted` can be had from `steps` by dropping fences and earlier reads, and by weakening the rest.
pub fn subsumes(steps: &[Operation], wanted: &[Operation]) -> bool {
    let contains = |steps: &[Operation], wanted: &[Operation]| {
        let mut rest = steps.iter();
        wanted.iter().all(|&other| rest.any(|&own| covers(own, other)))
    };
    let (Some(own), Some(other)) = (last_access(steps), last_access(wanted)) else {
        return contains(steps, wanted);
    };
    covers(steps[own], wanted[other])
        && contains(&steps[..own], &wanted[..other])
        && contains(&steps[own + 1..], &wanted[other + 1..])
}

/// The index of the access at which an operation takes effect.
pub fn last_access(steps: &[Operation]) -> Option<usize> {
    steps.iter().rposition(|step| step.action != Action::Fence)
}

/// The weakest order that has all of two atomic orders.
pub fn join(a: Order, b: Order) -> Order {
    match (a.acquires() || b.acquires(), a.releases() || b.releases()) {
        _ if a == Order::SeqCst || b == Order::SeqCst => Order::SeqCst,
        (true, true) => Order::AcqRel,
        (true, false) => Order::Acquire,
        (false, true) => Order::Release,
        (false, false) => a,
    }
}
