//! `cargo xtask demo` and `cargo xtask test`. Builds with nothing but Rust installed.

mod demo;
mod packages;
mod process;
mod test;

use std::env;
use std::process::ExitCode;

const USAGE: &str = "\
usage: cargo xtask COMMAND

  demo   build ngfwd and show it filtering traffic between network namespaces
  test   run rustfmt, clippy and every test

Both install the Debian or Ubuntu packages that they lack.";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let result = match arguments.join(" ").as_str() {
        "demo" => demo::run(),
        "test" => test::run(),
        "help" | "--help" | "-h" => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
