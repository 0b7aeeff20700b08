//! `fenceline translate`.

use std::path::PathBuf;

use fenceline::litmus::{self, native};
use itertools::Itertools;

use super::{Status, batch, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// A litmus test in any dialect, or - for standard input
    input: PathBuf,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let tests = litmus::parse_all(&batch::open(&arguments.input)?)?;
    print(&tests.iter().map(native::print).join("\n"))?;
    Ok(Status::Clean)
}
