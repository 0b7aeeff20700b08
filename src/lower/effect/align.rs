//! Runs the source along one path of the target.

use super::access::Touch;
use super::machine::{Code, Machine, Pause, Request};
use super::paths::{Deed, Ending, Event, MAX_ITERATIONS, MAX_PATHS, Path, fork};
use super::plain::Plain;
use super::symbols::Symbols;
use super::{Comparison, Lines};
use crate::isa::{Operation, Space};
use crate::limits::Stop;
use crate::program;
use crate::term::{BinaryOp, Term};

/// Why a run ends before the source does.
pub enum Halt {
    /// All that there is to say has been said.
    Done,
    /// The functions cannot be compared from here on.
    Gap(String),
    Stop(Stop),
}

impl From<Stop> for Halt {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

/// How far the source has got along a path.
#[derive(Clone)]
pub struct Progress<'a> {
    pub machine: Machine<'a>,
    /// The event after the last one that an operation has claimed.
    pub cursor: usize,
    pub plain: Plain,
    /// Why the values may be paired wrongly, in which case a difference proves nothing.
    pub doubt: Option<&'static str>,
    /// Whether the source has taken a branch that the target's path may in truth rule out.
    pub has_guessed: bool,
    /// The operations that the source has made.
    pub operations: usize,
    /// The open branches since the last operation.
    branches: usize,
}

pub struct Run<'r, 'a> {
    pub symbols: &'r mut Symbols,
    pub path: &'r Path,
    pub at: Progress<'a>,
    pub out: &'r mut Comparison,
    /// Whether the target is a kernel, whose pointer arguments point into global memory.
    pub is_kernel: bool,
}

pub fn follow<'a>(
    symbols: &mut Symbols,
    source: &'a Code<'a>,
    arguments: &[Term],
    is_kernel: bool,
    doubt: Option<&'static str>,
    path: &Path,
    out: &mut Comparison,
) -> Result<(), Stop> {
    if path.has_asked_for_local {
        out.notes.insert(
            "pointers into the thread's own memory, which take a path of their own, are not checked"
                .to_owned(),
        );
    }
    let mut open = vec![Progress { doubt, ..Progress::new(Machine::new(symbols, source, arguments), path) }];
    for _ in 0..MAX_PATHS {
        let Some(at) = open.pop() else { return Ok(()) };
        let mut run = Run { symbols, path, at, out, is_kernel };
        let halt = loop {
            if let Err(halt) = run.step(&mut open) {
                break halt;
            }
        };
        run.conclude(halt)?;
    }
    Err(Stop::Unsupported(format!("the source has over {MAX_PATHS} paths")))
}

impl<'a> Progress<'a> {
    pub fn new(mut machine: Machine<'a>, path: &Path) -> Self {
        machine.facts.clone_from(&path.facts);
        Self {
            machine,
            cursor: 0,
            plain: Plain::default(),
            doubt: None,
            has_guessed: false,

            operations: 0,
            branches: 0,
        }
    }
}

impl<'r, 'a> Run<'r, 'a> {
    fn step(&mut self, open: &mut Vec<Progress<'a>>) -> Result<(), Halt> {
        match self.at.machine.advance(self.symbols) {
            Pause::Request(Request::Fence(_)) if self.at.has_guessed => {
                return Err(Halt::Gap(
                    "a fence depends on a branch that has no clear equal in the target".to_owned(),
                ));
            }
            Pause::Request(request) => {
                let values = self.answer(request)?;
                self.at.machine.resume(self.symbols, &values);
                (self.at.operations, self.at.branches) = (self.at.operations + 1, 0);
            }
            Pause::Undecided(_) if self.at.branches > 16 * MAX_ITERATIONS => {
                return Err(Halt::Gap("the source has a loop that the target lacks".to_owned()));
            }
            Pause::Undecided(condition) => {
                self.at.branches += 1;
                let opposite = self.symbols.terms.not(condition);
                for known in [condition, opposite] {
                    if self.proves(known)? {
                        self.at.machine.assume(known);
                        return Ok(());
                    }
                }
                // The target may have decided the same thing in other terms.
                let is_foreign =
                    self.symbols.is_uninterpreted(condition) || self.symbols.depends_on_layout(condition);
                self.at.has_guessed |= is_foreign || self.at.doubt.is_some();
                open.extend(fork(self.symbols, &mut self.at, |at| &mut at.machine, condition)?);
            }
            Pause::Loop(_) => {}
            Pause::Returned(values) => return Err(self.finish(&values).err().unwrap_or(Halt::Done)),
            Pause::Stopped(why) => {
                return Err(match (why, &self.path.ending) {
                    (program::Stop::Unsupported(reason), _) => Halt::Gap(reason.to_string()),
                    (program::Stop::Unreachable, _) => Halt::Done,
                    (why, Ending::Stopped(same)) if why == *same => {
                        self.refuse_leftovers().err().unwrap_or(Halt::Done)
                    }
                    _ => self.run_out("the source stops where the target does not"),
                });
            }
        }
        Ok(())
    }

    pub fn conclude(&mut self, halt: Halt) -> Result<(), Stop> {
        match halt {
            Halt::Done => {}
            // What the source promises, such as alignment, can rule out a path of the target.
            Halt::Gap(_) if !self.symbols.is_possible(&self.at.machine.facts, Term::TRUE)? => {}
            Halt::Gap(reason) => {
                let next = self
                    .events()
                    .get(self.at.cursor..)
                    .into_iter()
                    .flatten()
                    .find(|event| event.access().is_some());
                let line = match self.path.ending {
                    Ending::Stopped(_) => self.path.line,
                    _ => next.map_or(self.path.line, |event| event.line),
                };
                self.out.gaps.insert((reason, Lines { source: self.at.machine.line, target: vec![line] }));
            }
            Halt::Stop(stop) => return Err(stop),
        }
        Ok(())
    }

    pub fn events(&self) -> &'r [Event] {
        &self.path.events
    }

    pub fn proves(&mut self, condition: Term) -> Result<bool, Stop> {
        let Machine { facts, promises, .. } = &self.at.machine;
        // The promises are seldom needed, and costly to encode.
        Ok(condition == Term::TRUE
            || self.symbols.proves(facts, condition)?
            || !promises.is_empty() && self.symbols.proves(&[&facts[..], promises].concat(), condition)?)
    }

    /// The end of a run whose source goes on where the path has ended.
    pub fn run_out(&mut self, reason: &str) -> Halt {
        match &self.path.ending {
            Ending::Cut(Some(repeated)) if self.at.cursor <= *repeated => Halt::Done,
            Ending::Cut(_) => {
                self.out.bound = Some(self.out.bound.unwrap_or(usize::MAX).min(self.at.operations.max(1)));
                self.out.notes.insert(format!("a loop was followed for at most {MAX_ITERATIONS} iterations"));
                Halt::Done
            }
            Ending::Stopped(program::Stop::Unsupported(why)) => Halt::Gap(why.to_string()),
            Ending::Stopped(_) => Halt::Gap("the target stops where the source does not".to_owned()),
            Ending::Returned(_) => Halt::Gap(reason.to_owned()),
        }
    }

    pub fn answer(&mut self, request: Request) -> Result<Vec<Term>, Halt> {
        let mut values = Vec::new();
        match request {
            Request::Fence(fence) => self.fence(fence)?,
            Request::Other(operation, args, _) => values = self.other(operation, &args)?,
            Request::Accesses(touches) => {
                for touch in &touches {
                    self.assume_valid(touch);
                    values.extend(if touch.is_plain() { self.plain(touch)? } else { self.atomic(touch)? });
                }
            }
        }
        Ok(values)
    }

    /// The source promises that an address is aligned, and lies in the space that it names.
    fn assume_valid(&mut self, touch: &Touch) {
        let low = self.symbols.terms.binary_const(BinaryOp::And, touch.address, touch.bytes() - 1);
        self.at.machine.assume(self.symbols.terms.binary_const(BinaryOp::Eq, low, 0));
        if touch.access.space == Space::Global {
            self.at.machine.assume(self.symbols.is_in(touch.address, Space::Global));
        }
    }

    fn other(&mut self, operation: Operation, args: &[Term]) -> Result<Vec<Term>, Halt> {
        const DIFFERS: &str = "an operation that is no access or fence has no equal in the target";
        self.settle_plain()?;
        let index = self.with_fences(self.at.cursor..self.at.cursor).end;
        let Some(event) = self.events().get(index) else { return Err(self.run_out(DIFFERS)) };
        if let Deed::Other(same, passed, results) = &event.deed
            && *same == operation
            && passed.len() == args.len()
            && let equal = self.symbols.all_equal(args, passed)
            && self.proves(equal)?
        {
            self.pass(index + 1);
            return Ok(results.clone());
        }
        Err(Halt::Gap(DIFFERS.to_owned()))
    }

    /// Claims the events before `cursor`.
    pub fn pass(&mut self, cursor: usize) {
        self.at.cursor = cursor;
        self.at.plain.start_at(cursor);
    }

    pub fn width(&self, term: Term) -> u8 {
        self.symbols.terms.width(term)
    }

    fn refuse_leftovers(&mut self) -> Result<(), Halt> {
        self.settle_plain()?;
        for (index, event) in self.events().iter().enumerate().skip(self.at.cursor) {
            let is_harmless = match &event.deed {
                Deed::Fence(_) => true,
                Deed::Access(made) => {
                    let is_idle = self.symbols.terms.not(made.writes);
                    self.proves(is_idle)?
                }
                Deed::Other(..) => false,
            };
            if !is_harmless {
                self.at.cursor = index;
                return Err(Halt::Gap("the target does something that the source does not".to_owned()));
            }
        }
        Ok(())
    }

    fn finish(&mut self, values: &[Term]) -> Result<(), Halt> {
        self.refuse_leftovers()?;
        let Ending::Returned(returned) = &self.path.ending else {
            return Err(match self.path.ending {
                Ending::Cut(_) => {
                    Halt::Gap("the target goes on looping where the source has returned".to_owned())
                }
                _ => self.run_out(""),
            });
        };
        if returned.len() != values.len() && !values.is_empty() {
            return Err(Halt::Gap("the source and the target return their results differently".to_owned()));
        }
        for (&own, &other) in values.iter().zip(returned) {
            let width = self.width(own).min(self.width(other));
            let [own, other] = [own, other].map(|value| self.symbols.terms.resize(value, width));
            let is_equal = self.symbols.terms.equal(own, other);
            if self.out.differences.is_empty() {
                self.differ(is_equal, usize::MAX, "the result differs", &[other, own], |values| {
                    format!("the target returns {:#x}, and the source {:#x}", values[0], values[1])
                })?;
            }
        }
        Ok(())
    }
}
