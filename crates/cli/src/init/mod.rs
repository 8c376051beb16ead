//! `ngfwd init`.

mod starter;

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ipnet::IpNet;
use ngfwd_config::Config;

use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The Linux interface, or PCI address, that faces your own network
    #[arg(long, value_name = "DEVICE")]
    inside: String,
    /// The one that faces the world
    #[arg(long, value_name = "DEVICE")]
    outside: String,
    /// The file to write, or - for standard output
    #[arg(long, short, value_name = "FILE", default_value = "ngfwd.toml")]
    output: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    routing: Routing,
}

#[derive(clap::Args)]
#[group(requires_all = ["inside_address", "outside_address", "gateway"])]
#[command(next_help_heading = "For a NAT gateway in place of a wire (repeat each for IPv6)")]
struct Routing {
    /// ngfwd's address inside, such as 192.168.1.1/24
    #[arg(long, value_name = "ADDRESS/LENGTH", value_parser = with_length)]
    inside_address: Vec<IpNet>,
    /// ngfwd's address outside, such as 203.0.113.2/29
    #[arg(long, value_name = "ADDRESS/LENGTH", value_parser = with_length)]
    outside_address: Vec<IpNet>,
    /// The provider's router, such as 203.0.113.1
    #[arg(long, value_name = "ADDRESS")]
    gateway: Vec<IpAddr>,
}

fn with_length(text: &str) -> Result<IpNet, &'static str> {
    text.parse().map_err(|_| "expected an address and its network's length, as in 192.168.1.1/24")
}

pub(crate) fn run(Arguments { inside, outside, routing, output, force }: &Arguments) -> Result<()> {
    routing.check()?;
    let text = starter::text(inside, outside, routing);
    // A line number would point into a file that is never written.
    Config::parse(&text, output).map_err(|error| match error {
        ngfwd_config::Error::Invalid(fault) => {
            let line = text.lines().nth(fault.line - 1).unwrap_or_default();
            anyhow!("{line}: {}", fault.message)
        }
        other => other.into(),
    })?;
    if output == Path::new("-") {
        return Ok(terminal::print(&text)?);
    }
    let file = output.display();
    match if *force { fs::write(output, &text) } else { create(output, &text) } {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("{file} exists; choose another --output, or replace it with --force")
        }
        result => result.with_context(|| format!("cannot write {file}"))?,
    }
    Ok(terminal::print(&terminal::lines([
        format!("Wrote {file}. It lets connections out and none in, and has no IPS rules yet."),
        "Read it, then give it as --config to `ngfwd doctor` and to `ngfwd run`.".into(),
    ]))?)
}

/// Half of a configuration can be a valid one, so none is left behind.
fn create(path: &Path, text: &str) -> io::Result<()> {
    File::create_new(path)?.write_all(text.as_bytes()).inspect_err(|_| drop(fs::remove_file(path)))
}

impl Routing {
    /// Refuses what would be a valid configuration, and yet not forward.
    fn check(&self) -> Result<()> {
        for gateway in &self.gateway {
            let is_link_local = matches!(gateway, IpAddr::V6(it) if it.is_unicast_link_local());
            ensure!(
                is_link_local || self.outside_address.iter().any(|own| own.contains(gateway)),
                "the gateway {gateway} is not in the network of an --outside-address"
            );
        }
        for own in &self.inside_address {
            ensure!(
                self.gateway.iter().any(|gateway| gateway.is_ipv4() == own.addr().is_ipv4()),
                "{own} has no --gateway of its IP version"
            );
        }
        Ok(())
    }
}
