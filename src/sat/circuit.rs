//! Gates that fold constants and share equal structure.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Assignment, Lit, Solver, Varisat};
use crate::limits::{Deadline, Stop};

/// The most clauses that one formula may have; varisat needs about a gigabyte for them.
const MAX_CLAUSES: usize = 20_000_000;

type Lits = SmallVec<[Lit; 4]>;

#[derive(PartialEq, Eq, Hash)]
enum Gate {
    And(Lits),
    Xor(Lit, Lit),
    Select(Lit, Lit, Lit),
}

/// A formula under construction, with its solver. A gate's literal is equivalent to its function.
pub struct Circuit {
    solver: Box<dyn Solver>,
    deadline: Deadline,
    gates: FxHashMap<Gate, Lit>,
    variables: u32,
    clauses: usize,
    contradictory: bool,
}

impl Circuit {
    /// An empty formula on varisat.
    pub fn new(deadline: Deadline) -> Self {
        Self::with_solver(Box::new(Varisat::new(deadline)), deadline)
    }

    /// An empty formula on any solver.
    pub fn with_solver(solver: Box<dyn Solver>, deadline: Deadline) -> Self {
        Self { solver, deadline, gates: FxHashMap::default(), variables: 0, clauses: 0, contradictory: false }
    }

    /// The number of variables and of clauses so far.
    pub fn size(&self) -> (usize, usize) {
        (self.variables as usize, self.clauses)
    }

    /// Fails once the deadline has passed or the formula is too large. Long encodings call it as they go.
    pub fn check_limits(&self) -> Result<(), Stop> {
        if self.clauses > MAX_CLAUSES {
            return Err(Stop::Unsupported(format!("the formula is over the limit of {MAX_CLAUSES} clauses")));
        }
        self.deadline.check()
    }

    /// Whether the formula has the empty clause, so that adding to it is pointless.
    pub fn is_contradictory(&self) -> bool {
        self.contradictory
    }

    /// A new unconstrained literal. The solver first tries it as false.
    pub fn fresh(&mut self) -> Lit {
        self.variables += 1;
        Lit(self.variables << 1)
    }

    /// Requires one of `lits` to be true.
    pub fn clause(&mut self, lits: impl IntoIterator<Item = Lit>) {
        let mut open = SmallVec::<[Lit; 8]>::new();
        for lit in lits {
            match lit {
                Lit::TRUE => return,
                Lit::FALSE => {}
                _ => open.push(lit),
            }
        }
        self.clauses += 1;
        if open.is_empty() {
            self.contradictory = true;
        } else if self.clauses <= MAX_CLAUSES {
            self.solver.add_clause(&open);
        }
    }

    /// Requires at most one of `lits` to be true.
    pub fn at_most_one(&mut self, lits: &[Lit]) {
        /// Up to here a clause per pair is smaller than a chain of helper variables.
        const PAIRWISE: usize = 6;
        if lits.len() <= PAIRWISE {
            for (index, &a) in lits.iter().enumerate() {
                lits[..index].iter().for_each(|&b| self.clause([!a, !b]));
            }
            return;
        }
        let mut earlier = lits[0];
        for &lit in &lits[1..] {
            let so_far = self.fresh();
            self.clause([!earlier, !lit]);
            self.clause([!earlier, so_far]);
            self.clause([!lit, so_far]);
            earlier = so_far;
        }
    }

    /// `count` new literals, of which exactly one is true.
    pub fn one_of(&mut self, count: usize) -> Vec<Lit> {
        match count {
            0 | 1 => vec![Lit::TRUE; count],
            2 => {
                let first = self.fresh();
                vec![first, !first]
            }
            _ => {
                let lits: Vec<Lit> = (0..count).map(|_| self.fresh()).collect();
                self.clause(lits.iter().copied());
                self.at_most_one(&lits);
                lits
            }
        }
    }

    fn gate(&mut self, gate: Gate, define: impl FnOnce(&mut Self, Lit)) -> Lit {
        if let Some(&output) = self.gates.get(&gate) {
            return output;
        }
        let output = self.fresh();
        define(self, output);
        self.gates.insert(gate, output);
        output
    }

    /// The conjunction.
    pub fn and(&mut self, lits: impl IntoIterator<Item = Lit>) -> Lit {
        let mut inputs: Lits = lits.into_iter().filter(|&lit| lit != Lit::TRUE).collect();
        inputs.sort_unstable();
        inputs.dedup();
        match inputs[..] {
            [] => Lit::TRUE,
            [only] | [only @ Lit::FALSE, ..] => only,
            _ if inputs.windows(2).any(|pair| pair[0] == !pair[1]) => Lit::FALSE,
            _ => self.gate(Gate::And(inputs.clone()), |circuit, output| {
                inputs.iter().for_each(|&input| circuit.clause([!output, input]));
                circuit.clause(inputs.iter().map(|&input| !input).chain([output]));
            }),
        }
    }

    /// The disjunction.
    pub fn or(&mut self, lits: impl IntoIterator<Item = Lit>) -> Lit {
        !self.and(lits.into_iter().map(|lit| !lit))
    }

    /// Exclusive or.
    pub fn xor(&mut self, a: Lit, b: Lit) -> Lit {
        let (a, b) = (a.min(b), a.max(b));
        if !a.is_positive() {
            return !self.xor(!a, b);
        }
        if !b.is_positive() {
            return !self.xor(a, !b);
        }
        match a {
            _ if a == b => Lit::FALSE,
            Lit::FALSE => b,
            _ => self.gate(Gate::Xor(a, b), |circuit, output| {
                circuit.clause([!output, a, b]);
                circuit.clause([!output, !a, !b]);
                circuit.clause([output, !a, b]);
                circuit.clause([output, a, !b]);
            }),
        }
    }

    /// `condition ? then : otherwise`.
    pub fn select(&mut self, condition: Lit, then: Lit, otherwise: Lit) -> Lit {
        match (condition, then, otherwise) {
            (Lit::TRUE, ..) => then,
            (Lit::FALSE, ..) => otherwise,
            _ if then == otherwise => then,
            (_, Lit::TRUE, _) => self.or([condition, otherwise]),
            (_, Lit::FALSE, _) => self.and([!condition, otherwise]),
            (_, _, Lit::TRUE) => self.or([!condition, then]),
            (_, _, Lit::FALSE) => self.and([condition, then]),
            _ => self.gate(Gate::Select(condition, then, otherwise), |circuit, output| {
                circuit.clause([!condition, !then, output]);
                circuit.clause([!condition, then, !output]);
                circuit.clause([condition, !otherwise, output]);
                circuit.clause([condition, otherwise, !output]);
            }),
        }
    }

    /// Finds an assignment under which the formula and all `assumptions` hold.
    pub fn solve(&mut self, assumptions: &[Lit]) -> Result<Option<Assignment>, Stop> {
        self.check_limits()?;
        if self.contradictory || assumptions.contains(&Lit::FALSE) {
            return Ok(None);
        }
        let open: Lits = assumptions.iter().copied().filter(|&lit| lit != Lit::TRUE).collect();
        self.solver.solve(&open)
    }
}
