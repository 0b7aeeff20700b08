//! Atomics that are not followed give any value. But a counter that only grows never gives one twice.

use rustc_hash::FxHashMap;

use super::memory::{MemoryId, Place};
use super::state::Lane;
use super::{Halt, Run, Running};
use crate::isa::{Operation, RmwOp};
use crate::kernel::symbolic::{Origin, Ticket, Value};
use crate::term::{Term, Width};

/// How many times each counter has been set by a plain store.
pub type Resets = FxHashMap<(MemoryId, i64), u32>;

impl Run<'_> {
    /// Notes a write that is not followed. One that could make a counter repeat itself ends its tickets.
    pub(super) fn note_write(
        &mut self,
        lane: Lane,
        place: Place,
        is_strong: bool,
        operand: Option<Value>,
    ) -> Running {
        let step = &self.code.steps[lane.pc];
        if !is_strong {
            self.resets.entry((place.memory, place.offset.constant)).and_modify(|count| *count += 1);
            if place.offset.as_fixed().is_none() {
                self.resets
                    .iter_mut()
                    .filter(|(key, _)| key.0 == place.memory)
                    .for_each(|(_, count)| *count += 1);
            }
            return Ok(());
        }
        let grows = match (step.operation(), operand) {
            (
                Some(Operation::Atomic(access, RmwOp::Add) | Operation::Reduce(access, RmwOp::Add)),
                Some(amount),
            ) => {
                let amount = self.symbols().term(amount, 8 * access.element_bytes().min(8) as Width);
                self.session.symbols.terms.is_non_negative(amount)
            }
            _ => false,
        };
        let is_new = !grows && step.writes & !self.session.lessons.untidy != 0;
        self.session.lessons.untidy |= if grows { 0 } else { step.writes };
        if is_new && self.session.lessons.has_tickets { Err(Halt::Restart) } else { Ok(()) }
    }

    /// The value of an atomic read that is not followed.
    pub(super) fn unknown_read(
        &mut self,
        lane: Lane,
        place: Place,
        added: Option<Value>,
        width: Width,
    ) -> Value {
        self.is_abstract = true;
        let is_tidy = self.code.steps[lane.pc].writes & self.session.lessons.untidy == 0;
        let (Some(amount), Some(offset), true, 32..) = (added, place.offset.as_fixed(), is_tidy, width)
        else {
            return self.fresh(width);
        };
        self.session.lessons.has_tickets = true;
        self.report.assumptions.insert("counters that atomics add to stay between 0 and 2^31".into());
        self.unknowns += 1;
        let amount: Term = self.symbols().term(amount, width);
        let ticket = Ticket {
            number: self.unknowns,
            counter: (place.memory, offset, *self.resets.entry((place.memory, offset)).or_default()),
            is_global: !self.memories.all[place.memory].owner.is_shared(),
            amount: self.symbols().terms.resize(amount, 64),
        };
        Value::Open(self.symbols().small_unknown(Origin::Ticket(ticket), i32::MAX as u64, width))
    }
}
