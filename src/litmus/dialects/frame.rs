//! What surrounds the code in every dialect: the threads' places, the initial state and the final condition.

use itertools::Itertools;
use strum::{EnumCount, VariantArray};

use super::builder::{Builder, WORD, compare};
use super::{Dialect, Pair, Read, Rule, children, x86};
use crate::isa::Scope;
use crate::litmus::{Address, Condition, Expr, Observed, Placement, Quantifier};
use crate::term::BinaryOp;

/// The most elements that an array may have.
const MAX_ELEMENTS: u64 = 1_024;

/// The most final values that a test may name.
const MAX_WATCHES: usize = 4_096;

/// The level that any of the dialects calls `name`.
pub fn scope_named(name: &str) -> Option<Scope> {
    Some(match name {
        "wi" | "work_item" | "thread" => Scope::Thread,
        "wave" | "warp" | "sg" | "sub_group" => Scope::Warp,
        "wg" | "cta" | "work_group" => Scope::Block,
        "qf" | "cluster" => Scope::Cluster,
        "agent" | "gpu" | "dv" | "dev" | "device" => Scope::Device,
        "system" | "sys" | "all_svm_devices" | "all_devices" => Scope::System,
        _ => return None,
    })
}

impl<'a> Builder<'a> {
    fn level(&self, name: &Pair) -> Read<Scope> {
        scope_named(name.as_str())
            .ok_or_else(|| self.error(name, format!("`{}` is not a scope", name.as_str())))
    }

    /// Adds the thread of a heading. At a level that the heading leaves out, it is grouped as at the level
    /// below; the levels above those that it names are shared.
    pub fn heading(&mut self, heading: Pair<'a>) -> Read {
        let mut parts = heading.clone().into_inner();
        let name = parts.next().expect("a heading names its thread");
        let mut given = [None; Scope::COUNT];
        for position in parts {
            let [level, number] = children(position);
            let value = u32::try_from(self.number(&number)?);
            given[self.level(&level)? as usize] =
                Some(value.map_err(|_| self.error(&number, "out of range"))?);
        }
        let (levels, example): (&[Scope], _) = match self.dialect {
            Dialect::Ptx => (&[Scope::Block, Scope::Device], "P0@cta 0, gpu 0"),
            Dialect::Vulkan => (&[Scope::Warp, Scope::Block, Scope::Cluster], "P0@sg 0, wg 0, qf 0"),
            Dialect::OpenCl if given != [None; Scope::COUNT] => {
                (&[Scope::Block, Scope::Device], "P0@wg 0, dev 0")
            }
            _ => (&[], "P0"),
        };
        if Scope::VARIANTS.iter().any(|level| levels.contains(level) != given[*level as usize].is_some()) {
            return Err(self.error(&heading, format!("in this dialect a thread is headed like `{example}`")));
        }
        let (mut placement, mut number) = (Placement::default(), self.test.threads.len() as u32);
        let widest = *levels.last().unwrap_or(if self.dialect == Dialect::Lisa {
            &Scope::Device
        } else {
            &Scope::Cluster
        });
        for (slot, given) in placement.0[..=widest as usize].iter_mut().zip(given) {
            number = given.unwrap_or(number);
            *slot = number;
        }
        self.add_thread(&name, self.number(&name)?, placement)
    }

    /// Places the threads of a scope tree. Whatever stands side by side is apart at every level below its parent's.
    pub fn scope_tree(&mut self, tree: Pair<'a>) -> Read {
        let mut placed = vec![false; self.test.threads.len()];
        let top = |node| (node, Placement::default(), Scope::System, true);
        let mut stack = tree.clone().into_inner().rev().map(top).collect_vec();
        let mut fresh = 0;
        while let Some((node, mut placement, parent, is_root)) = stack.pop() {
            fresh += 1;
            placement.0[..parent as usize].fill(fresh);
            if node.as_rule() == Rule::scope_node {
                let mut parts = node.into_inner();
                let name = parts.next().expect("a node names its level");
                let level = self.level(&name)?;
                if level >= parent && !is_root {
                    return Err(self.error(&name, "a scope must be narrower than the one around it"));
                }
                if level == Scope::Thread && parts.len() > 1 {
                    return Err(self.error(&name, "a work-item holds one thread"));
                }
                stack.extend(parts.rev().map(|child| (child, placement, level, false)));
            } else if let Some(thread) = self.find_thread(self.number(&node)?) {
                if std::mem::replace(&mut placed[thread.0], true) {
                    return Err(self.error(&node, "this thread is in the scope tree twice"));
                }
                self.test.threads[thread.0].placement = placement;
            }
        }
        match placed.iter().position(|&placed| !placed) {
            Some(thread) => {
                Err(self.error(&tree, format!("{} is not in the scope tree", self.test.threads[thread].name)))
            }
            None => Ok(()),
        }
    }

    /// Reads the initial state, once the threads are known.
    pub fn initial_state(&mut self, state: Pair<'a>) -> Read {
        for entry in state.into_inner() {
            let is_alias = entry.as_rule() == Rule::alias;
            let parts = entry.into_inner().filter(|part| part.as_rule() != Rule::type_word).collect_vec();
            match &parts[..] {
                [name, target] if is_alias => self.alias(name, target.as_str(), true)?,
                [name, proxy, target] => match proxy.as_str() {
                    "generic" => self.alias(name, target.as_str(), true)?,
                    "constant" | "texture" | "surface" => self.alias(name, target.as_str(), false)?,
                    _ => return Err(self.error(proxy, "expected generic, constant, texture or surface")),
                },
                _ => self.declaration(parts[0].clone(), parts.get(1))?,
            }
        }
        Ok(())
    }

    fn declaration(&mut self, place: Pair<'a>, value: Option<&Pair<'a>>) -> Read {
        let is_list = value.is_some_and(|value| value.as_rule() == Rule::values);
        let items = match value {
            Some(list) if is_list => list.clone().into_inner().collect_vec(),
            _ => value.cloned().into_iter().collect(),
        };
        let values: Vec<u64> = items.iter().map(|item| self.initial_value(item)).try_collect()?;
        if place.as_rule() == Rule::register {
            let name = self.enter_thread_of(place)?;
            let register = self.register(name);
            self.test.threads[self.thread.0].registers[register.0] = values.first().copied().unwrap_or(0);
            return Ok(());
        }
        let (name, index) = self.location(place.clone())?;
        let variable = self.variable(name);
        let variable = self.test.backing(variable);
        let initial = &mut self.test.variables[variable.0].initial;
        // `x[2] = 5` sets an element; `x[2]` and `x[2] = {4, 5}` give a length.
        let first = if is_list || values.is_empty() { 0 } else { index.unwrap_or(0) };
        let length = index.unwrap_or(0).max(first + values.len()).max(initial.len());
        initial.resize(length, 0);
        initial[first..first + values.len()].copy_from_slice(&values);
        Ok(())
    }

    fn initial_value(&mut self, value: &Pair<'a>) -> Read<u64> {
        if value.as_rule() == Rule::number { self.number(value) } else { Ok(self.address_of(value.as_str())) }
    }

    /// Makes the thread of `1:r0` the current one, and returns the name that its code has for the register.
    fn enter_thread_of(&mut self, register: Pair<'a>) -> Read<&'a str> {
        let [thread, name] = children(register);
        self.thread = self.thread_named(&thread)?;
        match self.dialect {
            Dialect::X86 | Dialect::X86_64 => x86::register_name(self.dialect, name.as_str())
                .ok_or_else(|| self.error(&name, format!("`{}` is not a register", name.as_str()))),
            _ => Ok(name.as_str()),
        }
    }

    /// The name and the index in `x`, `x[1]` or `[x]`.
    fn location(&self, place: Pair<'a>) -> Read<(&'a str, Option<usize>)> {
        let [place] = if place.as_rule() == Rule::cell { children(place) } else { [place] };
        let mut parts = place.into_inner();
        let name = parts.next().expect("a location has a name").as_str();
        let Some(index) = parts.next() else { return Ok((name, None)) };
        match self.number(&index)? {
            index @ ..=MAX_ELEMENTS => Ok((name, Some(index as usize))),
            _ => Err(self.error(&index, format!("an array may have at most {MAX_ELEMENTS} elements"))),
        }
    }

    /// Reads a list of locations, a filter or a condition, once all the code is read.
    pub fn ending(&mut self, part: Pair<'a>) -> Read {
        match part.as_rule() {
            Rule::locations => part.into_inner().try_for_each(|place| self.watch(place, true).map(drop))?,
            Rule::filter => {
                let [formula] = children(part);
                let formula = self.formula(formula, false)?;
                self.add_filter(formula);
            }
            Rule::condition => {
                let line = self.line_of(&part);
                let [quantifier, formula] = children(part);
                let quantifier = match quantifier.as_rule() {
                    Rule::exists => Quantifier::Exists,
                    Rule::not_exists => Quantifier::NotExists,
                    _ => Quantifier::Forall,
                };
                let (formula, text) = (self.formula(formula.clone(), true)?, show(formula, 0));
                self.test.conditions.push(Condition { quantifier, formula, text, line, expected: false });
            }
            _ => {}
        }
        Ok(())
    }

    fn formula(&mut self, formula: Pair<'a>, listed: bool) -> Read<Expr> {
        let rule = formula.as_rule();
        if rule == Rule::truth {
            return Ok(u64::from(formula.as_str() == "true").into());
        }
        if rule == Rule::comparison {
            let [left, comparator, right] = children(formula);
            let is_address = right.as_rule() == Rule::location && self.dialect.names_are_addresses();
            let left = self.watch(left, listed)?;
            let right =
                if is_address { self.element(right)?.value().into() } else { self.watch(right, listed)? };
            return Ok(compare(left, comparator.as_str(), right));
        }
        self.enter(&formula)?;
        let parts = formula.into_inner().filter(|part| part.as_rule() != Rule::not);
        let mut parts: Vec<Expr> = parts.map(|part| self.formula(part, listed)).try_collect()?;
        self.leave();
        if rule == Rule::negated || rule == Rule::formula && parts.len() == 2 {
            parts[0] = std::mem::replace(&mut parts[0], Expr::TRUE).is_zero();
        }
        let op = if rule == Rule::conjunction { BinaryOp::And } else { BinaryOp::Or };
        Ok(Expr::join(op, parts).expect("a formula has a part"))
    }

    fn element(&mut self, place: Pair<'a>) -> Read<Address> {
        let (name, index) = self.location(place.clone())?;
        if self.find_variable(name).is_none() {
            self.warn(&place, format!("nothing declares or uses the location `{name}`, so it is always 0"));
        }
        let (variable, index) = (self.variable(name), index.unwrap_or(0));
        if index >= self.test.variables[variable.0].initial.len() {
            return Err(self.error(&place, format!("`{name}` has no element {index}")));
        }
        Ok(Address { variable, offset: index as u32 * WORD })
    }

    /// A constant, or the final value of a register or location.
    fn watch(&mut self, place: Pair<'a>, listed: bool) -> Read<Expr> {
        if self.test.watches.len() > MAX_WATCHES {
            return Err(self.error(&place, format!("a test may name at most {MAX_WATCHES} final values")));
        }
        let (name, observed) = match place.as_rule() {
            Rule::number => return Ok(self.number(&place)?.into()),
            Rule::register => {
                let name = self.enter_thread_of(place.clone())?;
                let thread = self.test.threads[self.thread.0].name.clone();
                if self.find_register(name).is_none() {
                    self.warn(&place, format!("{thread} has no register `{name}`, so it is always 0"));
                }
                (format!("{}:{name}", &thread[1..]), Observed::Register(self.thread, self.register(name)))
            }
            _ => {
                let (name, index) = self.location(place.clone())?;
                let name = index.map_or_else(|| name.to_owned(), |index| format!("{name}[{index}]"));
                (name, Observed::Memory(self.element(place)?))
            }
        };
        Ok(self.test.watch(name, observed, listed).into())
    }
}

/// A formula on one line, without comments, in parentheses if it binds less tightly than `context`.
fn show(formula: Pair, context: u8) -> String {
    let (separator, tightness) = match formula.as_rule() {
        Rule::formula => (" => ", 0),
        Rule::disjunction => (" \\/ ", 1),
        Rule::conjunction => (" /\\ ", 2),
        Rule::negated => return format!("not ({})", show(children::<2>(formula)[1].clone(), 0)),
        Rule::comparison => ("", 3),
        _ => return formula.as_str().split_whitespace().collect(),
    };
    let mut parts = formula.into_inner();
    if parts.len() == 1 {
        return show(parts.next().expect("there is one part"), context);
    }
    let text = parts.map(|part| show(part, tightness.max(1))).join(separator);
    if tightness < context { format!("({text})") } else { text }
}
