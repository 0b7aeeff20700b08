//! Decides whether every execution of a litmus test ends; `docs/termination.md` says what that means.
//!
//! Two searches complement each other. The solver ([`stuck`]) knows all of the model, but follows loops
//! only to a depth. The machine ([`explore`], [`projections`]) follows loops to their end, but runs only
//! interleavings, which cover every execution only where [`locations`] says so.

mod explore;
mod graph;
mod hang;
mod locations;
mod machine;
mod probe;
mod progress;
mod projections;
mod schedule;
mod slice;
mod stuck;

use std::time::Duration;

use itertools::Itertools;

use super::search::has_loops;
use super::{Options, Progress, Search};
use crate::cat::Model;
use crate::encode::Shortcut;
use crate::events::Layout;
use crate::limits::Stop;
use crate::litmus::Op;
use crate::verdict::{Finding, Property};
use explore::{Explored, explore};
use locations::Locations;
use progress::Scheduler;
use slice::Slice;

pub use hang::{Fate, Hang};

/// The machine's work before the solver is asked, where interleavings alone prove nothing.
const QUICK_WORK: usize = 1 << 17;
/// The most work that the machine does; it keeps about so many words.
const FULL_WORK: usize = 1 << 23;
/// The solver's time on a test of more than [`FEW_THREADS`], unless `termination` was asked for by name.
const DEFAULT_EFFORT: Duration = Duration::from_secs(2);
const FEW_THREADS: usize = 4;

/// One test, one model and one scheduler.
struct Problem<'a> {
    layout: &'a Layout<'a>,
    model: &'a Model,
    options: &'a Options,
    scheduler: Scheduler<'a>,
}

/// A hang, or `None` if there is none.
type Answer = Option<Box<Hang>>;

/// Finds a hang, with the finding that reports it, or shows that there is none.
pub(super) fn find_hang(search: &mut Search) -> Result<Option<(Hang, Finding)>, Stop> {
    let Search { layout, model, options, .. } = *search;
    // With no loop, a scheduler that runs anything at all runs everything.
    let progress = if has_loops(layout.test) { options.progress } else { Progress::Fair };
    let problem = Problem { layout, model, options, scheduler: Scheduler::new(layout.test, progress) };
    let answer = match has_loops(layout.test) && options.shortcuts.contains(Shortcut::Interleaving) {
        true => problem.decide(search)?,
        false => problem.solve(search)?,
    };
    Ok(answer.map(|hang| {
        let finding = hang.finding(&problem);
        (*hang, finding)
    }))
}

impl Problem<'_> {
    fn decide(&self, search: &mut Search) -> Result<Answer, Stop> {
        let slice = Slice::new(self.layout, false);
        let locations = Locations::new(self.layout, &slice);
        let all = (0..locations.users.len()).collect_vec();
        let interleaves = locations.interleave(self, &all);
        let run_machine = |work| -> Result<Option<Answer>, Stop> {
            let is_proved = match explore(self, &slice, work)? {
                Explored::Hangs(hang) => return Ok(Some(Some(hang))),
                Explored::Unconfirmed => return self.explore_with_assertions(work),
                Explored::Incomplete => false,
                Explored::Ends if interleaves && all.iter().all(|&it| locations.is_coherent(self, it)) => {
                    true
                }
                Explored::Ends => projections::prove(self, &slice, &locations, work)?,
            };
            Ok(is_proved.then_some(None))
        };
        if let Some(answer) = run_machine(if interleaves { FULL_WORK } else { QUICK_WORK })? {
            return Ok(answer);
        }
        match self.solve(search) {
            Err(stop @ Stop::Unsupported(_)) if !interleaves => run_machine(FULL_WORK)?.ok_or(stop),
            answer => answer,
        }
    }

    /// A thread that fails an assertion ends the run, so a slice without them can hang where the test does not.
    fn explore_with_assertions(&self, work: usize) -> Result<Option<Answer>, Stop> {
        if !self.layout.test.any_op(|op| matches!(op, Op::Assert(_))) {
            return Ok(None);
        }
        let slice = Slice::new(self.layout, true);
        let locations = Locations::new(self.layout, &slice);
        let all = (0..locations.users.len()).collect_vec();
        let covers =
            || locations.interleave(self, &all) && all.iter().all(|&it| locations.is_coherent(self, it));
        Ok(match explore(self, &slice, work)? {
            Explored::Hangs(hang) => Some(Some(hang)),
            Explored::Ends if covers() => Some(None),
            _ => None,
        })
    }

    /// Asks the solver, at ever greater depths.
    fn solve(&self, search: &mut Search) -> Result<Answer, Stop> {
        let deepen = |problem: &Problem, search: &mut Search| {
            Ok(search.deepen(0, |search, depth| stuck::find(problem, search, depth))?.flatten())
        };
        let test = self.layout.test;
        if test.threads.len() <= FEW_THREADS || self.options.properties.contains(&Property::Termination) {
            return deepen(self, search);
        }
        let options =
            Options { deadline: self.options.deadline.within(DEFAULT_EFFORT), ..self.options.clone() };
        let hurried =
            Problem { options: &options, scheduler: Scheduler::new(test, self.scheduler.progress), ..*self };
        match deepen(&hurried, &mut Search::new(self.layout, self.model, &options)) {
            Err(Stop::Timeout) if self.options.deadline.check().is_ok() => Err(Stop::Unsupported(format!(
                "it takes more than {} s; pass --property termination to go on",
                DEFAULT_EFFORT.as_secs()
            ))),
            answer => answer,
        }
    }
}
