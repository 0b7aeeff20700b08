//! The `.test` files of NVIDIA's mixedproxy. One with a template holds a test for each of its rows.

use std::path::Path;

use itertools::Itertools;

use super::builder::{Builder, compare};
use super::table::Cell;
use super::{Dialect, Pair, Read, Rule, children, ptx};
use crate::isa::{Order, Proxy, Scope, Space};
use crate::litmus::{Attributes, Condition, Expr, Observed, Op, Placement, Quantifier, Test, ThreadId};
use crate::source::Source;
use crate::term::BinaryOp;

/// The most text that a template may expand to.
const MAX_EXPANDED_BYTES: usize = 16 << 20;

/// Reads the tests that start at offset `body`.
pub fn read_all(source: &Source, body: usize) -> Read<Vec<Test>> {
    let name = Path::new(source.name()).file_stem().unwrap_or_default().to_string_lossy();
    let outer = Builder::new(source, body, Dialect::MixedProxy);
    let parts = outer
        .parse(Rule::template)?
        .flat_map(Pair::into_inner)
        .filter(|part| part.as_rule() != Rule::row_comment);
    let (rows, pieces): (Vec<_>, Vec<_>) = parts.partition(|part| part.as_rule() == Rule::template_row);
    if rows.is_empty() {
        return Ok(vec![read(source, body, &name)?]);
    }
    let mut size = 0;
    let tests = rows.into_iter().enumerate().map(|(index, row)| {
        let fillings = row.clone().into_inner().map(|filling| filling.as_str().trim()).collect_vec();
        let mut text = source.text()[..body].to_owned();
        for piece in &pieces {
            text += match piece.clone().into_inner().next() {
                Some(hole) => fillings.get(outer.number(&hole)? as usize).ok_or_else(|| {
                    outer.error(&row, format!("this row has nothing for `{}`", piece.as_str()))
                })?,
                None => piece.as_str(),
            };
            if size + text.len() > MAX_EXPANDED_BYTES {
                return Err(outer.error(&row, "the template expands past the limit of 16 MiB"));
            }
        }
        size += text.len();
        read(&Source::new(source.name(), text), body, &format!("{name}[{}]", index + 1)).map_err(
            |mut error| {
                error.message += &format!(", with the row on line {}", outer.line_of(&row));
                error
            },
        )
    });
    tests.collect()
}

fn read(source: &Source, body: usize, name: &str) -> Read<Test> {
    let mut builder = Builder::new(source, body, Dialect::MixedProxy);
    builder.test.name = name.to_owned();
    for part in builder.parse(Rule::mixedproxy_test)? {
        match part.as_rule() {
            Rule::address_declaration => declare(&mut builder, part)?,
            Rule::thread_block => thread(&mut builder, part)?,
            Rule::command => command(&mut builder, part)?,
            _ => {}
        }
    }
    builder.finish()
}

fn declare<'a>(builder: &mut Builder<'a>, declaration: Pair<'a>) -> Read {
    let parts = declaration.clone().into_inner().collect_vec();
    match (parts[0].as_str(), &parts[1..]) {
        (space @ ("global" | "shared"), [name]) => {
            let variable = builder.variable(name.as_str());
            builder.test.variables[variable.0].space =
                if space == "shared" { Space::Shared } else { Space::Global };
            Ok(())
        }
        ("global" | "shared", [name, how, target]) if how.as_str() == "physically" => {
            builder.alias(name, target.as_str(), true)
        }
        ("texref" | "surfref", [name, how, target]) if how.as_str() == "virtually" => {
            builder.alias(name, target.as_str(), false)
        }
        _ => Err(builder.error(
            &declaration,
            "expected `.global x`, `.global y physically aliases x`, or `.texref t virtually aliases x`",
        )),
    }
}

fn thread<'a>(builder: &mut Builder<'a>, block: Pair<'a>) -> Read {
    let mut parts = block.into_inner().peekable();
    let id = parts.next().expect("a thread has an id");
    let mut placement = Placement::default();
    let levels: [&[Scope]; 3] = [&[Scope::Device], &[Scope::Cluster, Scope::Block], &[Scope::Warp]];
    for (number, levels) in id.clone().into_inner().zip(levels) {
        let value =
            u32::try_from(builder.number(&number)?).map_err(|_| builder.error(&number, "out of range"))?;
        placement = levels.iter().fold(placement, |placement, &level| placement.with(level, value));
    }
    if builder.test.threads.iter().any(|thread| thread.placement == placement) {
        return Err(builder.error(&id, format!("there are two threads `{}`", id.as_str())));
    }
    builder.add_thread(&id, builder.test.threads.len() as u64, placement)?;
    while let Some(instruction) = parts.next() {
        builder.line = builder.line_of(&instruction);
        let cell = Cell::new(instruction);
        if cell.opcode.as_str() == "fence.alias" {
            let attributes =
                Attributes { proxy: Proxy::Generic, ..Attributes::new(Order::Relaxed, Scope::Thread) };
            builder.emit(Op::ProxyFence(attributes));
        } else {
            ptx::operation(builder, &cell)?;
        }
        // `== 1` after a load keeps only the executions in which it returns that.
        if let Some(expected) = parts.next_if(|part| part.as_rule() == Rule::expected_value) {
            let returns = builder.code().last().and_then(|instruction| instruction.op.result());
            let Some(register) = returns.and(cell.operands.first()) else {
                return Err(builder.error(&expected, "this instruction returns no value"));
            };
            let [value] = children(expected);
            let holds = watch(builder, register, false)?.op(BinaryOp::Eq, builder.number(&value)?);
            builder.add_filter(holds);
        }
    }
    Ok(())
}

/// A number, or a register's final value. Registers are named across all threads.
fn watch(builder: &mut Builder, operand: &Pair, listed: bool) -> Read<Expr> {
    if operand.as_rule() == Rule::number {
        return Ok(builder.number(operand)?.into());
    }
    let name = operand.as_str().trim();
    let threads = (0..builder.test.threads.len()).map(ThreadId);
    let owners = threads.filter_map(|thread| Some((thread, builder.find_register_of(thread, name)?)));
    let Ok((thread, register)) = owners.exactly_one() else {
        return Err(builder.error(operand, format!("exactly one thread must use the register `{name}`")));
    };
    Ok(builder
        .test
        .watch(format!("{}:{name}", thread.0), Observed::Register(thread, register), listed)
        .into())
}

fn command(builder: &mut Builder, command: Pair) -> Read {
    let line = builder.line_of(&command);
    let [verb, claim] = children(command);
    let quantifier = if verb.as_str() == "assert" { Quantifier::Forall } else { Quantifier::Exists };
    let text = claim.as_str().split_whitespace().join(" ");
    let formula = formula(builder, claim)?;
    builder.test.conditions.push(Condition {
        quantifier,
        formula,
        text,
        line,
        expected: verb.as_str() != "check",
    });
    Ok(())
}

fn formula(builder: &mut Builder, claim: Pair) -> Read<Expr> {
    builder.enter(&claim)?;
    let formula = match claim.as_rule() {
        Rule::equation => {
            let [a, comparator, b] = children(claim);
            compare(watch(builder, &a, true)?, comparator.as_str(), watch(builder, &b, true)?)
        }
        Rule::denial => {
            let [_, denied] = children(claim);
            formula(builder, denied)?.is_zero()
        }
        rule => {
            let parts: Vec<Expr> = claim.into_inner().map(|part| formula(builder, part)).try_collect()?;
            let op = if rule == Rule::all_of { BinaryOp::And } else { BinaryOp::Or };
            Expr::join(op, parts).expect("a claim has a part")
        }
    };
    builder.leave();
    Ok(formula)
}
