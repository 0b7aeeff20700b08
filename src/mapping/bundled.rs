//! The tables that ship inside the binary.

use super::Table;
use crate::source::Source;

/// A table that ships inside the binary.
pub struct Bundled {
    /// What the command line calls it.
    pub name: &'static str,
    /// Its file.
    pub text: &'static str,
}

macro_rules! bundle {
    ($($name:literal),*) => {
        &[$(Bundled { name: $name, text: include_str!(concat!("../../models/", $name, ".map")) }),*]
    };
}

/// Every bundled table.
pub const BUNDLED: &[Bundled] =
    bundle!["scoped-cpp-to-ptx", "scoped-cpp-to-ptx-abi", "scoped-cpp-to-hsa", "hsa-to-ptx"];

impl Bundled {
    /// Its file, as an input.
    pub fn source(&self) -> Source {
        Source::new(format!("<bundled {}.map>", self.name), self.text)
    }

    /// The table.
    pub fn table(&self) -> Table {
        Table::parse(&self.source()).expect("bundled tables are tested")
    }
}

/// The bundled table of that name.
pub fn bundled(name: &str) -> Option<&'static Bundled> {
    BUNDLED.iter().find(|table| table.name == name)
}
