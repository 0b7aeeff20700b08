//! The functions of a target, however they were given.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Language;
use super::effect::Fragment;
use super::legal::Platform;
use crate::program::{Format, Function, Module, demangle};
use crate::read::{self, Abi};
use crate::source::{InputError, Source};

pub enum Body {
    /// A function of a module, by its index.
    Whole(Arc<Module>, usize),
    Fragments(Vec<Fragment>),
    /// CHECK lines that cannot be understood: why, and where.
    Unread(String, u32),
}

pub struct Entry {
    pub body: Body,
    /// The lines that do not assemble, and why.
    pub illegal: Vec<(u32, String)>,
}

pub struct Target {
    pub language: Language,
    pub abi: Abi,
    /// For CHECK lines, their prefixes.
    pub prefixes: Option<String>,
    pub functions: FxHashMap<String, Entry>,
}

impl Target {
    /// Reads PTX or LLVM IR.
    pub fn read(source: &Source) -> Result<Self, InputError> {
        let module = Arc::new(read::module(source)?);
        let own = &module.target;
        let (mut language, mut illegal) = (Language::Llvm(own.vendor), FxHashMap::default());
        if own.format == Format::Ptx {
            let platform = Platform::new(own.processor.as_deref(), own.version);
            language = Language::Ptx(platform);
            for function in read::ptx_syntax(source)?.functions {
                let objections = function
                    .instructions()
                    .filter_map(|it| Some((it.line, platform.objection(it.opcode, true)?)));
                illegal.insert(function.name, objections.collect_vec());
            }
        }
        let entries = module.functions.iter().enumerate().map(|(index, function)| {
            let illegal = illegal.remove(function.name.as_str()).unwrap_or_default();
            (function.name.clone(), Entry { body: Body::Whole(module.clone(), index), illegal })
        });
        let mut words = source.text().lines().take(64).map(|line| line.split_whitespace().collect_vec());
        let is_narrow = words.any(|words| match words[..] {
            [".address_size", size, ..] => size == "32",
            ["target", "triple", "=", triple] => is_32_bit(triple.trim_matches('"')),
            _ => false,
        });
        let abi = Abi { vendor: own.vendor, long_bits: if is_narrow { 32 } else { 64 } };
        Ok(Self { language, abi, prefixes: None, functions: entries.collect() })
    }

    /// The functions with atomics or fences that a source lacks.
    pub fn orphans(&self, source: &Module) -> impl Iterator<Item = &str> {
        let names: FxHashSet<&str> = source.functions.iter().map(|function| function.name.as_str()).collect();
        let functions = self.functions.values().filter_map(|entry| match &entry.body {
            Body::Whole(module, index) => Some(&module.functions[*index]),
            _ => None,
        });
        let is_orphan = |function: &&Function| {
            !names.contains(demangle(&function.name).as_str()) && super::may_synchronise(function)
        };
        functions
            .filter(is_orphan)
            .sorted_by_key(|function| function.line)
            .map(|function| function.name.as_str())
    }

    /// The function of a name, or the only one whose symbol is that name as C++ mangles it.
    pub fn find(&self, name: &str) -> Option<&Entry> {
        let mangles = |(symbol, _): &(&String, &Entry)| {
            symbol.starts_with("_Z") && symbol.contains(name) && demangle(symbol) == name
        };
        self.functions.get(name).or_else(|| Some(self.functions.iter().filter(mangles).exactly_one().ok()?.1))
    }
}

/// Whether a triple has pointers of 32 bits.
pub fn is_32_bit(triple: &str) -> bool {
    matches!(triple.split('-').next(), Some("nvptx" | "spirv32" | "spir"))
}
