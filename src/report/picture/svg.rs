//! Pictures as SVG. Their colours come from [`STYLE`], in light and dark.

use std::fmt::Write;

use maud::{Markup, PreEscaped, html};

use super::layout::{Area, Layout, Point, Route, name_width};
use super::{Graph, Role};

/// The style sheet of every picture.
pub const STYLE: &str = include_str!("../../../web/picture.css");

/// Where a picture goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    /// Into a file of its own, with its style sheet.
    File,
    /// Into a page, with the edges that are shown only on request.
    Page,
}

/// The class that gives a relation its colour.
pub fn colour(relation: &str) -> &'static str {
    match relation {
        "po" => "hue-grey",
        "rf" => "hue-green",
        "co" => "hue-blue",
        "fr" => "hue-orange",
        "race" => "hue-red",
        "barrier" => "hue-purple",
        _ => ["hue-teal", "hue-pink", "hue-brown"][relation.bytes().map(usize::from).sum::<usize>() % 3],
    }
}

/// The frame of any picture.
pub(super) fn canvas((width, height): Point, title: &str, setting: Setting, content: Markup) -> Markup {
    html! {
        svg.picture xmlns="http://www.w3.org/2000/svg" width=(width) height=(height)
            viewBox={ "0 0 " (width) " " (height) } role="img" aria-label=(title) {
            @if setting == Setting::File { style { (PreEscaped(STYLE)) } }
            (rectangle("paper", Area { x: 0, y: 0, width, height }, 8))
            (content)
        }
    }
}

pub(super) fn rectangle(class: &str, area: Area, radius: i32) -> Markup {
    html! { rect class=(class) x=(area.x) y=(area.y) width=(area.width) height=(area.height) rx=(radius) {} }
}

/// Text whose baseline passes through a point.
pub(super) fn text(class: &str, (x, y): Point, text: &str) -> Markup {
    html! { text class=(class) x=(x) y=(y) { (text) } }
}

/// The picture of an execution.
pub fn graph(graph: &Graph, setting: Setting) -> Markup {
    let edges = graph.edges.iter().filter(|edge| setting == Setting::Page || edge.role != Role::Extra);
    let layout = Layout::new(graph, edges);
    let role = |event| {
        graph.edges.iter().filter(|edge| edge.from == event || edge.to == event).map(|edge| edge.role).max()
    };
    let has_marks = graph.edges.iter().any(|edge| edge.role >= Role::Marked);
    let content = html! {
        @for &(level, area) in &layout.scopes {
            (rectangle("scope", area, 10))
            (text("small faint", (area.x + 10, area.y + 15), level))
        }
        @for (column, area) in graph.columns.iter().zip(&layout.headings) {
            (text("bold middle", (area.centre().0, area.y + 14), &column.name))
        }
        g.has-marks[has_marks] {
            @for route in layout.routes.iter().rev() { (edge(graph, route, line(route))) }
            @for route in &layout.routes {
                @if let Some(area) = route.label {
                    (edge(graph, route, html! {
                        @if route.points.len() > 2 { (rectangle("tag", area, 8)) }
                        (text("small middle", (area.centre().0, area.y + 12), &route.edge.relation))
                    }))
                }
            }
        }
        @for (index, (event, &area)) in graph.events.iter().zip(&layout.events).enumerate() {
            @let x = area.x + name_width(&event.name);
            g class={ "event " (role(index).unwrap_or(Role::Plain)) } data-event=(event.name) data-line=(event.line) {
                (rectangle("box", area, 7))
                (text("bold", (area.x + 10, area.y + 26), &event.name))
                (text("action", (x, area.y + if event.manner.is_empty() { 26 } else { 18 }), &event.action))
                @if !event.manner.is_empty() { (text("small faint", (x, area.y + 35), &event.manner)) }
            }
        }
    };
    canvas(layout.size, "An execution, with its threads in columns", setting, content)
}

fn edge(graph: &Graph, Route { edge, .. }: &Route, content: Markup) -> Markup {
    let [from, to] = [edge.from, edge.to].map(|event| &graph.events[event].name);
    html! {
        g class={ "edge " (edge.role) " " (colour(&edge.relation)) } data-relation=(edge.relation) data-from=(from) data-to=(to) {
            title { (from) " " (edge.relation) " " (to) }
            (content)
        }
    }
}

/// A line with rounded corners, and a head unless it marks a race.
fn line(Route { edge, points, .. }: &Route) -> Markup {
    const RADIUS: i32 = 10;
    const HEAD: i32 = 8;
    let towards = |from: Point, to: Point, most: i32| {
        (from.0 + (to.0 - from.0).clamp(-most, most), from.1 + (to.1 - from.1).clamp(-most, most))
    };
    let (before, tip) = (points[points.len() - 2], points[points.len() - 1]);
    let has_head = edge.role != Role::Race;
    let base = towards(tip, before, if has_head { HEAD } else { 0 });
    let mut path = format!("M{} {}", points[0].0, points[0].1);
    for corner in points.windows(3) {
        let next = if corner[2] == tip { base } else { corner[2] };
        let [entry, exit] = [corner[0], next].map(|other| towards(corner[1], other, RADIUS));
        _ = write!(path, "L{} {}Q{} {} {} {}", entry.0, entry.1, corner[1].0, corner[1].1, exit.0, exit.1);
    }
    _ = write!(path, "L{} {}", base.0, base.1);
    let across = ((tip.1 - base.1).signum() * HEAD / 2, (tip.0 - base.0).signum() * HEAD / 2);
    let head = format!(
        "M{} {}L{} {}L{} {}Z",
        tip.0,
        tip.1,
        base.0 + across.0,
        base.1 + across.1,
        base.0 - across.0,
        base.1 - across.1
    );
    html! {
        path.line d=(path) {}
        @if has_head { path.head d=(head) {} }
    }
}
