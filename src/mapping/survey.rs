//! Runs problems size by size, so that an answer says how far it reaches.

use super::{Action, Counterexample, Fault, Operation, Problem, Row, Shape};
use crate::cat::{Base, EventSet, Model};
use crate::isa::{Order, Scope};
use crate::limits::Stop;

/// The programs to search.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// All of at most so many events.
    UpTo(usize),
    /// All of these shapes.
    Shapes(Vec<Shape>),
}

/// The result of a search.
#[derive(Clone, Debug)]
pub struct Survey {
    /// What was asked for.
    pub extent: Extent,
    /// No program of at most so many events is a counterexample.
    pub cleared: usize,
    /// The index of the last problem that was searched.
    pub problem: usize,
    /// The first counterexample, or that there is none, or why the search ended early.
    pub result: Result<Option<Counterexample>, Stop>,
}

impl Survey {
    /// Finds the smallest counterexample to any of the problems. `starts` is told of each list of shapes.
    pub fn run(problems: &[Problem], extent: Extent, starts: impl Fn(&[Shape])) -> Self {
        let mut last = 0;
        let mut search = |shapes: &[Shape]| {
            let results = problems.iter().enumerate().map(|(index, problem)| {
                last = index;
                let shapes: Vec<Shape> =
                    shapes.iter().filter(|shape| problem.admits(shape)).cloned().collect();
                starts(&shapes);
                problem.search(shapes)
            });
            results.into_iter().find_map(Result::transpose).transpose()
        };
        let (mut cleared, mut result) = (0, Ok(None));
        match &extent {
            Extent::Shapes(shapes) => result = search(shapes),
            Extent::UpTo(bound) => {
                while cleared < *bound && matches!(result, Ok(None)) {
                    result = search(&Shape::of_size(cleared + 1));
                    cleared += usize::from(matches!(result, Ok(None)));
                }
            }
        }
        Self { extent, cleared, problem: last, result }
    }
}

/// Rows that lower each operation to itself: those of C++, at the scopes that the models can tell apart.
pub fn operations_for(models: [&Model; 2]) -> Vec<Row> {
    use Order::*;
    let names = |base| models.iter().any(|model| model.find(base).is_some());
    let is_scoped = names(Base::Covers) || names(Base::Set(EventSet::Device));
    let scopes = [
        (Scope::Warp, names(Base::Set(EventSet::Warp))),
        (Scope::Block, is_scoped || names(Base::Set(EventSet::Block))),
        (Scope::Cluster, names(Base::Set(EventSet::Cluster))),
        (Scope::Device, is_scoped),
        (Scope::System, true),
    ];
    let tells_failures = names(Base::Set(EventSet::Rmw));
    let orders: [(Action, &[Order]); 5] = [
        (Action::Load, &[Weak, Relaxed, Acquire, SeqCst]),
        (Action::Store, &[Weak, Relaxed, Release, SeqCst]),
        (Action::Rmw, &[Relaxed, Acquire, Release, AcqRel, SeqCst]),
        (Action::FailedCas, if tells_failures { &[Relaxed, Acquire, SeqCst] } else { &[] }),
        (Action::Fence, &[Acquire, Release, AcqRel, SeqCst]),
    ];
    let operations = orders.into_iter().flat_map(|(action, orders)| {
        let scopes = scopes.into_iter().filter(|&(_, is_used)| is_used);
        itertools::iproduct!(orders, scopes)
            .map(move |(&order, (scope, _))| Operation::new(action, order, scope))
    });
    unchanged(operations)
}

/// Rows that lower each of some operations to itself.
pub fn unchanged(operations: impl Iterator<Item = Operation>) -> Vec<Row> {
    itertools::Itertools::unique(operations).map(|operation| Row::new(operation, vec![operation])).collect()
}

/// The problems whose counterexamples separate two models. With `both_ways`, either may be the one that has
/// the fault; otherwise only the second.
pub fn separations<'a>(
    rows: &'a [Row],
    [first, second]: [&'a Model; 2],
    faults: &[Fault],
    both_ways: bool,
) -> Vec<Problem<'a>> {
    let have_races = first.defines_races() && second.defines_races();
    let faults = faults.iter().filter(|&&fault| fault == Fault::Outcome || have_races);
    let ways = [(first, second), (second, first)].into_iter().take(if both_ways { 2 } else { 1 });
    itertools::iproduct!(faults, ways)
        .map(|(&fault, (source, target))| Problem {
            fault,
            races_are_undefined: false,
            ..Problem::new(rows, source, target)
        })
        .collect()
}
