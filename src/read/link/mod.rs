//! From a reader's functions to the form that [`crate::program`] promises.

mod flow;
mod inline;
mod pointers;
mod promote;
mod simplify;

use itertools::Itertools;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use super::unit::Unit;
use crate::program::{Function, Kind, Module};

/// Inlines calls, turns locals into registers, and orders blocks.
pub fn link(mut unit: Unit) -> Module {
    let mut functions = std::mem::take(&mut unit.module.functions);
    let indices: FxHashMap<String, usize> =
        functions.iter().enumerate().map(|(index, function)| (function.name.clone(), index)).collect();
    let mut calls = DiGraph::<(), ()>::new();
    let nodes: Vec<_> = functions.iter().map(|_| calls.add_node(())).collect();
    let root = calls.add_node(());
    for (function, &node) in functions.iter().zip(&nodes) {
        let callees = function.instructions().filter_map(|instruction| match &instruction.kind {
            Kind::Call { callee, .. } => indices.get(&**callee).map(|&index| (node, nodes[index])),
            _ => None,
        });
        calls.extend_with_edges(
            callees.chain((!unit.host_only.contains(&function.name)).then_some((root, node))),
        );
    }
    let called =
        calls.raw_edges().iter().filter(|edge| edge.source() != root).map(|edge| edge.target().index());
    unit.module.inlined = called.unique().map(|index| functions[index].name.clone()).collect();
    // Callees come first, so each is simplified once. One that is not done yet is on a cycle.
    let mut done: Vec<Option<Function>> = vec![None; functions.len()];
    let mut linker = inline::Linker::default();
    let mut order = petgraph::visit::DfsPostOrder::new(&calls, root);
    while let Some(index) = order.next(&calls).filter(|&node| node != root).map(NodeIndex::index) {
        let function = std::mem::take(&mut functions[index]);
        let function =
            linker.inline(function, &mut unit, &|name| indices.get(name).map(|&index| done[index].as_ref()));
        done[index] = Some(tidy(function));
    }
    let mut module = unit.module;
    module.functions =
        done.into_iter().flatten().filter(|function| !unit.host_only.contains(&function.name)).collect();
    module.functions.iter_mut().for_each(pointers::classify_parameters);
    pointers::forget_host_written(&mut module);
    module.functions.iter_mut().for_each(pointers::drop_trivial_conversions);
    module
}

fn tidy(mut function: Function) -> Function {
    loop {
        flow::order_blocks(&mut function);
        let cut_a_branch = simplify::propagate_constants(&mut function);
        simplify::remove_dead_code(&mut function);
        if !promote::promote_locals(&mut function) && !cut_a_branch {
            simplify::renumber_registers(&mut function);
            return function;
        }
    }
}
