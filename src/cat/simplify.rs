//! Rewrites a model's relation algebra, with egg, into the equal form that is cheapest to encode.

use std::time::Duration;

use egg::{Analysis, DidMerge, EGraph, FromOp, FromOpError, Language, Pattern, Rewrite, Runner};

use super::extract::Extraction;
use super::{Base, Choice, Model, Node, OrderKind, RelId, Test};

/// An equation between relations, applied from left to right. `?S` and `?T` match sets only, and `?O`
/// transitive relations only.
pub struct Rule {
    /// What proofs and messages call it.
    pub name: &'static str,
    /// The form that is looked for.
    pub left: &'static str,
    /// The equal form.
    pub right: &'static str,
}

const fn rule(name: &'static str, left: &'static str, right: &'static str) -> Rule {
    Rule { name, left, right }
}

/// The rewrite rules.
pub const RULES: &[Rule] = &[
    rule("union-commutes", "(| ?a ?b)", "(| ?b ?a)"),
    rule("union-associates", "(| (| ?a ?b) ?c)", "(| ?a (| ?b ?c))"),
    rule("union-of-self", "(| ?a ?a)", "?a"),
    rule("union-with-empty", "(| ?a 0)", "?a"),
    rule("union-absorbs", "(| ?a (& ?a ?b))", "?a"),
    rule("intersection-commutes", "(& ?a ?b)", "(& ?b ?a)"),
    rule("intersection-associates", "(& (& ?a ?b) ?c)", "(& ?a (& ?b ?c))"),
    rule("intersection-of-self", "(& ?a ?a)", "?a"),
    rule("intersection-with-empty", "(& ?a 0)", "0"),
    rule("intersection-factors", "(| (& ?a ?b) (& ?a ?c))", "(& ?a (| ?b ?c))"),
    rule("differences-merge", "(\\ (\\ ?a ?b) ?c)", "(\\ ?a (| ?b ?c))"),
    rule("sequence-associates-right", "(; (; ?a ?b) ?c)", "(; ?a (; ?b ?c))"),
    rule("sequence-associates-left", "(; ?a (; ?b ?c))", "(; (; ?a ?b) ?c)"),
    rule("sequence-factors-left", "(| (; ?a ?b) (; ?a ?c))", "(; ?a (| ?b ?c))"),
    rule("sequence-factors-right", "(| (; ?a ?c) (; ?b ?c))", "(; (| ?a ?b) ?c)"),
    rule("optional-suffix", "(| ?a (; ?a ?b))", "(; ?a (| ?b id))"),
    rule("optional-prefix", "(| ?a (; ?b ?a))", "(; (| ?b id) ?a)"),
    rule("identity-first", "(; id ?a)", "?a"),
    rule("identity-last", "(; ?a id)", "?a"),
    rule("empty-first", "(; 0 ?a)", "0"),
    rule("empty-last", "(; ?a 0)", "0"),
    rule("sets-in-sequence", "(; ?S ?T)", "(& ?S ?T)"),
    rule("product-filters", "(& ?a (* ?S ?T))", "(; (; ?S ?a) ?T)"),
    rule("inverse-twice", "(^-1 (^-1 ?a))", "?a"),
    rule("inverse-of-set", "(^-1 ?S)", "?S"),
    rule("closure-of-transitive", "(+ ?O)", "?O"),
    rule("transitive-absorbs-prefix", "(; (| ?O id) ?O)", "?O"),
    rule("transitive-absorbs-suffix", "(; ?O (| ?O id))", "?O"),
    rule("optional-transitive-twice", "(; (| ?O id) (| ?O id))", "(| ?O id)"),
    rule("closure-inside-closure", "(+ (| (+ ?a) ?b))", "(+ (| ?a ?b))"),
    rule("closure-of-optional", "(+ (| ?a id))", "(| (+ ?a) id)"),
    rule("closure-absorbs-step", "(| ?a (+ ?a))", "(+ ?a)"),
    rule("step-then-star", "(; ?a (| (+ ?a) id))", "(+ ?a)"),
    rule("star-then-step", "(; (| (+ ?a) id) ?a)", "(+ ?a)"),
];

impl FromOp for Node {
    type Error = FromOpError;

    fn from_op(op: &str, children: Vec<RelId>) -> Result<Self, FromOpError> {
        Ok(match (op, &children[..]) {
            ("0", []) => Self::Empty,
            ("id", []) => Self::Base(Base::Id),
            ("|", &[a, b]) => Self::Union([a, b]),
            ("&", &[a, b]) => Self::Intersection([a, b]),
            ("\\", &[a, b]) => Self::Difference([a, b]),
            (";", &[a, b]) => Self::Sequence([a, b]),
            ("*", &[a, b]) => Self::Product([a, b]),
            ("^-1", &[a]) => Self::Inverse(a),
            ("+", &[a]) => Self::Closure(a),
            _ => return Err(FromOpError::new(op, children)),
        })
    }
}

/// What holds of a relation in every execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Traits {
    /// It lies within the identity.
    is_set: bool,
    is_transitive: bool,
    /// It depends on nothing that an execution chooses, so it costs next to no clauses.
    is_static: bool,
}

impl Traits {
    fn of(node: &Node, choices: &[Choice], child: impl Fn(RelId) -> Self) -> Self {
        let is_set = match *node {
            Node::Empty | Node::Base(Base::Id | Base::Set(_)) | Node::Domain(_) => true,
            Node::Base(_) | Node::Chosen(_) | Node::Recursive(_) | Node::Product(_) => false,
            Node::Intersection(_) => node.any(|id| child(id).is_set),
            Node::Difference([kept, _]) => child(kept).is_set,
            _ => node.all(|id| child(id).is_set),
        };
        let is_transitive = match *node {
            Node::Base(Base::Po) | Node::Closure(_) | Node::Product(_) => true,
            Node::Chosen(choice) => choices.get(choice.0).is_some_and(|own| own.kind == OrderKind::Partial),
            Node::Intersection(_) | Node::Inverse(_) => node.all(|id| child(id).is_transitive),
            _ => is_set,
        };
        let is_choice = matches!(node, Node::Base(Base::Rf) | Node::Chosen(_) | Node::Recursive(_));
        Self { is_set, is_transitive, is_static: !is_choice && node.all(|id| child(id).is_static) }
    }
}

/// A rough count of the clauses that one operator takes.
fn weight(node: &Node, child: impl Fn(RelId) -> Traits) -> u32 {
    match node {
        _ if node.is_leaf() => 0,
        _ if node.all(|id| child(id).is_static) => 1,
        Node::Closure(_) => 1000,
        Node::Sequence(_) if node.any(|id| child(id).is_set) => 5,
        Node::Sequence(_) if node.any(|id| child(id).is_static) => 100,
        Node::Sequence(_) => 300,
        _ if node.len() == 1 || node.any(|id| child(id).is_static) => 5,
        _ => 20,
    }
}

#[derive(Default)]
pub(super) struct TraitAnalysis(Vec<Choice>);

pub(super) type Graph = EGraph<Node, TraitAnalysis>;

impl Analysis<Node> for TraitAnalysis {
    type Data = Traits;

    fn make(graph: &mut Graph, node: &Node, _: RelId) -> Traits {
        Traits::of(node, &graph.analysis.0, |id| graph[id].data)
    }

    fn merge(&mut self, a: &mut Traits, b: Traits) -> DidMerge {
        let merged = Traits {
            is_set: a.is_set || b.is_set,
            is_transitive: a.is_transitive || b.is_transitive,
            is_static: a.is_static || b.is_static,
        };
        DidMerge(std::mem::replace(a, merged) != merged, b != merged)
    }
}

/// What a rule's variable may stand for.
fn demand(variable: &str) -> fn(Traits) -> bool {
    match variable {
        "?S" | "?T" => |traits| traits.is_set,
        "?O" => |traits| traits.is_transitive,
        _ => |_| true,
    }
}

pub(super) fn rewrites() -> Vec<Rewrite<Node, TraitAnalysis>> {
    let rewrite = |rule: &Rule| {
        let [left, right]: [Pattern<Node>; 2] =
            [rule.left, rule.right].map(|side| side.parse().expect("rules are tested"));
        let demands: Vec<_> = left.vars().into_iter().map(|name| (name, demand(&name.to_string()))).collect();
        let condition = move |graph: &mut Graph, _, found: &egg::Subst| {
            demands.iter().all(|&(name, is_met)| is_met(graph[found[name]].data))
        };
        Rewrite::new(rule.name, left, egg::ConditionalApplier { condition, applier: right })
            .expect("rules are tested")
    };
    RULES.iter().map(rewrite).collect()
}

impl Model {
    /// An equal model that is no dearer to encode. It is computed once, on first use.
    pub fn simplified(&self) -> &Self {
        self.simplified
            .get_or_init(|| Box::new(self.without_outer_closures().rewritten().without_outer_closures()))
    }

    /// A rough count of the clauses that the model takes, shared nodes counted once.
    pub fn cost(&self) -> u32 {
        let mut traits: Vec<Traits> = Vec::new();
        self.nodes
            .iter()
            .for_each(|node| traits.push(Traits::of(node, &self.choices, |id| traits[usize::from(id)])));
        self.nodes.iter().map(|node| weight(node, |id| traits[usize::from(id)])).sum()
    }

    fn rewritten(&self) -> Self {
        let mut graph = Graph::new(TraitAnalysis(self.choices.clone()));
        let mut classes: Vec<RelId> = Vec::new();
        for node in &self.nodes {
            classes.push(graph.add(node.map_children(|child| classes[usize::from(child)])));
        }
        // Only counted limits end the run, so that the result does not depend on the machine.
        let runner: Runner<_, _> =
            Runner::default().with_iter_limit(4).with_node_limit(3_000).with_time_limit(Duration::MAX);
        let graph = runner.with_egraph(graph).run(&rewrites()).egraph;
        let class_of = |id: RelId| graph.find(classes[usize::from(id)]);
        let written = self
            .nodes
            .iter()
            .enumerate()
            .map(|(id, node)| (class_of(id.into()), node.map_children(class_of)));
        let roots: Vec<RelId> = self.roots().map(class_of).collect();
        let cheapest = Extraction::improve(&graph, |node| weight(node, |id| graph[id].data), written, &roots);
        self.rebuilt(&class_of, &|class| cheapest.pick(class))
    }

    /// The nodes that something other than a node refers to.
    fn roots(&self) -> impl Iterator<Item = RelId> {
        let equations = self.recursions.iter().flat_map(|recursion| &recursion.equations);
        itertools::chain![
            self.axioms.iter().map(|axiom| axiom.relation),
            self.flags.iter().map(|flag| flag.relation),
            self.choices.iter().map(|choice| choice.over),
            equations.flat_map(|&(variable, body)| [variable, body]),
            [self.coherence],
        ]
    }

    /// `acyclic r+` and `irreflexive r+` both say `acyclic r`.
    pub(super) fn without_outer_closures(&self) -> Self {
        let mut model = self.clone();
        for axiom in model.axioms.iter_mut().filter(|axiom| axiom.test != Test::Empty) {
            if let Node::Closure(step) = self.node(axiom.relation) {
                (axiom.test, axiom.relation) = (Test::Acyclic, step);
            }
        }
        model.compacted()
    }
}
