//! What a test says of its executions: conditions, filters and expectations.

use itertools::Itertools;

use super::declare::{Constants, World, thread_named};
use super::expression::{Names, evaluate, truth};
use super::statement::Registers;
use super::syntax::{Call, Declaration, Expression, Place};
use super::words::{EXPECTATIONS, QUANTIFIERS};
use super::{Read, fail, suggestion};
use crate::litmus::{Condition, Element, Expr, Observed, Test, ThreadId};
use crate::source::Source;
use crate::term::BinaryOp;

/// Adds the claims to a test whose threads have these registers.
pub fn read(source: &Source, world: &World, registers: &[Registers], test: &mut Test) -> Read {
    for item in world.items() {
        let mut formula = |expression: &Expression, listed| {
            evaluate(&mut FinalState { source, world, registers, test, listed }, expression)
        };
        match item {
            Declaration::Claim { quantifier: word, formula: written } => {
                let (quantifier, expected) =
                    QUANTIFIERS.meaning(word.as_str()).expect("the grammar lists them");
                let (formula, line) = (formula(written, true)?, source.line_of(word.start()));
                let lines = written.span.as_str().lines().map(|line| line.split("//").next().unwrap_or(line));
                let text = lines.flat_map(str::split_whitespace).join(" ");
                test.conditions.push(Condition { quantifier, formula, text, line, expected });
            }
            Declaration::Heading(text) => {
                let line = source.line_of(text.end());
                test.warnings
                    .push(format!("the text above line {line} is no part of the test, and is passed over"));
            }
            Declaration::Filter(written) => {
                let more = truth(formula(written, false)?);
                test.filter = Expr::join(BinaryOp::And, test.filter.take().into_iter().chain([more]));
            }
            Declaration::Show(shown) => shown.iter().try_for_each(|value| formula(value, true).map(drop))?,
            Declaration::Expectations(words) => {
                for &word in words {
                    let (property, holds) =
                        EXPECTATIONS.meaning(word.as_str()).expect("the grammar lists them");
                    if test.expectations.contains(&(property, !holds)) {
                        return fail(word, "the test already expects the opposite");
                    }
                    test.expectations.push((property, holds));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// The names of a condition.
struct FinalState<'a, 'w> {
    source: &'w Source,
    world: &'w World<'a>,
    registers: &'w [Registers<'w>],
    test: &'w mut Test,
    listed: bool,
}

impl FinalState<'_, '_> {
    fn constants(&self) -> Constants<'_, '_> {
        Constants { world: self.world, test: self.test, viewpoint: None }
    }

    fn register(&mut self, place: &Place) -> Read<Expr> {
        let name = place.name.as_str();
        let threads = match place.owner {
            Some(owner) => vec![thread_named(owner, self.test)?.0],
            None => (0..self.registers.len()).collect(),
        };
        let found = threads.iter().filter_map(|&thread| Some((thread, *self.registers[thread].get(name)?)));
        match found.collect_vec()[..] {
            [(thread, register)] => {
                let name = format!("{}:{name}", self.test.threads[thread].name);
                Ok(self.test.watch(name, Observed::Register(ThreadId(thread), register), self.listed).into())
            }
            [] => {
                let registers = threads.iter().flat_map(|&thread| self.registers[thread].keys().copied());
                let hint = suggestion(name, registers.chain(self.world.variables.keys().copied()));
                let (line, written) = (self.source.line_of(place.span.start()), place.span.as_str());
                self.test
                    .warnings
                    .push(format!("line {line}: no register `{written}` exists, so it counts as 0{hint}"));
                Ok(Expr::Const(0))
            }
            ref several => {
                let mut names = several
                    .iter()
                    .take(4)
                    .map(|&(thread, _)| format!("`{}:{name}`", self.test.threads[thread].name));
                fail(place.span, format!("several threads have `{name}`; write {}", names.join(" or ")))
            }
        }
    }
}

impl Names for FinalState<'_, '_> {
    fn value(&mut self, place: &Place) -> Read<Expr> {
        let Some(instance) = self.world.find(place, None, self.test)? else {
            return if place.index.is_some() {
                Err(self.world.undeclared(place.name))
            } else {
                self.register(place)
            };
        };
        let address = self.address(place)?.evaluate(&[]);
        let variable = &self.test.variables[instance.variable.0];
        let Some(address) = self.test.address(address).filter(|found| found.variable == instance.variable)
        else {
            return fail(place.span, format!("`{}` has {} elements", variable.name, variable.initial.len()));
        };
        let name = match variable.initial.len() {
            1 => variable.name.clone(),
            _ => format!("{}[{}]", variable.name, address.offset / variable.element_bytes),
        };
        let watched = self.test.watch(name, Observed::Memory(address), self.listed);
        let Element { bytes, signed } = instance.element;
        Ok(if signed == (bytes == 4) { watched.into() } else { instance.element.widen(watched) })
    }

    fn address(&mut self, place: &Place) -> Read<Expr> {
        self.constants().address(place)
    }

    fn call(&mut self, call: &Call) -> Read<Expr> {
        self.constants().call(call)
    }
}
