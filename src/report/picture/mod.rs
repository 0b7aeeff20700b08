//! Pictures of executions.

pub mod dot;
mod graph;
mod layout;
pub mod svg;
pub mod timeline;

pub use graph::{Column, Edge, Graph, Role, Vertex};

/// The most characters of a name that a picture shows.
const MAX_LABEL: usize = 36;

/// Text from an input, short enough for a picture and free of characters that XML or DOT cannot hold.
fn label(text: &str) -> String {
    let text = super::text::plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    if text.chars().count() <= MAX_LABEL {
        text
    } else {
        text.chars().take(MAX_LABEL - 3).chain("...".chars()).collect()
    }
}

/// The width of text in a monospace font of some size, taking every character outside ASCII to be wide.
fn text_width(text: &str, font_size: i32) -> i32 {
    let cells: i32 = text.chars().map(|c| if c.is_ascii() { 1 } else { 2 }).sum();
    (cells * font_size * 61 + 99) / 100
}
