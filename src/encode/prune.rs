//! Reasons from the axioms back to reads-from and the chosen orders.
//!
//! Each axiom forbids some pairs of its relation. Together with the pairs that must hold, that forbids or
//! requires pairs of its operands, and so on down. Every step holds in all consistent executions, under
//! any model, and like the bounds speaks only of pairs whose events both execute.

use super::bounds::Bounds;
use crate::cat::{Base, Node, RelId, Test};
use crate::limits::Stop;
use crate::relation::Relation;

/// The pairs found so far for each node.
struct Found(Vec<Option<Relation>>);

impl Found {
    fn add(&mut self, id: RelId, pairs: Relation) {
        let slot = &mut self.0[usize::from(id)];
        if !pairs.is_empty() {
            *slot = Some(slot.as_ref().map_or(pairs.clone(), |earlier| earlier.union(&pairs)));
        }
    }
}

impl Bounds<'_> {
    /// Records what the axioms say of the choices, and drops from `reads_from` the pairs that they forbid.
    /// Returns whether anything is new; the bounds then need an update.
    pub(super) fn prune(&mut self, reads_from: &mut Relation) -> Result<bool, Stop> {
        let (model, presence) = (self.model, &self.presence);
        let [mut forbidden, mut required] = [(); 2].map(|()| Found(vec![None; model.size()]));
        let identity = Relation::set(self.size(), |_| true);
        for axiom in &model.axioms {
            let bound = self.of(axiom.relation);
            let pairs = match axiom.test {
                Test::Empty => bound.may.clone(),
                Test::Irreflexive => identity.clone(),
                Test::Acyclic => identity.union(&presence.closure(bound.must()).inverse()),
            };
            forbidden.add(axiom.relation, pairs);
        }
        let mut learned = Vec::new();
        for id in (0..model.size()).rev().map(RelId::from) {
            let bound = self.of(id);
            let [no, yes] = [&mut forbidden, &mut required].map(|found| found.0[usize::from(id)].take());
            if bound.is_exact() || no.is_none() && yes.is_none() {
                continue;
            }
            self.deadline.check()?;
            let no = no.map_or_else(|| Relation::empty(self.size()), |pairs| pairs.intersection(&bound.may));
            let yes =
                yes.map_or_else(|| Relation::empty(self.size()), |pairs| pairs.difference(bound.must()));
            let (may, must) = (|id| &self.of(id).may, |id| self.of(id).must());
            match model.node(id) {
                Node::Union([a, b]) => {
                    for (one, other) in [(a, b), (b, a)] {
                        forbidden.add(one, no.clone());
                        required.add(one, yes.difference(may(other)));
                    }
                }
                Node::Intersection([a, b]) => {
                    for (one, other) in [(a, b), (b, a)] {
                        forbidden.add(one, no.intersection(must(other)));
                        required.add(one, yes.clone());
                    }
                }
                Node::Difference([a, b]) => {
                    forbidden.add(a, no.difference(may(b)));
                    required.add(b, no.intersection(must(a)));
                    required.add(a, yes.clone());
                    forbidden.add(b, yes);
                }
                Node::Inverse(a) => {
                    forbidden.add(a, no.inverse());
                    required.add(a, yes.inverse());
                }
                Node::Sequence([a, b]) if !no.is_empty() => {
                    if !self.of(a).is_exact() {
                        forbidden.add(a, presence.then(&no, &must(b).inverse()));
                    }
                    if !self.of(b).is_exact() {
                        forbidden.add(b, presence.then(&must(a).inverse(), &no));
                    }
                }
                Node::Closure(a) if !no.is_empty() => {
                    let back = bound.must().inverse();
                    let shortened = no.union(&presence.then(&no, &back));
                    forbidden.add(a, shortened.union(&presence.then(&back, &shortened)));
                }
                Node::Base(Base::Rf) | Node::Chosen(_) if !no.is_empty() || !yes.is_empty() => {
                    learned.push((id, no, yes))
                }
                _ => {}
            }
        }
        let mut is_new = false;
        for (id, no, yes) in learned {
            if let Node::Chosen(choice) = model.node(id) {
                let known = &mut self.known[choice.0];
                is_new |= !no.is_subset(&known.forbidden) || !yes.is_subset(&known.required);
                (known.forbidden, known.required) = (known.forbidden.union(&no), known.required.union(&yes));
            } else {
                is_new |= !no.intersection(reads_from).is_empty();
                *reads_from = reads_from.difference(&no);
            }
        }
        Ok(is_new)
    }
}
