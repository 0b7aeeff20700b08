//! Puts conditions to the SAT solver.

use std::time::Duration;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Origin, Query, Symbols};
use crate::limits::{Deadline, Stop};
use crate::sat::{Assignment, Blaster, Circuit, Lit};
use crate::term::{Term, Terms};

/// Values of unknowns; one that is absent is 0.
pub type Valuation = FxHashMap<Term, u64>;

/// How long one formula may take, before the search turns to other means.
const PATIENCE: Duration = Duration::from_secs(10);
/// A witness is sought among numbers of these many bits first: they are found, replayed and read faster.
const SMALL_WIDTHS: [usize; 5] = [2, 5, 8, 12, 18];

struct Formula {
    circuit: Circuit,
    blaster: Blaster,
}

impl Formula {
    fn new(deadline: Deadline) -> Self {
        Self { circuit: Circuit::new(deadline.within(PATIENCE)), blaster: Blaster::default() }
    }

    /// The unknowns of a condition that has been translated, with their bits.
    fn unknowns(&self, symbols: &Symbols, condition: Term) -> impl Iterator<Item = (Term, &[Lit])> {
        let unknowns = symbols
            .terms
            .postorder(condition, |_| false)
            .into_iter()
            .filter(|&term| symbols.origin(term).is_some());
        unknowns.filter_map(|term| Some((term, self.blaster.translated(term)?)))
    }

    /// The bits of those that make a launch large.
    fn sizes(&self, symbols: &Symbols, condition: Term) -> Vec<Vec<Lit>> {
        use Origin::*;
        let is_size = |term| {
            let original = if let Some(&Twin(original)) = symbols.origin(term) { original } else { term };
            matches!(symbols.origin(original), Some(Argument(_) | Clusters(_) | Cluster(_) | Periods(_)))
        };
        self.unknowns(symbols, condition)
            .filter(|&(term, _)| is_size(term))
            .map(|(_, bits)| bits.to_vec())
            .collect()
    }

    fn literal(&mut self, terms: &Terms, condition: Term) -> Result<Lit, Stop> {
        let literal = self.blaster.condition(&mut self.circuit, terms, condition);
        self.circuit.check_limits().map(|()| literal)
    }
}

/// That a number has no more than `width` bits.
fn below(bits: &[Lit], width: usize) -> Vec<Lit> {
    bits.iter().skip(width).map(|&bit| !bit).collect()
}

/// Answers the many small questions that arise along the paths of one search.
pub struct Oracle {
    deadline: Deadline,
    paths: Option<Formula>,
    /// The number of variables from which a new formula is cheaper than that one.
    roomy: usize,
    answers: FxHashMap<Term, bool>,
}

impl Oracle {
    pub fn new(deadline: Deadline) -> Self {
        Self { deadline, paths: None, roomy: 0, answers: FxHashMap::default() }
    }

    /// Tells a time-out of the user's from a formula that was too hard.
    fn blame(&self, stop: Stop) -> Stop {
        match stop {
            Stop::Timeout if self.deadline.check().is_ok() => Stop::Unsupported(
                "the arithmetic was too hard for the solver; fix more of the launch with --arg and --grid"
                    .into(),
            ),
            other => other,
        }
    }

    fn solve(&mut self, terms: &Terms, condition: Term) -> Result<bool, Stop> {
        let is_spent = |formula: &Formula| {
            formula.circuit.size().0 > self.roomy || formula.circuit.check_limits().is_err()
        };
        let kept = self.paths.take().filter(|kept| !is_spent(kept));
        let is_new = kept.is_none();
        let mut formula = kept.unwrap_or_else(|| Formula::new(self.deadline));

        let answer = formula.literal(terms, condition).and_then(|literal| formula.circuit.solve(&[literal]));
        let answer = answer.map_err(|stop| self.blame(stop))?;
        if is_new {
            self.roomy = 2 * formula.circuit.size().0 + 2000;
        }
        self.paths = Some(formula);
        Ok(answer.is_some())
    }

    pub fn is_possible(&mut self, terms: &Terms, condition: Term) -> Result<bool, Stop> {
        if let Some(known) =
            terms.as_const(condition).map(|value| value == 1).or(self.answers.get(&condition).copied())
        {
            return Ok(known);
        }
        let answer = self.solve(terms, condition)?;
        self.answers.insert(condition, answer);
        Ok(answer)
    }

    /// Values under which a query holds, as small as is easily done.
    pub fn witness(&self, symbols: &Symbols, query: Query) -> Result<Option<Valuation>, Stop> {
        self.find_witness(symbols, query).map_err(|stop| self.blame(stop))
    }

    fn find_witness(&self, symbols: &Symbols, query: Query) -> Result<Option<Valuation>, Stop> {
        let terms = &symbols.terms;
        let mut formula = Formula::new(self.deadline);
        let relaxed = formula.literal(terms, query.relaxed)?;
        formula.circuit.clause([relaxed]);
        // Among small numbers, a solution is found without searching through dividers.
        let small = formula
            .sizes(symbols, query.relaxed)
            .iter()
            .flat_map(|size| below(size, SMALL_WIDTHS[1]))
            .collect_vec();
        if formula.circuit.solve(&small)?.is_none()
            && (small.is_empty() || formula.circuit.solve(&[])?.is_none())
        {
            return Ok(None);
        }
        let exact = formula.literal(terms, query.exact)?;
        formula.circuit.clause([exact]);
        let sizes = formula.sizes(symbols, query.exact);
        let mut found: Option<(Assignment, usize)> = None;
        for width in SMALL_WIDTHS.into_iter().chain([64]) {
            let bounds: Vec<Lit> = sizes.iter().flat_map(|size| below(size, width)).collect();
            found = formula.circuit.solve(&bounds)?.map(|assignment| (assignment, width));
            if found.is_some() || bounds.is_empty() {
                break;
            }
        }
        let Some((mut best, reached)) = found else { return Ok(None) };
        // One large number is no reason for the others to be large.
        let mut bounds: Vec<Lit> = sizes.iter().flat_map(|size| below(size, reached)).collect();
        for size in sizes.iter().filter(|_| reached > 8) {
            let tighter = [&bounds[..], &below(size, 8)].concat();
            if let Ok(Some(assignment)) = formula.circuit.solve(&tighter) {
                (best, bounds) = (assignment, tighter);
            }
        }
        Ok(Some(
            formula.unknowns(symbols, query.exact).map(|(term, bits)| (term, best.number(bits))).collect(),
        ))
    }
}
