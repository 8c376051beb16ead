//! `ngfwd trace`.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use anyhow::Result;
use ngfwd_api::trace::{Trace, TraceRequest};
use ngfwd_control::Explainer;
use ngfwd_wire::DropReason;

use crate::client::Target;
use crate::rules::{self, Traffic};
use crate::terminal::{self, Style};

#[derive(clap::Args)]
#[command(mut_arg("config", |it| it
    .help("The configuration to trace through [default: ask the running daemon]")
    .conflicts_with("socket")))]
pub(crate) struct Arguments {
    /// The port by which the connection enters, by its name in the configuration
    port: String,
    /// tcp, udp, or icmp for a ping
    #[arg(value_name = "PROTO")]
    protocol: String,
    /// The client, such as 10.0.0.5 or [2001:db8::5]:40000
    #[arg(value_name = "SRC[:PORT]", value_parser = end)]
    source: End,
    /// The server as the client knows it; tcp and udp need the port
    #[arg(value_name = "DST[:PORT]", value_parser = end)]
    destination: End,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    style: Style,
}

type End = (IpAddr, Option<u16>);

fn end(text: &str) -> Result<End, &'static str> {
    let bracketed = || text.strip_prefix('[')?.strip_suffix(']')?.parse::<Ipv6Addr>().ok();
    let bare = text.parse().ok().or_else(|| bracketed().map(IpAddr::V6));
    let with_port = || text.parse().map(|end: SocketAddr| (end.ip(), Some(end.port()))).ok();
    let end = bare.map(|address| (address, None)).or_else(with_port);
    end.ok_or("expected an address and any port, such as 192.0.2.1:443 or [2001:db8::1]:443")
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let request = TraceRequest {
        port: arguments.port.clone(),
        protocol: arguments.protocol.clone(),
        source: arguments.source.0,
        source_port: arguments.source.1,
        destination: arguments.destination.0,
        destination_port: arguments.destination.1,
    };
    let trace = match &arguments.target.config {
        Some(file) => {
            let config = &rules::with_fetched_rules(rules::read_config(file)?)?;
            Explainer::check(&request, config)?;
            let engine = &rules::prepare(&config.ips, Traffic::Live)?.0;
            Explainer { config, file, engine }.trace(&request, None)?
        }
        None => arguments.target.client()?.post("/v1/trace", &request)?,
    };
    arguments.style.print(&trace, as_text)
}

fn as_text(trace: &Trace) -> String {
    let rows = trace.steps.iter().map(|step| {
        [step.stage.clone(), step.basis.place().unwrap_or("-".into()), step.text.clone()]
    });
    let known = |name: &String| DropReason::ALL.iter().find(|it| it.name() == name);
    let why = trace.reason.as_ref().and_then(known).map(|it| format!(". {}", it.description()));
    let verdict = format!("{}: {}{}", trace.connection, trace.verdict, why.unwrap_or_default());
    terminal::table(["STAGE", "LINE", "DECISION"], rows) + "\n" + &terminal::lines([verdict])
}
