//! Terms as literals: one for each value where a term has few, and one for each bit otherwise.

use std::rc::Rc;

use itertools::Itertools;
use smallvec::SmallVec;

use super::domains::{MAX_COMBINATIONS, MAX_VALUES};
use crate::sat::{Assignment, Blaster, Circuit, Lit};
use crate::term::{BinaryOp, Node, Term, Terms};

/// Distinct values in order, each with the literal that says that the term has it. Exactly one is true.
type Cases = Rc<[(u64, Lit)]>;

#[derive(Clone, Default)]
enum Form {
    #[default]
    Untranslated,
    Cases(Cases),
    Bits,
}

/// The terms that have been translated into one formula.
#[derive(Default)]
pub(super) struct Translation {
    forms: Vec<Form>,
    blaster: Blaster,
}

impl Translation {
    fn set(&mut self, term: Term, form: Form) {
        if self.forms.len() <= term.index() {
            self.forms.resize(2 * term.index() + 1, Form::Untranslated);
        }
        self.forms[term.index()] = form;
    }

    fn is_translated(&self, term: Term) -> bool {
        !matches!(self.forms.get(term.index()), None | Some(Form::Untranslated))
    }

    fn cases(&self, term: Term) -> Option<&Cases> {
        match self.forms.get(term.index()) {
            Some(Form::Cases(cases)) => Some(cases),
            _ => None,
        }
    }

    /// Gives an unknown its values. Exactly one of the literals must be true; values may repeat.
    pub fn define(&mut self, circuit: &mut Circuit, term: Term, cases: impl IntoIterator<Item = (u64, Lit)>) {
        let mut cases: SmallVec<[(u64, Lit); 8]> =
            cases.into_iter().filter(|&(_, lit)| lit != Lit::FALSE).collect();
        cases.sort_unstable();
        let groups: SmallVec<[&[(u64, Lit)]; 8]> = cases.chunk_by(|a, b| a.0 == b.0).collect();
        let mut join = |group: &[(u64, Lit)]| (group[0].0, circuit.or(group.iter().map(|&(_, lit)| lit)));
        let cases: Cases = match groups[..] {
            [] => Rc::new([(0, Lit::TRUE)]),
            [only] => Rc::new([(only[0].0, Lit::TRUE)]),
            [low, high] if low.len() <= high.len() => {
                let low = join(low);
                Rc::new([low, (high[0].0, !low.1)])
            }
            [low, high] => {
                let high = join(high);
                Rc::new([(low[0].0, !high.1), high])
            }
            _ => groups.iter().map(|group| join(group)).collect(),
        };
        self.set(term, Form::Cases(cases));
    }

    /// The literal of a one-bit term.
    pub fn condition(&mut self, circuit: &mut Circuit, terms: &Terms, term: Term) -> Lit {
        match term {
            Term::TRUE => Lit::TRUE,
            _ => self.equals(circuit, terms, term, 1),
        }
    }

    /// The literal that says that a term has a value.
    pub fn equals(&mut self, circuit: &mut Circuit, terms: &Terms, term: Term, value: u64) -> Lit {
        self.translate(circuit, terms, term);
        if let Some(cases) = self.cases(term) {
            return case(cases, value);
        }
        let bits = self.bits(circuit, terms, term);
        circuit.and(
            bits.iter().enumerate().map(|(index, &bit)| if value >> index & 1 == 1 { bit } else { !bit }),
        )
    }

    /// Makes a reader's value that of its source, unless one of `unless` is true.
    pub fn tie(
        &mut self,
        circuit: &mut Circuit,
        terms: &Terms,
        unless: [Lit; 2],
        reader: Term,
        source: Term,
    ) {
        [reader, source].into_iter().for_each(|term| self.translate(circuit, terms, term));
        if let (Some(taken), Some(given)) = (self.cases(reader), self.cases(source)) {
            given.iter().for_each(|&(value, lit)| {
                circuit.clause(unless.into_iter().chain([!lit, case(taken, value)]))
            });
            if given.len() > 2 {
                taken.iter().for_each(|&(value, lit)| {
                    circuit.clause(unless.into_iter().chain([!lit, case(given, value)]))
                });
            }
            return;
        }
        let [taken, given] = [reader, source].map(|term| self.bits(circuit, terms, term));
        for (a, b) in taken.into_iter().zip(given).filter(|(a, b)| a != b) {
            circuit.clause(unless.into_iter().chain([!a, b]));
            circuit.clause(unless.into_iter().chain([a, !b]));
        }
    }

    /// The value of a term that has been translated.
    pub fn value(&self, assignment: &Assignment, term: Term) -> u64 {
        match self.cases(term) {
            Some(cases) => {
                cases.iter().find(|&&(_, lit)| assignment.holds(lit)).map_or(0, |&(value, _)| value)
            }
            None => self.blaster.translated(term).map_or(0, |bits| assignment.number(bits)),
        }
    }

    /// Gives a term, and all that it is built from, literals.
    pub fn translate(&mut self, circuit: &mut Circuit, terms: &Terms, root: Term) {
        if self.is_translated(root) {
            return;
        }
        if let Some(value) = terms.as_const(root) {
            return self.set(root, Form::Cases(Rc::new([(value, Lit::TRUE)])));
        }
        for term in terms.postorder(root, |term| self.is_translated(term)) {
            if let Some(cases) = self.combine(circuit, terms, term) {
                self.define(circuit, term, cases);
                continue;
            }
            terms
                .node(term)
                .operands()
                .into_iter()
                .for_each(|operand| _ = self.bits(circuit, terms, operand));
            match *self.blaster.bits(circuit, terms, term) {
                [bit] => self.define(circuit, term, [(0, !bit), (1, bit)]),
                _ => self.set(term, Form::Bits),
            }
        }
    }

    /// The cases of a term whose operands are translated, if they are few.
    fn combine(&self, circuit: &mut Circuit, terms: &Terms, term: Term) -> Option<SmallVec<[(u64, Lit); 8]>> {
        let both = |circuit: &mut Circuit, lit, cases: &Cases| -> SmallVec<[_; 8]> {
            cases.iter().map(|&(value, other)| (value, circuit.and([lit, other]))).collect()
        };
        Some(match terms.node(term) {
            Node::Const(value) => smallvec::smallvec![(value, Lit::TRUE)],
            Node::Select(condition, a, b) => {
                let (condition, a, b) = (case(self.cases(condition)?, 1), self.cases(a)?, self.cases(b)?);
                let mut cases = both(circuit, condition, a);
                cases.extend(both(circuit, !condition, b));
                cases
            }
            Node::Binary(op, a, b) => {
                let (width, a, b) = (terms.width(a), self.cases(a)?, self.cases(b)?);
                let holds = match (op, width) {
                    (BinaryOp::And, 1) => circuit.and([case(a, 1), case(b, 1)]),
                    (BinaryOp::Or, 1) => circuit.or([case(a, 1), case(b, 1)]),
                    (BinaryOp::Eq, _) => {
                        let ways =
                            a.iter().map(|&(value, lit)| circuit.and([lit, case(b, value)])).collect_vec();
                        circuit.or(ways)
                    }
                    _ if a.len() * b.len() > MAX_COMBINATIONS || a.len().max(b.len()) > MAX_VALUES => {
                        return None;
                    }
                    _ => {
                        let pairs = itertools::iproduct!(a.iter(), b.iter());
                        return Some(
                            pairs
                                .map(|(a, b)| (op.apply(a.0, b.0, width), circuit.and([a.1, b.1])))
                                .collect(),
                        );
                    }
                };
                smallvec::smallvec![(0, !holds), (1, holds)]
            }
            Node::Resize(inner) | Node::SignExtend(inner) => {
                let cases = self.cases(inner)?.iter();
                cases
                    .map(|&(value, lit)| Some((terms.apply(term, |_| value)?, lit)))
                    .collect::<Option<_>>()?
            }
            _ => return None,
        })
    }

    /// The bits of a term that has been translated.
    fn bits(&mut self, circuit: &mut Circuit, terms: &Terms, term: Term) -> Vec<Lit> {
        if let Some(cases) = self.cases(term).filter(|_| self.blaster.translated(term).is_none()) {
            let bit = |index| {
                let (set, clear): (Vec<_>, Vec<_>) =
                    cases.iter().copied().partition(|&(value, _)| value >> index & 1 == 1);
                let mut any = |cases: Vec<(u64, Lit)>| circuit.or(cases.into_iter().map(|(_, lit)| lit));
                if set.len() <= clear.len() { any(set) } else { !any(clear) }
            };
            let bits = (0..terms.width(term)).map(bit).collect();
            self.blaster.define(term, bits);
        }
        self.blaster.bits(circuit, terms, term).to_vec()
    }
}

fn case(cases: &Cases, value: u64) -> Lit {
    cases.binary_search_by_key(&value, |&(value, _)| value).map_or(Lit::FALSE, |index| cases[index].1)
}
