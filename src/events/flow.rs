//! A thread's loops, and the registers that each carries from one iteration to the next.

use std::ops::RangeInclusive;

use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, EdgeFiltered, Walker};

use crate::litmus::{Expr, Instruction, Op, Reg};

/// The instructions from the target of a backward jump to the last such jump. Loops nest: one that starts
/// inside another lengthens it if need be. A jump may enter a loop in its middle.
pub struct Loop {
    pub body: RangeInclusive<usize>,
    /// The registers that the loop sets and whose values at its head can still matter.
    pub carried: Vec<Reg>,
    /// Whether any instruction leads out of it.
    pub has_exit: bool,
}

/// The loops of a thread, outer ones first. `watched` registers are read at its end.
pub fn loops(code: &[Instruction], watched: &[Reg]) -> Vec<Loop> {
    let backward = code.iter().enumerate().filter_map(|(at, instruction)| match instruction.op {
        Op::Jump(_, target) if target <= at => Some((target, at)),
        _ => None,
    });
    let mut spans: Vec<(usize, usize)> = backward.collect();
    if spans.is_empty() {
        return Vec::new();
    }
    spans.sort_unstable_by_key(|&(head, last)| (head, std::cmp::Reverse(last)));
    spans.dedup_by_key(|&mut (head, _)| head);
    for outer in (0..spans.len()).rev() {
        for inner in outer + 1..spans.len() {
            if spans[inner].0 <= spans[outer].1 {
                spans[outer].1 = spans[outer].1.max(spans[inner].1);
            }
        }
    }
    let flow = control_flow(code);
    let is_live = |register: Reg, at: usize| {
        let keeps = |(from, _, _): (usize, usize, &())| code[from].op.result() != Some(register);
        let paths = EdgeFiltered::from_fn(&flow, keeps);
        Dfs::new(&paths, at).iter(&paths).any(|reached| match code.get(reached) {
            Some(instruction) => uses(instruction, register),
            None => watched.contains(&register),
        })
    };
    let describe = |(head, last): (usize, usize)| {
        let mut carried: Vec<Reg> =
            code[head..=last].iter().filter_map(|instruction| instruction.op.result()).collect();
        carried.sort_unstable();
        carried.dedup();
        carried.retain(|&register| is_live(register, head));
        let body = head..=last;
        let has_exit = body.clone().flat_map(|at| flow.neighbors(at)).any(|next| !body.contains(&next));
        Loop { body, carried, has_exit }
    };
    spans.into_iter().map(describe).collect()
}

fn control_flow(code: &[Instruction]) -> DiGraphMap<usize, ()> {
    let edges = code.iter().enumerate().flat_map(|(at, instruction)| match instruction.op {
        Op::Jump(Expr::Const(1..), target) => [(at, target); 2],
        Op::Jump(_, target) => [(at, target), (at, at + 1)],
        _ => [(at, at + 1); 2],
    });
    DiGraphMap::from_edges(edges)
}

fn uses(instruction: &Instruction, register: Reg) -> bool {
    let mut used = false;
    instruction.for_each_op(&mut |op| op.for_each_use(&mut |other| used |= other == register));
    used
}
