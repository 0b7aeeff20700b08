//! Sentences for links and facts. Only the primitives have words of their own; the rest go by the model's names.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Arrow, Cast, Step};
use crate::cat::{Base, EventSet, Node};
use crate::events::Kind;
use crate::explain::{Fact, Link, Shape, Shapes, Trail};

/// Tells one trail, and says each condition once.
pub struct Narrator<'a> {
    cast: &'a Cast<'a>,
    shapes: &'a Shapes<'a>,
    said: Vec<String>,
}

impl<'a> Narrator<'a> {
    pub fn new(cast: &'a Cast, shapes: &'a Shapes) -> Self {
        Self { cast, shapes, said: Vec::new() }
    }

    /// The links of a trail, then the conditions on the whole.
    pub fn steps(&mut self, trail: &Trail) -> Vec<Step> {
        let mut steps = Vec::new();
        trail.links.iter().for_each(|link| self.link(link, 0, &mut steps));
        let sentences = self.conditions(&trail.facts, trail.links.is_empty());
        steps.extend((!sentences.is_empty()).then_some(Step { depth: 0, edge: None, sentences }));
        steps
    }

    fn link(&mut self, link: &Link, depth: usize, steps: &mut Vec<Step>) {
        let (from, to) = link.pair();
        let name = self.shapes.name(link.relation);
        let relation = if link.is_backward { format!("{name}^-1") } else { name };
        let edge =
            Some(Arrow { from: self.cast.name(link.ends.0), relation, to: self.cast.name(link.ends.1) });
        let meaning = match link.overwritten_source(self.shapes.model) {
            Some(source) => Some(self.stale_read(from, source, to)),
            None if link.inner.links.is_empty() => Some(self.claim(&link.fact())),
            None => None,
        };
        let is_unfolded = meaning.is_none();
        let sentences = meaning.into_iter().chain(self.conditions(&link.inner.facts, false)).collect();
        steps.push(Step { depth, edge, sentences });
        link.inner.links.iter().filter(|_| is_unfolded).for_each(|inner| self.link(inner, depth + 1, steps));
    }

    fn stale_read(&self, read: usize, source: usize, later: usize) -> String {
        format!(
            "{} reads {}, which {} overwrites",
            self.cast.name(read),
            self.value_of(source),
            self.cast.name(later)
        )
    }

    fn value_of(&self, write: usize) -> String {
        match self.cast.is_initial(write) {
            true => format!("the initial value of {}", self.cast.location(write)),
            false => format!("the value that {} wrote", self.cast.name(write)),
        }
    }

    /// The plainest words for a fact about two events.
    pub fn claim(&self, fact: &Fact) -> String {
        let Self { cast, shapes, .. } = *self;
        let (from, to) = fact.ends;
        let (a, b, name) = (cast.name(from), cast.name(to), shapes.name(fact.relation));
        match (shapes.model.node(fact.relation), fact.holds) {
            (Node::Base(Base::Po), true) => format!("{a} comes before {b} in {}", cast.thread(from)),
            (Node::Base(Base::Rf), true) => format!("{b} reads {}", self.value_of(from)),
            (Node::Base(Base::Rmw), true) => {
                format!("{a} and {b} are the read and the write of one atomic operation")
            }
            (Node::Base(Base::Addr), true) => format!("the address of {b} is computed from what {a} read"),
            (Node::Base(Base::Data), true) => format!("the value of {b} is computed from what {a} read"),
            (Node::Base(Base::Ctrl), true) => format!("{b} follows a branch on what {a} read"),
            (Node::Base(Base::Fork), true) => {
                format!("{} issues the operation of {b} after {a}", cast.thread(from))
            }
            (Node::Base(Base::Completion), true) => format!("{b} waits until {a} is complete"),
            (Node::Base(Base::Barrier), true) => {
                format!("{} waits at {b} until {} has arrived at {a}", cast.thread(to), cast.thread(from))
            }
            (Node::Base(Base::Loc | Base::Vloc), true) => {
                format!("{a} and {b} both touch {}", cast.location(from))
            }
            (Node::Base(Base::Si), true) => format!("{a} and {b} are pieces of one access"),
            (Node::Chosen(_), true) => self.choice(fact, &name),
            (_, holds)
                if shapes.of(fact.relation) > Shape::Filter
                    && (holds || !shapes.is_defined(fact.relation)) =>
            {
                format!("{a} is {}before {b} in {name}", if holds { "" } else { "not " })
            }
            (_, holds) => format!("{a} and {b} are {}related by {name}", if holds { "" } else { "not " }),
        }
    }

    fn choice(&self, &Fact { relation, ends: (from, to), .. }: &Fact, name: &str) -> String {
        let (cast, order) = (self.cast, self.cast.execution.relation(relation));
        let [a, b] = [from, to].map(|event| cast.name(event));
        let is_overwrite = |first: usize| {
            cast.event(to).kind == Kind::Write && cast.event(first).cell() == cast.event(to).cell()
        };
        match (cast.source(from), cast.source(to)) {
            (Some(source), _) if is_overwrite(source) && order.contains(source, to) => {
                self.stale_read(from, source, to)
            }
            (Some(older), Some(newer)) if order.contains(older, newer) => {
                format!("{a} reads an older value of {} than {b} does", cast.location(from))
            }
            (_, Some(source)) if source == from => format!("{b} reads {}", self.value_of(from)),
            _ if cast.event(from).kind == Kind::Write && is_overwrite(from) => {
                format!("{b} overwrites {}", self.value_of(from))
            }
            _ => format!("{a} comes before {b} in the order {name}"),
        }
    }

    /// Sentences for the conditions that are worth one. If they `stand_alone`, even the obvious are.
    fn conditions(&mut self, facts: &[Fact], stand_alone: bool) -> Vec<String> {
        let mut sentences = Vec::new();
        let mut loose = Vec::new();
        for fact in facts {
            let mirror = |other: &Fact| {
                (other.relation, other.holds, other.ends)
                    == (fact.relation, false, (fact.ends.1, fact.ends.0))
            };
            let is_path = self.shapes.of(fact.relation) > Shape::Filter;
            if is_path && !fact.holds && facts.iter().any(mirror) {
                let [a, b] = [fact.ends.0.min(fact.ends.1), fact.ends.0.max(fact.ends.1)]
                    .map(|event| self.cast.name(event));
                let sentence = format!(
                    "neither of {a} and {b} is before the other in {}",
                    self.shapes.name(fact.relation)
                );
                sentences.extend(self.fresh(sentence));
            } else if is_path {
                sentences.extend(self.fresh(self.claim(fact)));
            } else {
                let reasons =
                    fact.atoms().into_iter().filter_map(|atom| self.reason(atom, stand_alone)).collect_vec();
                let reasons = reasons.into_iter().filter_map(|reason| self.fresh(reason)).collect_vec();
                let name = self.shapes.name(fact.relation);
                let [a, b] = [fact.ends.0, fact.ends.1].map(|event| self.cast.name(event));
                match (fact.because.is_empty() || reasons.is_empty(), fact.holds) {
                    (true, _) => loose.extend(reasons),
                    (false, true) => sentences.push(format!("{name}({a}, {b}): {}", list(&reasons))),
                    (false, false) => sentences.push(format!("not {name}({a}, {b}): {}", list(&reasons))),
                }
            }
        }
        sentences.splice(0..0, (!loose.is_empty()).then(|| list(&merged(loose))));
        sentences
    }

    fn fresh(&mut self, sentence: String) -> Option<String> {
        (!self.said.contains(&sentence))
            .then_some(sentence)
            .inspect(|sentence| self.said.push(sentence.clone()))
    }

    /// The words for a primitive condition, unless it goes without saying.
    fn reason(&self, fact: &Fact, says_the_obvious: bool) -> Option<String> {
        let (cast, (from, to)) = (self.cast, fact.ends);
        let Node::Base(base) = self.shapes.model.node(fact.relation) else { return None };
        let (a, b, [here, there]) =
            (cast.name(from), cast.name(to), [from, to].map(|event| cast.thread(event)));
        let [first, second] = [from, to].map(|event| cast.event(event).attributes);
        let is_one_thread = cast.event(from).thread == cast.event(to).thread;
        let together = |level: &str| match fact.holds {
            true => format!("{here} and {there} are in one {level}"),
            false => format!("{here} and {there} are in different {level}s"),
        };
        Some(match (base, fact.holds) {
            (Base::Set(EventSet::Rel), true) => format!("{a} is a release"),
            (Base::Set(EventSet::Acq), true) => format!("{a} is an acquire"),
            (Base::Set(EventSet::AcqRel), true) => format!("{a} is both an acquire and a release"),
            (Base::Set(EventSet::Sc), true) => format!("{a} is sequentially consistent"),
            (Base::Set(EventSet::Na), true) => format!("{a} is not atomic"),
            (Base::Set(EventSet::W), true) if says_the_obvious => format!("{a} writes"),
            (Base::Set(set), true) if set >= EventSet::NonPrivate => format!("{a} is in {set}"),
            (Base::Loc, true) if says_the_obvious => format!("both touch {}", cast.location(from)),
            (Base::Vloc, false)
                if cast.event(from).cell().is_some_and(|cell| cast.event(to).cell() == Some(cell)) =>
            {
                format!("{a} and {b} use different virtual addresses")
            }
            (Base::SameRange, false)
                if cast.event(from).cell().is_some_and(|cell| cast.event(to).cell() == Some(cell)) =>
            {
                format!("{a} and {b} overlap only in part")
            }
            (Base::SameProxy, false) => {
                format!("{a} uses the {} proxy but {b} the {} proxy", first.proxy, second.proxy)
            }
            _ if is_one_thread || cast.is_initial(from) || cast.is_initial(to) => return None,
            (Base::Covers, true) if first.scope == second.scope => {
                let [early, late] = [from.min(to), from.max(to)].map(|event| cast.name(event));
                format!("{early} and {late} have {} scope, which holds both threads", first.scope)
            }
            (Base::Covers, true) => format!("the {} scope of {a} includes {there}", first.scope),
            (Base::Covers, false) => format!("the {} scope of {a} does not include {there}", first.scope),
            (Base::SameWarp, _) => together("warp"),
            (Base::SameBlock, _) => together("block"),
            (Base::SameCluster, _) => together("cluster"),
            (Base::SameDevice, _) => together("device"),
            _ => return None,
        })
    }
}

/// Joins the sentences that say the same of different events.
fn merged(sentences: Vec<String>) -> Vec<String> {
    let mut groups = IndexMap::<&str, Vec<String>>::new();
    for sentence in &sentences {
        let (subject, predicate) = sentence.split_once(" is ").unwrap_or(("", sentence));
        groups.entry(predicate).or_default().push(subject.to_owned());
    }
    let join = |(predicate, subjects): (&str, Vec<String>)| match &subjects[..] {
        [none] if none.is_empty() => predicate.to_owned(),
        [only] => format!("{only} is {predicate}"),
        _ => format!("each of {} is {predicate}", list(&subjects)),
    };
    groups.into_iter().map(join).collect()
}

/// "a", "a and b", "a, b and c".
pub fn list(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} and {last}", most.join(", ")),
    }
}
