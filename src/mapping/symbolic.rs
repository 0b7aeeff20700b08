//! Every program of one shape, as literals.

use itertools::Itertools;
use strum::{EnumCount, VariantArray};

use super::program::{Program, Step};
use super::{Letter, Row, Shape};
use crate::isa::{Order, Scope};
use crate::sat::{Assignment, Circuit, Lit};

/// A literal for each ordered pair.
#[derive(Clone, Debug)]
pub struct Matrix {
    size: usize,
    lits: Vec<Lit>,
}

impl Matrix {
    pub fn from_fn(size: usize, mut lit: impl FnMut(usize, usize) -> Lit) -> Self {
        Self { size, lits: (0..size * size).map(|at| lit(at / size, at % size)).collect() }
    }

    /// Any equivalence relation on the members that agrees with what is `known`, and no pair with another.
    fn equivalence(
        circuit: &mut Circuit,
        members: &[bool],
        known: impl Fn(usize, usize) -> Option<bool>,
    ) -> Self {
        let mut matrix = Self::from_fn(members.len(), |a, b| (a == b && members[a]).into());
        let members = members.iter().positions(|&is_member| is_member).collect_vec();
        for [&a, &b] in members.iter().array_combinations() {
            matrix[(a, b)] = known(a, b).map_or_else(|| circuit.fresh(), Lit::from);
            matrix[(b, a)] = matrix[(a, b)];
        }
        for [&a, &b, &c] in members.iter().array_combinations() {
            for (a, b, c) in [(a, b, c), (b, c, a), (c, a, b)] {
                circuit.clause([!matrix[(a, b)], !matrix[(b, c)], matrix[(a, c)]]);
            }
        }
        matrix
    }
}

impl std::ops::Index<(usize, usize)> for Matrix {
    type Output = Lit;

    fn index(&self, (a, b): (usize, usize)) -> &Lit {
        &self.lits[a * self.size + b]
    }
}

impl std::ops::IndexMut<(usize, usize)> for Matrix {
    fn index_mut(&mut self, (a, b): (usize, usize)) -> &mut Lit {
        &mut self.lits[a * self.size + b]
    }
}

/// Which write a read sees. Exactly one literal is true.
#[derive(Clone, Debug, Default)]
pub struct Sight {
    /// Each step that it may take the write of; `None` is the initial write.
    pub options: Vec<(Option<usize>, Lit)>,
}

impl Sight {
    pub fn of(&self, writer: Option<usize>) -> Lit {
        self.options.iter().find(|option| option.0 == writer).map_or(Lit::FALSE, |option| option.1)
    }

    /// Whether both see the same write.
    pub fn agrees(&self, other: &Self, circuit: &mut Circuit) -> Lit {
        let both =
            self.options.iter().map(|&(writer, lit)| circuit.and([lit, other.of(writer)])).collect_vec();
        circuit.or(both)
    }
}

/// One operation whose row is open.
pub struct OpenStep {
    pub thread: usize,
    pub letter: Letter,
    /// The rows that may lower it. Exactly one literal is true.
    pub rows: Vec<(usize, Lit)>,
    /// What its read sees in the outcome; no option if it has none.
    pub sight: Sight,
    pub is_guarded: Lit,
    pub is_final: Lit,
}

/// A [`Program`] of a known shape.
pub struct OpenProgram {
    pub steps: Vec<OpenStep>,
    /// Which steps access one location.
    pub same_location: Matrix,
    /// For each scope, which threads share an instance of it.
    pub shares: Vec<Matrix>,
    threads: usize,
}

impl OpenProgram {
    /// `levels` says which scopes anything can tell from the next narrower one.
    pub fn new(circuit: &mut Circuit, shape: &Shape, rows: &[Row], levels: [bool; Scope::COUNT]) -> Self {
        let threads = shape.threads();
        let mut shares = vec![Matrix::from_fn(threads, |a, b| (a == b).into())];
        for &scope in &Scope::VARIANTS[1..] {
            let narrower = &shares[shares.len() - 1];
            let share = match scope {
                Scope::System => Matrix::from_fn(threads, |_, _| Lit::TRUE),
                _ if levels[scope as usize] => {
                    Matrix::equivalence(circuit, &vec![true; threads], |_, _| None)
                }
                // Nothing can tell, so the threads may as well sit on one device.
                Scope::Device => Matrix::from_fn(threads, |_, _| Lit::TRUE),
                _ => narrower.clone(),
            };
            for [a, b] in (0..threads).array_combinations().filter(|_| levels[scope as usize]) {
                circuit.clause([!narrower[(a, b)], share[(a, b)]]);
            }
            shares.push(share);
        }
        let operations = shape.operations().collect_vec();
        let accesses = operations.iter().map(|&(_, letter)| letter != Letter::F).collect_vec();
        let steps = operations.iter().enumerate().map(|(index, &(thread, letter))| {
            let fitting = rows.iter().positions(|row| Letter::of(row.source.action) == letter).collect_vec();
            circuit.clause([(!fitting.is_empty()).into()]);
            let picks = circuit.one_of(fitting.len());
            let goes_on = operations.get(index + 1).is_some_and(|next| next.0 == thread);
            let [is_guarded, is_final] = [letter.reads() && goes_on, letter.writes()]
                .map(|is_open| if is_open { circuit.fresh() } else { Lit::FALSE });
            let rows = fitting.into_iter().zip(picks).collect();
            OpenStep { thread, letter, rows, sight: Sight::default(), is_guarded, is_final }
        });
        let steps = steps.collect();
        let mut this = Self {
            steps,
            same_location: Matrix::equivalence(circuit, &accesses, |a, b| shape.same_location(a, b)),
            shares,
            threads,
        };
        for index in (0..operations.len()).filter(|&index| operations[index].1.reads()) {
            this.steps[index].sight = this.any_sight(circuit, index);
        }
        this.choose_finals(circuit);
        this
    }

    /// The steps that write.
    pub fn writers(&self) -> impl Iterator<Item = usize> + Clone {
        self.steps.iter().positions(|step| step.letter.writes()).collect_vec().into_iter()
    }

    /// A free choice among the writes to a step's location.
    pub fn any_sight(&self, circuit: &mut Circuit, step: usize) -> Sight {
        let near = || self.writers().filter(|&writer| self.same_location[(writer, step)] != Lit::FALSE);
        let writers = near().map(Some).chain([None]).collect_vec();
        let picks = circuit.one_of(writers.len());
        for (writer, &pick) in near().zip(&picks) {
            circuit.clause([!pick, self.same_location[(writer, step)]]);
        }
        Sight { options: writers.into_iter().zip(picks).collect() }
    }

    /// Each location that is written has exactly one final write.
    fn choose_finals(&self, circuit: &mut Circuit) {
        for a in self.writers() {
            let finals =
                self.writers().map(|b| circuit.and([self.same_location[(a, b)], self.steps[b].is_final]));
            let finals = finals.collect_vec();
            circuit.clause(finals);
        }
        for [a, b] in self.writers().array_combinations() {
            circuit.clause([!self.same_location[(a, b)], !self.steps[a].is_final, !self.steps[b].is_final]);
        }
    }

    /// Requires the sequentially consistent steps to have one scope.
    pub fn unify_sc_scopes(&self, circuit: &mut Circuit, rows: &[Row]) {
        let scopes = circuit.one_of(Scope::COUNT);
        for &(row, is_taken) in self.steps.iter().flat_map(|step| &step.rows) {
            if rows[row].source.order == Order::SeqCst {
                circuit.clause([!is_taken, scopes[rows[row].source.scope as usize]]);
            }
        }
    }

    /// Whether a step takes one of some rows.
    pub fn takes(&self, circuit: &mut Circuit, step: usize, is_wanted: impl Fn(usize) -> bool) -> Lit {
        let rows = &self.steps[step].rows;
        match rows.iter().all(|&(row, _)| is_wanted(row)) {
            true => Lit::TRUE,
            false => circuit.or(rows.iter().filter(|&&(row, _)| is_wanted(row)).map(|&(_, lit)| lit)),
        }
    }

    /// The program that a solution stands for.
    pub fn decode(&self, solution: &Assignment) -> Program {
        let steps = self.steps.iter().enumerate().map(|(index, step)| Step {
            thread: step.thread,
            row: step.rows.iter().find(|row| solution.holds(row.1)).expect("one row is taken").0,
            location: (0..=index).find(|&first| solution.holds(self.same_location[(first, index)])),
            sees: step
                .sight
                .options
                .iter()
                .find(|option| solution.holds(option.1))
                .and_then(|option| option.0),
            is_guarded: solution.holds(step.is_guarded),
            is_final: solution.holds(step.is_final),
        });
        let share = |scope: Scope, a, b| solution.holds(self.shares[scope as usize][(a, b)]);
        Program { placements: Program::place(self.threads, share), steps: steps.collect() }
    }
}
