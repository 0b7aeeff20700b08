//! What a picture of an execution shows.

use itertools::Itertools;
use serde::Serialize;
use strum::VariantArray;

use super::label;
use crate::cat::{Base, Node, RelId};
use crate::explain::{Link, Shapes, Trail};
use crate::isa::Scope;
use crate::litmus::ThreadId;
use crate::relation::Relation;
use crate::report::story::Cast;

/// An execution, with its threads in columns.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Graph {
    /// From left to right; the threads of a scope are side by side.
    pub columns: Vec<Column>,
    /// The events from top to bottom, in an order in which they could have run, as far as there is one.
    pub events: Vec<Vertex>,
    /// The edges.
    pub edges: Vec<Edge>,
}

/// A thread, the asynchronous operations of one, or the initial state.
#[derive(Clone, Debug, Serialize)]
pub struct Column {
    /// Its heading.
    pub name: String,
    /// The scopes around it, widest first: the level, and a number that tells it from the others.
    pub scopes: Vec<(String, usize)>,
}

/// An event.
#[derive(Clone, Debug, Serialize)]
pub struct Vertex {
    /// Its letter.
    pub name: String,
    /// The index of its column.
    pub column: usize,
    /// Its instruction's line.
    pub line: u32,
    /// What it does.
    pub action: String,
    /// Its order, scope and proxy.
    pub manner: String,
}

/// The part that an edge plays, from the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// Shown only on request.
    Extra,
    /// Part of the execution.
    Plain,
    /// Part of the cycle or chain.
    Marked,
    /// It joins two accesses that race.
    Race,
}

/// A pair of a relation.
#[derive(Clone, Debug, Serialize)]
pub struct Edge {
    /// The index of the event that it starts at.
    pub from: usize,
    /// The index of the event that it ends at.
    pub to: usize,
    /// The relation.
    pub relation: String,
    /// Its part.
    pub role: Role,
}

/// The pairs that no two others imply.
fn reduced(pairs: &Relation) -> Relation {
    pairs.difference(&pairs.then(pairs))
}

/// Collects edges between the execution's events.
struct Edges<'a> {
    cast: &'a Cast<'a>,
    shapes: &'a Shapes<'a>,
    among_shown: Relation,
    program_order: Relation,
    edges: Vec<Edge>,
}

impl Edges<'_> {
    fn of(&self, node: RelId) -> Relation {
        self.cast.execution.relation(node).intersection(&self.among_shown)
    }

    fn primitive(&self, base: Base) -> Relation {
        self.shapes.model.find(base).map_or(Relation::empty(self.among_shown.size()), |node| self.of(node))
    }

    fn add(&mut self, relation: &str, pairs: impl IntoIterator<Item = (usize, usize)>, role: Role) {
        let relation = label(relation);
        for (from, to) in pairs.into_iter().filter(|(from, to)| from != to) {
            match self
                .edges
                .iter_mut()
                .find(|edge| (edge.from, edge.to, &edge.relation) == (from, to, &relation))
            {
                Some(edge) => edge.role = edge.role.max(role),
                None => self.edges.push(Edge { from, to, relation: relation.clone(), role }),
            }
        }
    }

    fn add_execution(&mut self, reads_from: &Relation) {
        let (model, po) = (self.shapes.model, self.program_order.clone());
        self.add("po", reduced(&po).pairs(), Role::Plain);
        self.add("rf", reads_from.intersection(&self.among_shown).pairs(), Role::Plain);
        self.add("co", reduced(&self.of(model.coherence)).pairs(), Role::Plain);
        let from_reads = reads_from.inverse().then(&reduced(self.cast.execution.relation(model.coherence)));
        self.add("fr", from_reads.intersection(&self.among_shown).difference(&po).pairs(), Role::Plain);
        for base in [Base::Fork, Base::Completion] {
            let pairs = self.primitive(base);
            self.add(
                &base.name(),
                pairs.difference(&po.then(&pairs)).difference(&pairs.then(&po)).pairs(),
                Role::Plain,
            );
        }
        // Where threads wait for each other, one edge to the next of them stands for all.
        let barrier = self.primitive(Base::Barrier);
        let mutual = barrier.intersection(&barrier.inverse());
        let onward = reduced(&Relation::from_pairs(po.size(), mutual.pairs().filter(|(a, b)| a < b)));
        self.add("barrier", barrier.difference(&mutual).union(&onward).pairs(), Role::Plain);
        for node in (0..model.size()).map(RelId::from).filter(|&node| node != model.coherence) {
            if let Node::Chosen(_) = model.node(node) {
                self.add(&self.shapes.name(node), reduced(&self.of(node)).pairs(), Role::Extra);
            }
        }
    }

    fn add_links(&mut self, links: &[Link]) {
        for link in links {
            let (name, (from, to)) = (self.shapes.name(link.relation), link.pair());
            if self.shapes.model.node(link.relation) == Node::Base(Base::Po) {
                self.add(&name, reduced(&self.program_order).shortest_path(from, to), Role::Marked);
            } else if link.inner.links.is_empty() || link.overwritten_source(self.shapes.model).is_some() {
                self.add(&name, [(from, to)], Role::Marked);
            } else {
                self.add(&name, [(from, to)], Role::Extra);
                self.add_links(&link.inner.links);
            }
        }
    }
}

impl Graph {
    /// The picture of a cast, with a trail marked, and perhaps a race.
    pub(in crate::report) fn new(
        cast: &Cast,
        shapes: &Shapes,
        trail: &Trail,
        race: Option<(usize, usize)>,
    ) -> Self {
        let events = &cast.execution.events;
        let shown = Relation::set(events.len(), |event| cast.shown.binary_search(&event).is_ok());
        let among_shown = shown.product(&shown);
        let po = crate::events::fixed_relation(cast.test, events, Base::Po)
            .expect("it is fixed")
            .intersection(&among_shown);
        let reads_from =
            Relation::from_pairs(events.len(), cast.execution.witness.reads_from.iter().copied());
        let mut edges = Edges { cast, shapes, among_shown, program_order: po.clone(), edges: Vec::new() };
        edges.add_execution(&reads_from);
        edges.add_links(&trail.links);
        edges.add("race", race, Role::Race);
        let waits = edges.primitive(Base::Barrier).then(&po);
        let mut edges = edges.edges;
        // A marked edge says all that another between the same two events would.
        let marked = edges
            .iter()
            .filter(|edge| edge.role >= Role::Marked)
            .map(|edge| [edge.from, edge.to])
            .collect_vec();
        for edge in edges.iter_mut().filter(|edge| edge.role == Role::Plain && edge.relation != "po") {
            if marked.contains(&[edge.from, edge.to])
                || edge.relation == "barrier" && marked.contains(&[edge.to, edge.from])
            {
                edge.role = Role::Extra;
            }
        }

        let drawn = edges.iter().flat_map(|edge| [edge.from, edge.to]).chain(cast.shown.iter().copied());
        let order = running_order(cast, drawn.sorted().dedup().collect(), &waits.union(&reads_from));
        let owner = |event: usize| (events[event].thread, events[event].agent != 0);
        let owners = columns_in_order(cast, order.iter().map(|&event| owner(event)).unique().collect());
        let row = |event| order.iter().position(|&own| own == event).expect("it is drawn");
        edges.iter_mut().for_each(|edge| (edge.from, edge.to) = (row(edge.from), row(edge.to)));
        let vertex = |&event: &usize| Vertex {
            name: if cast.is_initial(event) { "init".to_owned() } else { cast.name(event) },
            column: owners.iter().position(|&own| own == owner(event)).expect("it has a column"),
            line: events[event].line,
            action: label(&cast.action(event)),
            manner: cast.manner(event),
        };
        Self { columns: columns(cast, &owners), events: order.iter().map(vertex).collect(), edges }
    }
}

/// Runs a thread for as long as `waits` lets it, and breaks a cycle at its first event.
fn running_order(cast: &Cast, mut left: Vec<usize>, waits: &Relation) -> Vec<usize> {
    left.sort_by_key(|&event| cast.event(event).thread);
    let mut order: Vec<usize> = Vec::new();
    while !left.is_empty() {
        let heads = left.iter().copied().unique_by(|&event| cast.event(event).thread);
        let ready =
            heads.filter(|&event| left.iter().all(|&other| other == event || !waits.contains(other, event)));
        let current = order.last().map(|&event| cast.event(event).thread);
        let next = ready.min_by_key(|&event| Some(cast.event(event).thread) != current).unwrap_or(left[0]);
        left.retain(|&event| event != next);
        order.push(next);
    }
    order
}

/// A thread, and whether its asynchronous operations are meant.
type Owner = (Option<ThreadId>, bool);

/// The first thread in the same scope of a level.
fn leader(cast: &Cast, thread: ThreadId, level: Scope) -> usize {
    let threads = &cast.test.threads;
    threads
        .iter()
        .position(|other| other.placement.common_scope(threads[thread.0].placement) <= level)
        .unwrap_or(thread.0)
}

fn columns_in_order(cast: &Cast, mut owners: Vec<Owner>) -> Vec<Owner> {
    let path = |thread| Scope::VARIANTS.iter().rev().map(|&level| leader(cast, thread, level)).collect_vec();
    owners.sort_by_key(|&(thread, is_async)| (thread.map(path), is_async));
    owners
}

/// Devices and blocks are always drawn; clusters and warps only where an operation names them.
fn columns(cast: &Cast, owners: &[Owner]) -> Vec<Column> {
    let is_named = |level| cast.shown.iter().any(|&event| cast.event(event).attributes.scope == level);
    let levels = [Scope::Device, Scope::Cluster, Scope::Block, Scope::Warp].into_iter();
    let levels = levels
        .filter(|&level| matches!(level, Scope::Device | Scope::Block) || is_named(level))
        .collect_vec();
    let column = |&(thread, is_async): &Owner| match thread {
        None => Column { name: "initial state".to_owned(), scopes: Vec::new() },
        Some(thread) => Column {
            name: label(&cast.test.threads[thread.0].name) + if is_async { " (async)" } else { "" },
            scopes: levels.iter().map(|&level| (level.to_string(), leader(cast, thread, level))).collect(),
        },
    };
    owners.iter().map(column).collect()
}
