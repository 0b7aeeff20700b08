//! `fenceline models`.

use anyhow::Context;
use fenceline::cat::{self, BUNDLED};

use super::{Status, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// The one to print
    name: Option<String>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let Some(name) = &arguments.name else {
        BUNDLED.iter().try_for_each(|model| print(&format!("{:<16} {}\n", model.name, model.title())))?;
        return Ok(Status::Clean);
    };
    print(
        cat::bundled(name)
            .with_context(|| format!("nothing bundled is called `{name}`; `fenceline models` lists what is"))?
            .text,
    )?;
    Ok(Status::Clean)
}
