//! Why a relation holds a pair: a chain of links, each unfolded down to primitives.

use crate::cat::{Base, Model, Node, RelId};
use crate::replay::Execution;

/// That a relation holds a pair, or does not. For a set, both ends are the same event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fact {
    /// The relation.
    pub relation: RelId,
    /// The pair.
    pub ends: (usize, usize),
    /// Whether it holds the pair.
    pub holds: bool,
    /// The facts that it follows from; none if it is not unfolded.
    pub because: Vec<Fact>,
}

/// One step of a chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// A primitive, a chosen order or a named relation.
    pub relation: RelId,
    /// Where the step starts and ends.
    pub ends: (usize, usize),
    /// Whether the step goes against the relation, as `rf^-1` does.
    pub is_backward: bool,
    /// The steps that it consists of; for a primitive, only conditions.
    pub inner: Trail,
}

/// A chain of links, and the conditions that they rest on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trail {
    /// Each starts where the one before it ends.
    pub links: Vec<Link>,
    /// The conditions.
    pub facts: Vec<Fact>,
}

impl Link {
    /// The pair that its relation holds.
    pub fn pair(&self) -> (usize, usize) {
        if self.is_backward { (self.ends.1, self.ends.0) } else { self.ends }
    }

    /// That its relation holds its pair.
    pub fn fact(&self) -> Fact {
        Fact { relation: self.relation, ends: self.pair(), holds: true, because: Vec::new() }
    }

    /// If it leads from a read back to its source and on to a later write, as `fr` does: that source.
    pub fn overwritten_source(&self, model: &Model) -> Option<usize> {
        let [back, on] = &self.inner.links[..] else { return None };
        let fits = !self.is_backward && back.is_backward && !on.is_backward && on.relation == model.coherence;
        (fits && model.node(back.relation) == Node::Base(Base::Rf)).then_some(back.ends.1)
    }
}

impl Fact {
    /// The facts below it that are not unfolded further.
    pub fn atoms(&self) -> Vec<&Self> {
        if self.because.is_empty() { vec![self] } else { self.because.iter().flat_map(Self::atoms).collect() }
    }

    fn is_confirmed(&self, execution: &Execution) -> bool {
        execution.relation(self.relation).contains(self.ends.0, self.ends.1) == self.holds
            && self.because.iter().all(|fact| fact.is_confirmed(execution))
    }
}

impl Trail {
    /// Adds a trail that starts where this one ends.
    pub(super) fn append(&mut self, mut other: Self) {
        self.links.append(&mut other.links);
        self.facts.append(&mut other.facts);
    }

    /// The same trail, walked from its end.
    pub(super) fn reversed(self) -> Self {
        let turn = |link: Link| Link {
            ends: (link.ends.1, link.ends.0),
            is_backward: !link.is_backward,
            inner: link.inner.reversed(),
            ..link
        };
        Self { links: self.links.into_iter().rev().map(turn).collect(), facts: self.facts }
    }

    /// Every link at any depth, each before those that it consists of.
    pub fn all_links(&self) -> Vec<&Link> {
        self.links.iter().flat_map(|link| [link].into_iter().chain(link.inner.all_links())).collect()
    }

    /// The primitive facts that imply the whole trail.
    pub fn premises(&self) -> Vec<Fact> {
        let mut premises: Vec<Fact> = self.facts.iter().flat_map(Fact::atoms).cloned().collect();
        for link in &self.links {
            if link.inner.links.is_empty() {
                premises.push(link.fact());
            }
            premises.extend(link.inner.premises());
        }
        premises
    }

    /// Whether the replay's evaluator bears out every link and fact, and the links lead from one end to the other.
    pub fn is_confirmed(&self, execution: &Execution, (from, to): (usize, usize)) -> bool {
        let follow = |at: usize, link: &Link| {
            let (a, b) = link.pair();
            let holds = execution.relation(link.relation).contains(a, b);
            (link.ends.0 == at && holds && link.inner.is_confirmed(execution, link.ends))
                .then_some(link.ends.1)
        };
        (self.links.is_empty() || self.links.iter().try_fold(from, follow) == Some(to))
            && self.facts.iter().all(|fact| fact.is_confirmed(execution))
    }
}
