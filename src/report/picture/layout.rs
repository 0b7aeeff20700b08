//! Places a graph's events, scope boxes, edges and labels.
//!
//! Every event has a row to itself, and edges run along their ends' rows and along lanes between the
//! columns, so no edge crosses an event. Labels sit in the gaps between rows, where no event is.

use itertools::Itertools;

use super::{Edge, Graph, Role, text_width};

/// The font sizes of an event's action, and of everything smaller.
pub const FONT: [i32; 2] = [13, 11];
const EVENT_HEIGHT: i32 = 44;
const ROW: i32 = EVENT_HEIGHT + 24;
const LABEL_HEIGHT: i32 = 16;
/// The room that a scope box takes at its sides, and at its top.
const INSET: i32 = 10;
const TITLE: i32 = 22;
const MARGIN: i32 = 12;
const NARROW_LANE: i32 = 12;

/// A point.
pub type Point = (i32, i32);

/// A rectangle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Area {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

impl Area {
    pub fn centre(self) -> Point {
        (self.x + self.width / 2, self.y + self.height / 2)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.x < other.x + other.width
            && other.x < self.x + self.width
            && self.y < other.y + other.height
            && other.y < self.y + self.height
    }
}

/// The course of an edge.
pub struct Route<'g> {
    pub edge: &'g Edge,
    pub points: Vec<Point>,
    /// None if there is no room; the edge's colour and title still tell its relation.
    pub label: Option<Area>,
}

/// Where everything goes.
pub struct Layout<'g> {
    pub size: Point,
    /// The scope boxes, each before those within it.
    pub scopes: Vec<(&'g str, Area)>,
    pub headings: Vec<Area>,
    pub events: Vec<Area>,
    pub routes: Vec<Route<'g>>,
}

/// The width of an event's letter, with the room after it.
pub fn name_width(name: &str) -> i32 {
    text_width(name, FONT[0]) + 20
}

fn label_width(edge: &Edge) -> i32 {
    text_width(&edge.relation, FONT[1]) + 8
}

/// A vertical strip beside a column: for each of its lanes, the width, and the spans of rows in use.
type Zone = Vec<(i32, Vec<(usize, usize)>)>;

impl<'g> Layout<'g> {
    pub fn new(graph: &'g Graph, edges: impl Iterator<Item = &'g Edge>) -> Self {
        let column = |event: usize| graph.events[event].column;
        let span = |edge: &Edge| (edge.from.min(edge.to), edge.from.max(edge.to));
        let is_straight = |edge: &Edge| {
            let ((top, bottom), own) = (span(edge), column(edge.from));
            edge.relation == "po" && (top + 1..bottom).all(|between| column(between) != own)
        };
        let edges =
            edges.sorted_by_key(|edge| (edge.role == Role::Extra, span(edge).1 - span(edge).0)).collect_vec();

        // Each column has a zone within its boxes for its own edges, then one outside them.
        let mut zones: Vec<Zone> = vec![Vec::new(); 2 * graph.columns.len()];
        let lanes = edges.iter().map(|&edge| {
            let (a, b, (top, bottom)) = (column(edge.from), column(edge.to), span(edge));
            let zone = Some(2 * a.min(b) + usize::from(a != b)).filter(|_| !is_straight(edge))?;
            let lanes = &mut zones[zone];
            let free = lanes
                .iter()
                .position(|(_, used)| used.iter().all(|&(first, last)| last < top || bottom < first));
            let lane = free.unwrap_or(lanes.len());
            lanes.resize(lanes.len().max(lane + 1), (NARROW_LANE, Vec::new()));
            lanes[lane].1.push((top, bottom));
            if edge.role != Role::Extra {
                lanes[lane].0 = lanes[lane].0.max(label_width(edge) + 4);
            }
            Some((zone, lane))
        });
        let lanes = lanes.collect_vec();
        let (mut layout, lane_centres) = Self::frame(graph, &zones);

        // The edges at one side of an event share its height.
        let ends = |index: usize| {
            let edge = edges[index];
            [(edge.from, edge.to), (edge.to, edge.from)]
                .map(|(own, other)| (own, column(other) >= column(own), other))
        };
        let lane_x = |index: usize| lanes[index].map(|(zone, lane)| lane_centres[zone][lane]);
        let routed = (0..edges.len()).filter(|&index| lanes[index].is_some());
        let ports = routed
            .flat_map(|index| ends(index).map(|(own, is_right, other)| ((own, is_right), (other, index))));
        let ports = ports.into_group_map();
        let port = |index: usize, (own, is_right, _): (usize, bool, usize)| {
            let (area, all) = (layout.events[own], &ports[&(own, is_right)]);
            let rank = |&&(other, index): &&(usize, usize)| {
                let distance = (lane_x(index).unwrap_or(0) - area.x).abs();
                if other < own { (false, distance) } else { (true, -distance) }
            };
            let place = all.iter().sorted_by_key(rank).position(|port| port.1 == index).unwrap_or(0) as i32;
            (
                area.x + if is_right { area.width } else { 0 },
                area.y + area.height * (place + 1) / (all.len() as i32 + 1),
            )
        };
        let routes = edges.iter().enumerate().map(|(index, &edge)| {
            let points = match (lane_x(index), [edge.from, edge.to].map(|event| layout.events[event])) {
                (None, [from, to]) => vec![(from.centre().0, from.y + from.height), (to.centre().0, to.y)],
                (Some(x), _) => {
                    let [start, end] = ends(index).map(|end| port(index, end));
                    vec![start, (x, start.1), (x, end.1), end]
                }
            };
            Route { edge, points, label: None }
        });
        layout.routes = routes.collect();
        layout.place_labels();
        layout
    }

    /// Places all but the edges, and gives the middle of each lane.
    fn frame(graph: &'g Graph, zones: &[Zone]) -> (Self, Vec<Vec<i32>>) {
        let depth = graph.columns.iter().map(|column| column.scopes.len() as i32).max().unwrap_or(0);
        let heading_y = MARGIN + depth * TITLE;
        let top = heading_y + TITLE + 4;
        let bottom = top + graph.events.len() as i32 * ROW - (ROW - EVENT_HEIGHT) + INSET + 2;
        let (mut scopes, mut headings, mut centres) = (Vec::<(&str, Area)>::new(), Vec::new(), Vec::new());
        let (mut x, mut open) = (MARGIN, Vec::<usize>::new());
        let mut add_lanes = |x: &mut i32, zone: &Zone, padding: i32| {
            *x += padding;
            centres.push(zone.iter().map(|(width, _)| (*x += width, *x - width / 2).1).collect_vec());
            *x += padding;
        };
        for (index, column) in graph.columns.iter().enumerate() {
            for (level, _) in &column.scopes[open.len()..] {
                let nesting = open.len() as i32;
                let y = MARGIN + nesting * TITLE;
                open.push(scopes.len());
                scopes.push((
                    level,
                    Area { x, y, width: 0, height: bottom + (depth - 1 - nesting) * INSET - y },
                ));
                x += INSET;
            }
            let own = graph.events.iter().filter(|event| event.column == index).map(|event| {
                name_width(&event.name)
                    + text_width(&event.action, FONT[0]).max(text_width(&event.manner, FONT[1]))
                    + 12
            });
            let width = own.chain([text_width(&column.name, FONT[0]), 96]).max().unwrap_or(0);
            headings.push(Area { x, y: heading_y, width, height: TITLE });
            x += width;
            add_lanes(&mut x, &zones[2 * index], if zones[2 * index].is_empty() { 0 } else { 5 });
            let next = graph.columns.get(index + 1).map_or(&[][..], |next| &next.scopes);
            let shared = column.scopes.iter().zip(next).take_while(|(own, next)| own == next).count();
            for scope in open.drain(shared..).rev() {
                x += INSET;
                scopes[scope].1.width = x - scopes[scope].1.x;
            }
            add_lanes(&mut x, &zones[2 * index + 1], if index + 1 < graph.columns.len() { 10 } else { 0 });
        }
        let event = |(row, event): (usize, &super::Vertex)| Area {
            y: top + row as i32 * ROW,
            height: EVENT_HEIGHT,
            ..headings[event.column]
        };
        let events = graph.events.iter().enumerate().map(event).collect();
        let size = (x + MARGIN, bottom + (depth - 1).max(0) * INSET + MARGIN);
        (Self { size, scopes, headings, events, routes: Vec::new() }, centres)
    }

    fn place_labels(&mut self) {
        let mut taken: Vec<Area> = Vec::new();
        for Route { edge, points, label } in &mut self.routes {
            let (top, bottom, width) = (edge.from.min(edge.to), edge.from.max(edge.to), label_width(edge));
            let gaps = (top..bottom).sorted_by_key(|&row| (2 * row + 1).abs_diff(top + bottom));
            let gaps =
                gaps.map(|row| self.events[row].y + (EVENT_HEIGHT + ROW - LABEL_HEIGHT) / 2).collect_vec();
            let shifts = if points.len() == 2 { vec![7] } else { vec![-width / 2, 3, -width - 3] };
            let mut places = shifts.into_iter().flat_map(|shift| {
                let x = points[1].0 + shift;
                gaps.iter().map(move |&y| Area { x, y, width, height: LABEL_HEIGHT })
            });
            *label = places.find(|&area| {
                area.x >= 0
                    && area.x + width <= self.size.0
                    && !taken.iter().any(|other| other.overlaps(area))
            });
            taken.extend(*label);
        }
    }
}
