//! The readers of compiler output.

mod arithmetic;
mod examples;
mod formats;
mod host;
mod operations;
mod refusals;
mod run;

use fenceline::program::{Expr, Function, Kind, Module, Stop, Terminator};
use fenceline::source::{InputError, Source};

fn try_read(text: &str) -> Result<Module, InputError> {
    fenceline::read::module(&Source::new("input", text))
        .inspect(|module| module.functions.iter().for_each(check_widths))
}

/// Reads a module in which everything is understood.
#[track_caller]
fn read(text: &str) -> Module {
    let module = try_read(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_eq!(refusals(&module), Vec::<String>::new(), "{text}");
    module
}

/// The reasons of all reachable [`Stop::Unsupported`].
fn refusals(module: &Module) -> Vec<String> {
    let reason = |block: &fenceline::program::Block| match &block.terminator {
        Terminator::Stop(Stop::Unsupported(reason)) => Some(reason.to_string()),
        _ => None,
    };
    module.functions.iter().flat_map(|function| &function.blocks).filter_map(reason).collect()
}

/// Checks the promise that widths agree, and that no call is left.
fn check_widths(function: &Function) {
    let width = |operand| function.width(operand);
    for instruction in function.instructions() {
        let holds = match instruction.kind {
            Kind::Assign(result, expr) => match (width(result.into()), expr) {
                (own, Expr::Copy(a)) => own == width(a),
                (own, Expr::Binary(op, a, b) | Expr::NoSignedWrap(op, a, b)) => {
                    width(a) == width(b) && own == if op.is_comparison() { 1 } else { width(a) }
                }
                (own, Expr::Select(c, a, b)) => (width(c), width(a), width(b)) == (1, own, own),
                (own, Expr::SignExtend(a)) => own > width(a),
                _ => true,
            },
            Kind::Call { .. } => false,
            _ => true,
        };
        assert!(
            holds && instruction.guard.is_none_or(|guard| width(guard.into()) == 1),
            "{instruction:?} in {function}"
        );
    }
}
