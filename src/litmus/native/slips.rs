//! Warnings about tests that are valid, but are unlikely to say what their author meant.

use itertools::Itertools;

use super::declare::World;
use crate::cat::EventSet;
use crate::isa::Scope;
use crate::litmus::{Op, Test, VariableId};

const ADVICE: &str = "threads share a block only inside `block { ... }`";

/// Adds the warnings to a test whose threads have been read.
pub fn warn(world: &World, test: &mut Test) {
    let mut warnings = Vec::new();
    let loners = (0..test.threads.len()).filter(|&thread| world.threads[thread].stands_alone).collect_vec();
    let ops = |thread: usize| test.threads[thread].code.iter().map(|instruction| &instruction.op);
    let touched = |op: &Op| test.variable_in(&op.access()?.address);

    let waits_in_block = |op: &Op| matches!(op, Op::Barrier(barrier) if barrier.attributes.scope <= Scope::Block && test.barriers[barrier.id.0].members.len() == 1);
    if let Some((first, _)) = loners.iter().filter(|&&thread| ops(thread).any(waits_in_block)).next_tuple() {
        let name = &test.threads[*first].name;
        warnings.push(format!("the barrier in `{name}` waits for no other thread; {ADVICE}"));
    }

    let has_clusters = test
        .threads
        .iter()
        .array_combinations()
        .any(|[a, b]| a.placement.common_scope(b.placement) == Scope::Cluster);
    for (name, instances) in
        world.variables.iter().filter(|(_, instances)| instances.len() > 1 && !has_clusters)
    {
        let is_copy = |variable: VariableId| {
            test.variables[variable.0].owner.is_some()
                && instances.iter().any(|instance| instance.variable == variable)
        };
        if loners.iter().filter(|&&thread| ops(thread).filter_map(touched).any(is_copy)).count() > 1 {
            warnings.push(format!("each thread that uses `{name}` has a copy of its own; {ADVICE}"));
        }
    }

    let is_in = |op: &Op, set| op.access().is_some_and(|access| access.attributes.sets.contains(set));
    let may_initialise =
        |op: &Op, variable| matches!(op, Op::Store(..)) && touched(op).is_none_or(|own| own == variable);
    for (index, variable) in
        test.variables.iter().enumerate().filter(|(_, variable)| variable.owner.is_some())
    {
        let is_used =
            test.any_op(|op| is_in(op, EventSet::Mbarrier) && touched(op) == Some(VariableId(index)));
        if is_used && !test.any_op(|op| may_initialise(op, VariableId(index))) {
            warnings.push(format!("no `mbarrier.init` sets up `{}`", variable.name));
        }
    }
    test.warnings.extend(warnings.into_iter().sorted());
}
