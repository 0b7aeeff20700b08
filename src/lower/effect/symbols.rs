//! The unknowns that a source function and its target share, and questions to the solver about them.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::floats::Float;
use crate::isa::Space;
use crate::limits::{Deadline, Stop};
use crate::program::{Global, Pure};
use crate::sat::{Blaster, Circuit, Lit};
use crate::term::{BinaryOp, Term, Terms, Width, mask};

/// Shared and local memory are windows of 32 bits in the generic address space, above every variable.
const SHARED_WINDOW: u64 = 0x7e5a << 48;
const LOCAL_WINDOW: u64 = 0x7e10 << 48;

/// A value for each unknown, with a cache of the terms built from them. An absent unknown is 0.
pub type Sample = FxHashMap<Term, u64>;

/// One result of an uninterpreted function.
#[derive(Clone)]
struct Application {
    name: Arc<str>,
    float: Option<Float>,
    args: Vec<Term>,
    result: Term,
    is_encoded: bool,
}

/// The terms of one pair of functions.
pub struct Symbols {
    pub terms: Terms,
    circuit: Circuit,
    blaster: Blaster,
    /// The unknowns that a report can give values for, by the names that it uses.
    inputs: BTreeMap<Term, String>,
    named: FxHashMap<String, Term>,
    reads: FxHashMap<(usize, Width), Term>,
    applications: Vec<Application>,
    /// Solutions of earlier questions, which answer most later ones.
    samples: Vec<Sample>,
}

impl Symbols {
    pub fn new(deadline: Deadline) -> Self {
        Self {
            terms: Terms::default(),
            circuit: Circuit::new(deadline),
            blaster: Blaster::default(),
            inputs: BTreeMap::new(),
            named: FxHashMap::default(),
            reads: FxHashMap::default(),
            applications: Vec::new(),
            samples: vec![Sample::default()],
        }
    }

    /// A new unknown whose value reports show.
    pub fn input(&mut self, name: String, width: Width) -> Term {
        let term = self.terms.unknown(width);
        self.inputs.insert(term, name);
        term
    }

    /// The one unknown that has a name.
    pub fn named(&mut self, name: String, width: Width) -> Term {
        let term = *self.named.entry(name).or_insert_with(|| self.terms.unknown(64));
        self.terms.resize(term, width)
    }

    /// The value that the target takes from outside for the `ordinal`th time on a path.
    pub fn read(&mut self, ordinal: usize, width: Width) -> Term {
        *self.reads.entry((ordinal, width)).or_insert_with(|| {
            let term = self.terms.unknown(width);
            self.inputs.insert(term, format!("read {}", ordinal + 1));
            term
        })
    }

    /// `term`, with each read from the ordinal `first` on replaced by the one that comes `distance` later.
    pub fn shift_reads(&mut self, root: Term, first: usize, distance: usize) -> Term {
        let mut images = FxHashMap::default();
        for ((ordinal, width), term) in
            self.reads.iter().map(|(&key, &term)| (key, term)).sorted().collect_vec()
        {
            if ordinal >= first
                && let Some(&later) = self.reads.get(&(ordinal + distance, width))
            {
                images.insert(term, later);
            }
        }
        let mut order = self.terms.postorder(root, |term| images.contains_key(&term));
        // An application is an unknown that stands for a function of earlier terms.
        for application in self.applications.iter().rev() {
            if order.contains(&application.result) {
                let args = application.args.iter();
                order.extend(
                    args.flat_map(|&arg| self.terms.postorder(arg, |term| images.contains_key(&term))),
                );
            }
        }
        for term in order.into_iter().sorted().dedup() {
            let (width, image) = (self.terms.width(term), |term| images[&term]);
            let shifted = match self.applications.iter().find(|it| it.result == term) {
                Some(Application { name, float, args, .. }) => {
                    self.apply_named(name.clone(), *float, args.iter().copied().map(image).collect(), width)
                }
                None => self
                    .terms
                    .rebuild(term, &self.terms.node(term).operands().into_iter().map(image).collect_vec()),
            };
            images.insert(term, shifted);
        }
        images[&root]
    }

    /// The address of a variable in its own space.
    pub fn address_of(&mut self, global: &Global) -> Term {
        let bits = if global.space == Space::Shared { 24 } else { 47 };
        // PTX spells the dots of a symbol otherwise.
        let base = self.named(format!("&{}", global.name.replace("_$_", ".")), 64);
        let size = global.size.unwrap_or(1).clamp(1, 8);
        let alignment = global.align.min(1 << size.trailing_zeros());
        self.terms.binary_const(BinaryOp::And, base, mask(bits) & !(alignment - 1))
    }

    fn window(space: Space) -> Option<u64> {
        match space {
            Space::Shared | Space::SharedCluster => Some(SHARED_WINDOW),
            Space::Local => Some(LOCAL_WINDOW),
            _ => None,
        }
    }

    /// The generic form of an address in `space`.
    pub fn generic(&mut self, address: Term, space: Space) -> Term {
        let Some(window) = Self::window(space) else { return address };
        let offset = self.offset(address, space);
        self.terms.binary_const(BinaryOp::Add, offset, window)
    }

    /// The address in `space` of a generic one.
    pub fn offset(&mut self, address: Term, space: Space) -> Term {
        if Self::window(space).is_none() {
            return address;
        }
        let low = self.terms.resize(address, 32);
        self.terms.resize(low, 64)
    }

    /// Whether a generic address lies in `space`. Only constants point into the thread's own memory.
    pub fn is_in(&mut self, address: Term, space: Space) -> Term {
        match Self::window(space) {
            Some(LOCAL_WINDOW) if self.local_offset(address).is_some() => Term::TRUE,
            Some(LOCAL_WINDOW) => Term::FALSE,
            Some(window) => {
                let high = self.terms.binary_const(BinaryOp::LShr, address, 32);
                self.terms.binary_const(BinaryOp::Eq, high, window >> 32)
            }
            None if space == Space::Global => {
                let [shared, local] = [Space::Shared, Space::Local].map(|space| self.is_in(address, space));
                let elsewhere = self.terms.or(shared, local);
                self.terms.not(elsewhere)
            }
            None => Term::FALSE,
        }
    }

    /// Where in the thread's own memory a generic address points, if it does.
    pub fn local_offset(&self, address: Term) -> Option<u64> {
        self.terms.as_const(address)?.checked_sub(LOCAL_WINDOW).filter(|&offset| offset <= mask(32))
    }

    /// The `index`th result of an uninterpreted function.
    pub fn apply(&mut self, function: &Pure, index: usize, args: &[Term], width: Width) -> Term {
        match Float::named(&function.name) {
            Some(float) if index == 0 && args.len() == float.arity() => self.float(float, args),
            _ => self.apply_named(format!("{}#{index}", function.name).into(), None, args.to_vec(), width),
        }
    }

    /// The result of floating-point arithmetic.
    pub fn float(&mut self, float: Float, args: &[Term]) -> Term {
        let width = float.width();
        let mut args = args.iter().map(|&arg| self.terms.resize(arg, width)).collect_vec();
        if let (Some(signs), Some(last)) = (float.negates(), args.last_mut()) {
            *last = self.terms.binary_const(BinaryOp::Xor, *last, signs);
        }
        match float.after_negation() {
            Some(float) => self.apply_named(format!("{float:?}").into(), Some(float), args, width),
            None => args[0],
        }
    }

    fn apply_named(
        &mut self,
        name: Arc<str>,
        float: Option<Float>,
        mut args: Vec<Term>,
        width: Width,
    ) -> Term {
        // What is left of floating-point arithmetic after negation is commutative.
        if float.is_some() {
            args.sort_unstable();
        }
        let is_same =
            |it: &&Application| it.args == args && it.name == name && self.terms.width(it.result) == width;
        if let Some(same) = self.applications.iter().find(is_same) {
            return same.result;
        }
        let result = self.terms.unknown(width);
        self.applications.push(Application { name, float, args, result, is_encoded: false });
        result
    }

    /// Makes equal arguments give equal results, among the applications that the solver has met.
    fn encode_applications(&mut self) {
        let is_due =
            |it: &Application, blaster: &Blaster| !it.is_encoded && blaster.translated(it.result).is_some();
        while let Some(index) = self.applications.iter().position(|it| is_due(it, &self.blaster)) {
            let own = self.applications[index].clone();
            let widths = |it: &Application| {
                it.args.iter().chain([&it.result]).map(|&term| self.terms.width(term)).collect_vec()
            };
            let is_alike = |other: &&Application| {
                other.is_encoded && other.name == own.name && widths(other) == widths(&own)
            };
            for other in self.applications.iter().filter(is_alike).cloned().collect_vec() {
                let swapped = own.float.map(|_| other.args.iter().rev().copied().collect_vec());
                for args in [other.args].into_iter().chain(swapped) {
                    let (same_args, same_result) =
                        (self.all_equal(&own.args, &args), self.terms.equal(own.result, other.result));
                    let clause = [!self.literal(same_args), self.literal(same_result)];
                    self.circuit.clause(clause);
                }
            }
            own.args.iter().for_each(|&arg| _ = self.blaster.bits(&mut self.circuit, &self.terms, arg));
            self.applications[index].is_encoded = true;
        }
    }

    /// Whether two lists are equal, place by place.
    pub fn all_equal(&mut self, a: &[Term], b: &[Term]) -> Term {
        a.iter().zip(b).fold(Term::TRUE, |all, (&a, &b)| {
            let b = self.terms.resize(b, self.terms.width(a));
            let equal = self.terms.equal(a, b);
            self.terms.and(all, equal)
        })
    }

    /// `!a | b`.
    pub fn implication(&mut self, a: Term, b: Term) -> Term {
        let not_a = self.terms.not(a);
        self.terms.or(not_a, b)
    }

    fn literal(&mut self, condition: Term) -> Lit {
        self.blaster.condition(&mut self.circuit, &self.terms, condition)
    }

    fn solve(&mut self, conditions: &[Term]) -> Result<Option<Sample>, Stop> {
        let assumptions = conditions.iter().map(|&condition| self.literal(condition)).collect_vec();
        self.encode_applications();
        let Some(assignment) = self.circuit.solve(&assumptions)? else { return Ok(None) };
        let results = self.applications.iter().map(|application| &application.result);
        let unknowns = self.inputs.keys().chain(self.named.values()).chain(results);
        Ok(Some(
            unknowns
                .filter_map(|&term| Some((term, assignment.number(self.blaster.translated(term)?))))
                .collect(),
        ))
    }

    /// Whether `condition` can hold together with `facts`.
    pub fn is_possible(&mut self, facts: &[Term], condition: Term) -> Result<bool, Stop> {
        if condition == Term::FALSE || facts.contains(&self.terms.not(condition)) {
            return Ok(false);
        }
        let all = [&[condition], facts].concat();
        let satisfies = |sample: &mut Sample| all.iter().all(|&fact| self.terms.evaluate(fact, sample) == 1);
        // A solution says nothing of the applications that its question left out.
        let usable = if self.applications.is_empty() { self.samples.len() } else { 1 };
        if self.samples[..usable].iter_mut().any(satisfies) {
            return Ok(true);
        }
        let sample = self.solve(&all)?;
        Ok(sample.map(|sample| self.samples.push(sample)).is_some())
    }

    /// Whether `facts` imply `condition`.
    pub fn proves(&mut self, facts: &[Term], condition: Term) -> Result<bool, Stop> {
        let opposite = self.terms.not(condition);
        Ok(!self.is_possible(facts, opposite)?)
    }

    /// Plain values under which `facts` hold and `claim` does not, checked by evaluation. There are none
    /// if that rests on what an uninterpreted function gives.
    pub fn refute(&mut self, facts: &[Term], claim: Term, shown: &[Term]) -> Result<Option<Sample>, Stop> {
        let mut all = [&[self.terms.not(claim)], facts].concat();
        let used = all.iter().flat_map(|&root| self.terms.postorder(root, |_| false)).collect_vec();
        let applied = self.applications.iter().filter(|application| used.contains(&application.result));
        let Some(floats) =
            applied.map(|it| Some((it.float?, it.args.clone(), it.result))).collect::<Option<Vec<_>>>()
        else {
            return Ok(None);
        };
        // Fixes the arguments of each function, and with them its result.
        for (float, args, result) in floats {
            let mut values = Vec::new();
            for (arg, wanted) in args.into_iter().zip(float.examples()) {
                let Some(value) = self.settle(&mut all, arg, &wanted)? else { return Ok(None) };
                values.push(value);
            }
            let Some(value) = float.evaluate(values[0], values[1]) else { return Ok(None) };
            all.push(self.terms.binary_const(BinaryOp::Eq, result, value));
        }
        for input in self.inputs_of(shown) {
            let top = 1 << (self.terms.width(input) - 1);
            self.settle(&mut all, input, &[0, 1, 2, top])?;
        }
        let Some(mut sample) = self.solve(&all)? else { return Ok(None) };
        match all.iter().all(|&fact| self.terms.evaluate(fact, &mut sample) == 1) {
            true => Ok(Some(sample)),
            false => Err(Stop::BadWitness("the operand values do not tell the functions apart".to_owned())),
        }
    }

    /// Whether a term depends on where a variable lies or on the launch, of which a compiler can know more.
    pub fn depends_on_layout(&self, root: Term) -> bool {
        let is_layout =
            |&term: &Term| self.local_offset(term).is_some() || self.named.values().contains(&term);
        self.terms.postorder(root, |_| false).iter().any(is_layout)
    }

    /// Whether a term depends on an uninterpreted function.
    pub fn is_uninterpreted(&self, root: Term) -> bool {
        let used = self.terms.postorder(root, |_| false);
        self.applications.iter().any(|application| used.contains(&application.result))
    }

    /// Adds to `facts` that `term` has the first of the `wanted` values that it can have, or else any.
    fn settle(&mut self, facts: &mut Vec<Term>, term: Term, wanted: &[u64]) -> Result<Option<u64>, Stop> {
        self.blaster.bits(&mut self.circuit, &self.terms, term);
        let Some(mut sample) = self.solve(facts)? else { return Ok(None) };
        let any = self.terms.evaluate(term, &mut sample);
        for &value in wanted.iter().chain([&any]) {
            let has_value = self.terms.binary_const(BinaryOp::Eq, term, value);
            if value == any || self.is_possible(facts, has_value)? {
                facts.push(has_value);
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// The inputs that some terms are computed from.
    pub fn inputs_of(&self, roots: &[Term]) -> Vec<Term> {
        let mut used = roots.iter().flat_map(|&root| self.terms.postorder(root, |_| false)).collect_vec();
        for application in self.applications.iter().rev() {
            if used.contains(&application.result) {
                used.extend(application.args.iter().flat_map(|&arg| self.terms.postorder(arg, |_| false)));
            }
        }
        self.inputs.keys().copied().filter(|input| used.contains(input)).collect()
    }

    /// What reports call an input.
    pub fn name(&self, input: Term) -> &str {
        &self.inputs[&input]
    }
}
