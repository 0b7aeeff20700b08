//! One line of JSON for each result.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::check::{Report, Subject};
use crate::source::InputError;
use crate::verdict::{Finding, Property, Verdict};

/// The version of the lines' layout.
pub const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct Checked<'a> {
    schema: u32,
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    test: Option<&'a str>,
    model: &'a str,
    results: BTreeMap<Property, &'static str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    reasons: BTreeMap<Property, &'a str>,
    findings: &'a [Finding],
    assumptions: &'a [String],
    notes: &'a [String],
    warnings: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    states: Option<Vec<String>>,
}

#[derive(Serialize)]
struct Failed<'a> {
    schema: u32,
    file: &'a str,
    error: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<u32>,
}

/// A value as one line.
pub fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("all keys are strings") + "\n"
}

/// The line of a test or module that was checked.
pub fn report(file: &str, report: &Report) -> String {
    line(&checked(file, report))
}

pub(super) fn checked<'a>(file: &'a str, report: &'a Report) -> impl Serialize {
    let outcome = report.outcome();
    let test = if let Subject::Test(test) = &report.subject { Some(test) } else { None };
    let reasons = outcome.results.iter().filter_map(|(&property, verdict)| match verdict {
        Verdict::Unknown(reason) => Some((property, reason.as_str())),
        _ => None,
    });
    let states = test.zip(report.decision.states.as_ref().and_then(|states| states.as_ref().ok()));
    Checked {
        schema: SCHEMA,
        file,
        test: test.map(|test| test.name.as_str()),
        model: &report.model.name,
        results: outcome
            .results
            .iter()
            .map(|(&property, verdict)| (property, verdict.word(property)))
            .collect(),
        reasons: reasons.collect(),
        findings: &outcome.findings,
        assumptions: &outcome.assumptions,
        notes: &outcome.notes,
        warnings: &outcome.warnings,
        states: states.map(|(test, states)| states.iter().map(|state| super::state(test, state)).collect()),
    }
}

/// The line of an explanation.
pub fn story(story: &super::story::Story) -> String {
    #[derive(Serialize)]
    struct Versioned<T> {
        schema: u32,
        #[serde(flatten)]
        content: T,
    }
    line(&Versioned { schema: SCHEMA, content: story })
}

/// The line of an input that cannot be read.
pub fn error(error: &InputError) -> String {
    let place = error.place.as_deref();
    let (line, column) = (place.map(|place| place.line), place.map(|place| place.column));
    self::line(&Failed { schema: SCHEMA, file: &error.file, error: error.to_string(), line, column })
}
