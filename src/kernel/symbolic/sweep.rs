//! Proves that two differently built terms are equal, as the lanes' results of a butterfly reduction are.
//!
//! This is SAT sweeping (Kuehlmann 2004). Sample values propose which selections may be equal. From the leaves up,
//! each such pair is proved equal with what the two share left free, which keeps every formula small, and merged.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Oracle;
use crate::term::{Node, Term, Terms, Width, mask};

type Samples = [u64; 16];

/// The most operations of one term, beyond those that it shares with the other, that are put to the solver.
const MAX_OWN_NODES: usize = 24;
/// The most terms with the same samples that a term is compared with.
const MAX_CANDIDATES: usize = 4;

#[derive(Default)]
pub struct Sweeper {
    samples: FxHashMap<Term, Samples>,
    /// The term that stands for each that has been swept.
    merged: FxHashMap<Term, Term>,
    candidates: FxHashMap<(Width, Samples), SmallVec<[Term; 2]>>,
    /// Unknowns for the shared parts. They are reused, so that the solver's answer for one shape is too.
    stand_ins: FxHashMap<(usize, Width), Term>,
}

impl Sweeper {
    /// Whether two terms are proved equal for all values of their unknowns.
    pub fn are_equal(&mut self, terms: &mut Terms, oracle: &mut Oracle, a: Term, b: Term) -> bool {
        self.sample(terms, a) == self.sample(terms, b)
            && self.sweep(terms, oracle, a) == self.sweep(terms, oracle, b)
    }

    fn sample(&mut self, terms: &Terms, root: Term) -> Samples {
        for term in terms.postorder(root, |term| self.samples.contains_key(&term)) {
            let samples = std::array::from_fn(|round| {
                let scrambled = || FxBuildHasher.hash_one(FxBuildHasher.hash_one((term, round)).swap_bytes());
                terms
                    .apply(term, |operand| self.samples[&operand][round])
                    .unwrap_or_else(|| scrambled() & mask(terms.width(term)))
            });
            self.samples.insert(term, samples);
        }
        self.samples[&root]
    }

    fn sweep(&mut self, terms: &mut Terms, oracle: &mut Oracle, root: Term) -> Term {
        for term in terms.postorder(root, |term| self.merged.contains_key(&term)) {
            let operands: SmallVec<[Term; 3]> =
                terms.node(term).operands().iter().map(|operand| self.merged[operand]).collect();
            let mut own = terms.rebuild(term, &operands);
            if let Node::Select(..) = terms.node(own) {
                let key = (terms.width(term), self.samples[&term]);
                let known = self.candidates.get(&key).cloned().unwrap_or_default();
                match known.iter().find(|&&other| other == own || self.prove(terms, oracle, [own, other])) {
                    Some(&other) => own = other,
                    None if known.len() < MAX_CANDIDATES => self.candidates.entry(key).or_default().push(own),
                    None => {}
                }
            }
            self.merged.insert(term, own);
        }
        self.merged[&root]
    }

    fn prove(&mut self, terms: &mut Terms, oracle: &mut Oracle, pair: [Term; 2]) -> bool {
        let [below_first, below_second] =
            pair.map(|root| FxHashSet::from_iter(terms.postorder(root, |_| false)));
        // A shared condition is kept, since it relates the shared values.
        let is_cut = |terms: &Terms, term| match terms.node(term) {
            Node::Const(_) => false,
            Node::Unknown(_) => true,
            _ => terms.width(term) > 1 && below_first.contains(&term) && below_second.contains(&term),
        };
        let mut copies = FxHashMap::default();
        let mut cuts = 0;
        for root in pair {
            let own = terms.postorder(root, |term| is_cut(terms, term));
            if own.len() > MAX_OWN_NODES || own.is_empty() {
                return false;
            }
            for term in own {
                let originals = terms.node(term).operands();
                let copy_of = |operand| {
                    *copies.entry(operand).or_insert_with(|| {
                        cuts += 1;
                        let width = terms.width(operand);
                        *self.stand_ins.entry((cuts, width)).or_insert_with(|| terms.unknown(width))
                    })
                };
                let operands: SmallVec<[Term; 3]> = originals.into_iter().map(copy_of).collect();
                copies.insert(term, terms.rebuild(term, &operands));
            }
        }
        let same = terms.equal(copies[&pair[0]], copies[&pair[1]]);
        let differ = terms.not(same);
        oracle.is_possible(terms, differ) == Ok(false)
    }
}
