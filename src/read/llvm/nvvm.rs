//! NVVM's intrinsics. Each is spelt as the PTX opcode that it stands for, and goes through the one decoder.

use itertools::Itertools;
use smallvec::smallvec;

use super::function::Lowering;
use super::intrinsics::{Arg, flatten, stem};
use super::types::{Type, TypeId};
use crate::isa::{Access, DecodeError, Operation, Space, decode};
use crate::program::{Operand, Stop};
use crate::read::build::{Pointer, Values, word};
use crate::read::fault::{Translated, exactly, invalid, leading, unsupported};
use crate::read::library;

/// How words that LLVM separates with dots are written in PTX.
const SPELLINGS: &[(&str, &str)] = &[
    (".commit.group", ".commit_group"),
    (".wait.group", ".wait_group"),
    (".wait.all", ".wait_all"),
    (".test.wait", ".test_wait"),
    (".try.wait", ".try_wait"),
    (".pending.count", ".pending_count"),
    (".arrive.drop", ".arrive_drop"),
    (".expect.tx", ".expect_tx"),
    (".complete.tx", ".complete_tx"),
    (".acq.rel", ".acq_rel"),
    (".sync_restrict.space.", ".sync_restrict::shared::"),
    (".space.", ".shared::"),
    (".scope.", "."),
    (".shared_c", ".shared::c"),
    (".shared.c", ".shared::c"),
    ("_generic", "::generic"),
    (".tl", ""),
];

const COMPLETE_TX: &str = "mbarrier::complete_tx::bytes";

fn spelt(name: &str) -> String {
    SPELLINGS.iter().fold(name.to_owned(), |name, (from, to)| name.replace(from, to))
}

/// The qualifier for a space.
fn qualifier(space: Space) -> String {
    if space == Space::Generic { String::new() } else { format!(".{space}") }
}

impl Lowering<'_, '_> {
    /// Translates `llvm.nvvm.NAME`, unless it is unknown.
    pub fn nvvm(&mut self, name: &str, args: &[Arg], returns: TypeId) -> Translated<Option<Values>> {
        let (b, all) = (self.b, flatten(args));
        if let Some(register) = name.strip_prefix("read.ptx.sreg.") {
            return Ok(b.special_register(register).map(|value| smallvec![value]));
        }
        let words: Vec<_> = stem(name).split('.').collect();
        let (widths, name) = (self.types.widths(returns)?, stem(name));
        let space =
            |index| Ok::<_, crate::read::fault::Fault>(qualifier(self.pointer_arg(args, index)?.space));
        let mask_last = || all.iter().skip(1).chain(all.first()).copied().collect::<Values>();
        let (opcode, operands): (String, Values) = match words[..] {
            ["barrier0"] => ("bar.sync".into(), smallvec![word(0)]),
            ["barrier0", op] => (format!("bar.red.{op}"), smallvec![word(0), exactly::<_, 1>(&all)?[0]]),
            ["barrier"] | ["barrier", "n"] => ("bar.sync".into(), all),
            ["barrier", .., "cnt" | "all" | "count"] => (words[..words.len() - 1].join("."), all),
            ["shfl", "sync", ..] => (name.into(), mask_last()),
            ["vote", _, "sync"] | ["match", ..] => (name.into(), mask_last()),
            ["redux", "sync", op @ ("umin" | "umax")] => (format!("redux.sync.{}.u32", &op[1..]), all),
            ["redux", "sync", op @ ("fmin" | "fmax")] => (format!("redux.sync.{}.f32", &op[1..]), all),
            ["cp", "async", "ca" | "cg", "shared", "global", size, ..] => {
                let ([to, from], Ok(size)) = (leading(&all)?, size.parse()) else { return Ok(None) };
                ("cp.async".into(), [to, from, word(size)].into_iter().chain(all.get(2).copied()).collect())
            }
            ["cp", "async", "bulk", ref form @ ..] if !name.contains(".group") => {
                match bulk_copy(form, &all)? {
                    Some(copy) => copy,
                    None => return Ok(None),
                }
            }
            ["atomic", ref form @ ..] => (self.atomic_opcode(form, returns)? + &space(0)?, all),
            ["ldmatrix" | "stmatrix", ..] => (format!("{name}{}", space(0)?), all),
            ["wmma", _, "load" | "store", ..] => return self.tile(name, args, returns).map(Some),
            ["mma" | "wmma" | "movmatrix", ..] => return Ok(Some(b.across_lanes(name, &widths, &all))),
            ["ldg" | "ldu", "global", _] => {
                let from = Pointer { align: self.types.layout(returns)?.align, ..self.pointer_arg(args, 0)? };
                let access = Access { non_coherent: true, ..Access::weak(from.space, None) };
                return Ok(Some(b.load(access, from, self.types.fields(returns)?)));
            }
            ["ptr", _, "to", _] | ["internal", "addrspace", "wrap"] => {
                let from = self.pointer_arg(args, 0)?;
                return self.pointer_value(from.address, from.space, returns).map(Some);
            }
            ["exit"] => {
                b.stop(Stop::Exit);
                return Ok(Some(Values::new()));
            }
            ["reflect"] => return library::reflect(b, &all).map(|value| Some(smallvec![value])),
            ["bitcast" | "move", ..] => return Ok(Some(all)),
            ["prmt"] => {
                return exactly(&all)
                    .map(|[low, high, selector]| Some(smallvec![b.permute_bytes(low, high, selector)]));
            }
            [
                op @ ("mulhi" | "mul24" | "sad" | "min" | "max" | "abs" | "popc" | "clz"),
                kind @ ("s" | "us" | "i" | "ui" | "ll" | "ull"),
            ] => {
                return Ok(
                    library::integer(b, op, !kind.starts_with('u'), &all).map(|value| smallvec![value])
                );
            }
            [first, ..] if library::is_maths(first) && !widths.is_empty() => {
                let commutative = matches!(first, "add" | "mul" | "fma" | "fmin" | "fmax");
                return Ok(Some(b.opaque(name, commutative, &widths, &all)));
            }
            _ => (spelt(name), all),
        };
        match decode(&opcode) {
            Err(DecodeError::Mnemonic(_)) => Ok(None),
            Err(_) => unsupported(format!("`llvm.nvvm.{name}`")),
            Ok(Operation::Hint) => Ok(Some(Values::new())),
            Ok(operation) => b.operation(operation, widths.len(), &operands).map(Some),
        }
    }

    /// `atomic.OP.SPACE.KIND[.ORDER][.SCOPE]`, or the older `atomic.load.OP`.
    fn atomic_opcode(&self, form: &[&str], returns: TypeId) -> Translated<String> {
        let (op, kind, rest) = match *form {
            ["load", op, ..] => (op, "ui", &[][..]),
            [op, "gen" | "global" | "shared", kind, ref rest @ ..] => (op, kind, rest),
            _ => return unsupported(format!("`llvm.nvvm.atomic.{}`", form.join("."))),
        };
        let class = match (op, self.types.get(returns)) {
            (_, Type::Float(..)) => 'f',
            ("and" | "or" | "xor" | "exch" | "cas", _) => 'b',
            ("min" | "max" | "add", _) if kind == "i" => 's',
            _ => 'u',
        };
        Ok(spelt(&format!(
            "atom.{op}{}.{class}{}",
            rest.iter().map(|word| format!(".{word}")).join(""),
            self.types.bits(returns)
        )))
    }

    /// `wmma.SHAPE.load.MATRIX.LAYOUT[.stride].TYPE`, and the store.
    fn tile(&self, name: &str, args: &[Arg], returns: TypeId) -> Translated<Values> {
        let (b, pointer) = (self.b, self.pointer_arg(args, 0)?);
        let (all, has_stride) = (flatten(args), name.contains(".stride"));
        let (data, stride) = all[1..].split_at((all.len() - 1).saturating_sub(has_stride.into()));
        // `stem` has taken the type if it looks like an overload, so it comes from the values.
        let values =
            if data.is_empty() { self.types.fields(returns)? } else { self.types.fields(args[1].of_type)? };
        let Some(first) = values.first() else { return invalid("the fragment is missing") };
        let typed = name.rsplit('.').next().is_some_and(|last| crate::isa::Type::from_name(last).is_some());
        let is_integer = first.element.is_integer();
        let element = if typed {
            String::new()
        } else {
            format!(".f{}", if is_integer { 16 } else { first.element.bits })
        };
        let operation =
            decode(&format!("{}{element}{}", name.replace(".stride", ""), qualifier(pointer.space)))?;
        let (Operation::LoadTile(tile) | Operation::StoreTile(tile)) = operation else {
            return invalid("this is no fragment");
        };
        let register = first.element.bits.max(32);
        let registers = |scalars: usize| scalars * usize::from(first.element.bits) / usize::from(register);
        let mut operands = b.repack(data, &vec![register; registers(data.len())]);
        operands.insert(0, pointer.address);
        operands.push(stride.first().copied().unwrap_or(word(tile.line_elements.into())));
        b.operation(operation, if data.is_empty() { registers(values.len()) } else { 0 }, &operands)
    }
}

/// The opcode and operands of `cp.async.bulk.FORM`, whose arguments end in cache hints and flags.
fn bulk_copy(form: &[&str], args: &[Operand]) -> Translated<Option<(String, Values)>> {
    let dimensions = form
        .last()
        .and_then(|last| last.strip_suffix('d')?.parse::<usize>().ok())
        .filter(|&count| count <= 5);
    let pick = |indices: &[usize], coordinates: std::ops::Range<usize>, later: &[usize]| {
        let indices = indices.iter().copied().chain(coordinates).chain(later.iter().copied());
        indices.map(|index| args.get(index).copied()).collect::<Option<Values>>()
    };
    // After the operands come a block mask, a cache hint, and a flag for each.
    let multicast = |mask: usize, operands: Option<Values>| match args.get(mask + 2)?.constant()? {
        0 => Some(("", operands?)),
        _ => Some((".multicast::cluster", operands?.into_iter().chain([args[mask]]).collect())),
    };
    let plain = |operands: Option<Values>| Some(("", operands?));
    let (spaces, found) = match (form, dimensions) {
        (["prefetch", ..] | ["tensor", "prefetch", ..], _) => {
            return Ok(Some(("prefetch".into(), Values::new())));
        }
        (["global", "to", "shared", "cluster"], _) => {
            ("shared::cluster.global".into(), multicast(4, pick(&[0, 2, 3, 1], 0..0, &[])))
        }
        (["global", "to", "shared", "cta"], _) => {
            ("shared::cta.global".into(), plain(pick(&[0, 2, 3, 1], 0..0, &[])))
        }
        (["shared", "cta", "to", "cluster"], _) => {
            ("shared::cluster.shared::cta".into(), plain(pick(&[0, 2, 3, 1], 0..0, &[])))
        }
        (["shared", "cta", "to", "global"], _) => {
            ("global.shared::cta".into(), plain(pick(&[0, 1, 2], 0..0, &[])))
        }
        (["tensor", "g2s", "tile", _], Some(n))
            if args.get(n + 7).is_none_or(|group| matches!(group.constant(), Some(0 | 1))) =>
        {
            (format!("shared::cluster.global.tensor.{n}d"), multicast(3 + n, pick(&[0, 2], 3..3 + n, &[1])))
        }
        (["tensor", "g2s", "cta", "tile", _], Some(n)) => {
            (format!("shared::cta.global.tensor.{n}d"), plain(pick(&[0, 2], 3..3 + n, &[1])))
        }
        (["tensor", "s2g", "tile", _], Some(n)) => {
            (format!("global.shared::cta.tensor.{n}d"), plain(pick(&[1], 2..2 + n, &[0])))
        }
        (["tensor", "reduce", op, "tile", _], Some(n)) => {
            (format!("global.shared::cta.tensor.{n}d.reduce.{op}"), plain(pick(&[1], 2..2 + n, &[0])))
        }
        _ => return Ok(None),
    };
    let Some((multicast, operands)) = found else {
        return invalid("these are not the arguments of this copy");
    };
    let spaces: String = spaces;
    let completion = if spaces.starts_with("global") { "bulk_group" } else { COMPLETE_TX };
    Ok(Some((format!("cp.async.bulk.{spaces}.{completion}{multicast}"), operands)))
}
