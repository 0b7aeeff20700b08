//! Tests whose threads are C functions: herd's C11 and Dartagnan's OpenCL.

mod calls;
mod expressions;

use rustc_hash::FxHashMap;

use self::expressions::Value;
use super::builder::Builder;
use super::{Dialect, Pair, Read, Rule, children};
use crate::cat::EventSet;
use crate::isa::Space;
use crate::litmus::{Expr, Op, ThreadId};

pub fn read(builder: &mut Builder) -> Read {
    let parts = builder.parse(Rule::c_test)?;
    for function in parts.clone().filter(|part| part.as_rule() == Rule::function) {
        let [heading] = children(function);
        builder.heading(heading)?;
    }
    let mut threads = (0..).map(ThreadId);
    for part in parts {
        match part.as_rule() {
            Rule::initial_state => builder.initial_state(part)?,
            Rule::function => {
                builder.thread = threads.next().expect("the range is endless");
                Function::new(builder).read(part)?;
            }
            Rule::scope_tree => builder.scope_tree(part)?,
            _ => builder.ending(part)?,
        }
    }
    Ok(())
}

/// The jumps out of a loop's body, which await their targets.
#[derive(Default)]
struct Exits {
    breaks: Vec<usize>,
    continues: Vec<usize>,
}

/// The reader of one thread.
struct Function<'b, 'a> {
    builder: &'b mut Builder<'a>,
    /// The address that each parameter holds.
    parameters: FxHashMap<&'a str, Value>,
    /// The number of stars in each local variable's type.
    stars: FxHashMap<&'a str, usize>,
    loops: Vec<Exits>,
    returns: Vec<usize>,
    /// The label of the statement being read, which names a barrier.
    label: &'a str,
}

fn stars(c_type: Pair) -> usize {
    c_type.into_inner().filter(|part| part.as_rule() == Rule::pointer).count()
}

impl<'b, 'a> Function<'b, 'a> {
    fn new(builder: &'b mut Builder<'a>) -> Self {
        let (parameters, stars) = Default::default();
        Self { builder, parameters, stars, loops: Vec::new(), returns: Vec::new(), label: "" }
    }

    fn read(mut self, function: Pair<'a>) -> Read {
        for part in function.into_inner().skip(1) {
            match part.as_rule() {
                Rule::parameter => self.parameter(part)?,
                _ => self.statement(part)?,
            }
        }
        std::mem::take(&mut self.returns).into_iter().for_each(|jump| self.land(jump));
        Ok(())
    }

    /// A parameter names a location, and its type says what kind of location that is.
    fn parameter(&mut self, parameter: Pair<'a>) -> Read {
        let [c_type, name] = children(parameter);
        let stars = stars(c_type.clone());
        if stars == 0 {
            return Err(self
                .builder
                .error(&name, "a parameter must be a pointer to the location of its name"));
        }
        let variable = self.builder.variable(name.as_str());
        let words = || c_type.clone().into_inner().map(|word| word.as_str().trim_start_matches('_'));
        let is_atomic = words().any(|word| word.starts_with("atomic_") || word == "Atomic");
        let mut sets = Vec::from_iter((!is_atomic).then_some(EventSet::NonAtomicLocation));
        if self.builder.dialect == Dialect::OpenCl {
            self.builder.test.variables[variable.0].space = Space::Generic;
            sets.extend(words().any(|word| word == "global").then_some(EventSet::Global));
            sets.extend(words().any(|word| word == "local").then_some(EventSet::Shared));
        }
        for set in sets {
            if !self.builder.test.location_sets.contains(&(variable, set)) {
                self.builder.test.location_sets.push((variable, set));
            }
        }
        let address = self.builder.address_of(name.as_str());
        // A condition may name the parameter itself.
        let register = self.builder.register(name.as_str());
        self.builder.test.threads[self.builder.thread.0].registers[register.0] = address;
        self.parameters.insert(name.as_str(), Value { expr: address.into(), stars });
        Ok(())
    }

    fn here(&mut self) -> usize {
        self.builder.code().len()
    }

    /// Adds a forward jump, whose target [`Self::land`] sets.
    fn jump_if(&mut self, condition: Expr) -> usize {
        let jump = self.here();
        self.builder.emit(Op::Jump(condition, jump));
        jump
    }

    fn land(&mut self, jump: usize) {
        let here = self.here();
        if let Op::Jump(_, target) = &mut self.builder.code()[jump].op {
            *target = here;
        }
    }

    fn condition(&mut self, condition: Pair<'a>) -> Read<Expr> {
        self.builder.line = self.builder.line_of(&condition);
        Ok(self.expression(condition)?.expr)
    }

    fn statement(&mut self, statement: Pair<'a>) -> Read {
        self.builder.enter(&statement)?;
        self.builder.line = self.builder.line_of(&statement);
        let mut parts = statement.clone().into_inner();
        match statement.as_rule() {
            Rule::block | Rule::clause => parts.try_for_each(|part| self.statement(part))?,
            Rule::if_statement => {
                let [condition, then] = children(statement);
                let condition = self.condition(condition)?;
                let mut pending = self.jump_if(condition.is_zero());
                self.statement(then)?;
                if let Some(otherwise) = parts.nth(2) {
                    let over = self.jump_if(Expr::TRUE);
                    self.land(std::mem::replace(&mut pending, over));
                    self.statement(otherwise)?;
                }
                self.land(pending);
            }
            Rule::while_loop => {
                let [condition, body] = children(statement);
                self.repeat(Some(condition), body, None, None)?;
            }
            Rule::do_loop => {
                let [body, condition] = children(statement);
                self.repeat(None, body, None, Some(condition))?;
            }
            Rule::for_loop => {
                let [start, condition, step, body] = children(statement);
                self.statement(start)?;
                self.repeat(condition.into_inner().next(), body, Some(step), None)?;
            }
            Rule::leave => {
                let jump = self.jump_if(Expr::TRUE);
                match (statement.as_str(), self.loops.last_mut()) {
                    ("return", _) => self.returns.push(jump),
                    ("break", Some(exits)) => exits.breaks.push(jump),
                    (_, Some(exits)) => exits.continues.push(jump),
                    (_, None) => return Err(self.builder.error(&statement, "this is outside any loop")),
                }
            }
            Rule::labelled => {
                let [label, labelled] = children(statement);
                self.label = label.as_str();
                self.statement(labelled)?;
                self.label = "";
            }
            Rule::variables => parts
                .filter(|part| part.as_rule() == Rule::declarator)
                .try_for_each(|part| self.declare(part))?,
            Rule::assignment => self.assign(statement)?,
            Rule::increment => {
                let [a, b] = children(statement);
                let (name, step) = if a.as_rule() == Rule::step { (b, a) } else { (a, b) };
                let (register, old) = (self.local(&name)?, self.name(&name)?);
                let new = expressions::binary(old, &step.as_str()[..1], Expr::TRUE.into());
                self.builder.emit(Op::Assign(register, new.expr));
            }
            Rule::expression => _ = self.expression(statement)?,
            _ => {}
        }
        self.builder.leave();
        Ok(())
    }

    fn repeat(
        &mut self,
        before: Option<Pair<'a>>,
        body: Pair<'a>,
        step: Option<Pair<'a>>,
        after: Option<Pair<'a>>,
    ) -> Read {
        let (head, line, mut exits) = (self.here(), self.builder.line, Exits::default());
        if let Some(condition) = before {
            let condition = self.condition(condition)?;
            exits.breaks.push(self.jump_if(condition.is_zero()));
        }
        self.loops.push(exits);
        self.statement(body)?;
        let exits = self.loops.pop().expect("it was pushed above");
        exits.continues.into_iter().for_each(|jump| self.land(jump));
        step.map(|step| self.statement(step)).transpose()?;
        self.builder.line = line;
        let again = after.map_or(Ok(Expr::TRUE), |condition| self.condition(condition))?;
        self.builder.emit(Op::Jump(again, head));
        exits.breaks.into_iter().for_each(|jump| self.land(jump));
        Ok(())
    }

    /// As in herd, a function's variables are all in one scope, so that a condition can name any of them.
    fn declare(&mut self, declarator: Pair<'a>) -> Read {
        let mut parts = declarator.clone().into_inner().skip_while(|part| part.as_rule() != Rule::identifier);
        let name = parts.next().expect("a declarator has a name");
        self.stars.insert(name.as_str(), stars(declarator));
        let register = self.local(&name)?;
        if let Some(value) = parts.next() {
            let value = self.expression(value)?;
            self.builder.emit(Op::Assign(register, value.expr));
        }
        Ok(())
    }

    fn assign(&mut self, assignment: Pair<'a>) -> Read {
        let [left, operator, right] = children(assignment.clone());
        let start = self.here();
        let target = self.target(left)?;
        let operator = operator.as_str().trim_end_matches('=');
        let old = (!operator.is_empty()).then(|| self.load(&target));
        let middle = self.here();
        let mut value = self.expression(right)?;
        self.unsequence(start, middle, &assignment)?;
        if let Some(old) = old {
            value = expressions::binary(old, operator, value);
        }
        self.store(target, value.expr);
        Ok(())
    }
}
