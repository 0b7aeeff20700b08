//! CHECK lines that spell out whole functions become a module whose lines are those of the test.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::syntax::{Kind, WILDCARD};
use super::{Expected, preamble};
use crate::isa::Space;
use crate::lower::Language;
use crate::lower::target::Body;
use crate::program::{Function, Module, Terminator};
use crate::read;
use crate::source::Source;

/// Pieces of text, by the line that each goes on.
type Pieces = Vec<(u32, String)>;

/// The functions whose directives leave nothing out.
pub fn read<'m>(
    test: &Source,
    source: &Module,
    language: Language,
    functions: &IndexMap<&'m str, Vec<Expected>>,
) -> FxHashMap<&'m str, Body> {
    let texts = source.functions.iter().filter_map(|function| {
        let (&name, lines) = functions.get_key_value(function.name.as_str())?;
        let pieces = match language {
            Language::Ptx(_) => ptx(function, lines),
            Language::Llvm(_) => llvm(name, lines),
        };
        Some((name, pieces?))
    });
    let texts = texts.collect_vec();
    let mut bodies = FxHashMap::default();
    let mut attempt = |texts: &[(&'m str, Pieces)]| {
        let text = assemble(source, language, texts.iter().flat_map(|(_, pieces)| pieces));
        let module = Arc::new(read::module(&Source::new(test.name(), text)).ok()?);
        for (name, _) in texts {
            let index = module.functions.iter().position(|function| function.name == *name);
            bodies.extend(index.map(|index| (*name, Body::Whole(module.clone(), index))));
        }
        Some(())
    };
    if !texts.is_empty() && attempt(&texts).is_none() {
        texts.chunks(1).for_each(|text| _ = attempt(text));
    }
    bodies
}

/// Lays out the pieces, with the source's variables declared on lines of their own after them.
fn assemble<'p>(
    source: &Module,
    language: Language,
    pieces: impl Iterator<Item = &'p (u32, String)>,
) -> String {
    let mut lines = vec![match language {
        Language::Ptx(_) => ".version 9.0 .target sm_90 .address_size 64 ".to_owned(),
        Language::Llvm(vendor) => preamble(vendor),
    }];
    for (line, text) in pieces {
        lines.resize(lines.len().max(*line as usize), String::new());
        lines[*line as usize - 1] += text;
    }
    for global in &source.globals {
        let (name, size, align, is_shared) =
            (&global.name, global.size.unwrap_or(1), global.align, global.space == Space::Shared);
        let declaration = match language {
            Language::Ptx(_) => format!(".extern .{} .align {align} .b8 {name}[{size}];", global.space),
            Language::Llvm(_) => format!(
                "@{name} = external addrspace({}) global [{size} x i8], align {align}",
                if is_shared { 3 } else { 1 }
            ),
        };
        lines.extend(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then_some(declaration));
    }
    lines.join("\n") + "\n"
}

/// Whether each line follows the one before, but for labels, which come after a blank line.
fn is_unbroken(body: &[Expected]) -> bool {
    body.iter().all(|Expected { kind, text, .. }| {
        !text.contains(WILDCARD) && (*kind == Kind::Next || text.ends_with(':'))
    })
}

fn llvm(name: &str, lines: &[Expected]) -> Option<Pieces> {
    let length = 1 + lines[1..].iter().take_while(|expected| expected.kind == Kind::Same).count();
    let (header, rest) = lines.split_at(length);
    // What follows the last line that continues the function is about metadata and attributes.
    let body = &rest[..=rest.iter().rposition(|expected| expected.kind == Kind::Next)?];
    let text = header.iter().map(|expected| expected.text.replace(WILDCARD, " ")).join(" ");
    let (result, parameters) = text.strip_prefix("define")?.split_once('@')?;
    // Older generators leave out the result's type, which only `ret` needs.
    let returned =
        body.iter().find_map(|expected| expected.text.strip_prefix("ret ")?.split(['%', '@']).next());
    let result = if result.trim().is_empty() {
        returned?.trim_end_matches(|c: char| c == '-' || c.is_ascii_digit())
    } else {
        result
    };
    let parameters = &parameters[parameters.find('(')?..];
    let parameters = parameters.split(" !").next()?.trim_end().trim_end_matches('{');
    let mut pieces = vec![(header[0].line, format!("define {result} @\"{name}\"{parameters} {{"))];
    pieces.extend(body.iter().map(|expected| (expected.line, expected.text.clone())));
    pieces.push((body.last()?.line, " }".to_owned()));
    is_unbroken(body).then_some(pieces)
}

/// Generated lines leave out the header, which follows from the source.
fn ptx(source: &Function, lines: &[Expected]) -> Option<Pieces> {
    let [label, opening, body @ ..] = lines else { return None };
    if opening.text != "{" || !is_unbroken(body) {
        return None;
    }
    let name = &source.name;
    let declare = |name: String, bits: u8| {
        format!(".param .b{} {name}", bits.next_power_of_two().max(if source.is_kernel { 8 } else { 32 }))
    };
    let parameters = source.params.iter().enumerate();
    let parameters = parameters
        .map(|(index, param)| declare(format!("{name}_param_{index}"), source.width(param.reg.into())))
        .join(", ");
    let returned = source.blocks.iter().find_map(|block| match &block.terminator {
        Terminator::Return(values) => Some(&values[..]),
        _ => None,
    });
    let kind = match returned? {
        _ if source.params.iter().any(|param| param.name.contains('+')) => return None,
        [] => if source.is_kernel { ".entry" } else { ".func" }.to_owned(),
        &[value] => format!(".func ({})", declare("func_retval0".to_owned(), source.width(value))),
        _ => return None,
    };
    let mut pieces = vec![(label.line, format!("{kind} {name}({parameters}) {{"))];
    pieces
        .extend(body.iter().map(|expected| {
            (expected.line, expected.text.split("//").next().unwrap_or_default().to_owned())
        }));
    pieces.push((body.last()?.line, " }".to_owned()));
    Some(pieces)
}
