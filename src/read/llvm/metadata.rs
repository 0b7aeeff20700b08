//! Metadata: source positions, the names of parameters, and NVVM's annotations.

use std::sync::Arc;

use pest::Parser;
use rustc_hash::FxHashMap;

use super::grammar::{Grammar, Rule};
use crate::isa::Space;
use crate::program::{Position, PositionId};
use crate::read::text::{MAX_NESTING, unescape, unquote};
use crate::read::unit::Unit;

/// The members of a node as text, each with its key unless the node is a tuple.
struct Node<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Node<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let members = Grammar::parse(Rule::node, text).ok()?.next()?.into_inner();
        let member = |member: pest::iterators::Pair<'a, Rule>| {
            let mut parts = member.into_inner();
            let value = parts.next_back()?.as_str().trim();
            Some((parts.next().map_or("", |key| key.as_str()), value))
        };
        Some(Self(members.filter(|pair| pair.as_rule() == Rule::node_member).filter_map(member).collect()))
    }

    fn is_tuple(&self) -> bool {
        self.0.first().is_none_or(|member| member.0.is_empty())
    }

    fn get(&self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|member| member.0 == key).map(|member| member.1)
    }

    /// A member by its key or, in the tuples of LLVM before 3.7, by its index.
    fn field(&self, key: &str, index: usize) -> Option<&'a str> {
        if self.is_tuple() { self.0.get(index).map(|member| member.1) } else { self.get(key) }
    }

    fn values(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|member| member.1)
    }
}

/// The number in `7` or `i32 7`.
fn number(value: &str) -> Option<u32> {
    value.rsplit(' ').next()?.parse().ok()
}

/// The text in `"a"` or `!"a"`.
fn string(value: &str) -> Option<&str> {
    Some(value.trim_start_matches('!')).filter(|value| value.starts_with('"')).map(unquote)
}

/// A module's metadata. Nodes are parsed when they are first needed.
#[derive(Default)]
pub struct Metadata<'a> {
    pub nodes: FxHashMap<&'a str, &'a str>,
    positions: FxHashMap<&'a str, Option<PositionId>>,
    files: FxHashMap<&'a str, Option<Arc<str>>>,
}

impl<'a> Metadata<'a> {
    /// The node that a reference names, or that is written in its place.
    fn node(&self, reference: &'a str) -> Option<Node<'a>> {
        Node::parse(self.nodes.get(reference).copied().unwrap_or(reference))
    }

    /// The position that a `!dbg` attachment gives.
    pub fn position(&mut self, reference: &'a str, unit: &mut Unit) -> Option<PositionId> {
        self.position_within(reference, unit, 0)
    }

    fn position_within(&mut self, reference: &'a str, unit: &mut Unit, depth: usize) -> Option<PositionId> {
        if let Some(&known) = self.positions.get(reference) {
            return known;
        }
        let node = self.node(reference).filter(|_| depth <= MAX_NESTING)?;
        let inlined_at = node.field("inlinedAt", 3).and_then(|at| self.position_within(at, unit, depth + 1));
        let file = node.field("scope", 2).and_then(|scope| self.file(scope, 0)).unwrap_or_default();
        let [line, column] =
            [("line", 0), ("column", 1)].map(|(key, index)| node.field(key, index).and_then(number));
        let own = line.filter(|&line| line != 0).map(|line| Position {
            file,
            line,
            column: column.unwrap_or(0),
            inlined_at,
        });
        let position = own.map(|own| unit.position(own)).or(inlined_at);
        *self.positions.entry(reference).or_insert(position)
    }

    /// The file of a scope.
    fn file(&mut self, reference: &'a str, depth: usize) -> Option<Arc<str>> {
        const DW_TAG_FILE_TYPE: u32 = 0x29;
        if let Some(known) = self.files.get(reference) {
            return known.clone();
        }
        let node = self.node(reference).filter(|_| depth <= MAX_NESTING)?;
        let name_in = |node: &Node<'a>| {
            let is_file =
                node.field("", 0).and_then(number).is_some_and(|tag| tag & 0xffff == DW_TAG_FILE_TYPE);
            string(node.field("filename", usize::from(is_file))?)
                .filter(|_| is_file || node.0.len() == 2 || !node.is_tuple())
        };
        // Old scopes keep their file at an index that differs by version, so every member is tried.
        let members = || node.values().filter(|_| node.is_tuple()).filter_map(|member| self.node(member));
        let file = match name_in(&node).or_else(|| members().find_map(|member| name_in(&member))) {
            Some(name) => Some(String::from_utf8_lossy(&unescape(name)).into()),
            None => self.file(node.field("file", 1).or(node.get("scope"))?, depth + 1),
        };
        self.files.entry(reference).or_insert(file).clone()
    }

    /// The source names of parameters, by their function's `!dbg` node and their index.
    pub fn parameter_names(&self) -> FxHashMap<(&'a str, usize), &'a str> {
        let variables =
            self.nodes.values().filter(|text| text.starts_with("!DILocalVariable") && text.contains("arg:"));
        let entry = |text: &&'a str| {
            let node = Node::parse(text)?;
            let index = (number(node.get("arg")?)? as usize).checked_sub(1)?;
            Some(((node.get("scope")?, index), string(node.get("name")?)?))
        };
        variables.filter_map(entry).collect()
    }

    /// The function, key and number of each entry of `!nvvm.annotations`.
    pub fn annotations(&self) -> Vec<(&'a str, &'a str, u32)> {
        let list = self.nodes.get("!nvvm.annotations").and_then(|text| Node::parse(text));
        let mut entries = Vec::new();
        for node in list.iter().flat_map(Node::values).filter_map(|reference| self.node(reference)) {
            let values: Vec<_> = node.values().collect();
            let Some((_, function)) = values.first().and_then(|first| first.split_once('@')) else {
                continue;
            };
            let pairs = values[1..].chunks_exact(2);
            entries.extend(
                pairs.filter_map(|pair| Some((unquote(function), string(pair[0])?, number(pair[1])?))),
            );
        }
        entries
    }

    /// The numbers of a tuple.
    pub fn numbers(&self, reference: &'a str) -> Vec<u32> {
        self.node(reference).iter().flat_map(Node::values).filter_map(number).collect()
    }

    /// The one space that a fence's `!mmra` restricts it to, if there is just one.
    pub fn fenced_space(&self, reference: &'a str) -> Option<Space> {
        let outer = self.node(reference)?;
        let inner: Vec<_> = outer.values().filter_map(|member| self.node(member)).collect();
        let space = |tag: &Node| match tag.values().filter_map(string).collect::<Vec<_>>()[..] {
            ["amdgpu-synchronize-as" | "amdgpu-as", "local"] => Some(Space::Shared),
            ["amdgpu-synchronize-as" | "amdgpu-as", "global"] => Some(Space::Global),
            _ => None,
        };
        itertools::Itertools::all_equal_value(&mut inner.iter().chain([&outer]).filter_map(space)).ok()
    }
}
