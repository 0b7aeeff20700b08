//! A story for the terminal.

use itertools::Itertools;

use super::{Block, EventRow, Step, Story, Tone};
use crate::report::picture::timeline;
use crate::report::text::{BAD, BOLD, DOUBTFUL, GOOD, MARGIN, plain, quote};
use crate::source::Source;

fn styled(tone: Tone, text: &str) -> String {
    let style = match tone {
        Tone::Good => GOOD,
        Tone::Plain => BOLD,
        Tone::Bad => BAD,
        Tone::Doubtful => DOUBTFUL,
    };
    format!("{style}{}{style:#}", plain(text))
}

/// The whole story, but for its pictures of executions.
pub fn render(source: &Source, story: &Story) -> String {
    let test = story.test.as_ref().map(|name| format!("test {name}, ")).unwrap_or_default();
    let mut lines =
        vec![styled(Tone::Plain, &story.file) + &plain(&format!(": {test}model {}", story.model))];
    let verdicts = story.verdicts.iter();
    lines.extend(
        verdicts.map(|answer| format!("  {}: {}", answer.property, styled(answer.tone, answer.verdict))),
    );
    for section in &story.sections {
        lines.push(format!("\n{}: {}", styled(section.tone, &section.verdict), plain(&section.subject)));
        for (index, block) in section.blocks.iter().enumerate() {
            let gap = if index > 0 { "\n" } else { "" };
            match block {
                Block::Text(text) => lines.push(format!("{gap}  {}", plain(text))),
                Block::Rule(rule) => lines.push(format!("    {MARGIN}{}{MARGIN:#}", plain(&rule.formula))),
                Block::Events(rows) => lines.extend(table(rows.iter().map(event).collect())),
                Block::Steps(steps) => lines.extend(chain(steps)),
                Block::Remarks(remarks) => {
                    for (line, remarks) in
                        &remarks.iter().sorted_by_key(|remark| remark.line).chunk_by(|remark| remark.line)
                    {
                        lines.push(quote(source, line));
                        lines.extend(
                            remarks
                                .map(|remark| format!("{MARGIN}       ={MARGIN:#} {}", plain(&remark.text))),
                        );
                    }
                }
                Block::Test(test) => lines
                    .extend(test.lines().map(|line| format!("    {}", plain(line)).trim_end().to_owned())),
                Block::Timeline(stages) => lines.extend(table(timeline::rows(stages))),
                Block::Graph(_) => {}
            }
        }
    }
    lines.join("\n") + "\n"
}

fn event(row: &EventRow) -> Vec<String> {
    let EventRow { name, thread, line, action, manner, source } = row.clone();
    vec![name, thread, format!("line {line}"), action, manner, source.unwrap_or_default()]
}

fn chain(steps: &[Step]) -> Vec<String> {
    let (mut rows, mut conditions) = (Vec::new(), Vec::new());
    for step in steps {
        let Some(edge) = &step.edge else {
            conditions.extend(step.sentences.iter().map(|sentence| vec![sentence.clone()]));
            continue;
        };
        let mut arrow =
            format!("{}{} --{}--> {}", "  ".repeat(step.depth), edge.from, edge.relation, edge.to);
        for index in 0..step.sentences.len().max(1) {
            rows.push(vec![
                std::mem::take(&mut arrow),
                step.sentences.get(index).cloned().unwrap_or_default(),
            ]);
        }
    }
    [table(rows), table(conditions)].concat()
}

/// Rows of cells, in aligned columns.
fn table(rows: Vec<Vec<String>>) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths = (0..rows.first().map_or(0, Vec::len)).map(width).collect_vec();
    let pad = |(cell, width): (&String, &usize)| plain(cell) + &" ".repeat(width - cell.chars().count());
    rows.iter()
        .map(|row| format!("    {}", row.iter().zip(&widths).map(pad).join("  ")).trim_end().to_owned())
        .collect()
}
