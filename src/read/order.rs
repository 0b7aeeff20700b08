//! The order in which the blocks of any control-flow graph are visited.

use petgraph::graph::DiGraph;
use petgraph::visit::{DfsPostOrder, Walker};

/// The graph with nodes `0..count` and these edges.
pub fn graph<I: IntoIterator<Item = usize>>(
    count: usize,
    successors: impl Fn(usize) -> I,
) -> DiGraph<(), ()> {
    let mut graph = DiGraph::with_capacity(count, 2 * count);
    for _ in 0..count {
        graph.add_node(());
    }
    for node in 0..count {
        graph.extend_with_edges(successors(node).into_iter().map(|next| (node as u32, next as u32)));
    }
    graph
}

/// The nodes that node 0 reaches, each before its successors except along the back edges of loops.
pub fn reverse_postorder<I: IntoIterator<Item = usize>>(
    count: usize,
    successors: impl Fn(usize) -> I,
) -> Vec<usize> {
    let graph = graph(count, successors);
    let postorder =
        graph.node_indices().take(1).flat_map(|entry| DfsPostOrder::new(&graph, entry).iter(&graph));
    let mut order: Vec<_> = postorder.map(|node| node.index()).collect();
    order.reverse();
    order
}
