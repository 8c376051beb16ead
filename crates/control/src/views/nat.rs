//! NAT's rules, and the flows that are translated now.

use std::net::SocketAddr;

use anyhow::Result;
use ngfwd_api::flows::{self as api, FlowFilter, FlowPage};
use ngfwd_config::{ForwardPort, Nat, range_text};
use ngfwd_dataplane::Remote;

use super::{flows, policy};
use crate::Daemon;

pub(crate) fn list(daemon: &Daemon, filter: FlowFilter, page: &FlowPage) -> Result<api::Nat> {
    let flows = flows::search(daemon, Remote::list, filter, |it| it.translated.is_some(), page)?;
    let config = daemon.running().config.clone();
    let rules = config.nat.iter().map(|rule| api::NatRule {
        name: rule.name.clone(),
        line: rule.line,
        selector: policy::describe(&rule.selector, &config),
        action: describe(&rule.action),
    });
    Ok(api::Nat { rules: rules.collect(), flows })
}

fn describe(action: &Nat) -> String {
    match action {
        Nat::Masquerade { ipv4: true, ipv6: true, .. } => "masquerade IPv4 and IPv6".into(),
        Nat::Masquerade { ipv4: true, .. } => "masquerade IPv4".into(),
        Nat::Masquerade { .. } => "masquerade IPv6".into(),
        Nat::Pool { addresses, .. } => match &addresses[..] {
            [only] => format!("pool {}", range_text(only)),
            several => format!("pool of {} ranges", several.len()),
        },
        &Nat::Forward { address, port } => match port {
            ForwardPort::Fixed(port) => format!("forward to {}", SocketAddr::new(address, port)),
            ForwardPort::Shifted(0) => format!("forward to {address}"),
            ForwardPort::Shifted(by) => {
                format!("forward to {address}, port {:+}", by.cast_signed())
            }
        },
        Nat::OneToOne { inside, outside } => format!("one to one {inside} as {outside}"),
        Nat::Nptv6 { inside, outside } => format!("NPTv6 {inside} as {outside}"),
        Nat::Exempt => "exempt".into(),
    }
}
