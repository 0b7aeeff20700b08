//! Finds cheap edits that mend a faulty program.
//!
//! Candidates are tried from the cheapest kind on: wider scopes, stronger orders, then waits, fences and
//! barriers. The first that mends all is taken, or else the one that leaves the fewest findings, and so on.
//! In the end every edit that is not needed is dropped, and each of the rest made as mild as it can be.

use itertools::Itertools;
use rayon::iter::{IntoParallelRefIterator, ParallelIterator};

use super::site::{Aspect, Change};
use super::{Edit, Editable, Goal, meets};
use crate::decide::Decision;
use crate::isa::Order;
use crate::verdict::{Property, Verdict};

/// The most candidates that are added to each other.
const MAX_ROUNDS: usize = 8;

type Edits<P> = Vec<Edit<<P as Editable>::Addition>>;

/// The faults that edits were found for, and those edits. They keep what is `kept`.
pub fn repair<P: Editable>(
    program: &P,
    before: &Decision,
    kept: &[Goal],
    faults: &[Goal],
) -> (Vec<Goal>, Edits<P>) {
    // More synchronisation does not mend a divergent barrier, though it may mend a hang.
    let is_mendable = |goal: &Goal| match goal {
        Goal::Holds(Property::Barrier) => false,
        Goal::Holds(Property::Termination) => !faults.contains(&Goal::Holds(Property::Barrier)),
        _ => true,
    };
    let faults = faults.iter().copied().filter(is_mendable).collect_vec();
    let each_alone = faults.iter().map(std::slice::from_ref).filter(|_| faults.len() > 1);
    for faults in [&faults[..]].into_iter().chain(each_alone).filter(|faults| !faults.is_empty()) {
        let mender = Mender { program, kept, goals: [kept, faults].concat() };
        if let Some(edits) = mender.search(before) {
            return (faults.to_vec(), mender.trim(edits));
        }
    }
    (Vec::new(), Vec::new())
}

struct Mender<'a, P> {
    program: &'a P,
    kept: &'a [Goal],
    /// Those, and the faults.
    goals: Vec<Goal>,
}

impl<P: Editable> Mender<'_, P> {
    fn works(&self, edits: &[Edit<P::Addition>]) -> bool {
        meets(&self.goals, &self.program.decide(edits))
    }

    /// How far a program is from the goals; nothing if it breaks what held, or its faults are only undecided.
    fn distance(&self, decision: &Decision) -> Option<(usize, u64)> {
        let fails = |goal: &Goal| goal.verdict(decision) == Verdict::Fails;
        let findings = &decision.outcome.findings;
        (!self.kept.iter().any(fails) && self.goals.iter().any(fails))
            .then(|| (findings.len(), findings.iter().map(|finding| finding.instances).sum()))
    }

    fn search(&self, before: &Decision) -> Option<Edits<P>> {
        let greedy = |first: Edits<P>, decision: Decision| {
            let (mut edits, mut decision) = (first, decision);
            for _ in 0..MAX_ROUNDS {
                (edits, decision) = self.improve(&edits, &decision)?;
                if meets(&self.goals, &decision) {
                    return Some(edits);
                }
            }
            None
        };
        // A barrier and a stronger order may each be of no use without the other.
        let on_strong_orders = || {
            let strong = Some(self.strengthened(Some(Order::AcqRel))).filter(|edits| !edits.is_empty())?;
            let decision = self.program.decide(&strong);
            greedy(strong, decision)
        };
        let last_resort = || {
            let additions = self.program.last_resort(&before.outcome.findings, &|it| meets(&self.goals, it));
            Some(additions.into_iter().map(Edit::Add).collect_vec())
                .filter(|edits| !edits.is_empty() && self.works(edits))
        };
        greedy(Vec::new(), before.clone()).or_else(on_strong_orders).or_else(last_resort)
    }

    /// Adds the first candidate that meets the goals, or else the one that comes nearest, if that is nearer.
    fn improve(&self, edits: &[Edit<P::Addition>], now: &Decision) -> Option<(Edits<P>, Decision)> {
        let strengthened =
            [None, Some(Order::AcqRel), Some(Order::SeqCst)].map(|order| self.strengthened(order));
        let remedies = self.program.remedies(&now.outcome.findings).into_iter();
        let remedies = remedies.map(|additions| additions.into_iter().map(Edit::Add).collect());
        // Waiting for a group or two more keeps a pipeline; waiting for all is the last thing to try.
        let candidates =
            itertools::chain!(self.longer_waits(0..2), remedies, self.longer_waits(2..usize::MAX));
        let is_in_loop = |edit: &Edit<P::Addition>| match edit {
            Edit::Change(site, _) => self.program.sites()[*site].is_in_loop,
            Edit::Add(addition) => self.program.is_in_loop(addition),
        };
        let candidates =
            strengthened.into_iter().chain(candidates.sorted_by_key(|more| more.iter().any(is_in_loop)));
        let is_new = |more: &Edits<P>| more.iter().any(|edit| !edits.contains(edit));
        let candidates = candidates.dedup().filter(is_new).map(|more| merge(edits, more)).collect_vec();
        let (mut nearest, mut best) = (self.distance(now)?, None);
        for batch in candidates.chunks(rayon::current_num_threads()) {
            let decisions: Vec<Decision> = batch.par_iter().map(|edits| self.program.decide(edits)).collect();
            for (edits, decision) in batch.iter().zip(decisions) {
                if meets(&self.goals, &decision) {
                    return Some((edits.clone(), decision));
                }
                if let Some(distance) = self.distance(&decision).filter(|&distance| distance < nearest) {
                    (nearest, best) = (distance, Some((edits.clone(), decision)));
                }
            }
        }
        best
    }

    /// Every scope at its widest, and every order raised to `order`, or as near as the instruction allows.
    fn strengthened(&self, order: Option<Order>) -> Edits<P> {
        let each = self.program.sites().iter().enumerate().flat_map(|(index, site)| {
            let stronger = |aspect| site.shape.strengthenings(aspect, self.program.scopes()).into_iter();
            let order = stronger(Aspect::Order)
                .rfind(|it| order.is_some_and(|most| it.is_as_weak_as(Change::Order(most))));
            order
                .into_iter()
                .chain(stronger(Aspect::Scope).next_back())
                .map(move |change| Edit::Change(index, change))
        });
        each.collect()
    }

    /// For each wait by itself, the counts that are so many steps stronger than the next stronger one.
    fn longer_waits(&self, steps: std::ops::Range<usize>) -> Vec<Edits<P>> {
        let each = self.program.sites().iter().enumerate().flat_map(|(index, site)| {
            let counts = site.shape.strengthenings(Aspect::Count, &[]).into_iter().enumerate();
            let counts = counts.filter(|(step, _)| steps.contains(step)).collect_vec();
            // Past the first two only the strongest is tried; trimming finds the count.
            let skipped = if steps.start == 0 { 0 } else { counts.len().saturating_sub(1) };
            counts
                .into_iter()
                .skip(skipped)
                .map(move |(step, change)| (step, vec![Edit::Change(index, change)]))
        });
        each.sorted_by_key(|(step, _)| *step).map(|(_, edits)| edits).collect()
    }

    fn trim(&self, mut edits: Edits<P>) -> Edits<P> {
        for index in (0..edits.len()).rev() {
            let edit = edits.remove(index);
            if edits.is_empty() || !self.works(&edits) {
                edits.insert(index, edit);
            }
        }
        for index in 0..edits.len() {
            let own = edits[index].clone();
            let milder = match &own {
                Edit::Add(addition) => {
                    self.program.cheaper(addition).into_iter().map(Edit::Add).collect_vec()
                }
                Edit::Change(site, change) => {
                    let all = self.program.sites()[*site]
                        .shape
                        .strengthenings(change.aspect(), self.program.scopes());
                    let milder =
                        all.into_iter().filter(|other| other != change && other.is_as_weak_as(*change));
                    milder.map(|other| Edit::Change(*site, other)).collect()
                }
            };
            let enough = milder.into_iter().find(|edit| {
                edits[index] = edit.clone();
                self.works(&edits)
            });
            edits[index] = enough.unwrap_or(own);
        }
        edits
    }
}

/// Both lists, where a later change to an aspect of a site replaces an earlier one.
fn merge<A: Clone + PartialEq>(earlier: &[Edit<A>], later: Vec<Edit<A>>) -> Vec<Edit<A>> {
    let replaces = |new: &Edit<A>, old: &Edit<A>| match (new, old) {
        (Edit::Change(a, new), Edit::Change(b, old)) => (a, new.aspect()) == (b, old.aspect()),
        _ => new == old,
    };
    let kept =
        earlier.iter().filter(|old| !later.iter().any(|new| replaces(new, old))).cloned().collect_vec();
    [kept, later].concat()
}
