//! The sections that only kernels have.

use itertools::Itertools;

use super::compose::Teller;
use super::{Block, Remark, Section, Tone};
use crate::explain::kernel::{Cut, Timeline};
use crate::explain::{Shapes, Topic};
use crate::report::text::role;

/// A cut-out, then what the litmus engine says of it.
pub fn cut(Cut { text, test, finding, topic }: &Cut, shapes: &Shapes) -> Section {
    let mut section = Teller { test, shapes }.topic(topic);
    let mut blocks = Vec::new();
    if let Some(finding) = finding {
        (section.verdict, section.subject) = (finding.class.clone(), finding.message.clone());
        blocks.push(Block::Remarks(
            finding.accesses.iter().map(|site| Remark { line: site.line, text: role(site) }).collect(),
        ));
        let arguments = finding.arguments.iter().map(|(name, value)| format!("{name} = {value}")).join(", ");
        blocks.extend((!arguments.is_empty()).then(|| Block::Text(format!("It happens when {arguments}."))));
    }
    let intro = match topic {
        Topic::Race(_) => {
            "Cut down to the threads and the bytes that matter, the kernel is this litmus test:"
        }
        _ => "Two of their accesses, with the synchronisation around them, make this litmus test:",
    };
    blocks.extend([Block::Text(intro.to_owned()), Block::Test(text.clone())]);
    let help = finding
        .as_ref()
        .and_then(|finding| finding.help.as_ref())
        .map(|help| Block::Text(format!("In the kernel: {help}.")));
    section.blocks = blocks.into_iter().chain(section.blocks).chain(help).collect();
    section
}

pub fn apart([first, second]: [u32; 2]) -> Section {
    let text = "The kernel has no race, and no run had these lines write and touch the same known bytes, so there is no chain to show. \
                If their addresses depend on open arguments, fix those with --arg and --grid.";
    Section {
        verdict: "no race".to_owned(),
        subject: format!("lines {first} and {second}"),
        tone: Tone::Good,
        blocks: vec![Block::Text(text.to_owned())],
    }
}

pub fn timeline(timeline: &Timeline) -> Section {
    let names = timeline.stages.iter().map(|(name, _)| name).dedup().join(", ");
    let text = "Each column is a stage, by its first byte. An asynchronous access lasts until the wait that completes it.";
    let blocks = vec![Block::Text(text.to_owned()), Block::Timeline(timeline.clone())];
    Section {
        verdict: "timeline".to_owned(),
        subject: format!("the stages of {names} in one block"),
        tone: Tone::Plain,
        blocks,
    }
}
