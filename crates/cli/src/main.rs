//! The `ngfwd` binary.

mod check;
mod ips;
mod replay;
mod rules;
mod run;
mod summary;
mod terminal;
mod update;

use std::process::ExitCode;

use clap::Parser;

/// It backs the heap with transparent huge pages. Flow state is read at random, and with small
/// pages much of inspection's time goes to translating addresses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(name = "ngfwd", version, about, long_about = None)]
enum Command {
    /// Forward, filter and inspect live traffic until SIGTERM or SIGINT
    Run(run::Arguments),
    /// Check a configuration and rules, without touching any device
    Check(check::Arguments),
    /// Put a capture through the same pipeline as live traffic; needs no root
    Replay(replay::Arguments),
    /// Manage the published rules
    #[command(subcommand)]
    Rules(update::Command),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(arguments) => run::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Replay(arguments) => replay::run(&arguments),
        Command::Rules(command) => update::run(&command),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::error(&error);
            ExitCode::FAILURE
        }
    }
}
