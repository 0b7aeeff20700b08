//! Reports for people. They carry ANSI styles, which the output stream strips where they are unwanted.

use std::fmt::Write;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use anstyle::{AnsiColor, Style};
use itertools::Itertools;

use crate::check::{Report, Subject};
use crate::litmus::{Quantifier, Test};
use crate::source::{InputError, Source};
use crate::verdict::{Finding, Property, Site, Verdict};

/// The most characters of an input's line that are quoted.
const MAX_QUOTE: usize = 140;

/// The style of a heading.
pub const BOLD: Style = Style::new().bold();
/// The style of good news.
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
/// The style of a fault.
pub const BAD: Style = AnsiColor::Red.on_default().bold();
/// The style of a warning or an unknown.
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
/// The style of line numbers.
pub const MARGIN: Style = AnsiColor::Blue.on_default();

/// Text that came from an input, with nothing in it that a terminal would obey.
pub fn plain(text: &str) -> String {
    text.chars()
        .map(|c| {
            if c == '\t' {
                ' '
            } else if c.is_control() {
                char::REPLACEMENT_CHARACTER
            } else {
                c
            }
        })
        .collect()
}

/// The start of some text from an input, on one line.
fn excerpt(text: &str) -> String {
    let text = text.split_whitespace().join(" ");
    let ellipsis = if text.chars().count() > MAX_QUOTE { " ..." } else { "" };
    plain(&text.chars().take(MAX_QUOTE).collect::<String>()) + ellipsis
}

/// A line of an input, after its number.
pub fn quote(source: &Source, line: u32) -> String {
    format!("{MARGIN}{line:>6} |{MARGIN:#} {}", excerpt(source.line(line)))
}

/// The verdicts on a test or module, and its findings.
pub fn report(source: &Source, report: &Report) -> String {
    let outcome = report.outcome();
    let test = if let Subject::Test(test) = &report.subject { Some(test) } else { None };
    let name = test.map(|test| format!("test {}, ", plain(&test.name))).unwrap_or_default();
    let mut lines =
        vec![format!("{BOLD}{}{BOLD:#}: {name}model {}", plain(source.name()), plain(&report.model.name))];
    for (&property, verdict) in &outcome.results {
        let is_fault =
            outcome.findings.iter().any(|finding| finding.property == property && report.is_fault(finding));
        let (style, reason) = match verdict {
            Verdict::Unknown(reason) => (DOUBTFUL, format!(" ({})", plain(reason))),
            _ if is_fault => (BAD, String::new()),
            Verdict::Holds => (GOOD, String::new()),
            Verdict::Fails => (BOLD, String::new()),
        };
        lines.push(format!("  {property}: {style}{}{style:#}{reason}", verdict.word(property)));
        if let (Property::Condition, Some(test)) = (property, test) {
            lines.extend(conditions(test, report));
        }
    }
    match test.zip(report.decision.states.as_ref()) {
        Some((test, Ok(states))) => {
            lines.push(format!("  final states: {}", states.len()));
            lines.extend(
                states.iter().map(|state| format!("    {}", plain(&super::state(test, state)))).sorted(),
            );
        }
        Some((_, Err(stop))) => lines.push(format!("  final states: {DOUBTFUL}unknown{DOUBTFUL:#} ({stop})")),
        None => {}
    }
    lines.extend(
        outcome
            .findings
            .iter()
            .map(|found| finding(source, found, if report.is_fault(found) { BAD } else { BOLD })),
    );
    let remarks = [
        (DOUBTFUL, "warning", &outcome.warnings),
        (BOLD, "note", &outcome.notes),
        (BOLD, "assumed", &outcome.assumptions),
    ];
    for (style, label, texts) in remarks {
        lines.extend(texts.iter().map(|text| format!("  {style}{label}{style:#}: {}", plain(text))));
    }
    lines.join("\n") + "\n"
}

/// The faults and warnings of a report, one on each line, for formats that have no place for them.
pub fn problems(source: &Source, report: &Report) -> String {
    let faults = report.outcome().findings.iter().filter(|finding| report.is_fault(finding));
    let faults = faults.map(|finding| (BAD, finding.class.as_str(), &finding.message));
    let warnings = report.outcome().warnings.iter().map(|warning| (DOUBTFUL, "warning", warning));
    let line = |(style, label, text): (Style, &str, &String)| {
        format!("{style}{label}{style:#}: {}: {}\n", plain(source.name()), plain(text))
    };
    faults.chain(warnings).map(line).collect()
}

fn conditions<'a>(test: &'a Test, report: &'a Report) -> impl Iterator<Item = String> + 'a {
    test.conditions.iter().zip(&report.decision.conditions).map(|(condition, answer)| {
        let word = match (condition.quantifier, &answer.verdict) {
            (_, Verdict::Unknown(_)) => "unknown",
            (Quantifier::Exists, Verdict::Holds) | (Quantifier::NotExists, Verdict::Fails) => "allowed",
            (Quantifier::Exists | Quantifier::NotExists, _) => "forbidden",
            (Quantifier::Forall, Verdict::Holds) => "always true",
            (Quantifier::Forall, Verdict::Fails) => "not always true",
        };
        let witness = answer
            .witness
            .as_ref()
            .map(|execution| format!("  (witness: {})", super::state(test, &execution.state)));
        plain(&format!("    {word}: {}{}", excerpt(&condition.text), witness.unwrap_or_default()))
    })
}

/// One finding, with the lines that it is about.
pub fn finding(source: &Source, finding: &Finding, style: Style) -> String {
    let mut lines = vec![format!("  {style}{}{style:#}: {}", finding.class, plain(&finding.message))];
    for (line, sites) in &finding.accesses.iter().chunk_by(|site| site.line) {
        lines.extend((line > 0).then(|| quote(source, line)));
        lines.extend(
            sites
                .filter(|site| !site.thread.is_empty())
                .map(|site| format!("{MARGIN}       ={MARGIN:#} {}", plain(&role(site)))),
        );
    }
    if !finding.arguments.is_empty() {
        let arguments = finding.arguments.iter().map(|(name, value)| format!("{name} = {value}")).join(", ");
        lines.push(format!("    when {}", plain(&arguments)));
    }
    lines.extend((finding.instances > 1).then(|| format!("    met {} times", finding.instances)));
    lines.extend(finding.help.iter().map(|help| format!("    {BOLD}help{BOLD:#}: {}", plain(help))));
    lines.join("\n")
}

/// What an instruction does in a finding, to what, and in which thread.
pub fn role(site: &Site) -> String {
    let mut text = site.action.clone();
    if let Some(object) = &site.object {
        let bytes = site.bytes.as_ref().map(|bytes| format!(" (bytes {}..{})", bytes.start, bytes.end));
        _ = write!(text, " of {object}{}", bytes.unwrap_or_default());
    }
    _ = write!(text, " by {}", site.thread);
    if let Some(origin) = &site.source {
        _ = write!(text, ", from {}:{}", origin.file, origin.line);
    }
    text
}

/// An error, with the place that it points at.
pub fn error(error: &InputError) -> String {
    let report = match &error.place {
        None => Group::with_title(Level::ERROR.primary_title(error.to_string())),
        Some(place) => {
            let snippet = Snippet::source(&place.text).line_start(place.line as usize).path(&error.file);
            Level::ERROR
                .primary_title(&error.message)
                .element(snippet.annotation(AnnotationKind::Primary.span(place.span.clone())))
        }
    };
    Renderer::styled().render(&[report]) + "\n"
}
