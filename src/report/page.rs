//! Stories as HTML. The templates escape all text that comes from an input.
//!
//! Elements that speak of one thing share a `data-line`, `data-event` or `data-relation`, by which the
//! page's script lights them up together.

use std::collections::BTreeSet;

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::picture::svg::{self, Setting};
use super::picture::{Graph, Role, timeline};
use super::story::{Block, Rule, Step, Story};
use crate::decide::State;
use crate::limits::Stop;
use crate::litmus::{Quantifier, Test};
use crate::source::{InputError, Source};

/// The style sheet of pages, beside that of pictures.
pub const STYLE: &str = include_str!("../../web/page.css");
/// The script that links a page's parts and switches its relations.
pub const SCRIPT: &str = include_str!("../../web/page.js");

/// Of a longer input, only the lines around those that the story cites are listed.
const MAX_LISTED: usize = 200;
const MAX_STATES: usize = 64;
const CONTEXT: u32 = 2;
const MAX_LINE_CHARS: usize = 400;

/// One page that needs no other file, for the stories of one input.
pub fn page(source: &Source, stories: &[Story]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
                title { (source.name()) " - fenceline" }
                style { (PreEscaped(svg::STYLE)) (PreEscaped(STYLE)) }
            }
            body {
                header { strong { "fenceline" } span { (source.name()) } }
                div.columns {
                    aside {
                        (listing(source, stories))
                        @for story in stories.iter().unique_by(|story| &story.model) { (rules(story)) }
                    }
                    main { @for story in stories { (self::story(story, html! {})) } }
                }
                script type="module" { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string() + "\n"
}

fn listing(source: &Source, stories: &[Story]) -> Markup {
    let cited = stories.iter().flat_map(Story::blocks).flat_map(|block| match block {
        Block::Events(rows) => rows.iter().map(|row| row.line).collect(),
        Block::Remarks(remarks) => remarks.iter().map(|remark| remark.line).collect(),
        Block::Timeline(stages) => {
            stages.moments.iter().map(|moment| moment.lines[0]).filter(|&line| line > 0).collect()
        }
        _ => Vec::new(),
    });
    let count = source.text().lines().count();
    let lines = match count <= MAX_LISTED {
        true => (1..=count as u32).collect_vec(),
        false => cited
            .flat_map(|line| line.saturating_sub(CONTEXT).max(1)..=(line + CONTEXT).min(count as u32))
            .sorted()
            .dedup()
            .collect(),
    };
    html! {
        h2 { "Input" }
        div.listing {
            @for (index, &line) in lines.iter().enumerate() {
                div.after-gap[index > 0 && lines[index - 1] + 1 < line] data-line=(line) {
                    span.number { (line) }
                    code { (source.line(line).chars().take(MAX_LINE_CHARS).collect::<String>()) }
                }
            }
        }
    }
}

fn rules(story: &Story) -> Markup {
    html! {
        h2 { "Model " (story.model) }
        div.rules { @for rule in story.rules.iter().filter(|rule| rule.is_check) { (self::rule(rule)) } }
        details open {
            summary { "Definitions" }
            div.rules { @for rule in story.rules.iter().filter(|rule| !rule.is_check) { (self::rule(rule)) } }
        }
    }
}

fn rule(rule: &Rule) -> Markup {
    html! {
        div.statement data-relation=(rule.name) title=[rule.line.map(|line| format!("line {line} of the model"))] {
            b { (rule.name) } " " code { (rule.formula) }
        }
    }
}

/// One story, with `extra` after its verdicts.
pub fn story(story: &Story, extra: Markup) -> Markup {
    html! {
        article data-model=(story.model) {
            h1 { (story.test.as_ref().unwrap_or(&story.file)) " " small { "under " (story.model) } }
            p.verdicts {
                @for answer in &story.verdicts {
                    span class={ "badge " (answer.tone) } { (answer.property) ": " b { (answer.verdict) } } " "
                }
            }
            (extra)
            @for section in &story.sections {
                section {
                    h2 { span class={ "badge " (section.tone) } { (section.verdict) } " " (section.subject) }
                    @for block in &section.blocks { (self::block(block)) }
                }
            }
        }
    }
}

/// Parts that belong one above the other.
pub fn column(parts: impl Iterator<Item = Markup>) -> Markup {
    html! { div { @for part in parts { (part) } } }
}

/// A test's final states. Those that its first condition asks about stand out.
pub fn states(test: &Test, states: &Result<BTreeSet<State>, Stop>) -> Markup {
    let is_asked = |state: &State| {
        test.conditions.first().is_some_and(|first| {
            (first.formula.evaluate(state) != 0) != (first.quantifier == Quantifier::Forall)
        })
    };
    match states {
        Err(stop) => html! { p.faint { "The final states are unknown: " (stop) } },
        Ok(states) => html! {
            details open[states.len() <= 8] {
                summary { "Final states: " (states.len()) }
                ul.states {
                    @for state in states.iter().take(MAX_STATES) { li.asked[is_asked(state)] { (super::state(test, state)) } }
                    @if states.len() > MAX_STATES { li { "..." } }
                }
            }
        },
    }
}

/// Why the "test" or the "model" cannot be read.
pub fn error(what: &str, error: &InputError) -> Markup {
    let place = error.place.as_deref();
    html! {
        div.error data-line=[place.filter(|_| what == "test").map(|place| place.line)] {
            h2 { "The " (what) " cannot be read" }
            p { @if let Some(place) = place { "Line " (place.line) ", column " (place.column) ": " } (error.message) }
            @if let Some(place) = place { pre { (place.text.chars().take(MAX_LINE_CHARS).collect::<String>()) } }
        }
    }
}

fn block(block: &Block) -> Markup {
    match block {
        Block::Text(text) => html! { p { (text) } },
        Block::Rule(statement) => rule(statement),
        Block::Events(rows) => html! {
            table.events {
                @for row in rows {
                    tr data-event=(row.name) data-line=(row.line) {
                        th { (row.name) } td { (row.thread) } td.faint { "line " (row.line) } td { code { (row.action) } }
                        td { (row.manner) } td.faint { (row.source.as_deref().unwrap_or_default()) }
                    }
                }
            }
        },
        Block::Steps(steps) => html! { table.steps { @for step in steps { (self::step(step)) } } },
        Block::Remarks(remarks) => html! {
            ul { @for remark in remarks { li data-line=(remark.line) { span.faint { "line " (remark.line) ": " } (remark.text) } } }
        },
        Block::Test(test) => html! { pre { (test) } },
        Block::Graph(graph) => figure(graph),
        Block::Timeline(stages) => html! { figure { div.scroll { (timeline::svg(stages, Setting::Page)) } } },
    }
}

fn step(Step { depth, edge, sentences }: &Step) -> Markup {
    let sentences = html! { @for sentence in sentences { div { (sentence) } } };
    html! {
        @if let Some(edge) = edge {
            tr data-relation=(edge.relation) data-from=(edge.from) data-to=(edge.to) {
                th {
                    @for _ in 0..*depth { span.indent {} }
                    (edge.from) " " span class={ "key " (svg::colour(&edge.relation)) } { "\u{2500}" (edge.relation) "\u{2192}" } " " (edge.to)
                }
                td { (sentences) }
            }
        } @else {
            tr { td colspan="2" { (sentences) } }
        }
    }
}

/// A picture with a switch for each relation.
fn figure(graph: &Graph) -> Markup {
    let is_on = |relation: &String| {
        graph.edges.iter().any(|edge| edge.relation == *relation && edge.role > Role::Extra)
    };
    html! {
        figure {
            div.scroll { (svg::graph(graph, Setting::Page)) }
            figcaption {
                @for relation in graph.edges.iter().map(|edge| &edge.relation).unique() {
                    label class={ "key " (svg::colour(relation)) } data-relation=(relation) {
                        input type="checkbox" value=(relation) checked[is_on(relation)] autocomplete="off"; (relation)
                    }
                }
            }
        }
    }
}
