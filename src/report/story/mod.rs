//! An explanation put into words, in a form that text, JSON and HTML all render.

mod compose;
mod events;
mod kernel;
mod steps;
pub mod text;

use serde::Serialize;

use super::picture::Graph;
use crate::explain::kernel::Timeline;

pub use compose::tell;
pub(super) use events::Cast;

/// All that is said of one test or module.
#[derive(Clone, Debug, Serialize)]
pub struct Story {
    /// The input's name.
    pub file: String,
    /// The test's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    /// The model's name.
    pub model: String,
    /// The answer to each property.
    pub verdicts: Vec<Answer>,
    /// One for each thing that is explained.
    pub sections: Vec<Section>,
    /// The model's checks, then the definitions of its relations.
    #[serde(skip)]
    pub rules: Vec<Rule>,
}

/// The answer to one property.
#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    /// The property.
    pub property: String,
    /// The word for its verdict.
    pub verdict: &'static str,
    /// How that reads.
    #[serde(skip)]
    pub tone: Tone,
}

/// How a verdict reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tone {
    /// Something is ruled out.
    Good,
    /// Something can happen.
    Plain,
    /// Something can go wrong.
    Bad,
    /// Nobody knows.
    Doubtful,
}

/// The explanation of one thing.
#[derive(Clone, Debug, Serialize)]
pub struct Section {
    /// What was found: "forbidden", "allowed", "data-race".
    pub verdict: String,
    /// Of what.
    pub subject: String,
    /// How that reads.
    #[serde(skip)]
    pub tone: Tone,
    /// Why.
    pub blocks: Vec<Block>,
}

/// A paragraph of a section.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Block {
    /// Sentences.
    Text(String),
    /// A check of the model.
    Rule(Rule),
    /// The events that what follows refers to.
    Events(Vec<EventRow>),
    /// A chain, each link before the links that it consists of.
    Steps(Vec<Step>),
    /// Remarks on lines of the input.
    Remarks(Vec<Remark>),
    /// A litmus test.
    Test(String),
    /// A picture of an execution.
    Graph(Graph),
    /// A picture of a kernel's buffer stages over time.
    Timeline(Timeline),
}

/// A statement of the model.
#[derive(Clone, Debug, Serialize)]
pub struct Rule {
    /// Its name.
    pub name: String,
    /// Its line in the model's file, if known.
    pub line: Option<u32>,
    /// It, in cat.
    pub formula: String,
    /// Whether it is an axiom or a flag, not a definition.
    #[serde(skip)]
    pub is_check: bool,
}

/// One event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct EventRow {
    /// The letter that stands for it.
    pub name: String,
    /// Who performs it.
    pub thread: String,
    /// Its instruction's line.
    pub line: u32,
    /// What it does: "write x = 1".
    pub action: String,
    /// Its order, scope and proxy.
    pub manner: String,
    /// For a read, where its value comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

/// One link of a chain, or only conditions on the whole.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// How many links it lies within.
    pub depth: usize,
    /// The link.
    #[serde(flatten)]
    pub edge: Option<Arrow>,
    /// What it means, and what it rests on.
    pub sentences: Vec<String>,
}

/// A pair of a relation, by the names of both.
#[derive(Clone, Debug, Serialize)]
pub struct Arrow {
    /// Where it starts.
    pub from: String,
    /// The relation.
    pub relation: String,
    /// Where it ends.
    pub to: String,
}

/// A sentence about one line of the input.
#[derive(Clone, Debug, Serialize)]
pub struct Remark {
    /// The line.
    pub line: u32,
    /// The sentence.
    pub text: String,
}

impl Story {
    /// Every block of every section.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.sections.iter().flat_map(|section| &section.blocks)
    }

    /// The first timeline.
    pub fn timeline(&self) -> Option<&Timeline> {
        self.blocks()
            .find_map(|block| if let Block::Timeline(timeline) = block { Some(timeline) } else { None })
    }

    /// The first litmus test that was cut from a kernel.
    pub fn cut(&self) -> Option<&str> {
        self.blocks().find_map(|block| if let Block::Test(test) = block { Some(test.as_str()) } else { None })
    }

    /// The first picture of an execution.
    pub fn graph(&self) -> Option<&Graph> {
        self.blocks().find_map(|block| if let Block::Graph(graph) = block { Some(graph) } else { None })
    }
}
