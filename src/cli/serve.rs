//! `fenceline serve`.

use std::time::Duration;

use anyhow::Context;
use fenceline::serve::Playground;

use super::{Status, flags, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// The port on localhost; 0 takes a free one
    #[arg(long, default_value_t = 7878)]
    port: u16,
    /// The time for each update, after which the answer is unknown
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = flags::seconds)]
    timeout: Duration,
}

pub fn run(&Arguments { port, timeout }: &Arguments) -> anyhow::Result<Status> {
    let listening = Playground::listen(port, timeout);
    let (port, server) =
        listening.with_context(|| format!("cannot listen on port {port}; pass another --port, or 0"))?;
    print(&format!("The playground is at http://127.0.0.1:{port}/ (Ctrl-C stops it)\n"))?;
    server.join()?;
    Ok(Status::Clean)
}
