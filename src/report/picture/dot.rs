//! Pictures for Graphviz.

use super::{Graph, Role};

/// A string in which Graphviz finds no escape and no entity, but for the breaks between `lines`.
fn quoted(lines: &[&str]) -> String {
    let escape = |line: &&str| line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{}\"", lines.iter().map(escape).collect::<Vec<_>>().join("\\n"))
}

/// An execution, with a cluster for each scope and each thread.
pub fn graph(graph: &Graph) -> String {
    let mut lines = vec!["digraph execution {".to_owned()];
    lines.push(
        "  newrank=true; node [shape=box, style=rounded, fontname=monospace]; edge [fontname=monospace];"
            .to_owned(),
    );
    let mut open: &[(String, usize)] = &[];
    let indent = |depth: usize| "  ".repeat(depth + 1);
    let close = |from: usize, to: usize| (to..from).rev().map(move |depth| indent(depth) + "}");
    for (index, column) in graph.columns.iter().enumerate() {
        let shared = open.iter().zip(&column.scopes).take_while(|(old, new)| old == new).count();
        lines.extend(close(open.len(), shared));
        open = &column.scopes;
        let names = open.iter().map(|(level, _)| (level, "dashed")).chain([(&column.name, "solid")]);
        for (depth, (name, style)) in names.enumerate().skip(shared) {
            lines.push(format!(
                "{}subgraph cluster_{index}_{depth} {{ label={}; style={style};",
                indent(depth),
                quoted(&[name])
            ));
        }
        for (row, event) in graph.events.iter().enumerate().filter(|(_, event)| event.column == index) {
            let label = quoted(&[&format!("{}: {}", event.name, event.action), &event.manner]);
            lines.push(format!("{}e{row} [label={label}];", indent(open.len() + 1)));
        }
        lines.extend(close(open.len() + 1, open.len()));
    }
    lines.extend(close(open.len(), 0));
    for edge in graph.edges.iter().filter(|edge| edge.role != Role::Extra) {
        let look = match edge.role {
            Role::Race => ", color=red, fontcolor=red, penwidth=2, style=dashed, dir=none",
            Role::Marked => ", color=blue, fontcolor=blue, penwidth=2",
            _ => "",
        };
        let rank = if edge.relation == "po" { "" } else { ", constraint=false" };
        lines.push(format!(
            "  e{} -> e{} [label={}{look}{rank}];",
            edge.from,
            edge.to,
            quoted(&[&edge.relation])
        ));
    }
    lines.join("\n") + "\n}\n"
}
