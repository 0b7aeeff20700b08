//! A file of accepted findings.
//!
//! A finding is known by its class and by the text of its instructions, less the names and numbers that a
//! compiler hands out, so it stays accepted when lines move. Findings that look alike are counted: one more
//! than the file accepts is new.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::source::{InputError, Source};
use crate::verdict::{Finding, Site};

/// The version of the file's layout.
pub const SCHEMA: u32 = 1;

/// What identifies a finding within one input.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Signature {
    /// The finding's class.
    pub class: String,
    /// Its instructions, sorted; or its message, if it has none.
    pub sites: Vec<String>,
}

impl Signature {
    /// The signature of a finding in `source`.
    pub fn of(source: &Source, finding: &Finding) -> Self {
        let describe = |site: &Site| {
            let object = site.object.as_ref().map(|object| format!(" of {object}")).unwrap_or_default();
            format!("{}{object}: {}", site.action, without_numbering(source.line(site.line)))
        };
        let mut sites = finding.accesses.iter().map(describe).sorted().dedup().collect_vec();
        if sites.is_empty() {
            sites.push(finding.message.clone());
        }
        Self { class: finding.class.clone(), sites }
    }
}

/// A line with single blanks, and with `%r12`, `!34` and `#5` cut down to their first character.
fn without_numbering(line: &str) -> String {
    let (mut text, mut skips): (String, fn(char) -> bool) = (String::new(), |_| false);
    for c in line.split_whitespace().join(" ").chars() {
        if skips(c) {
            continue;
        }
        text.push(c);
        skips = match c {
            '%' => |c| c.is_ascii_alphanumeric() || "_.".contains(c),
            '!' | '#' => |c| c.is_ascii_digit(),
            _ => |_| false,
        };
    }
    text
}

/// How many findings of each signature one input has, or may have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally(BTreeMap<Signature, usize>);

impl Tally {
    /// Counts a finding, and returns how many of its signature there now are.
    pub fn add(&mut self, signature: Signature) -> usize {
        let count = self.0.entry(signature).or_default();
        *count += 1;
        *count
    }

    /// The number of findings with this signature.
    pub fn count(&self, signature: &Signature) -> usize {
        self.0.get(signature).copied().unwrap_or(0)
    }

    /// Raises each count to the other's, where that is higher.
    pub fn include(&mut self, other: Self) {
        for (signature, count) in other.0 {
            self.0.entry(signature).and_modify(|own| *own = count.max(*own)).or_insert(count);
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Entry {
    file: String,
    #[serde(flatten)]
    signature: Signature,
    count: usize,
}

#[derive(Serialize, Deserialize)]
struct Stored<Entries> {
    schema: u32,
    accepted: Entries,
}

/// The findings that are accepted, by input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Baseline(pub BTreeMap<String, Tally>);

impl Baseline {
    /// Reads a baseline file.
    pub fn parse(source: &Source) -> Result<Self, InputError> {
        let explain = |error: serde_json::Error| {
            InputError::whole(source.name(), format!("this is no baseline: {error}"))
        };
        let Stored::<serde::de::IgnoredAny> { schema, .. } =
            serde_json::from_str(source.text()).map_err(explain)?;
        if schema != SCHEMA {
            let message = format!("the baseline has schema {schema}, and this version reads {SCHEMA}");
            return Err(InputError::whole(source.name(), message));
        }
        let stored: Stored<Vec<Entry>> = serde_json::from_str(source.text()).map_err(explain)?;
        let mut baseline = Self::default();
        for Entry { file, signature, count } in stored.accepted {
            baseline.0.entry(file).or_default().include(Tally([(signature, count)].into()));
        }
        Ok(baseline)
    }

    /// The file's text, in an order that keeps its diffs small.
    pub fn text(&self) -> String {
        let entries = self.0.iter().flat_map(|(file, tally)| {
            tally.0.iter().map(|(signature, &count)| Entry {
                file: file.clone(),
                signature: signature.clone(),
                count,
            })
        });
        let stored = Stored { schema: SCHEMA, accepted: entries.collect_vec() };
        serde_json::to_string_pretty(&stored).expect("all keys are strings") + "\n"
    }
}
