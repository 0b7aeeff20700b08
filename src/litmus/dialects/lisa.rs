//! herd's LISA, with the annotations of HSA.

use super::Read;
use super::builder::{Builder, word};
use super::frame::scope_named;
use super::table::Cell;
use crate::isa::{Order, Scope};
use crate::litmus::{Attributes, Expr, Op, Rmw};

pub fn instruction<'a>(builder: &mut Builder<'a>, cell: &Cell<'a>) -> Read {
    let op = match cell.opcode.as_str() {
        "r" => {
            let [result, address] = builder.operands(cell)?;
            Op::Load(
                builder.destination(result)?,
                word(builder.address(address)?, attributes(builder, cell)?),
            )
        }
        "w" => {
            let [address, value] = builder.operands(cell)?;
            Op::Store(word(builder.address(address)?, attributes(builder, cell)?), builder.value(value)?)
        }
        "rmw" => {
            let [old, value, address] = builder.operands(cell)?;
            let access = word(builder.address(address)?, attributes(builder, cell)?);
            Op::Rmw(Rmw {
                old: builder.destination(old)?,
                access,
                value: builder.value(value)?,
                only_if: None,
            })
        }
        "f" => {
            let [] = builder.operands(cell)?;
            Op::Fence(attributes(builder, cell)?)
        }
        "mov" => {
            let [result, value] = builder.operands(cell)?;
            Op::Assign(builder.destination(result)?, builder.value(value)?)
        }
        "b" => {
            let (condition, label) = match &cell.operands[..] {
                [label] => (Expr::TRUE, label),
                _ => {
                    builder.operands(cell).and_then(|[tested, label]| Ok((builder.value(tested)?, label)))?
                }
            };
            builder.jump(condition, label);
            return Ok(());
        }
        "nop" => return builder.operands(cell).map(|[]| ()),
        _ => return Err(builder.unknown_instruction(cell)),
    };
    builder.emit(op);
    Ok(())
}

/// Reads `[kind,order,scope]`; an empty list means `[ordinary,rlx,wi]`.
fn attributes(builder: &Builder, cell: &Cell) -> Read<Attributes> {
    let (mut atomic, mut order, mut scope) = (None, None, None);
    for tag in cell.tags.iter().flat_map(|tags| tags.clone().into_inner()) {
        let repeated = match tag.as_str() {
            "ordinary" => atomic.replace(false).is_some(),
            "atomic" => atomic.replace(true).is_some(),
            "rlx" => order.replace(Order::Relaxed).is_some(),
            "scacq" => order.replace(Order::Acquire).is_some(),
            "screl" => order.replace(Order::Release).is_some(),
            "scar" => order.replace(Order::AcqRel).is_some(),
            name => match scope_named(name) {
                Some(level) => scope.replace(level).is_some(),
                None => {
                    let known = "ordinary, atomic, rlx, scacq, screl, scar, wi, wave, wg, agent, system";
                    return Err(
                        builder.error(&tag, format!("`{name}` is none of HSA's annotations: {known}"))
                    );
                }
            },
        };
        if repeated {
            return Err(builder.error(&tag, "an earlier annotation already settles this"));
        }
    }
    let opcode = cell.opcode.as_str();
    let expected = match (opcode, atomic, order, scope) {
        ("r" | "w", None | Some(false), None | Some(Order::Relaxed), None | Some(Scope::Thread))
        | ("rmw", None, None, None) => return Ok(Attributes::WEAK),
        ("f", None, Some(order @ (Order::Acquire | Order::Release | Order::AcqRel)), Some(scope))
        | ("r", Some(true), Some(order @ (Order::Relaxed | Order::Acquire | Order::AcqRel)), Some(scope))
        | ("w", Some(true), Some(order @ (Order::Relaxed | Order::Release | Order::AcqRel)), Some(scope))
        | ("rmw", Some(true), Some(order), Some(scope)) => return Ok(Attributes::new(order, scope)),
        ("f", ..) => "`f[scacq|screl|scar, SCOPE]`",
        ("r", ..) => "`r[]` or `r[atomic, rlx|scacq|scar, SCOPE]`",
        ("w", ..) => "`w[]` or `w[atomic, rlx|screl|scar, SCOPE]`",
        _ => "`rmw[atomic, ORDER, SCOPE]`",
    };
    Err(builder.error(cell.tags.as_ref().unwrap_or(&cell.opcode), format!("expected {expected}")))
}

/// Warns if the threads' places matter, given that the test does not state them.
pub fn warn_of_missing_tree(builder: &mut Builder) {
    let is_scoped = |attributes: &Attributes| !matches!(attributes.scope, Scope::Thread | Scope::System);
    if builder.test.any_op(|op| match op {
        Op::Fence(attributes) => is_scoped(attributes),
        _ => op.access().is_some_and(|access| is_scoped(&access.attributes)),
    }) {
        builder
            .test
            .warnings
            .push("there is no `scopes:` tree, so each thread is on an agent of its own".into());
    }
}
