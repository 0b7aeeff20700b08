//! The RUN lines and directives of a FileCheck test.

use itertools::Itertools;
use pest::Parser;
use rustc_hash::FxHashMap;

use crate::source::Source;

#[derive(pest_derive::Parser)]
#[grammar = "../grammar/filecheck.pest"]
struct Grammar;

/// What stands in a pattern's text for a regular expression that has no name.
pub const WILDCARD: char = '\u{fffc}';

/// The most repeats that `-COUNT-n` is followed for.
const MAX_COUNT: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Next,
    Same,
    Label,
    /// It can match in any order with its neighbours.
    Dag,
}

#[derive(Clone, Debug)]
pub struct Directive<'a> {
    pub prefix: &'a str,
    pub kind: Kind,
    pub pattern: &'a str,
    pub line: u32,
}

/// The commands, and the directives that expect some text.
pub fn parse(source: &Source) -> (Vec<String>, Vec<Directive<'_>>) {
    let (mut commands, mut directives) = (Vec::<String>::new(), Vec::new());
    for (line, text) in (1..).zip(source.text().lines()).filter(|(_, text)| text.contains(':')) {
        let Ok(parsed) = Grammar::parse(Rule::line, text) else { continue };
        let parsed = parsed.flatten().collect_vec();
        let part = |rule| parsed.iter().find(|pair| pair.as_rule() == rule).map(|pair| pair.as_str());
        let pattern = part(Rule::rest).unwrap_or_default().trim_end_matches("*/").trim();
        let Some(prefix) = part(Rule::prefix) else {
            let earlier = commands.pop_if(|command| command.ends_with('\\')).unwrap_or_default();
            commands.push(format!("{} {pattern}", earlier.trim_end_matches('\\')));
            continue;
        };
        let (kind, count) = match part(Rule::kind) {
            None => (Kind::Plain, 1),
            Some("NEXT") => (Kind::Next, 1),
            Some("SAME") => (Kind::Same, 1),
            Some("LABEL") => (Kind::Label, 1),
            Some("DAG") => (Kind::Dag, 1),
            Some(other) => {
                (Kind::Plain, other.strip_prefix("COUNT-").and_then(|count| count.parse().ok()).unwrap_or(0))
            }
        };
        directives
            .extend(std::iter::repeat_n(Directive { prefix, kind, pattern, line }, count.min(MAX_COUNT)));
    }
    (commands, directives)
}

/// Turns patterns into text that they match, with each variable under its own name.
#[derive(Default)]
pub struct Variables<'a>(FxHashMap<&'a str, String>);

impl<'a> Variables<'a> {
    pub fn instantiate(&mut self, pattern: &'a str) -> String {
        let pieces =
            Grammar::parse(Rule::pattern, pattern).into_iter().flatten().flat_map(|whole| whole.into_inner());
        let mut text = String::new();
        for piece in pieces {
            let parts = piece.clone().into_inner().map(|part| part.as_str()).collect_vec();
            match (piece.as_rule(), &parts[..]) {
                (Rule::wildcard, _) if piece.as_str() == "{{$}}" || piece.as_str() == "{{^}}" => {}
                (Rule::wildcard, _) => text.push(WILDCARD),
                (Rule::variable, &[name, expression]) => {
                    let value = match expression.chars().next() {
                        Some('0'..='9' | '[')
                            if expression.contains("0-9") && !expression.contains("a-z") =>
                        {
                            self.0.len().to_string()
                        }
                        Some('!') => format!("!{}", self.0.len()),
                        Some(sigil @ ('%' | '@')) => format!("{sigil}{name}"),
                        _ if expression.ends_with(':') => format!("{name}:"),
                        _ => name.to_owned(),
                    };
                    text += &value;
                    self.0.insert(name, value);
                }
                (Rule::variable, &[name]) => text += self.0.get(name).map_or(name, String::as_str),
                _ => text += &piece.as_str().replace(char::is_whitespace, " "),
            }
        }
        text
    }
}
