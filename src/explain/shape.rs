//! What part each of a model's nodes plays in an explanation.

use egg::Language;

use crate::cat::{Axiom, Base, Model, Node, RelId, Test};

/// How much of a story a node tells. Of two intersected nodes, the greater is the path that an
/// explanation follows, and the lesser a condition on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    /// A property of one event.
    Set,
    /// A property of two events, such as having one location.
    Filter,
    /// Steps that the program fixes.
    Program,
    /// Steps that the execution chooses.
    Communication,
}

/// The shape and the name of each node of a model.
pub struct Shapes<'m> {
    /// The model.
    pub model: &'m Model,
    shapes: Vec<Shape>,
    varies: Vec<bool>,
    names: Vec<Option<&'m str>>,
}

impl<'m> Shapes<'m> {
    /// Classifies a model's nodes.
    pub fn new(model: &'m Model) -> Self {
        let (mut shapes, mut varies) = (Vec::<Shape>::new(), Vec::<bool>::new());
        for node in (0..model.size()).map(|id| model.node(id.into())) {
            let of = |id: RelId| shapes[usize::from(id)];
            let shape = match node {
                Node::Empty | Node::Domain(_) | Node::Base(Base::Id | Base::Set(_)) => Shape::Set,
                Node::Base(Base::Rf | Base::Barrier) | Node::Chosen(_) | Node::Recursive(_) => {
                    Shape::Communication
                }
                Node::Base(Base::Po | Base::Rmw | Base::Fork | Base::Completion | Base::Ssw)
                | Node::Base(Base::Addr | Base::Data | Base::Ctrl) => Shape::Program,
                Node::Base(_) | Node::Product(_) => Shape::Filter,
                Node::Union([a, b]) if [of(a), of(b)].contains(&Shape::Filter) => {
                    if of(a).max(of(b)) == Shape::Communication {
                        Shape::Communication
                    } else {
                        Shape::Filter
                    }
                }
                Node::Union([a, b]) | Node::Intersection([a, b]) | Node::Sequence([a, b]) => of(a).max(of(b)),
                Node::Difference([a, _]) | Node::Inverse(a) | Node::Closure(a) => of(a),
            };
            varies.push(shape == Shape::Communication || node.any(|child| varies[usize::from(child)]));
            shapes.push(shape);
        }
        let mut names = vec![None; model.size()];
        for definition in &model.definitions {
            names[usize::from(definition.relation)].get_or_insert(definition.name.as_str());
        }
        Self { model, shapes, varies, names }
    }

    /// A node's shape.
    pub fn of(&self, node: RelId) -> Shape {
        self.shapes[usize::from(node)]
    }

    /// Whether a node depends on what the execution chooses.
    pub fn varies(&self, node: RelId) -> bool {
        self.varies[usize::from(node)]
    }

    /// Whether a `let` names a node that is no primitive.
    pub fn is_defined(&self, node: RelId) -> bool {
        self.names[usize::from(node)].is_some()
            && !matches!(self.model.node(node), Node::Empty | Node::Base(_) | Node::Chosen(_))
    }

    /// A node's name, or else its formula.
    pub fn name(&self, node: RelId) -> String {
        self.operand(node, 0, 0)
    }

    /// A node's formula in cat, down to the next names.
    pub fn formula(&self, node: RelId) -> String {
        let body = if let Node::Recursive(_) = self.model.node(node) { self.model.body(node) } else { node };
        self.expansion(body, 0).0
    }

    /// Whether an axiom only ties the chosen orders to each other and to reads-from, whatever the program.
    pub fn is_well_formedness(&self, axiom: &Axiom) -> bool {
        let (mut stack, mut seen) = (vec![axiom.relation], vec![false; self.model.size()]);
        while let Some(node) = stack.pop() {
            if std::mem::replace(&mut seen[usize::from(node)], true) {
                continue;
            }
            match (self.of(node), self.model.node(node)) {
                (Shape::Program, _) | (_, Node::Recursive(_) | Node::Base(Base::Barrier)) => return false,
                (_, operator) if self.varies(node) => stack.extend(operator.children()),
                _ => {}
            }
        }
        axiom.test == Test::Empty
    }

    fn operand(&self, node: RelId, least: u8, depth: usize) -> String {
        /// Functions can build formulas that are exponentially longer than their graph.
        const MAX_DEPTH: usize = 12;
        match self.names[usize::from(node)] {
            Some(name) if self.is_defined(node) => name.to_owned(),
            _ if depth > MAX_DEPTH => "...".to_owned(),
            _ => match self.expansion(node, depth + 1) {
                (text, binding) if binding < least => format!("({text})"),
                (text, _) => text,
            },
        }
    }

    /// A formula, and how tightly its outermost operator binds.
    fn expansion(&self, node: RelId, depth: usize) -> (String, u8) {
        const PREFIX: u8 = 3;
        const POSTFIX: u8 = 4;
        let is_id = |id| self.model.node(id) == Node::Base(Base::Id);
        let is_relation = self.of(node) != Shape::Set;
        let infix = |[a, b]: [RelId; 2], operator: &str, binding: u8| {
            let side =
                |id, least| match is_relation && self.of(id) == Shape::Set && !is_id(id) && operator != "*" {
                    true => format!("[{}]", self.operand(id, 0, depth)),
                    false => self.operand(id, least, depth),
                };
            // Few readers know how `;`, `\` and `&` rank, so only a union's operands go without parentheses.
            let is_same =
                std::mem::discriminant(&self.model.node(a)) == std::mem::discriminant(&self.model.node(node));
            let least = if operator == "|" { binding + 1 } else { PREFIX };
            (
                format!("{} {operator} {}", side(a, if is_same { binding } else { least }), side(b, least)),
                binding,
            )
        };
        let postfix = |a, operator| (format!("{}{operator}", self.operand(a, POSTFIX, depth)), POSTFIX);
        match self.model.node(node) {
            Node::Empty => ("0".to_owned(), POSTFIX),
            Node::Base(base) => (base.name(), POSTFIX),
            Node::Chosen(choice) => (self.model.choices[choice.0].name.clone(), POSTFIX),
            Node::Recursive(_) => ("rec".to_owned(), POSTFIX),
            Node::Union([a, id]) if is_id(id) && is_relation => match self.model.node(a) {
                Node::Closure(step) if !self.is_defined(a) => postfix(step, "*"),
                _ => postfix(a, "?"),
            },
            Node::Difference([id, set]) if is_id(id) => {
                (format!("~{}", self.operand(set, POSTFIX, depth)), PREFIX)
            }
            Node::Union(both) => infix(both, "|", 1),
            Node::Sequence(both) => infix(both, ";", 2),
            Node::Difference(both) => infix(both, "\\", 2),
            Node::Intersection(both) => infix(both, "&", 2),
            Node::Product(both) => infix(both, "*", 2),
            Node::Inverse(a) => postfix(a, "^-1"),
            Node::Closure(a) => postfix(a, "+"),
            Node::Domain(a) => (format!("domain({})", self.operand(a, 0, depth)), POSTFIX),
        }
    }
}
