//! SARIF 2.1.0, the format that code-scanning services and editors read.

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::baseline::Signature;
use super::text::role;
use crate::source::{InputError, Source};
use crate::verdict::{Finding, Outcome, Verdict};

/// What is escaped in a path.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// What a finding amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// A fault.
    Fault,
    /// A fault that the baseline accepts.
    Accepted,
    /// Only an answer, such as a race in a litmus test that expects none or one.
    Answer,
}

/// The results of a run, or of a part of one.
#[derive(Clone, Debug, Default)]
pub struct Log {
    results: Vec<Value>,
    failures: Vec<Value>,
}

/// A place in a file; line 0 stands for the file as a whole, and column 0 for the line.
fn place(file: &str, line: u32, column: u32) -> Value {
    let path = file.replace(std::path::MAIN_SEPARATOR, "/");
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(path.trim_start_matches("./"), RESERVED));
    let mut region = json!({"startLine": line.max(1)});
    if column > 0 {
        region["startColumn"] = column.into();
    }
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}})
}

/// A message in which nothing reads as a link or a placeholder.
fn message(text: &str) -> Value {
    let escaped = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({"text": escaped.replace('{', "{{").replace('}', "}}")})
}

impl Log {
    /// Adds a finding. `occurrence` counts, from 1, the findings in this input that have its signature.
    pub fn finding(&mut self, source: &Source, finding: &Finding, standing: Standing, occurrence: usize) {
        // A position in the program's own source comes before the one in the compiler's output.
        let places = finding.accesses.iter().flat_map(|site| {
            let origin = site.source.iter().map(|origin| place(&origin.file, origin.line, origin.column));
            origin.chain([place(source.name(), site.line, 0)]).map(move |place| (site, place))
        });
        let related = places.enumerate().map(|(id, (site, mut place))| {
            place["id"] = id.into();
            place["message"] =
                message(&if site.thread.is_empty() { site.action.clone() } else { role(site) });
            place
        });
        let related = related.collect_vec();
        let first = related.first().cloned().unwrap_or_else(|| place(source.name(), 0, 0));
        let Signature { class, sites } = Signature::of(source, finding);
        let text = [&finding.message].into_iter().chain(&finding.help).join("\nhelp: ");
        let mut result = json!({
            "ruleId": class,
            "level": if standing == Standing::Answer { "note" } else { "error" },
            "message": message(&text),
            "locations": [{"physicalLocation": first["physicalLocation"]}],
            "relatedLocations": related,
            "occurrenceCount": finding.instances.max(1),
            "partialFingerprints": {"instructions/v1": format!("{} #{occurrence}", sites.join(" | "))},
            "properties": {"property": finding.property, "arguments": finding.arguments},
        });
        if standing == Standing::Accepted {
            result["suppressions"] =
                json!([{"kind": "external", "justification": "accepted in the baseline"}]);
        }
        self.results.push(result);
    }

    /// Adds a warning about an input as a whole.
    pub fn warning(&mut self, source: &Source, rule: &str, text: &str) {
        let locations = [place(source.name(), 0, 0)];
        self.results.push(
            json!({"ruleId": rule, "level": "warning", "message": message(text), "locations": locations}),
        );
    }

    /// Adds an outcome's warnings and undecided properties, so that silence means that all is well.
    pub fn doubts(&mut self, source: &Source, outcome: &Outcome) {
        for (property, verdict) in &outcome.results {
            if let Verdict::Unknown(reason) = verdict {
                self.warning(source, "unknown", &format!("{property} is not decided: {reason}"));
            }
        }
        outcome.warnings.iter().for_each(|warning| self.warning(source, "suspect-input", warning));
    }

    /// Adds an input that cannot be read.
    pub fn error(&mut self, error: &InputError) {
        let (line, column) = error.place.as_ref().map_or((0, 0), |place| (place.line, place.column));
        let locations = [place(&error.file, line, column)];
        self.failures
            .push(json!({"level": "error", "message": message(&error.message), "locations": locations}));
    }

    /// Adds the results of a later part of the run.
    pub fn append(&mut self, mut other: Self) {
        self.results.append(&mut other.results);
        self.failures.append(&mut other.failures);
    }

    /// The whole document.
    pub fn text(&self) -> String {
        let rules = self.results.iter().filter_map(|result| result["ruleId"].as_str()).sorted().dedup();
        let rules = rules.map(|id| json!({"id": id, "shortDescription": message(&id.replace('-', " "))}));
        let document = json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {"name": "fenceline", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect_vec()}},
                "invocations": [{"executionSuccessful": self.failures.is_empty(), "toolExecutionNotifications": self.failures}],
                "columnKind": "unicodeCodePoints",
                "results": self.results,
            }],
        });
        format!("{document:#}\n")
    }
}
