//! Finds what a correct program can do without.

use itertools::Itertools;
use rayon::iter::{IntoParallelRefIterator, ParallelIterator};
use strum::VariantArray;

use super::site::{Aspect, Change};
use super::{Edit, Editable, Goal, Harm, Judgement, Need, meets};
use crate::decide::Decision;
use crate::verdict::{Property, Verdict};

/// One aspect of one site, tried by itself.
struct Trial {
    site: usize,
    aspect: Aspect,
    need: Need,
    /// The changes that are safe, the boldest last.
    safe: Vec<Change>,
}

/// Judges each aspect of each site, and picks weakenings that keep the goals together.
pub fn weaken<P: Editable>(program: &P, goals: &[Goal]) -> (Vec<Judgement>, Vec<Edit<P::Addition>>) {
    let of_site = |&site: &usize| {
        let mut trials: Vec<Trial> = Vec::new();
        // The order and scope of what can go are beside the point.
        for &aspect in Aspect::VARIANTS {
            if !trials.iter().any(|trial| trial.safe == [Change::Remove]) {
                trials.extend(try_alone(program, goals, site, aspect));
            }
        }
        trials
    };
    let sites = (0..program.sites().len()).collect_vec();
    let trials: Vec<Trial> = sites.par_iter().flat_map_iter(of_site).collect();
    let together = combine(program, goals, &trials);
    let judgements = trials.into_iter().map(|Trial { site, aspect, need, .. }| {
        let site = &program.sites()[site];
        Judgement { positions: site.positions.clone(), what: site.shape.what, aspect, need }
    });
    (judgements.sorted_by_key(|judgement| judgement.positions[0].line).collect(), together)
}

fn try_alone<P: Editable>(program: &P, goals: &[Goal], site: usize, aspect: Aspect) -> Option<Trial> {
    let shape = program.sites()[site].shape;
    let (mut safe, mut unsafe_changes, mut need) = (Vec::new(), Vec::new(), None);
    for change in shape.weakenings(aspect, program.scopes()) {
        if unsafe_changes.iter().any(|&other| change.is_as_weak_as(other)) {
            continue;
        }
        let found =
            need_shown_by(&program.decide(&[Edit::Change(site, change)]), goals, shape.describe(change));
        if let Need::Spare(_) = found { &mut safe } else { &mut unsafe_changes }.push(change);
        need = match (need, found) {
            (_, found @ Need::Spare(_))
            | (None, found)
            | (Some(Need::Needed(..)), found @ Need::Unknown(..)) => Some(found),
            (earlier, _) => earlier,
        };
    }
    Some(Trial { site, aspect, need: need?, safe })
}

fn need_shown_by(decision: &Decision, goals: &[Goal], edit: String) -> Need {
    let harm = goals.iter().filter(|goal| goal.verdict(decision) == Verdict::Fails).find_map(|&goal| {
        let mut findings = decision.outcome.findings.iter();
        let (finding, witness) = match goal {
            Goal::Holds(property) => (findings.find(|finding| finding.property == property), None),
            Goal::Forbids(index) => {
                // Each condition that fails has a finding, in order.
                let earlier =
                    decision.conditions[..index].iter().filter(|it| it.verdict == Verdict::Fails).count();
                let own = findings.filter(|finding| finding.property == Property::Condition).nth(earlier);
                (own, decision.conditions[index].witness.as_ref())
            }
        };
        Some(Harm { finding: finding?.clone(), state: witness.map(|execution| execution.state.clone()) })
    });
    let doubt = goals.iter().find_map(|goal| match goal.verdict(decision) {
        Verdict::Holds => None,
        Verdict::Fails => Some("it fails, with no witness".to_owned()),
        Verdict::Unknown(reason) => Some(reason),
    });
    match (harm, doubt) {
        (Some(harm), _) => Need::Needed(edit, Box::new(harm)),
        (None, Some(reason)) => Need::Unknown(edit, reason),
        (None, None) => Need::Spare(edit),
    }
}

/// Takes all the weakenings at once if that is safe. Otherwise it adds one at a time, first those that save most.
fn combine<P: Editable>(program: &P, goals: &[Goal], trials: &[Trial]) -> Vec<Edit<P::Addition>> {
    let spare = trials.iter().filter(|trial| !trial.safe.is_empty());
    let spare = spare.sorted_by_key(|it| (it.aspect, !program.sites()[it.site].is_in_loop)).collect_vec();
    let boldest =
        spare.iter().map(|trial| Edit::Change(trial.site, trial.safe[trial.safe.len() - 1])).collect_vec();
    if boldest.len() < 2 || meets(goals, &program.decide(&boldest)) {
        return boldest;
    }
    let mut edits = boldest[..1].to_vec();
    for trial in &spare[1..] {
        for &change in trial.safe.iter().rev() {
            edits.push(Edit::Change(trial.site, change));
            if meets(goals, &program.decide(&edits)) {
                break;
            }
            edits.pop();
        }
    }
    edits
}
