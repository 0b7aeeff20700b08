//! The models that ship inside the binary.

use std::sync::{Arc, OnceLock};

use super::Model;
use crate::source::Source;

/// Definitions that every model can use.
pub const PRELUDE: &str = include_str!("../../models/prelude.cat");

/// The library files that give Dartagnan's names their meaning, each for the models of one language.
pub const VOCABULARIES: [&str; 3] = ["dartagnan-ptx.cat", "dartagnan-vulkan.cat", "dartagnan-opencl.cat"];

/// A model that ships inside the binary.
pub struct Bundled {
    /// What `--model` calls it.
    pub name: &'static str,
    /// Its cat file.
    pub text: &'static str,
    model: OnceLock<Arc<Model>>,
}

macro_rules! bundle {
    ($($name:literal),*) => {
        [$(Bundled { name: $name, text: include_str!(concat!("../../models/", $name, ".cat")), model: OnceLock::new() }),*]
    };
}

/// Every bundled model.
pub static BUNDLED: [Bundled; 14] = bundle![
    "ptx",
    "ptx-7.5",
    "ptx-6.0",
    "nvshmem",
    "hsa",
    "amdgpu",
    "scoped-rc11",
    "scoped-rc20",
    "rc11",
    "opencl",
    "vulkan",
    "vulkan-nochains",
    "tso",
    "sc"
];

impl Bundled {
    /// The quoted title that its file opens with.
    pub fn title(&self) -> &'static str {
        self.text.split('"').nth(1).unwrap_or_default()
    }

    /// The model, elaborated once per process.
    pub fn model(&self) -> Arc<Model> {
        let parse = || Model::parse(self.name, self.source(), &[]).expect("bundled models are tested").into();
        self.model.get_or_init(parse).clone()
    }

    fn source(&self) -> Source {
        Source::new(format!("<bundled {}.cat>", self.name), self.text)
    }
}

/// The bundled model of that name.
pub fn bundled(name: &str) -> Option<&'static Bundled> {
    BUNDLED.iter().find(|model| model.name == name)
}

/// A bundled file that `include` may name.
pub fn library_file(file: &str) -> Option<Source> {
    macro_rules! library {
        ($name:literal) => {
            include_str!(concat!("../../models/library/", $name, ".cat"))
        };
    }
    let text = match file.strip_suffix(".cat")? {
        "cos" | "cos-opt" | "cos-ok-opt" | "cos-no-opt" | "ncos" => library!("cos"),
        "filters" => library!("filters"),
        "x86fences" => library!("x86fences"),
        "dartagnan-coherence" => library!("dartagnan-coherence"),
        "dartagnan-ptx" => library!("dartagnan-ptx"),
        "dartagnan-vulkan" => library!("dartagnan-vulkan"),
        "dartagnan-opencl" => library!("dartagnan-opencl"),
        // The prelude has their definitions.
        "stdlib" | "cross" | "ncross" => "",
        name => return bundled(name).map(Bundled::source),
    };
    Some(Source::new(format!("<bundled {file}>"), text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bundled_model_loads_and_simplifies() {
        for bundled in &BUNDLED {
            let model = bundled.model();
            assert!(!model.axioms.is_empty() && !bundled.title().is_empty(), "{}", bundled.name);
            assert!(model.simplified().cost() <= model.cost(), "{}", bundled.name);
        }
    }
}
