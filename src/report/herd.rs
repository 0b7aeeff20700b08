//! herd7's block for a test. Its counts are of final states, not of executions.

use itertools::Itertools;

use crate::decide::Decision;
use crate::litmus::{Quantifier, Test};
use crate::verdict::{Property, Verdict};

/// The block for a test whose states were listed. It speaks of the test's first condition.
pub fn block(test: &Test, decision: &Decision) -> String {
    let condition = test.conditions.first();
    let quantifier = condition.map_or(Quantifier::Forall, |condition| condition.quantifier);
    let (kind, keyword) = match quantifier {
        Quantifier::Exists => ("Allowed", "exists"),
        Quantifier::NotExists => ("Forbidden", "~exists"),
        Quantifier::Forall => ("Required", "forall"),
    };
    let (name, mut lines) = (&test.name, vec![format!("Test {} {kind}", test.name)]);
    let states = match &decision.states {
        Some(Ok(states)) => states,
        Some(Err(stop)) => return format!("{}\nUnknown: {stop}\n\n", lines[0]),
        None => return format!("{}\nUnknown: the final states were not asked for\n\n", lines[0]),
    };
    let satisfying = states
        .iter()
        .filter(|state| condition.is_none_or(|condition| condition.formula.evaluate(state) != 0))
        .count();
    let others = states.len() - satisfying;
    let (positive, negative) =
        if quantifier == Quantifier::NotExists { (others, satisfying) } else { (satisfying, others) };
    let holds = if quantifier == Quantifier::Exists { positive > 0 } else { negative == 0 };

    lines.push(format!("States {}", states.len()));
    lines.extend(states.iter().map(|state| super::state(test, state)).sorted());
    let is_undefined = decision.flags.iter().any(|flag| flag == "*undef*");
    lines.push(
        if is_undefined {
            "Undef"
        } else if holds {
            "Ok"
        } else {
            "No"
        }
        .to_owned(),
    );
    lines.push(format!("Witnesses\nPositive: {positive} Negative: {negative}"));
    lines.extend(decision.flags.iter().map(|flag| format!("Flag {flag}")));
    if let Some(Verdict::Unknown(reason)) = decision.outcome.results.get(&Property::Race) {
        lines.push(format!("Unknown: race: {reason}"));
    }
    lines.push(format!("Condition {keyword} ({})", condition.map_or("true", |condition| &condition.text)));
    let frequency = if satisfying == 0 {
        "Never"
    } else if others == 0 {
        "Always"
    } else {
        "Sometimes"
    };
    lines.push(format!("Observation {name} {frequency} {satisfying} {others}\n\n"));
    lines.join("\n")
}
