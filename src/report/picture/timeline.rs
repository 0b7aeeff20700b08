//! A kernel's timeline as SVG and as text: a column for each stage, and time running down.

use itertools::Itertools;
use maud::{Markup, html};

use super::layout::{Area, FONT};
use super::svg::{Setting, canvas, rectangle, text};
use super::{label, text_width};
use crate::explain::kernel::{Mark, Moment, Span, Timeline};

const ROW: i32 = 20;
const TOP: i32 = 66;
const MARGIN: i32 = 14;
const BAR: i32 = 12;

fn lines(moment: &Moment) -> String {
    match moment.lines {
        [0, _] => String::new(),
        [first, last] if first == last => first.to_string(),
        [first, last] => format!("{first}-{last}"),
    }
}

/// The picture.
pub fn svg(timeline: &Timeline, setting: Setting) -> Markup {
    let Timeline { stages, moments, spans, pair, is_race } = timeline;
    let widest = |texts: &mut dyn Iterator<Item = String>| {
        texts.map(|text| text_width(&text, FONT[1])).max().unwrap_or(0)
    };
    let numbers = MARGIN + widest(&mut moments.iter().map(lines).chain(["line".to_owned()]));
    let left = numbers + 10 + widest(&mut moments.iter().map(|moment| moment.name.clone())) + 12;
    let headings = stages
        .iter()
        .map(|(name, bytes)| [label(name), bytes.start.to_string(), format!("+{}", bytes.end - bytes.start)])
        .collect_vec();
    let column = widest(&mut headings.iter().flatten().cloned()).max(44) + 14;
    let (right, bottom) = (left + column * stages.len() as i32, TOP + ROW * moments.len() as i32);
    let middle = |moment: usize| TOP + ROW * moment as i32 + ROW / 2;
    let centre = |stage: usize| left + column * stage as i32 + column / 2;
    let bar = |&Span { stage, writes, moments: [start, end] }: &Span| {
        let y = |moment: isize| (TOP + ROW * moment as i32 + ROW / 2).clamp(TOP, bottom);
        let (top, end) = ((y(start) - BAR / 2).max(TOP), y(end) + if start == end { BAR / 2 } else { 0 });
        Area { x: centre(stage) + if writes { -BAR - 2 } else { 2 }, y: top, width: BAR, height: end - top }
    };
    let hue = |writes| if writes { "hue-orange" } else { "hue-blue" };
    let keys = [(true, "written, until its wait"), (false, "read")];
    let size = ((right + if *is_race { 52 } else { 0 }).max(330) + MARGIN, bottom + 40);
    let content = html! {
        (text("small faint end", (numbers, TOP - 8), "line"))
        @for (stage, heading) in headings.iter().enumerate() {
            (rectangle("scope", Area { x: centre(stage) - column / 2 + 2, y: MARGIN - 4, width: column - 4, height: bottom - MARGIN + 8 }, 6))
            @for (row, (class, words)) in ["small bold middle", "small middle", "small faint middle"].iter().zip(heading).enumerate() {
                (text(class, (centre(stage), MARGIN + 12 + 15 * row as i32), words))
            }
        }
        @for (index, moment) in moments.iter().enumerate() {
            @let y = middle(index);
            @let is_marked = pair.is_some_and(|(_, marked)| marked.contains(&index));
            @let class = match moment.mark {
                _ if is_marked => if *is_race { "hue-red bold" } else { "bold" },
                Mark::Barrier => "hue-purple",
                Mark::Wait => "hue-green",
                Mark::Signal | Mark::Gap => "faint",
                Mark::Read | Mark::Write => "",
            };
            g class=(class) data-line=(moment.lines[0]) {
                (text("small end", (numbers, y + 4), &lines(moment)))
                (text("small", (numbers + 10, y + 4), &moment.name))
                @if !matches!(moment.mark, Mark::Read | Mark::Write) {
                    path.rule.dashed[moment.mark != Mark::Barrier] d={ "M" (left) " " (y) "H" (right) } {}
                }
            }
        }
        @for span in spans {
            @let area = bar(span);
            g class=(hue(span.writes)) {
                (rectangle("bar pending", area, 3))
                @if span.moments[0] >= 0 { (rectangle("bar", Area { height: BAR, ..area }, 3)) }
            }
        }
        @if let &Some((stage, marked)) = pair {
            g class={ "edge " (if *is_race { "race hue-red" } else { "marked" }) } {
                @for moment in marked {
                    (rectangle("ring", Area { x: centre(stage) - BAR - 6, y: middle(moment) - ROW / 2, width: 2 * BAR + 12, height: ROW }, 6))
                }
                @if *is_race {
                    @let x = centre(stage) + BAR + 6;
                    path.line d={ "M" (x) " " (middle(marked[0])) "H" (right + 10) "V" (middle(marked[1])) "H" (x) } {}
                    (text("small", (right + 18, (middle(marked[0]) + middle(marked[1])) / 2 + 4), "race"))
                }
            }
        }
        @for (index, (writes, words)) in keys.into_iter().enumerate() {
            @let x = MARGIN + 200 * index as i32;
            g class=(hue(writes)) { (rectangle("bar", Area { x, y: bottom + 16, width: BAR, height: BAR }, 3)) }
            (text("small faint", (x + BAR + 6, bottom + 26), words))
        }
    };
    canvas(size, "The stages of shared memory against barriers and waits", setting, content)
}

/// The same as the cells of a table, headings first.
pub fn rows(timeline: &Timeline) -> Vec<Vec<String>> {
    let heading = ["line".to_owned(), String::new()]
        .into_iter()
        .chain(timeline.stages.iter().map(|(_, bytes)| bytes.start.to_string()));
    let row = |(index, moment): (usize, &Moment)| {
        let cell = |stage: usize| {
            let sign = |writes: bool, letter: char| {
                let mut own =
                    timeline.spans.iter().filter(|span| (span.stage, span.writes) == (stage, writes));
                let is_pending =
                    own.clone().any(|span| (span.moments[0]..span.moments[1]).contains(&(index as isize)));
                let idle = match moment.mark {
                    Mark::Barrier => '=',
                    Mark::Wait => '-',
                    _ => ' ',
                };
                if own.any(|span| span.moments[0] == index as isize) {
                    letter
                } else if is_pending {
                    '|'
                } else {
                    idle
                }
            };
            let is_marked =
                timeline.pair.is_some_and(|(own, moments)| own == stage && moments.contains(&index));
            format!(
                "{}{}{}",
                sign(true, 'W'),
                sign(false, 'R'),
                if !is_marked {
                    ""
                } else if timeline.is_race {
                    "!"
                } else {
                    "*"
                }
            )
        };
        [lines(moment), moment.name.clone()].into_iter().chain((0..timeline.stages.len()).map(cell)).collect()
    };
    [heading.collect()].into_iter().chain(timeline.moments.iter().enumerate().map(row)).collect()
}
