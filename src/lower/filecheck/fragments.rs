//! CHECK lines that name single instructions.

use itertools::Itertools;

use super::syntax::{Kind, WILDCARD};
use super::{Expected, preamble};
use crate::isa::{Operation, Space, decode};
use crate::lower::Language;
use crate::lower::effect::Fragment;
use crate::lower::target::Body;
use crate::program::{self, Vendor};
use crate::read;
use crate::source::Source;

const ORDERS: [&str; 6] = ["unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst"];

/// The opcode of a line of PTX, if it is a load, store, atomic or fence, and is written out.
pub fn opcode(text: &str) -> Option<&str> {
    memory_word(text)
        .map(|word| word.trim_matches(WILDCARD))
        .filter(|word| !word.contains(WILDCARD) && word.contains('.') && !word.ends_with('.'))
}

fn memory_word(text: &str) -> Option<&str> {
    let word = text
        .split([' ', '\t', ';'])
        .find(|word| !word.starts_with('@') && !word.trim_matches(WILDCARD).is_empty())?;
    let (mnemonic, _) = word.trim_start_matches(WILDCARD).split_once(['.', WILDCARD])?;
    ["ld", "st", "atom", "red", "fence", "membar"].contains(&mnemonic).then_some(word)
}

/// The instructions that some lines name.
pub fn read(language: Language, lines: &[Expected]) -> Body {
    if let [Expected { kind: Kind::Label, line, .. }] = lines {
        return Body::Unread("the CHECK lines say nothing of the function's body".to_owned(), *line);
    }
    let mut fragments = Vec::new();
    for Expected { kind, text, line } in lines.iter().filter(|expected| expected.kind != Kind::Label) {
        let operation = match language {
            Language::Ptx(_) => ptx(text),
            Language::Llvm(vendor) => llvm(vendor, text),
        };
        match operation {
            Ok(Some(_)) if *kind == Kind::Dag => {
                return Body::Unread("CHECK-DAG leaves the order of the instructions open".to_owned(), *line);
            }
            Ok(operation) => fragments.extend(operation.map(|operation| Fragment { operation, line: *line })),
            Err(reason) => return Body::Unread(reason, *line),
        }
    }
    Body::Fragments(fragments)
}

fn ptx(text: &str) -> Result<Option<Operation>, String> {
    if memory_word(text).is_none_or(|word| word.contains(".param")) {
        return Ok(None);
    }
    let opcode = opcode(text).ok_or("a regular expression hides part of an opcode")?;
    Ok(match decode(opcode).map_err(|error| error.to_string())? {
        Operation::Load(access) | Operation::Store(access) if access.space == Space::Local => None,
        operation => Some(operation),
    })
}

/// Completes an instruction with operands, and has the reader of LLVM IR say what it means.
fn llvm(vendor: Vendor, text: &str) -> Result<Option<Operation>, String> {
    let words = text.split([' ', '\t', ',', WILDCARD]).filter(|word| !word.is_empty()).collect_vec();
    let starts = |word: &&str| {
        ["atomicrmw", "cmpxchg", "fence", "atomic"].contains(word) || word.starts_with("@llvm.nvvm.")
    };
    let Some(start) = words.iter().position(starts) else { return Ok(None) };
    let is_type = |word: &&&str| {
        ["half", "bfloat", "float", "double"].contains(word)
            || word.strip_prefix('i').is_some_and(|bits| bits.parse::<u8>().is_ok())
    };
    let of_type = words.iter().find(is_type).copied();
    let hidden = || "the CHECK line leaves out part of an atomic instruction".to_owned();
    let scope = words.iter().find(|word| word.starts_with("syncscope(")).copied().unwrap_or_default();
    let orders = words.iter().filter(|word| ORDERS.contains(word)).join(" ");
    let space = words
        .iter()
        .find(|word| word.starts_with("addrspace("))
        .map_or("", |word| word.trim_end_matches('*'));
    let flag = |flag| if words.contains(&flag) { flag } else { "" };
    let value = of_type.unwrap_or("i32");
    let mut pointer = format!("ptr {space}");
    let instruction = match words[start] {
        "fence" => format!("fence {scope} {orders}"),
        "atomic" if words.contains(&"store") => {
            format!("store atomic {value} %v, {pointer} %p {scope} {orders}")
        }
        "atomic" => format!("%r = load atomic {value}, {pointer} %p {scope} {orders}"),
        "cmpxchg" => {
            format!("%r = cmpxchg {} {pointer} %p, {value} %v, {value} %v {scope} {orders}", flag("weak"))
        }
        "atomicrmw" => {
            let op = words[start + 1..].iter().find(|&&word| word != "volatile").ok_or_else(hidden)?;
            format!("%r = atomicrmw {op} {pointer} %p, {value} %v {scope} {orders}")
        }
        callee => match callee.split('(').next().unwrap_or_default() {
            name if name.starts_with("@llvm.nvvm.membar") => format!("call void {name}()"),
            name if name.starts_with("@llvm.nvvm.atomic") => {
                // The last part of the name is the pointer's type, such as `p3i32`.
                let number = name.rsplit_once(".p").map_or("", |(_, rest)| {
                    rest.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default()
                });
                pointer = format!("ptr addrspace({})", number.parse::<u32>().unwrap_or(0));
                let operands =
                    std::iter::repeat_n(format!(", {value} %v"), if name.contains(".cas.") { 2 } else { 1 })
                        .join("");
                format!("%r = call {value} {name}({pointer} %p{operands})")
            }
            _ => return Ok(None),
        },
    };
    if orders.is_empty() && !words[start].starts_with('@') {
        return Err(hidden());
    }
    let module = format!(
        "{}\ndefine void @f({pointer} %p, {value} %v) {{\n{instruction}\nret void\n}}\n",
        preamble(vendor)
    );
    let module = read::module(&Source::new("", module)).map_err(|_| hidden())?;
    let operation =
        module.functions.iter().flat_map(|function| function.instructions()).filter_map(|it| match it.kind {
            program::Kind::Machine { operation, .. } => Some(operation),
            _ => None,
        });
    let mut operation = operation.last().ok_or_else(hidden)?;
    if let Operation::Load(access) | Operation::Store(access) | Operation::Atomic(access, _) = &mut operation
    {
        access.element = access.element.filter(|_| of_type.is_some());
        if vendor == Vendor::Spirv && access.space == Space::Local {
            access.space = Space::Generic;
        }
    }
    Ok(Some(operation))
}
