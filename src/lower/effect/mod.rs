//! Whether a target function has the effect of its source when run alone, and which of its instructions
//! carry out each source operation.
//!
//! The target is run first. The source is then run along each of its paths, and each operation takes its
//! value from the target's access at which it takes effect. A load or failed compare-exchange that leaves
//! that open is a guess, as in a retry loop.

mod access;
mod align;
mod atomics;
mod differences;
mod floats;
mod machine;
mod operands;
mod paths;
mod plain;
mod symbols;

use std::collections::BTreeMap;

use indexmap::IndexSet;
use itertools::Itertools;

use self::machine::Code;
pub use self::operands::{Fragment, compare_fragments};
use self::paths::Ending;
use self::symbols::Symbols;
use crate::isa::Space;
use crate::limits::{Deadline, Stop};
use crate::mapping::{Operation, Row};
use crate::program::{self, Expr, Function, Instruction, Kind, Module, Terminator};
use crate::source::Source;
use crate::term::{BinaryOp, Term};

/// A place in both inputs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lines {
    /// The source's line.
    pub source: u32,
    /// The target's lines.
    pub target: Vec<u32>,
}

/// One path through one source operation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Use {
    /// What a model sees of it.
    pub row: Row,
    /// Where it is.
    pub lines: Lines,
    /// The space that it accesses; generic for a fence.
    pub space: Space,
    /// The operation with the orders of both its paths, which one instruction must serve.
    pub whole: Operation,
    /// Whether the target updates with a `red`.
    pub is_reduction: bool,
    /// The steps of the target that have become `one-as`, and so order only one address space.
    pub restricted: Vec<usize>,
    /// Whether the target writes or reads a wider word than the source.
    pub is_widened: bool,
    /// Whether a weak load supplies a guess.
    pub has_weak_seed: bool,
    /// Whether the target's instruction may flush subnormal numbers.
    pub flushes: bool,
    /// Whether an adjoining fence may be there for another operation.
    pub shares_fences: bool,
}

/// Values under which the functions do different things.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Difference {
    /// What went wrong, in words that all its instances share.
    pub cause: String,
    /// What each function does under the values.
    pub message: String,
    /// Where.
    pub lines: Lines,
    /// The arguments and the values read, by name.
    pub values: BTreeMap<String, u64>,
}

/// What running two functions side by side shows.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// The operations.
    pub uses: IndexSet<Use>,
    /// Where the effects differ.
    pub differences: Vec<Difference>,
    /// What could not be compared, and where.
    pub gaps: IndexSet<(String, Lines)>,
    /// If some loop was cut short, the most events of the source that were followed.
    pub bound: Option<usize>,
    /// What is taken for granted.
    pub notes: IndexSet<String>,
}

impl Comparison {
    /// What `fill` finds. If it stops, the reason is a gap at these lines.
    pub fn of(source: u32, target: Vec<u32>, fill: impl FnOnce(&mut Self) -> Result<(), Stop>) -> Self {
        let mut comparison = Self::default();
        if let Err(stop) = fill(&mut comparison) {
            comparison.gaps.insert((stop.to_string(), Lines { source, target }));
        }
        comparison
    }
}

/// A function and the module that it is in.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    /// The input.
    pub text: &'a Source,
    /// The module.
    pub module: &'a Module,
    /// The function.
    pub function: &'a Function,
}

impl Side<'_> {
    /// Whether the function leaves values undefined in ways that are not followed, and that a compiler can use.
    fn has_unread_promises(self) -> bool {
        const FLAGS: [&str; 12] = [
            "nuw", "nneg", "disjoint", "exact", "samesign", "range", "undef", "poison", "fast", "nnan",
            "ninf", "nsz",
        ];
        let ends = self.function.blocks.iter().map(|block| block.site.line);
        let lines = self
            .function
            .instructions()
            .map(|instruction| instruction.site.line)
            .chain(ends)
            .chain([self.function.line]);
        let mut words = lines.unique().flat_map(|line| self.text.line(line).split([' ', ',', '(', '!']));
        let is_wide_product = |instruction: &Instruction| matches!(instruction.kind, Kind::Assign(_, Expr::NoSignedWrap(BinaryOp::Mul, factor, _)) if self.function.width(factor) > 32);
        words.any(|word| FLAGS.contains(&word)) || self.function.instructions().any(is_wide_product)
    }
}

/// Compares a source function with its target.
pub fn compare(source: Side, target: Side, deadline: Deadline) -> Comparison {
    let widths = |side: Side| {
        side.function.params.iter().map(|param| side.function.width(param.reg.into())).collect::<Vec<_>>()
    };
    let attempt = |is_signed| {
        Comparison::of(source.function.line, vec![target.function.line], |out| {
            run(source, target, is_signed, deadline, out)
        })
    };
    // A calling convention extends a narrow argument, one way or the other.
    let zero_extended = attempt(false);
    let is_extended = widths(source).into_iter().zip(widths(target)).any(|(narrow, wide)| narrow < wide);
    let sign_extended = (is_extended && !zero_extended.differences.is_empty()).then(|| attempt(true));
    sign_extended.filter(|comparison| comparison.differences.is_empty()).unwrap_or(zero_extended)
}

fn run(
    source: Side,
    target: Side,
    is_signed: bool,
    deadline: Deadline,
    out: &mut Comparison,
) -> Result<(), Stop> {
    let (own, other) = (source.function, target.function);
    if let Terminator::Stop(program::Stop::Unsupported(reason)) = &own.blocks[0].terminator
        && own.blocks[0].instructions.is_empty()
    {
        return Err(Stop::Unsupported(reason.to_string()));
    }
    if own.params.len() != other.params.len() {
        return Err(Stop::Unsupported(
            "the source and the target pass their parameters differently".to_owned(),
        ));
    }
    let symbols = &mut Symbols::new(deadline);
    let arguments = own.params.iter().zip(&other.params).map(|(param, passed)| {
        let widths = [own.width(param.reg.into()), other.width(passed.reg.into())];
        let value = symbols.input(param.name.clone(), widths[0].min(widths[1]));
        widths.map(|width| {
            if is_signed {
                symbols.terms.sign_extend(value, width)
            } else {
                symbols.terms.resize(value, width)
            }
        })
    });
    let (source_arguments, target_arguments): (Vec<Term>, Vec<Term>) = arguments.map(|[a, b]| (a, b)).unzip();
    let doubt = source
        .has_unread_promises()
        .then_some("the difference may rest on undefined arithmetic that is not modelled, as under `nuw`");
    let [source, target] = [source, target].map(|side| Code::new(side.module, side.function));
    let paths = paths::paths(symbols, &target, &target_arguments)?;
    if paths.iter().all(|path| matches!(path.ending, Ending::Cut(_))) {
        return Err(Stop::Unsupported(format!(
            "the target does not return within {} iterations",
            paths::MAX_ITERATIONS
        )));
    }
    paths.iter().try_for_each(|path| {
        align::follow(symbols, &source, &source_arguments, other.is_kernel, doubt, path, out)
    })
}
