//! Readers for the litmus dialects of other tools, which `docs/dialects.md` describes.

mod builder;
mod frame;
mod lisa;
mod ptx;
mod table;
mod vulkan;
mod x86;

use pest::Parser as _;

use self::builder::Builder;
use super::Test;
use crate::source::{InputError, Source};

#[derive(pest_derive::Parser)]
#[grammar = "../grammar/dialects/frame.pest"]
#[grammar = "../grammar/dialects/table.pest"]
struct Parser;

type Pair<'a> = pest::iterators::Pair<'a, Rule>;
type Read<T = ()> = Result<T, InputError>;

/// The `N` children of a node whose rule always has that many.
fn children<const N: usize>(pair: Pair) -> [Pair; N] {
    let mut inner = pair.into_inner();
    std::array::from_fn(|_| inner.next().expect("the grammar gives the node this many children"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
enum Dialect {
    Ptx,
    Vulkan,
    #[strum(serialize = "LISA", serialize = "Bell")]
    Lisa,
    X86,
    #[strum(serialize = "X86_64")]
    X86_64,
}

impl Dialect {
    fn model(self) -> &'static str {
        match self {
            Self::Ptx => "ptx-7.5",
            Self::Vulkan => "vulkan",
            Self::Lisa => "hsa",
            Self::X86 | Self::X86_64 => "tso",
        }
    }

    /// Whether a name right of `=` is that variable's address, as in herd, or its value, as in Dartagnan.
    fn names_are_addresses(self) -> bool {
        !matches!(self, Self::Ptx | Self::Vulkan)
    }
}

/// Reads a litmus test in any dialect, which is recognised from the content.
pub fn parse(source: &Source) -> Result<Test, InputError> {
    let preamble =
        Parser::parse(Rule::preamble, source.text()).map_err(|error| source.syntax_error(error))?;
    let preamble = preamble.peek().expect("the rule is not silent");
    let (body, mut errors) = (preamble.as_span().end(), Vec::new());
    // A title may look like a header, but then it stands above the real one.
    for header in preamble.into_inner().rev().take(4) {
        match read(source, header, body) {
            Ok(test) => return Ok(test),
            Err(error) => errors.push(error),
        }
    }
    errors.push(source.error(0..0, "no header such as `PTX name` or `LISA name`"));
    // The reading that went furthest is the one that the author meant.
    let furthest = errors.into_iter().rev().max_by_key(|error| error.place.as_ref().map(|place| place.line));
    Err(furthest.expect("there is at least one error"))
}

/// Reads the text from offset `body` on, in the dialect that a header names.
fn read(source: &Source, header: Pair, body: usize) -> Read<Test> {
    let mut words = header.into_inner();
    let language = words.next().expect("a header names a language");
    let dialect = language.as_str().parse().map_err(|_| {
        source.error_at(&language, format!("litmus tests for {} are not supported", language.as_str()))
    })?;
    if body == source.text().len() {
        return Err(source.error_at(&language, "no initial state `{ ... }` follows this header"));
    }
    let mut builder = Builder::new(source, body, dialect);
    builder.test.name = words.next().map_or("test", |name| name.as_str()).to_owned();
    let parts = builder.parse(Rule::table_test)?;
    table::read(&mut builder, parts)?;
    builder.finish()
}
