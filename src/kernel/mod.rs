//! Checks whole kernels, as compilers emit them.

mod options;

pub use options::{ArgumentValue, Extent, ForParameter, Options, Shortcuts, TensorBox, UsageError};

use crate::cat::Model;
use crate::program::{Module, Vendor};
use crate::verdict::{Outcome, Property, Verdict};

/// The name of the bundled model that a module's target follows.
pub fn default_model(module: &Module) -> &'static str {
    match module.target.vendor {
        Vendor::Nvidia => "ptx",
        Vendor::Amd => "amdgpu",
        Vendor::Spirv => "scoped-rc11",
    }
}

/// Checks the kernels of a module.
pub fn check(_module: &Module, _model: &Model, _options: &Options) -> Result<Outcome, UsageError> {
    let verdict = Verdict::Unknown("kernels are not checked yet".into());
    Ok(Outcome { results: [(Property::Race, verdict)].into(), ..Outcome::default() })
}
