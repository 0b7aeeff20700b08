//! Looks for a hang among the interleavings of a test's slice.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Problem;
use super::graph::{Component, Edge, Graph, Guesses, path, successors};
use super::hang::{Fate, Hang};
use super::machine::{Action, Machine, Mode, State};
use super::schedule::{Lasso, Turn, realise};
use super::slice::Slice;
use crate::decide::Progress;
use crate::encode::Shortcut;
use crate::limits::Stop;

/// The work before the graph is first searched; each later search waits four times as long.
const FIRST_WORK: usize = 1 << 13;
/// The most lassos that one search of the graph replays. More than one helps only against a filter, an
/// assertion, or a model that forbids some interleavings.
const MAX_LASSOS: usize = 8;

/// What an exploration shows.
pub enum Explored {
    Hangs(Box<Hang>),
    /// No interleaving hangs.
    Ends,
    /// The slice hangs, but no hang of the test follows.
    Unconfirmed,
    /// There are too many states, or a thread uses an invalid address.
    Incomplete,
}

struct Explorer<'a> {
    problem: &'a Problem<'a>,
    machine: Machine<'a>,
    work: usize,
}

/// Explores a slice, with at most about so much work.
pub fn explore(problem: &Problem, slice: &Slice, work: usize) -> Result<Explored, Stop> {
    let mode = Mode { all_start: problem.scheduler.progress == Progress::Fair, tells_paths_apart: false };
    let mut explorer = Explorer { problem, machine: Machine::new(problem.layout, slice, mode), work };
    let first = explorer.machine.initial();
    let has_twins = slice.programs.iter().enumerate().any(|(thread, program)| program.class != thread);
    let pays = slice.programs.len() > 3 || problem.options.force_shortcuts;
    if has_twins && pays && problem.options.shortcuts.contains(Shortcut::Symmetry) {
        match explorer.search(&first, &[], true)? {
            Explored::Unconfirmed => explorer.work += explorer.machine.work,
            found => return Ok(found),
        }
    }
    explorer.search(&first, &[], false)
}

impl Explorer<'_> {
    /// Explores from a state that `stem` leads to.
    fn search(&mut self, first: &State, stem: &[Turn], is_symmetric: bool) -> Result<Explored, Stop> {
        let mut graph = Graph::new(first.clone(), is_symmetric);
        let (start, mut work) = (self.machine.work, FIRST_WORK);
        loop {
            graph.grow(&mut self.machine, &Guesses::default(), self.work.min(start + work));
            self.problem.options.deadline.check()?;
            let may_hang = |place: &Component| match is_symmetric {
                true => self.may_hang_up_to_symmetry(&graph, place),
                false => self.hangs(&graph.fates(&self.machine, place)),
            };
            let mut places = graph.resting_places().filter(may_hang).collect_vec();
            let has_places = !places.is_empty();
            for _ in 0..MAX_LASSOS {
                let Some((place, edges)) = take_nearest(&graph, &mut places) else { break };
                let found = match is_symmetric {
                    true => self.search_from_twin(first, &graph, &edges)?,
                    false => self.confirm(&graph, &place, stem, &edges),
                };
                if let Some(hang) = found {
                    return Ok(Explored::Hangs(hang));
                }
            }
            if graph.is_complete() || self.machine.work >= self.work || is_symmetric && has_places {
                return Ok(match graph.is_complete() && !graph.has_fault {
                    _ if has_places => Explored::Unconfirmed,
                    true => Explored::Ends,
                    false => Explored::Incomplete,
                });
            }
            work *= 4;
        }
    }

    fn hangs(&self, fates: &[Fate]) -> bool {
        fates.iter().any(Fate::is_stuck)
            && self.problem.scheduler.allows(&fates.iter().map(Fate::standing).collect_vec())
    }

    /// A condition that every hang satisfies, and that needs no thread's identity: a thread that is sure
    /// to run leaves the state that it is in.
    fn may_hang_up_to_symmetry(&self, graph: &Graph, place: &Component) -> bool {
        let (machine, state) = (&self.machine, &graph.states[place.state as usize]);
        let left: FxHashSet<u32> =
            place.edges.iter().map(|edge| graph.states[edge.from as usize][edge.thread as usize]).collect();
        let threads = || state[..state.len() - 1].iter().enumerate();
        threads().any(|(_, &local)| !matches!(machine.action(local), Action::Finished))
            && threads().all(|(thread, &local)| {
                left.contains(&local)
                    || !self.problem.scheduler.surely_runs(machine.has_started(local))
                    || !machine.is_runnable(state, thread)
            })
    }

    /// Follows a path of the symmetric graph with real threads, and looks for a hang near its end.
    fn search_from_twin(
        &mut self,
        first: &State,
        graph: &Graph,
        edges: &[Edge],
    ) -> Result<Option<Box<Hang>>, Stop> {
        let (mut state, mut stem) = (first.clone(), Vec::new());
        for edge in edges {
            let local = graph.states[edge.from as usize][edge.thread as usize];
            // A scheduler may favour the lowest threads, so the highest go first and are left standing.
            let twins = &state[..state.len() - 1];
            let thread = twins.iter().rposition(|&it| it == local).expect("the two states are twins");
            let steps = successors(&mut self.machine, &Guesses::default(), &state, thread);
            state = steps
                .into_iter()
                .find(|step| step.0 == edge.label)
                .and_then(|(_, next)| next)
                .unwrap_or(state);
            stem.push(Turn { thread, guess: self.machine.held(edge.label) });
        }
        let limit = self.work;
        self.work = self.machine.work + FIRST_WORK * state.len();
        let found = self.search(&state, &stem, false);
        self.work = limit;
        Ok(if let Explored::Hangs(hang) = found? { Some(hang) } else { None })
    }

    fn confirm(&self, graph: &Graph, place: &Component, stem: &[Turn], edges: &[Edge]) -> Option<Box<Hang>> {
        let turn = |edge: &Edge| Turn { thread: edge.thread as usize, guess: self.machine.held(edge.label) };
        let entry = edges.last().map_or(0, |edge| edge.to);
        let state = &graph.states[entry as usize];
        let lasso = Lasso {
            stem: stem.iter().copied().chain(edges.iter().map(turn)).collect(),
            cycle: place.tour(entry)?.iter().map(turn).collect(),
            fates: graph.fates(&self.machine, place),
            blocked: (0..state.len() - 1)
                .filter(|&thread| !self.machine.is_runnable(state, thread))
                .collect(),
        };
        realise(self.problem, self.machine.slice, &lasso).map(Box::new)
    }
}

/// Removes the place that the fewest steps lead to, and gives it with those steps.
fn take_nearest(graph: &Graph, places: &mut Vec<Component>) -> Option<(Component, Vec<Edge>)> {
    places.first()?;
    let mut place_of = vec![None; graph.states.len()];
    for (index, place) in places.iter().enumerate() {
        let states = place.edges.iter().map(|edge| edge.from).chain([place.state]);
        states.for_each(|state| place_of[state as usize] = Some(index));
    }
    let edges = path(&graph.edges, 0, |state| place_of[state as usize].is_some())?;
    let index = place_of[edges.last().map_or(0, |edge| edge.to as usize)]?;
    Some((places.swap_remove(index), edges))
}
