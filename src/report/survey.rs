//! The results of `mapping` and `compare`.

use itertools::Itertools;
use serde_json::{Value, json};

use super::json::{SCHEMA, line};
use super::text::{BAD, BOLD, DOUBTFUL, GOOD, MARGIN, plain};
use crate::litmus::{Test, native};
use crate::mapping::{Counterexample, Extent, Fault, Row, Survey};

/// What was searched.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// A table's name, its rows, and whether only race-free programs count.
    Mapping(&'a str, &'a [Row], bool),
    /// Two models. `one_way` says that only what the second has and the first lacks was looked for.
    Comparison {
        /// Whether only one direction was searched.
        one_way: bool,
        /// What was looked for.
        faults: &'a [Fault],
    },
}

/// The result of a search over two models.
pub struct Surveyed<'a> {
    /// What was searched.
    pub subject: Subject<'a>,
    /// The names of the two models.
    pub models: [&'a str; 2],
    /// Limits on the search, beyond its extent.
    pub notes: Vec<String>,
    /// The search; absent if the models are equal outright.
    pub survey: Option<&'a Survey>,
}

fn extent(extent: &Extent) -> String {
    match extent {
        Extent::UpTo(1) => "of 1 event".to_owned(),
        Extent::UpTo(bound) => format!("of up to {bound} events"),
        Extent::Shapes(shapes) => {
            format!("of the shape {}", shapes.iter().map(|it| format!("`{it}`")).join(" or "))
        }
    }
}

fn listing(test: &Test) -> String {
    let text = native::print(test);
    text.lines().map(|line| format!("    {}", plain(line)).trim_end().to_owned()).join("\n")
}

impl Surveyed<'_> {
    fn verdict(&self) -> &'static str {
        match (self.survey.map(|survey| &survey.result), self.subject) {
            (None, _) => "equal",
            (Some(Err(_)), _) => "unknown",
            (Some(Ok(None)), Subject::Mapping(..)) => "sound",
            (Some(Ok(Some(_))), Subject::Mapping(..)) => "unsound",
            (Some(Ok(None)), _) => "not-separated",
            (Some(Ok(Some(_))), _) => "separated",
        }
    }

    fn program(&self) -> &'static str {
        if let Subject::Mapping(.., true) = self.subject { "race-free program" } else { "program" }
    }

    /// The rows that a counterexample uses.
    fn rows(&self, found: &Counterexample) -> Vec<&Row> {
        let Subject::Mapping(_, rows, _) = self.subject else { return Vec::new() };
        found.rows.iter().sorted().dedup().map(|&row| &rows[row]).collect()
    }

    /// What no program of the extent does.
    fn absence(&self, programs: &str) -> String {
        let [first, second] = self.models.map(plain);
        match self.subject {
            Subject::Mapping(..) => format!("no {} {programs} gains an outcome", self.program()),
            Subject::Comparison { one_way, faults } => {
                let what =
                    faults.iter().map(|fault| if *fault == Fault::Race { "a race" } else { "an outcome" });
                let (has, lacks) = if one_way { (&*second, &*first) } else { ("one", "the other") };
                format!(
                    "no test {programs} has {} under {has} that it lacks under {lacks}",
                    { what }.join(" or ")
                )
            }
        }
    }

    /// For people.
    pub fn text(&self) -> String {
        let ([first, second], verdict) = (self.models.map(plain), self.verdict());
        let mut lines = vec![match self.subject {
            Subject::Mapping(name, ..) => format!("{BOLD}{}{BOLD:#}: {first} to {second}", plain(name)),
            Subject::Comparison { .. } => format!("{BOLD}{first}{BOLD:#} and {BOLD}{second}{BOLD:#}"),
        }];
        let Some(survey) = self.survey else {
            let why = "the rewrite rules turn the axioms and races of each into those of the other";
            return format!("{}\n  {GOOD}{verdict}{GOOD:#} on tests of any size: {why}\n", lines[0]);
        };
        match &survey.result {
            Ok(None) => {
                lines.push(format!("  {GOOD}{verdict}{GOOD:#}: {}", self.absence(&extent(&survey.extent))))
            }
            Err(stop) => {
                lines.push(format!("  {DOUBTFUL}{verdict}{DOUBTFUL:#} ({})", plain(&stop.to_string())))
            }
            Ok(Some(found)) => lines.extend(self.finding(found)),
        }
        if survey.cleared > 0 && !matches!(survey.result, Ok(None)) {
            lines.insert(2, format!("  {}", self.absence(&extent(&Extent::UpTo(survey.cleared)))));
        }
        let notes = self.notes.iter().map(|note| format!("  {BOLD}note{BOLD:#}: {}", plain(note)));
        let at = 2 + usize::from(lines.len() > 2 && survey.cleared > 0);
        lines.splice(at..at, notes);
        lines.join("\n") + "\n"
    }

    fn finding(&self, found: &Counterexample) -> Vec<String> {
        let [source, target] = [&found.source, &found.target].map(|test| plain(&test.model));
        let size = format!("{} events ({})", found.shape.events(), found.shape);
        let what = match (self.subject, found.fault) {
            (Subject::Mapping(..), _) => format!("a {} of {size} gains an outcome", self.program()),
            (_, Fault::Outcome) => {
                format!("a test of {size} has an outcome that {target} allows and {source} forbids")
            }
            (_, Fault::Race) => {
                format!("a test of {size} is racy under {target} and race-free under {source}")
            }
        };
        let mut lines = vec![format!("  {BAD}{}{BAD:#}: {what}", self.verdict()), String::new()];
        if let Subject::Mapping(..) = self.subject {
            // A row of the table that this one extends has no line.
            let number = |row: &Row| if row.line == 0 { String::new() } else { row.line.to_string() };
            lines.extend(
                self.rows(found).iter().map(|row| format!("{MARGIN}{:>6} |{MARGIN:#} {row}", number(row))),
            );
            lines.extend([String::new(), listing(&found.source), String::new()]);
        }
        lines.push(listing(&found.target));
        lines
    }

    /// One line of JSON.
    pub fn json(&self) -> String {
        let mut object =
            json!({ "schema": SCHEMA, "verdict": self.verdict(), "findings": [], "notes": self.notes });
        match self.subject {
            Subject::Mapping(name, ..) => {
                [object["table"], object["source"], object["target"]] =
                    [name, self.models[0], self.models[1]].map(Value::from)
            }
            Subject::Comparison { .. } => object["models"] = json!(self.models),
        }
        let Some(survey) = self.survey else { return line(&object) };
        match &survey.extent {
            Extent::UpTo(bound) => {
                (object["bound"], object["cleared"]) = (json!(bound), json!(survey.cleared))
            }
            Extent::Shapes(shapes) => object["shapes"] = shapes.iter().map(ToString::to_string).collect(),
        }
        match &survey.result {
            Ok(None) => {}
            Err(stop) => object["reason"] = stop.to_string().into(),
            Ok(Some(found)) => {
                let rows = self
                    .rows(found)
                    .into_iter()
                    .map(|row| json!({ "line": row.line, "row": row.to_string() }));
                object["findings"] = json!([{
                    "fault": found.fault,
                    "events": found.shape.events(),
                    "shape": found.shape.to_string(),
                    "rows": rows.collect_vec(),
                    "source": { "model": found.source.model, "test": native::print(&found.source) },
                    "target": { "model": found.target.model, "test": native::print(&found.target) },
                }]);
            }
        }
        line(&object)
    }
}
