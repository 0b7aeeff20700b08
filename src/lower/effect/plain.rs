//! Pairs the plain accesses between two synchronising operations.
//!
//! A compiler may reorder, forward and drop them there. Where that cannot be followed the answer is a gap,
//! never a difference.

use super::access::{Touch, Words};
use super::align::{Halt, Run};
use super::paths::{Ending, Made};
use crate::mapping::Action;
use crate::term::{BinaryOp, Term};

const REARRANGED: &str = "the plain accesses of the target are not those of the source";

/// The plain accesses since the last synchronising operation.
#[derive(Clone, Default)]
pub struct Plain {
    /// The target's first event after that operation.
    start: usize,
    /// Its events that have been paired.
    paired: Vec<usize>,
    /// What some addresses are known to hold.
    known: Vec<(Term, Words)>,
    /// The source's stores that have no partner, and so must be overwritten before anything reads them.
    dropped: Vec<Touch>,
}

impl Plain {
    pub fn start_at(&mut self, start: usize) {
        *self = Self { start, ..Self::default() };
    }
}

impl Run<'_, '_> {
    /// Checks, before a synchronising operation or the end, that every store has been accounted for.
    pub fn settle_plain(&mut self) -> Result<(), Halt> {
        let Plain { start, paired, dropped, .. } = &self.at.plain;
        let is_stray = |index: usize| {
            self.events()[index].access().is_some_and(|made| made.touch.action.writes())
                && !paired.contains(&index)
        };
        if !dropped.is_empty() || (*start..self.at.cursor).any(is_stray) {
            return Err(Halt::Gap(REARRANGED.to_owned()));
        }
        self.at.plain.start_at(self.at.cursor);
        Ok(())
    }

    pub fn plain(&mut self, touch: &Touch) -> Result<Words, Halt> {
        let is_here = |address: Term, words: &Words| {
            address == touch.address
                && words.iter().map(|&word| self.symbols.terms.width(word)).eq(touch.widths())
        };
        let known = self
            .at
            .plain
            .known
            .iter()
            .find(|(address, words)| is_here(*address, words))
            .map(|(_, words)| words.clone());
        let value = if touch.action == Action::Store {
            self.at.plain.known.clear();
            self.at
                .plain
                .dropped
                .retain(|other| (other.address, other.bytes()) != (touch.address, touch.bytes()));
            let (_, value) = touch.effect(self.symbols, &[]);
            if self.partner(touch, Some(&value))?.is_none() {
                self.at.plain.dropped.push(touch.clone());
            }
            value
        } else {
            let read = self.partner(touch, None)?;
            if known.is_some() || read.is_none() || !self.at.plain.dropped.is_empty() {
                self.at.doubt = Some(REARRANGED);
            }
            if read.is_some() && !self.at.plain.dropped.is_empty() {
                return Err(Halt::Gap(REARRANGED.to_owned()));
            }
            let unread =
                || touch.widths().map(|width| self.symbols.input("unread value".to_owned(), width)).collect();
            read.or(known).unwrap_or_else(unread)
        };
        self.at.plain.known.push((touch.address, value.clone()));
        Ok(value)
    }

    /// Pairs an access with the first one like it that it can be moved to, and gives that one's value.
    fn partner(&mut self, touch: &Touch, stored: Option<&Words>) -> Result<Option<Words>, Halt> {
        let events = self.events();
        let first = self.at.plain.start
            + events[self.at.plain.start..].iter().take_while(|event| event.is_fence()).count();
        for (index, event) in events.iter().enumerate().skip(first) {
            let Some(made) = event.access().filter(|made| made.touch.is_plain()) else { return Ok(None) };
            if self.at.plain.paired.contains(&index) {
                continue;
            }
            if made.touch.action == touch.action
                && made.touch.bytes() == touch.bytes()
                && self.covers(made, touch)?
            {
                let is_equal = stored.map_or(Term::TRUE, |value| self.symbols.all_equal(value, &made.new));
                if !self.proves(is_equal)? {
                    return Ok(None);
                }
                self.check_space(made, touch, index)?;
                self.at.plain.paired.push(index);
                self.at.cursor = self.at.cursor.max(index + 1);
                return Ok(Some(made.new.clone()));
            }
            if !self.commutes(made, touch)? {
                return Ok(None);
            }
        }
        if matches!(self.path.ending, Ending::Returned(_)) { Ok(None) } else { Err(self.run_out(REARRANGED)) }
    }

    fn commutes(&mut self, made: &Made, touch: &Touch) -> Result<bool, Halt> {
        let other = &made.touch;
        if !other.action.writes() && !touch.action.writes() || other.is_constant() || touch.is_constant() {
            return Ok(true);
        }
        let terms = &mut self.symbols.terms;
        let [a, b] = [(touch, other), (other, touch)].map(|(first, second)| {
            let (distance, size) = (
                terms.binary(BinaryOp::Sub, second.address, first.address),
                terms.constant(first.bytes(), 64),
            );
            terms.binary(BinaryOp::ULt, distance, size)
        });
        let overlap = terms.or(a, b);
        let are_apart = terms.not(overlap);
        Ok(self.proves(are_apart)?)
    }
}
