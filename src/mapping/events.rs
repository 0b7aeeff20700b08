//! The events of an open program on one side of a table, and a model's primitives over them.

use itertools::Itertools;
use strum::VariantArray;

use super::slots::{Filling, Slot, Slots};
use super::symbolic::{Matrix, OpenProgram, Sight};
use super::{Letter, Row};
use crate::cat::{Base, Model, Node, RelId};
use crate::encode::{Bound, Bounds, Presence, Relations};
use crate::events::Kind;
use crate::isa::Scope;
use crate::relation::Relation;
use crate::sat::{Circuit, Lit};

/// An event that some rows of its step have. An initial write belongs to the first step of its location.
pub struct OpenEvent<'a> {
    pub step: usize,
    /// Its slot, and that slot's number within the step; an initial write has none.
    pub slot: Option<(&'a Slot, usize)>,
    /// Whether the program has it.
    pub exists: Lit,
    /// For each scope, whether its own is at least as wide.
    reaches: Vec<Lit>,
}

impl OpenEvent<'_> {
    pub fn kind(&self) -> Kind {
        self.slot.map_or(Kind::Write, |(slot, _)| slot.kind)
    }

    pub fn is_initial(&self) -> bool {
        self.slot.is_none()
    }

    pub fn is_principal(&self) -> bool {
        self.slot.is_some_and(|(slot, _)| slot.is_principal)
    }

    /// Whether what fills its slot satisfies a predicate, given that something does.
    fn is(&self, circuit: &mut Circuit, program: &OpenProgram, predicate: impl Fn(Filling) -> bool) -> Lit {
        let Some((slot, _)) = self.slot else { return Lit::FALSE };
        match slot.fillings.iter().flatten().all(|&filling| predicate(filling)) {
            true => Lit::TRUE,
            false => program.takes(circuit, self.step, |row| slot.fillings[row].is_some_and(&predicate)),
        }
    }
}

/// The events of one side, in program order, with the initial writes last.
pub struct OpenEvents<'a> {
    pub model: &'a Model,
    pub all: Vec<OpenEvent<'a>>,
    /// Each primitive of the model but `rf`.
    primitives: Vec<(Base, Matrix, Bound)>,
}

fn bound_of(size: usize, lits: &Matrix) -> Bound {
    let may = Relation::from_fn(size, |a, b| lits[(a, b)] != Lit::FALSE);
    Bound::new(may, Relation::from_fn(size, |a, b| lits[(a, b)] == Lit::TRUE))
}

impl<'a> OpenEvents<'a> {
    pub fn new(
        circuit: &mut Circuit,
        program: &OpenProgram,
        rows: &[Row],
        slots: &'a Slots,
        model: &'a Model,
    ) -> Self {
        let mut all = Vec::new();
        for (step, open) in program.steps.iter().enumerate() {
            for (number, slot) in slots.of(open.letter).iter().enumerate() {
                let exists = program.takes(circuit, step, |row| slot.fillings[row].is_some());
                // A row that leaves the slot empty lends its source's scope, so that equal scopes share gates.
                let scope = |row: usize| slot.fillings[row].map_or(rows[row].source.scope, |own| own.scope);
                let reaches = Scope::VARIANTS
                    .iter()
                    .map(|&level| program.takes(circuit, step, |row| scope(row) >= level));
                all.push(OpenEvent { step, slot: Some((slot, number)), exists, reaches: reaches.collect() });
            }
        }
        for step in program.steps.iter().positions(|step| step.letter != Letter::F) {
            let exists = circuit.and((0..step).map(|earlier| !program.same_location[(earlier, step)]));
            all.push(OpenEvent { step, slot: None, exists, reaches: Vec::new() });
        }
        let bases = (0..model.size()).filter_map(|node| match model.node(node.into()) {
            Node::Base(base) if base != Base::Rf => Some(base),
            _ => None,
        });
        let primitives = bases.map(|base| {
            let lits = Matrix::from_fn(all.len(), |a, b| match base {
                Base::Set(_) | Base::Id if a != b => Lit::FALSE,
                Base::Set(set) if all[a].is_initial() => slots.initial.contains(set).into(),
                _ => primitive(circuit, program, base, &all[a], &all[b]),
            });
            let bound = bound_of(all.len(), &lits);
            (base, lits, bound)
        });
        Self { model, primitives: primitives.collect(), all }
    }

    /// The principal event of one kind that a step has.
    pub fn principal(&self, step: usize, kind: Kind) -> Option<usize> {
        self.all.iter().position(|event| event.step == step && event.is_principal() && event.kind() == kind)
    }

    /// Whether each event is in the program.
    pub fn existence(&self) -> Vec<Lit> {
        self.all.iter().map(|event| event.exists).collect()
    }

    /// Reads-from, given what each read sees.
    pub fn reads_from(
        &self,
        circuit: &mut Circuit,
        program: &OpenProgram,
        mut sight: impl FnMut(&mut Circuit, &OpenEvent) -> Sight,
    ) -> Matrix {
        let mut reads_from = Matrix::from_fn(self.all.len(), |_, _| Lit::FALSE);
        for (read, reader) in self.all.iter().enumerate().filter(|(_, event)| event.kind() == Kind::Read) {
            let sight = sight(circuit, reader);
            for (write, writer) in
                self.all.iter().enumerate().filter(|(_, event)| event.kind() == Kind::Write)
            {
                reads_from[(write, read)] = match writer.is_initial() {
                    true => circuit.and([sight.of(None), same_location(program, writer, reader)]),
                    false => sight.of(Some(writer.step)),
                };
            }
        }
        reads_from
    }

    /// The model over one execution, whose orders are still to be given. `rule_out` narrows them.
    pub fn relations(
        &self,
        executes: Vec<Lit>,
        reads_from: &Matrix,
        rule_out: Option<Vec<Relation>>,
    ) -> Relations<'a> {
        let size = self.all.len();
        let implies = Relation::from_fn(size, |a, b| executes[b] == Lit::TRUE || executes[a] == executes[b]);
        let initial = Relation::set(size, |event| self.all[event].is_initial());
        let read_bound = bound_of(size, reads_from);
        let primitives = self.primitives.iter().map(|(base, lits, bound)| (*base, lits, bound));
        let primitives = primitives.chain([(Base::Rf, reads_from, &read_bound)]).collect_vec();
        let bound =
            |base| primitives.iter().find(|own| own.0 == base).expect("each has been built").2.clone();
        let mut bounds = Bounds::new(self.model, Presence::new(implies), initial, bound);
        if let Some(pairs) = rule_out {
            bounds.rule_out(pairs);
        }
        let mut relations = Relations::new(bounds, executes);
        for &(base, lits, bound) in &primitives {
            let node: Option<RelId> = self.model.find(base);
            for (node, (a, b)) in node.into_iter().cartesian_product(bound.open().collect_vec()) {
                relations.define(node, a, b, lits[(a, b)]);
            }
        }
        relations
    }
}

fn same_location(program: &OpenProgram, a: &OpenEvent, b: &OpenEvent) -> Lit {
    let is_later_initial = |a: &OpenEvent, b: &OpenEvent| a.is_initial() && a.step > b.step;
    let is_apart = [a, b].iter().any(|event| event.kind() == Kind::Fence)
        || is_later_initial(a, b)
        || is_later_initial(b, a);
    if is_apart { Lit::FALSE } else { program.same_location[(a.step, b.step)] }
}

/// What `events::fixed_relation` and the unroller would say of two events. For a set, `a` is `b`.
fn primitive(circuit: &mut Circuit, program: &OpenProgram, base: Base, a: &OpenEvent, b: &OpenEvent) -> Lit {
    let threads = (program.steps[a.step].thread, program.steps[b.step].thread);
    let share = |scope: Scope| program.shares[scope as usize][threads];
    let numbers = a.slot.zip(b.slot).map(|(a, b)| (a.1, b.1));
    match (base, numbers) {
        (Base::Id | Base::SameProxy, _) => Lit::TRUE,
        (Base::Set(set), _) => a.is(circuit, program, |filling| filling.sets.contains(set)),
        (Base::Loc | Base::Vloc | Base::SameRange, _) => same_location(program, a, b),
        (Base::Applies, _) => (a.kind() == Kind::Fence && b.kind() != Kind::Fence).into(),
        (_, None) => Lit::FALSE,
        (Base::Po, Some((first, second))) => {
            (threads.0 == threads.1 && (a.step, first) < (b.step, second)).into()
        }
        (Base::Si, Some((first, second))) => ((a.step, first) == (b.step, second)).into(),
        (Base::Rmw, Some((first, _))) if a.step == b.step => {
            b.is(circuit, program, |own| own.read == Some(first))
        }
        (Base::Ctrl, _)
            if threads.0 == threads.1 && a.step < b.step && a.is_principal() && a.kind() == Kind::Read =>
        {
            program.steps[a.step].is_guarded
        }
        (Base::Int, _) => share(Scope::Thread),
        (Base::SameWarp, _) => share(Scope::Warp),
        (Base::SameBlock, _) => share(Scope::Block),
        (Base::SameCluster, _) => share(Scope::Cluster),
        (Base::SameDevice, _) => share(Scope::Device),
        (Base::Covers, _) => {
            // Of the levels that the threads share alike, the narrowest asks the least of the scope.
            let levels = Scope::VARIANTS.iter().dedup_by(|&&x, &&y| share(x) == share(y));
            let ways =
                levels.map(|&level| circuit.and([a.reaches[level as usize], share(level)])).collect_vec();
            circuit.or(ways)
        }
        (Base::Rf | Base::Rmw | Base::Ctrl | Base::Addr | Base::Data, _) => Lit::FALSE,
        (Base::Fork | Base::Completion | Base::Barrier | Base::Ssw, _) => Lit::FALSE,
    }
}
