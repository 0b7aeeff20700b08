//! The `fenceline` command.

mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
