//! Regions and control flow: the `cf` and `scf` dialects, and the `llvm` dialect's branches.

use rustc_hash::FxHashMap;

use super::body::{BlockIndex, Body, declarations};
use super::syntax::{Block, Operation, Token, values_in};
use crate::program::Site;
use crate::read::fault::{Fault, Translated, invalid};
use crate::read::llvm::ast::{Name, Op, Typed, Value};
use crate::read::llvm::types::TypeId;
use crate::read::order::reverse_postorder;

/// Where a region's `scf.yield` goes; and where its `scf.condition` goes if false.
#[derive(Clone, Copy)]
pub struct Exit {
    next: BlockIndex,
    otherwise: BlockIndex,
}

impl Exit {
    fn to(next: BlockIndex) -> Option<Self> {
        Some(Self { next, otherwise: next })
    }
}

/// The blocks that are named among some tokens, each with the tokens of its arguments.
fn successors<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<(&'a str, &'t [Token<'a>])> {
    let own = |(index, token): (usize, &'t Token<'a>)| match (token, tokens.get(index + 1)) {
        (Token::Block(name), Some(Token::Round(arguments))) => vec![(*name, &arguments[..])],
        (Token::Block(name), _) => vec![(*name, &[][..])],
        (Token::Square(cases), _) => successors(cases),
        _ => Vec::new(),
    };
    tokens.iter().enumerate().flat_map(own).collect()
}

impl<'a> Body<'a, '_> {
    /// Emits a region from the current block on. `arguments` are for the parameters of its first block.
    pub fn region(
        &mut self,
        blocks: &[Block<'a>],
        arguments: &[Typed<'a>],
        exit: Option<Exit>,
    ) -> Translated {
        let mut starts = FxHashMap::default();
        let mut entries = Vec::new();
        for (index, block) in blocks.iter().enumerate() {
            let types = declarations(&block.parameters)
                .map(|(_, rest)| self.reader.type_at(rest.first()))
                .collect::<Translated<Vec<_>>>()?;
            entries.push(if index == 0 { (self.current, arguments.to_vec()) } else { self.block(&types) });
            starts.insert(block.name, (index, entries[index].0));
        }
        let next = |index: usize| {
            let named = blocks[index].operations.last().into_iter().flat_map(|last| successors(&last.tokens));
            named.filter_map(|(name, _)| Some(starts.get(name)?.0))
        };
        if let (Some(exit), []) = (exit, blocks) {
            self.jump(exit.next, Vec::new());
        }
        for index in reverse_postorder(blocks.len(), next) {
            let (start, values) = std::mem::take(&mut entries[index]);
            self.current = start;
            declarations(&blocks[index].parameters)
                .zip(values)
                .for_each(|((name, _), value)| self.bind(name, 0, value));
            self.operations(&blocks[index].operations, &starts, exit)?;
        }
        Ok(())
    }

    fn operations(
        &mut self,
        operations: &[Operation<'a>],
        starts: &FxHashMap<&str, (usize, BlockIndex)>,
        exit: Option<Exit>,
    ) -> Translated {
        for operation in operations {
            let position = operation.location.and_then(|location| self.reader.position(location));
            self.place =
                (operation.offset, Site { line: self.reader.text.line_of(operation.offset), position });
            if self.terminator(operation, starts, exit)? {
                return Ok(());
            }
            let mut results = match self.structured(operation) {
                Ok(results) => results,
                Err(Fault::Unsupported(reason)) => {
                    self.refuse(reason);
                    Vec::new()
                }
                Err(invalid) => return Err(invalid),
            }
            .into_iter();
            for &(name, count) in &operation.results {
                for index in 0..count {
                    // Only tokens, and the results of what was refused, are missing.
                    let value = results.next().unwrap_or_else(|| Typed(self.reader.bundle(&[]), Value::Zero));
                    self.bind(name, index, value);
                }
            }
        }
        // A yield of nothing may be left out.
        match exit {
            Some(exit) => self.jump(exit.next, Vec::new()),
            None => self.refuse("the way this block ends".to_owned()),
        }
        Ok(())
    }

    /// Emits an operation if it ends a block.
    fn terminator(
        &mut self,
        operation: &Operation<'a>,
        starts: &FxHashMap<&str, (usize, BlockIndex)>,
        exit: Option<Exit>,
    ) -> Translated<bool> {
        let mut edges: Vec<Name> = Vec::new();
        for (name, arguments) in successors(&operation.tokens) {
            let Some(&(_, target)) = starts.get(name) else {
                return invalid(format!("`{name}` is no block"));
            };
            edges.push(self.edge(target, self.values(arguments)?));
        }
        let first = |body: &Self| {
            values_in(&operation.tokens)
                .first()
                .map_or_else(|| invalid("the condition is missing"), |name| body.value(name))
        };
        let op = match (operation.name, &edges[..], exit) {
            ("cf.br" | "llvm.br", &[target], _) => Op::jump(target),
            ("cf.cond_br" | "llvm.cond_br", &[then, otherwise], _) => {
                Op::branch(first(self)?, then, otherwise)
            }
            ("cf.switch" | "llvm.switch", &[default, ref targets @ ..], _) => {
                let labels = operation
                    .tokens
                    .iter()
                    .filter(|token| matches!(token, Token::Square(_)))
                    .flat_map(Token::members);
                let labels = labels.filter_map(|token| {
                    if let Token::Number(number) = token { number.parse().ok() } else { None }
                });
                Op::Switch {
                    value: Some(first(self)?),
                    cases: labels.map(Value::Integer).zip(targets.iter().copied()).collect(),
                    default,
                }
            }
            ("return" | "func.return" | "llvm.return" | "gpu.return", ..) => {
                Op::Return(self.values(&operation.tokens)?)
            }
            ("llvm.unreachable", ..) => Op::Unreachable,
            ("scf.yield", _, Some(exit)) => Op::jump(self.edge(exit.next, self.values(&operation.tokens)?)),
            ("scf.condition", _, Some(exit)) => {
                let passed: Vec<_> = self.values(&operation.tokens)?.into_iter().skip(1).collect();
                Op::branch(
                    first(self)?,
                    self.edge(exit.next, passed.clone()),
                    self.edge(exit.otherwise, passed),
                )
            }
            _ => return Ok(false),
        };
        self.effect(op);
        Ok(true)
    }

    /// The types after `->`.
    pub fn arrow_types(&mut self, operation: &Operation<'a>) -> Translated<Vec<TypeId>> {
        let after = operation
            .tokens
            .iter()
            .rposition(|token| *token == Token::Word("->"))
            .map(|arrow| &operation.tokens[arrow + 1..]);
        self.reader.types_in(after.unwrap_or_default())
    }

    /// Emits what `then` emits, under a condition.
    pub fn when(&mut self, condition: Typed<'a>, then: impl FnOnce(&mut Self) -> Translated) -> Translated {
        let (taken, join) = (self.block(&[]).0, self.block(&[]).0);
        self.effect(Op::branch(condition, self.label(taken), self.label(join)));
        self.current = taken;
        then(self)?;
        self.jump(join, Vec::new());
        self.current = join;
        Ok(())
    }

    /// The names and first values in `(%name = %first, ...)`.
    fn carried(&self, list: Option<&Token<'a>>) -> Translated<(Vec<&'a str>, Vec<Typed<'a>>)> {
        let names = values_in(list.map_or(&[], Token::members));
        let pairs = names.chunks_exact(2).map(|pair| Ok((pair[0], self.value(pair[1])?)));
        pairs.collect()
    }

    /// Emits an operation that may have regions, and gives its results.
    fn structured(&mut self, operation: &Operation<'a>) -> Translated<Vec<Typed<'a>>> {
        let regions: Vec<_> = operation.regions().collect();
        let types_of = |values: &[Typed]| values.iter().map(|value| value.0).collect::<Vec<_>>();
        let (join, results) = match (operation.name, &regions[..]) {
            ("scf.if" | "scf.index_switch" | "scf.execute_region", [_, ..]) => {
                let types = self.arrow_types(operation)?;
                let (join, results) = self.block(&types);
                let starts: Vec<_> = regions.iter().map(|_| self.block(&[]).0).collect();
                let labels = operation.tokens.iter().filter_map(|token| {
                    if let Token::Number(number) = token { number.parse().ok() } else { None }
                });
                let labels: Vec<i128> = if operation.name == "scf.if" { vec![1] } else { labels.collect() };
                let default = self.label(starts.get(labels.len()).copied().unwrap_or(join));
                let cases = labels
                    .into_iter()
                    .zip(&starts)
                    .map(|(label, &start)| (Value::Integer(label), self.label(start)))
                    .collect();
                self.effect(Op::Switch {
                    value: self.values(&operation.tokens)?.into_iter().next(),
                    cases,
                    default,
                });
                for (start, region) in starts.into_iter().zip(regions) {
                    self.current = start;
                    self.region(region, &[], Exit::to(join))?;
                }
                (join, results)
            }
            ("scf.for", [region]) => {
                let [counter, lower, upper, step, ..] = values_in(&operation.tokens)[..] else {
                    return invalid("the loop needs bounds and a step");
                };
                let (mut names, mut firsts) = self.carried(operation.after("iter_args"))?;
                let (upper, step, place) = (self.value(upper)?, self.value(step)?, self.place);
                let (latch, mut yielded) = self.block(&types_of(&firsts));
                names.push(counter);
                firsts.push(self.value(lower)?);
                let ((head, mut current), start, join) =
                    (self.block(&types_of(&firsts)), self.block(&[]).0, self.block(&[]).0);
                names.into_iter().zip(&current).for_each(|(name, value)| self.bind(name, 0, value.clone()));
                let index = current.remove(current.len() - 1);
                self.jump(head, firsts);
                self.current = head;
                let goes_on = self.compare(
                    if operation.has("unsigned") { "ult" } else { "slt" },
                    index.clone(),
                    upper.1,
                );
                self.effect(Op::branch(goes_on, self.label(start), self.label(join)));
                self.current = start;
                self.region(region, &[], Exit::to(latch))?;
                (self.current, self.place) = (latch, place);
                yielded.push(self.binary("add", index, step.1));
                self.jump(head, yielded);
                (join, current)
            }
            ("scf.while", [before, after]) => {
                let (names, firsts) = self.carried(operation.head().first())?;
                let types = self.arrow_types(operation)?;
                let ((head, current), (start, passed), (join, results)) =
                    (self.block(&types_of(&firsts)), self.block(&types), self.block(&types));
                names.into_iter().zip(&current).for_each(|(name, value)| self.bind(name, 0, value.clone()));
                self.jump(head, firsts);
                self.current = head;
                self.region(before, &current, Some(Exit { next: start, otherwise: join }))?;
                self.current = start;
                self.region(after, &passed, Exit::to(head))?;
                (join, results)
            }
            ("gpu.launch", _) => {
                return invalid(
                    "the kernel is still inside the host code; run `mlir-opt --gpu-kernel-outlining` first",
                );
            }
            _ => return self.operation(operation),
        };
        self.current = join;
        Ok(results)
    }
}
