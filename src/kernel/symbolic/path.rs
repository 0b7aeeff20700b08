//! What a run has decided or assumed, in parts that share no unknown.

use rustc_hash::FxHashSet;

use super::Symbols;
use crate::term::Term;

#[derive(Default)]
pub struct Parts(Vec<(FxHashSet<Term>, Term)>);

impl Symbols {
    fn support(&mut self, term: Term) -> &[Term] {
        if !self.supports.contains_key(&term) {
            let mut unknowns = self.terms.postorder(term, |_| false);
            unknowns.retain(|&part| self.origin(part).is_some());
            self.supports.insert(term, unknowns);
        }
        &self.supports[&term]
    }
}

impl Parts {
    pub fn add(&mut self, symbols: &mut Symbols, condition: Term) {
        let joined = self.with(symbols, condition);
        let mut unknowns: FxHashSet<Term> = symbols.support(condition).iter().copied().collect();
        let support = symbols.support(condition);
        for (mut theirs, _) in
            self.0.extract_if(.., |(theirs, _)| support.iter().any(|unknown| theirs.contains(unknown)))
        {
            if theirs.len() > unknowns.len() {
                std::mem::swap(&mut theirs, &mut unknowns);
            }
            unknowns.extend(theirs);
        }
        self.0.push((unknowns, joined));
    }

    /// A condition together with the parts that bear on it. The others hold or fail whatever it does.
    pub fn with(&self, symbols: &mut Symbols, condition: Term) -> Term {
        let support = symbols.support(condition);
        let related =
            self.0.iter().filter(|(theirs, _)| support.iter().any(|unknown| theirs.contains(unknown)));
        let parts: Vec<Term> = related.map(|&(_, part)| part).chain([condition]).collect();
        symbols.all(parts)
    }
}
