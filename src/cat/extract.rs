//! Picks one operator from each class of an e-graph, so that the graph they form is cheap.
//!
//! egg's own extractor prices trees, and so pays for a shared relation at each use. This one prices the
//! graph: it starts from the model as written, and keeps each change of one class that lowers the total.

use egg::{Analysis, EGraph, Language};

use super::{Node, RelId};

/// The most sweeps over the graph.
const MAX_SWEEPS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Unused,
    Open,
    Used,
}

pub struct Extraction<'a> {
    /// Each class's operators and what they cost, by the class's number.
    options: Vec<Vec<(Node, u32)>>,
    picks: Vec<(Node, u32)>,
    marks: Vec<Mark>,
    roots: &'a [RelId],
}

impl<'a> Extraction<'a> {
    /// `written` lists a graph without cycles, operands first, in which the `roots` are.
    pub fn improve<N: Analysis<Node>>(
        graph: &EGraph<Node, N>,
        weight: impl Fn(&Node) -> u32,
        written: impl DoubleEndedIterator<Item = (RelId, Node)>,
        roots: &'a [RelId],
    ) -> Self {
        let size = graph.classes().map(|class| usize::from(class.id) + 1).max().unwrap_or(0);
        let (options, picks) = (vec![Vec::new(); size], vec![(Node::Empty, 0); size]);
        let mut this = Self { options, picks, marks: vec![Mark::Unused; size], roots };
        for class in graph.classes() {
            this.options[usize::from(class.id)] = class.iter().map(|node| (*node, weight(node))).collect();
        }
        // Where two nodes have turned out equal, the earlier one stands for both.
        written.rev().for_each(|(class, node)| this.picks[usize::from(class)] = (node, weight(&node)));
        for _ in 0..MAX_SWEEPS {
            if !this.sweep() {
                break;
            }
        }
        this
    }

    pub fn pick(&self, class: RelId) -> Node {
        self.picks[usize::from(class)].0
    }

    /// Tries every other operator of every class in use. Returns whether one was cheaper.
    fn sweep(&mut self) -> bool {
        let before = self.total().expect("the picks have no cycle");
        let used = self.marks.clone();
        self.complete(&used);
        let mut best = before;
        for class in (0..used.len()).filter(|&class| used[class] == Mark::Used) {
            for index in 0..self.options[class].len() {
                let kept = std::mem::replace(&mut self.picks[class], self.options[class][index]);
                match (kept != self.picks[class]).then(|| self.total()).flatten() {
                    Some(total) if total < best => best = total,
                    _ => self.picks[class] = kept,
                }
            }
        }
        best < before
    }

    /// Gives each class that is not in use the operator that would add least to those that are.
    fn complete(&mut self, used: &[Mark]) {
        let mut added: Vec<u32> =
            used.iter().map(|&mark| if mark == Mark::Used { 0 } else { u32::MAX }).collect();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (class, options) in self.options.iter().enumerate() {
                for &(node, weight) in options {
                    let cost = node.fold(weight, |sum, child| sum.saturating_add(added[usize::from(child)]));
                    if cost < added[class] {
                        (added[class], self.picks[class], changed) = (cost, (node, weight), true);
                    }
                }
            }
        }
    }

    /// The cost of the classes that the roots use, which it marks; `None` if they form a cycle.
    fn total(&mut self) -> Option<u32> {
        self.marks.fill(Mark::Unused);
        self.roots.iter().map(|&root| self.visit(root.into())).sum()
    }

    fn visit(&mut self, class: usize) -> Option<u32> {
        if self.marks[class] != Mark::Unused {
            return (self.marks[class] == Mark::Used).then_some(0);
        }
        self.marks[class] = Mark::Open;
        let (node, weight) = self.picks[class];
        let below: Option<u32> = node.children().iter().map(|&child| self.visit(child.into())).sum();
        self.marks[class] = Mark::Used;
        Some(weight + below?)
    }
}
