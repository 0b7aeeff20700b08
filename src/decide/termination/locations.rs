//! When interleavings stand for all executions.
//!
//! Reads-from, coherence and from-reads stay within one location, and a barrier's edges within one barrier.
//! If each location is coherent and program order never leads from one to another and back, their union
//! with program order has no cycle, so every execution is an interleaving on those locations. Fair memory
//! makes it a fair one.

use indexmap::IndexMap;
use itertools::Itertools;
use petgraph::graph::DiGraph;
use rustc_hash::FxBuildHasher;

use super::slice::{Role, Slice};
use super::{Problem, probe};
use crate::events::{Cell, Layout};
use crate::litmus::{Access, BarrierId, Expr, Op};

/// What threads meet at.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Location {
    Cell(Cell),
    Barrier(BarrierId),
}

/// The locations of a slice, each with the thread and index of the instructions that may use it.
pub struct Locations<'a> {
    slice: &'a Slice,
    pub users: IndexMap<Location, Vec<(usize, usize)>, FxBuildHasher>,
}

fn cells(layout: &Layout, access: &Access) -> Vec<Cell> {
    let addresses = match access.address {
        Expr::Const(address) => vec![address],
        _ => layout.valid_addresses(access).collect(),
    };
    let pieces = addresses.into_iter().filter_map(|address| layout.pieces(access, address)).flatten();
    pieces.map(|place| place.cell).unique().collect()
}

impl<'a> Locations<'a> {
    /// Those of a slice, but for the cells that no one writes.
    pub fn new(layout: &Layout, slice: &'a Slice) -> Self {
        let mut users: IndexMap<_, Vec<_>, _> = IndexMap::default();
        for (thread, program) in slice.programs.iter().enumerate() {
            for (at, op) in program.kept().filter(|&(at, _)| program.roles[at] == Role::Visible) {
                let used = match (op, op.access()) {
                    (Op::Barrier(barrier), _) => vec![Location::Barrier(barrier.id)],
                    (_, Some(access)) => cells(layout, access).into_iter().map(Location::Cell).collect(),
                    _ => Vec::new(),
                };
                used.into_iter().for_each(|location| users.entry(location).or_default().push((thread, at)));
            }
        }
        let is_load =
            |&(thread, at): &(usize, usize)| matches!(slice.programs[thread].code[at].op, Op::Load(..));
        users.retain(|_, users| !users.iter().all(is_load));
        // An exit is an arrival too.
        for (location, users) in &mut users {
            if let Location::Barrier(id) = location {
                let object = &layout.test.barriers[id.0];
                let exiting = object.members.iter().filter(|_| object.exit_arrives);
                users.extend(exiting.map(|member| (member.0, slice.programs[member.0].code.len())));
            }
        }
        Self { slice, users }
    }

    /// The operations on a location, each with its thread.
    pub fn operations(&self, location: usize) -> impl Iterator<Item = (usize, &'a Op)> {
        let code = |thread: usize| &self.slice.programs[thread].code;
        self.users[location].iter().filter_map(move |&(thread, at)| Some((thread, &code(thread).get(at)?.op)))
    }

    /// Whether the model runs all accesses to a location in one order that agrees with each thread's code.
    pub fn is_coherent(&self, problem: &Problem, location: usize) -> bool {
        let (&Location::Cell(cell), users) = self.users.get_index(location).expect("it is a location") else {
            return true;
        };
        let is_in_program_order = |&(thread, at): &(usize, usize)| {
            let program = &self.slice.programs[thread];
            !program.is_forked[at] && !program.code[at..].iter().take(2).any(|instruction| instruction.joined)
        };
        users.iter().all(is_in_program_order)
            && probe::is_coherent(problem, cell, &self.operations(location).collect_vec())
    }

    /// Whether coherence makes every execution an interleaving on these locations together.
    pub fn interleave(&self, problem: &Problem, chosen: &[usize]) -> bool {
        if chosen.len() < 2 || probe::is_sequentially_consistent(problem) {
            return true;
        }
        // Each location is a node. So is the point before each instruction, which leads to the locations that
        // it uses; they lead on to the next point. A path between two locations then follows program order.
        let mut next_node = chosen.len() as u32;
        let (mut starts, mut edges) = (Vec::new(), Vec::new());
        for program in &self.slice.programs {
            let steps = (0..program.code.len())
                .flat_map(|at| program.successors(at).into_iter().map(move |to| (at, to)));
            edges.extend(steps.map(|(from, to)| (next_node + from as u32, next_node + to as u32)));
            starts.push(next_node);
            next_node += program.code.len() as u32 + 2;
        }
        for (node, &location) in chosen.iter().enumerate() {
            for &(thread, at) in &self.users[location] {
                let before = starts[thread] + at as u32;
                edges.extend([(before, node as u32), (node as u32, before + 1)]);
            }
        }
        let parts = petgraph::algo::kosaraju_scc(&DiGraph::<(), ()>::from_edges(edges));
        parts.iter().all(|part| part.iter().filter(|node| node.index() < chosen.len()).count() < 2)
    }
}
