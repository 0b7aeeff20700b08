//! What one path condition says of another, as far as their shape shows.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::term::{BinaryOp, Node, Term, Terms};

/// Remembers the consequences of guards.
#[derive(Default)]
pub struct Guards {
    consequences: FxHashMap<Term, Rc<[Term]>>,
}

impl Guards {
    /// The subterms that are true whenever `guard` is, in order.
    fn consequences(&mut self, terms: &Terms, guard: Term) -> Rc<[Term]> {
        if let Some(known) = self.consequences.get(&guard) {
            return known.clone();
        }
        let mut found = vec![Term::TRUE, guard];
        if let Node::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) = terms.node(guard) {
            let (a, b) = (self.consequences(terms, a), self.consequences(terms, b));
            match op {
                BinaryOp::And => found.extend(a.iter().chain(b.iter())),
                _ => found.extend(a.iter().filter(|term| b.binary_search(term).is_ok())),
            }
        }
        found.sort_unstable();
        found.dedup();
        self.consequences.entry(guard).or_insert(found.into()).clone()
    }

    /// Whether `a` is known to imply `b`.
    pub fn implies(&mut self, terms: &Terms, a: Term, b: Term) -> bool {
        a == b || b == Term::TRUE || self.consequences(terms, a).binary_search(&b).is_ok()
    }

    /// Whether `a` and `b` are known never to hold together.
    pub fn exclusive(&mut self, terms: &Terms, a: Term, b: Term) -> bool {
        if a == b || a == Term::TRUE || b == Term::TRUE {
            return false;
        }
        let (a, b) = (self.consequences(terms, a), self.consequences(terms, b));
        let denies = |one: &[Term], other: &[Term]| {
            one.iter()
                .filter_map(|&term| negated(terms, term))
                .any(|denied| other.binary_search(&denied).is_ok())
        };
        denies(&a, &b) || denies(&b, &a)
    }
}

fn negated(terms: &Terms, term: Term) -> Option<Term> {
    match terms.node(term) {
        Node::Binary(BinaryOp::Xor, inner, Term::TRUE) => Some(inner),
        _ => None,
    }
}

/// `a | b`. Where the two sides of one branch meet again, that is the guard before the branch.
pub fn rejoin(terms: &mut Terms, a: Term, b: Term) -> Term {
    if let (Node::Binary(BinaryOp::And, a0, a1), Node::Binary(BinaryOp::And, b0, b1)) =
        (terms.node(a), terms.node(b))
    {
        for (before, taken) in [(a0, a1), (a1, a0)] {
            let opposite =
                |other| negated(terms, taken) == Some(other) || negated(terms, other) == Some(taken);
            if before == b0 && opposite(b1) || before == b1 && opposite(b0) {
                return before;
            }
        }
    }
    terms.or(a, b)
}
