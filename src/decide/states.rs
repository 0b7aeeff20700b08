//! Lists final states.

use std::collections::BTreeSet;

use super::search::{Goal, Search};
use crate::limits::Stop;

/// The most final states that are listed.
const MAX_STATES: usize = 20_000;

/// The value of each of a test's watches; 0 for those that are not listed.
pub type State = Vec<u64>;

impl Search<'_> {
    /// Every final state of the executions in which all threads finish.
    pub fn states(&mut self) -> Result<BTreeSet<State>, Stop> {
        let (watches, mut states) = (&self.layout.test.watches, BTreeSet::<State>::new());
        self.deepen(0, |search, depth| {
            let is_cover = search.is_cover;
            let mut query = search.query(depth, Goal { tells_threads_apart: true, ..Goal::FINISHED })?;
            let listed = || (0..watches.len()).filter(|&watch| watches[watch].listed);
            let is_listing = query.encoding.circuit.fresh();
            query.assumptions.push(is_listing);
            let mut unblocked: Vec<State> = states.iter().cloned().collect();
            loop {
                for state in unblocked.drain(..) {
                    let differs = listed().map(|watch| {
                        !query.encoding.equals(query.graph, query.graph.watches[watch], state[watch])
                    });
                    let clause: Vec<_> = differs.chain([!is_listing]).collect();
                    query.encoding.circuit.clause(clause);
                }
                let Some(execution) = query.next(None)? else { return Ok(None) };
                if is_cover {
                    return Ok(Some(()));
                }
                let state: State = execution
                    .state
                    .iter()
                    .zip(watches)
                    .map(|(&value, watch)| if watch.listed { value } else { 0 })
                    .collect();
                if !states.insert(state.clone()) {
                    return Err(Stop::BadWitness("it repeats a final state".to_owned()));
                }
                if states.len() > MAX_STATES {
                    return Err(Stop::Unsupported(format!("the test has over {MAX_STATES} final states")));
                }
                unblocked.push(state);
            }
        })?;
        Ok(states)
    }
}
