//! Unrolls accesses and asynchronous operations.
//!
//! Every event has a fixed cell: an access whose address is computed becomes one event for each address
//! that it may have, guarded by having it.

use std::ops::Range;

use itertools::Itertools;
use smallvec::SmallVec;

use super::unroll::{Paths, Sources, Unroller, Value, is_true};
use super::{Edge, Ending, Event, Kind, Place};
use crate::cat::{Base, EventSet};
use crate::limits::Stop;
use crate::litmus::{Access, Address, Attributes, Expr, Instruction, Queue, Reg, Rmw};
use crate::term::{BinaryOp, Node, Term, Width};

/// An asynchronous operation that a thread may have issued.
pub(super) struct Issued {
    queue: Queue,
    group: Term,
    events: Range<usize>,
}

/// The pieces that an access may have, each with the condition under which it has it.
struct Target {
    pieces: SmallVec<[(Place, Term); 1]>,
    sources: Sources,
}

fn width(place: &Place) -> Width {
    place.cell.bytes as Width * 8
}

impl Unroller<'_> {
    fn resolve(&mut self, access: &Access, paths: &mut Paths) -> Result<Target, Stop> {
        let Value { term, sources } = self.evaluate(&access.address, paths);
        let candidates = match self.graph.terms.as_const(term) {
            Some(address) => smallvec::smallvec![address],
            None => {
                self.selected_constants(term).unwrap_or_else(|| self.layout.valid_addresses(access).collect())
            }
        };
        let (mut pieces, mut valid) = (SmallVec::new(), Term::FALSE);
        for address in candidates {
            let Some(places) = self.layout.pieces(access, address) else { continue };
            let has_address = self.graph.terms.binary_const(BinaryOp::Eq, term, address);
            valid = self.graph.terms.or(valid, has_address);
            pieces.extend(places.map(|place| (place, has_address)));
        }
        self.end_unless(valid, Ending::Faulted, paths);
        self.check_size()?;
        Ok(Target { pieces, sources })
    }

    /// The values of a term that only selects among constants.
    fn selected_constants(&self, root: Term) -> Option<SmallVec<[u64; 1]>> {
        let (mut found, mut stack, mut seen) =
            (SmallVec::new(), vec![root], rustc_hash::FxHashSet::default());
        while let Some(term) = stack.pop() {
            match self.graph.terms.node(term) {
                _ if !seen.insert(term) => {}
                Node::Const(value) => found.push(value),
                Node::Select(_, a, b) => stack.extend([a, b]),
                _ => return None,
            }
        }
        Some(found)
    }

    /// Puts a piece's value into that of the whole access.
    fn place_in(&mut self, whole: Term, place: &Place, piece: Term) -> Term {
        let terms = &mut self.graph.terms;
        let wide = terms.resize(piece, 64);
        let shifted = terms.binary_const(BinaryOp::Shl, wide, place.shift());
        if place.shift() == 0 { shifted } else { terms.or(whole, shifted) }
    }

    fn read(&mut self, target: &Target, attributes: Attributes, condition: Term, paths: &Paths) -> Value {
        let (mut result, mut sources, mut whole) = (None, Sources::new(), Term::FALSE);
        for (place, has_address) in &target.pieces {
            let piece = self.graph.terms.unknown(width(place));
            let executes = self.graph.terms.and(*has_address, condition);
            let event = self.emit(Kind::Read, attributes, Some(*place), piece, executes, paths);
            self.depend(Base::Addr, &target.sources, event);
            sources.push((event, Term::TRUE));
            whole = self.place_in(whole, place, piece);
            if place.cell.offset + place.cell.bytes == place.whole.0 + place.whole.1 {
                result =
                    Some(result.map_or(whole, |other| self.graph.terms.select(*has_address, whole, other)));
            }
        }
        Value { term: result.unwrap_or_else(|| self.graph.terms.constant(0, 64)), sources }
    }

    fn write(
        &mut self,
        target: &Target,
        attributes: Attributes,
        value: &Value,
        condition: Term,
        paths: &Paths,
    ) {
        for (place, has_address) in &target.pieces {
            let shifted = self.graph.terms.binary_const(BinaryOp::LShr, value.term, place.shift());
            let piece = self.graph.terms.resize(shifted, width(place));
            let executes = self.graph.terms.and(*has_address, condition);
            let event = self.emit(Kind::Write, attributes, Some(*place), piece, executes, paths);
            self.depend(Base::Addr, &target.sources, event);
            self.depend(Base::Data, &value.sources, event);
        }
    }

    pub fn load(&mut self, register: Reg, access: &Access, paths: &mut Paths) -> Result<(), Stop> {
        let target = self.resolve(access, paths)?;
        paths.registers[register.0] = self.read(&target, access.attributes, Term::TRUE, paths);
        Ok(())
    }

    pub fn store(&mut self, access: &Access, value: &Expr, paths: &mut Paths) -> Result<(), Stop> {
        let target = self.resolve(access, paths)?;
        let value = self.evaluate(value, paths);
        self.write(&target, access.attributes, &value, Term::TRUE, paths);
        self.note_effect(Term::TRUE, paths);
        Ok(())
    }

    pub fn read_modify_write(&mut self, rmw: &Rmw, paths: &mut Paths) -> Result<(), Stop> {
        let target = self.resolve(&rmw.access, paths)?;
        let attributes =
            Attributes { sets: rmw.access.attributes.sets | EventSet::Rmw, ..rmw.access.attributes };
        // A failure that reads with another order is another event, so the outcome is guessed first.
        let failure =
            rmw.only_if.as_ref().map(|&(_, order)| order).filter(|&order| order != attributes.order);
        let guess = if failure.is_some() { self.graph.terms.unknown(1) } else { Term::TRUE };
        let first_read = self.graph.events.len();
        let mut old = self.read(&target, attributes, guess, paths);
        if let Some(order) = failure {
            let fails = self.graph.terms.not(guess);
            let other = self.read(&target, Attributes { order, ..attributes }, fails, paths);
            old.term = self.graph.terms.select(guess, old.term, other.term);
            old.sources.extend(other.sources);
        }
        let before = old.term;
        paths.registers[rmw.old.0] = old;

        let mut value = self.evaluate(&rmw.value, paths);
        let mut writes = Term::TRUE;
        if let Some((condition, _)) = &rmw.only_if {
            let condition = self.evaluate(condition, paths);
            self.add_sources(&mut value.sources, &condition.sources);
            writes = is_true(&mut self.graph.terms, condition.term);
        }
        if failure.is_some() {
            self.graph.assumptions.push(self.graph.terms.equal(guess, writes));
            writes = guess;
        }
        self.next.step += 1;
        let first_write = self.graph.events.len();
        self.write(&target, attributes, &value, writes, paths);
        for piece in 0..target.pieces.len() {
            let edge = Edge { from: first_read + piece, to: first_write + piece, condition: Term::TRUE };
            self.graph.edges.push((Base::Rmw, edge));
        }

        // Writing back what was read is no effect where every reader could as well read the earlier write.
        let mut has_effect = writes;
        if !paths.effects.is_empty()
            && target.pieces.iter().all(|(place, _)| self.layout.is_atomic(place.cell.variable))
        {
            let terms = &mut self.graph.terms;
            let [before, after] =
                [before, value.term].map(|term| terms.resize(term, rmw.access.bytes as Width * 8));
            let same = terms.equal(before, after);
            has_effect = terms.select(same, Term::FALSE, writes);
        }
        self.note_effect(has_effect, paths);
        Ok(())
    }

    pub fn fork(
        &mut self,
        queue: Queue,
        group: &Expr,
        body: &[Instruction],
        paths: &mut Paths,
    ) -> Result<(), Stop> {
        let (group, first) = (self.evaluate(group, paths).term, self.graph.events.len());
        self.next.agent = self.issued.len() as u32 + 1;
        body.iter().try_for_each(|instruction| self.execute(instruction, paths))?;
        self.next.agent = 0;
        self.issued.push(Issued { queue, group, events: first..self.graph.events.len() });
        self.note_effect(Term::TRUE, paths);
        Ok(())
    }

    pub fn wait(&mut self, queue: Queue, below: &Expr, reads_only: bool, paths: &mut Paths) {
        let below = self.evaluate(below, paths).term;
        let to = self.mark(Kind::Wait, Attributes::WEAK, paths);
        for issued in self.issued.iter().filter(|issued| issued.queue == queue) {
            let condition = self.graph.terms.binary(BinaryOp::SLt, issued.group, below);
            let covered = issued
                .events
                .clone()
                .filter(|&event| !reads_only || self.graph.events[event].kind == Kind::Read);
            self.graph.edges.extend(covered.map(|from| (Base::Completion, Edge { from, to, condition })));
        }
    }

    /// The term of a watched element's final value.
    pub fn final_value(&mut self, address: Address) -> Term {
        let (mut whole, mut bytes) = (Term::FALSE, 0);
        for place in self.layout.element(address) {
            let known =
                self.graph.finals.iter().find(|&&(cell, _)| cell == place.cell).map(|&(_, piece)| piece);
            let piece = known.unwrap_or_else(|| self.graph.terms.unknown(width(&place)));
            self.graph.finals.extend(known.is_none().then_some((place.cell, piece)));
            (whole, bytes) = (self.place_in(whole, &place, piece), place.whole.1);
        }
        if bytes != 4 {
            return whole;
        }
        let word = self.graph.terms.resize(whole, 32);
        self.graph.terms.sign_extend(word, 64)
    }

    pub fn add_initial_writes(&mut self) {
        let graph = &mut self.graph;
        let touched =
            graph.events.iter().filter_map(Event::cell).chain(graph.finals.iter().map(|&(cell, _)| cell));
        for cell in touched.sorted_unstable().dedup() {
            graph.events.push(Event::initial(cell));
            graph.guards.push(Term::TRUE);
            graph.values.push(graph.terms.constant(self.layout.initial_value(cell), cell.bytes as Width * 8));
        }
    }
}
