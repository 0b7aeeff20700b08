//! What `tune` found, for people and as JSON.

use itertools::Itertools;
use serde::Serialize;

use super::text::{self, BAD, BOLD, DOUBTFUL, GOOD, MARGIN, plain, quote};
use crate::check::Subject;
use crate::source::Source;
use crate::tune::{Aspect, Harm, Judgement, Need, Position, Proposal, Repair, Tuning, What};
use crate::verdict::Finding;

/// The most findings that are shown above a repair.
const MAX_FINDINGS: usize = 3;

fn state(tuning: &Tuning, harm: &Harm) -> Option<String> {
    let Subject::Test(test) = &tuning.report.subject else { return None };
    Some(super::state(test, harm.state.as_ref()?))
}

/// The threads and the source line of a position, in brackets, if it has either.
fn whose(position: &Position) -> String {
    let origin = position.source.iter().map(|origin| format!("{}:{}", origin.file, origin.line));
    let parts = position.threads.iter().cloned().chain(origin).join(", ");
    if parts.is_empty() { parts } else { format!(" ({})", plain(&parts)) }
}

/// A line of remarks under a quoted line of the input.
fn remark(text: &str) -> String {
    format!("{MARGIN}       ={MARGIN:#} {text}")
}

fn proposals(source: &Source, proposals: &[Proposal]) -> Vec<String> {
    let of_line = proposals.chunk_by(|a, b| a.position.line == b.position.line).flat_map(|same| {
        let edits = same.iter().map(|it| remark(&format!("{}{}", it.edit, whose(&it.position))));
        [quote(source, same[0].position.line)].into_iter().chain(edits)
    });
    of_line.collect()
}

fn judgement(tuning: &Tuning, Judgement { positions, what, aspect, need }: &Judgement) -> String {
    let subject = match aspect {
        Aspect::Presence => format!("the {what}"),
        Aspect::Count => "its count".to_owned(),
        Aspect::Order => format!("the {what}'s order"),
        Aspect::Scope => format!("the {what}'s scope"),
    };
    let others =
        positions.iter().map(|it| it.line).filter(|&line| line != positions[0].line).unique().join(", ");
    let meets = if others.is_empty() { others } else { format!(", with line {others},") };
    let subject = format!(
        "{subject}{}{meets}",
        if positions.len() == 1 { whose(&positions[0]) } else { String::new() }
    );
    remark(&match need {
        Need::Spare(_) if *aspect == Aspect::Presence => format!("{subject} {GOOD}can go{GOOD:#}"),
        Need::Spare(edit) => format!("{subject} {GOOD}can be weaker{GOOD:#}: {edit}"),
        Need::Unknown(edit, why) => {
            format!("{subject} is {DOUBTFUL}undecided{DOUBTFUL:#}: if you {edit}, {}", plain(why))
        }
        Need::Needed(edit, harm) => {
            let edit =
                if *aspect == Aspect::Presence { "without it".to_owned() } else { format!("if you {edit}") };
            let harm = state(tuning, harm)
                .map_or(harm.finding.message.clone(), |it| format!("the test can end with {it}"));
            format!("{subject} is {BOLD}needed{BOLD:#}: {edit}, {}", plain(&harm))
        }
    })
}

/// The report for people.
pub fn text(source: &Source, tuning: &Tuning) -> String {
    let mut report = tuning.report.clone();
    let findings = &mut report.decision.outcome.findings;
    let hidden = findings.drain(MAX_FINDINGS.min(findings.len())..).count();
    report
        .decision
        .outcome
        .notes
        .extend((hidden > 0).then(|| format!("`fenceline check` lists {hidden} more findings")));
    let mut lines = vec![text::report(source, &report)];
    let mut section = |heading: String, body: Vec<String>| {
        lines.push(format!("  {heading}\n{}", body.iter().map(|line| format!("{line}\n")).join("")))
    };
    if !tuning.keeps.is_empty() {
        let of_line =
            tuning.judgements.chunk_by(|a, b| a.positions[0].line == b.positions[0].line).flat_map(|same| {
                [quote(source, same[0].positions[0].line)]
                    .into_iter()
                    .chain(same.iter().map(|it| judgement(tuning, it)))
            });
        let keeps = plain(&tuning.keeps.join("; "));
        section(format!("{BOLD}each by itself{BOLD:#}, keeping: {keeps}"), of_line.collect());
        match (&tuning.together[..], tuning.judgements.is_empty()) {
            (_, true) => section("there is no synchronisation to weaken".to_owned(), Vec::new()),
            ([], _) => section("nothing was found that can go".to_owned(), Vec::new()),
            (together, _) => section(format!("{GOOD}safe together{GOOD:#}"), proposals(source, together)),
        }
    }
    if let Some(Repair { achieves, edits }) = &tuning.repair {
        section(
            format!("{GOOD}repair{GOOD:#}, checked to give: {}", plain(&achieves.join("; "))),
            proposals(source, edits),
        );
    }
    if !tuning.unmended.is_empty() {
        section(
            format!(
                "{BAD}no repair{BAD:#} by synchronisation was found for: {}",
                plain(&tuning.unmended.join("; "))
            ),
            Vec::new(),
        );
    }
    lines.join("\n")
}

#[derive(Serialize)]
struct Judged<'a> {
    #[serde(flatten)]
    position: &'a Position,
    what: What,
    aspect: Aspect,
    needed: Option<bool>,
    edit: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    witness: Option<&'a Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
}

#[derive(Serialize)]
struct Tuned<'a, C> {
    #[serde(flatten)]
    checked: C,
    keeps: &'a [String],
    sites: Vec<Judged<'a>>,
    together: &'a [Proposal],
    repair: &'a Option<Repair>,
    unmended: &'a [String],
}

/// The line of `check`, with what tuning adds.
pub fn json(file: &str, tuning: &Tuning) -> String {
    let sites = tuning.judgements.iter().flat_map(|Judgement { positions, what, aspect, need }| {
        let (needed, edit, harm, reason) = match need {
            Need::Needed(edit, harm) => (Some(true), edit, Some(&**harm), None),
            Need::Spare(edit) => (Some(false), edit, None, None),
            Need::Unknown(edit, reason) => (None, edit, None, Some(reason.as_str())),
        };
        positions.iter().map(move |position| {
            let (witness, state) =
                (harm.map(|harm| &harm.finding), harm.and_then(|harm| state(tuning, harm)));
            Judged { position, what: *what, aspect: *aspect, needed, edit, witness, state, reason }
        })
    });
    super::json::line(&Tuned {
        checked: super::json::checked(file, &tuning.report),
        keeps: &tuning.keeps,
        sites: sites.sorted_by_key(|site| site.position.line).collect(),
        together: &tuning.together,
        repair: &tuning.repair,
        unmended: &tuning.unmended,
    })
}
