//! Plays both ends of an imagined connection: a TCP handshake, an empty datagram each way, or a
//! ping and its answer.

use anyhow::{Context, Result, bail, ensure};
use ngfwd_api::trace::{Trace, TraceRequest};
use ngfwd_config::{Config, Device};
use ngfwd_dataplane::{Entry, Passage, Snapshot, Tracer};
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::protocol::{self, TCP, UDP};
use ngfwd_wire::tcp::{ACK, SYN};
use ngfwd_wire::{Frame, HeapPacket, Mac, Packet, Time, Tuple, ether_type};

use super::Explainer;
use super::story::Story;

/// The first that IANA leaves to clients. It is a ping's identifier too.
const CLIENT_PORT: u16 = 49_152;
/// Tables are made for so many flows, where the configuration's may be for millions.
const FLOWS: usize = 1024;
/// Any would do. A fixed one makes every trace alike.
const NOW: Time = Time::from_secs(1 << 30);

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Request,
    Reply,
    Acknowledgement,
}

/// A frame as it left.
pub(super) struct Departure {
    pub(super) port: usize,
    pub(super) tuple: Tuple,
}

impl Explainer<'_> {
    /// Finds a request's mistakes without the rules, which may be slow to compile.
    pub fn check(request: &TraceRequest, config: &Config) -> Result<()> {
        port_named(&request.port, config).and(tuple_of(request)).map(drop)
    }

    /// `live` is the snapshot of the daemon that runs this configuration, if one is to be asked.
    pub fn trace(self, request: &TraceRequest, live: Option<&Snapshot>) -> Result<Trace> {
        let (port, tuple) = (port_named(&request.port, self.config)?, tuple_of(request)?);
        let mut config = self.config.clone();
        config.flows.max = FLOWS;
        let mut tracer = Tracer::new(&config, self.engine.clone(), live)?;
        tracer.advance(NOW);
        let mut send = |turn, port, tuple| {
            let (device, frame) = frame(turn, port, &tuple, &config);
            tracer.send(Entry::Known(device), frame, NOW)
        };

        let mut story = Story::new(self, live, &tuple);
        if !story.tell_selectors(port, &tuple.reverse()) {
            return Ok(story.end());
        }
        let first = send(Turn::Request, port, tuple);
        first.openings.iter().take(1).for_each(|opening| story.tell_opening(opening));
        if !story.tell_findings(&first, "the first packet") {
            return Ok(story.end());
        }
        if first.sent.is_empty() {
            story.tell("reply", "the firewall itself takes it, for a tunnel", None);
            return Ok(story.end());
        }
        let out = departure(&first, &config)?;
        let Some(opening) = first.openings.first().filter(|opening| opening.is_open) else {
            story.tell_own_reply(&out);
            return Ok(story.end());
        };
        if !story.tell_selectors(out.port, &out.tuple) {
            return Ok(story.end());
        }
        story.tell_egress(&out, opening);
        let reply = send(Turn::Reply, out.port, out.tuple.reverse());
        if story.tell_findings(&reply, "the reply") {
            story.tell_reply(out.port, &departure(&reply, &config)?);
            if tuple.protocol == TCP {
                let last = send(Turn::Acknowledgement, port, tuple);
                story.tell_findings(&last, "the handshake's last packet");
            }
        }
        Ok(story.end())
    }
}

fn port_named(name: &str, config: &Config) -> Result<usize> {
    config.ports.iter().position(|port| port.name == name && !port.is_vacant()).with_context(|| {
        let names = Vec::from_iter(config.links().iter().map(|port| &*port.name)).join(", ");
        let tunnels = if config.tunnels.is_empty() { "" } else { ", and the tunnels" };
        format!("there is no port {name:?}; the ports are {names}{tunnels}")
    })
}

fn tuple_of(request: &TraceRequest) -> Result<Tuple> {
    let &TraceRequest { source, source_port, destination, destination_port, .. } = request;
    let (name, ipv6) = (request.protocol.to_ascii_lowercase(), source.is_ipv6());
    ensure!(ipv6 == destination.is_ipv6(), "{source} and {destination} are of different families");
    let (protocol, ports) = match &*name {
        "tcp" | "udp" => {
            let needed = || format!("{name} needs the destination's port");
            let ports =
                [source_port.unwrap_or(CLIENT_PORT), destination_port.with_context(needed)?];
            (if name == "tcp" { TCP } else { UDP }, ports)
        }
        "icmp" | "icmpv6" => {
            ensure!(ipv6 || name == "icmp", "icmpv6 needs IPv6 addresses");
            ensure!(source_port.or(destination_port).is_none(), "{name} has no ports");
            (protocol::icmp(ipv6), [CLIENT_PORT, 0])
        }
        _ => bail!("cannot trace the protocol {name:?}; expected tcp, udp or icmp"),
    };
    Ok(Tuple { addresses: [source, destination].map(Tuple::bits), ports, protocol, ipv6 })
}

/// With the device that it enters by.
fn frame(turn: Turn, port: usize, tuple: &Tuple, config: &Config) -> (usize, HeapPacket) {
    let tcp = |sequence, acknowledgement, flags| {
        (Transport::Tcp { sequence, acknowledgement, flags, window: 64_240, options: &[] }, &[][..])
    };
    // As long as most pings, since there are IPS rules for empty ones.
    let echo = |kinds: [u8; 2], identifier: u16| {
        let (kind, [high, low]) = (kinds[usize::from(tuple.ipv6)], identifier.to_be_bytes());
        (Transport::Icmp { kind, code: 0, rest: [high, low, 0, 1] }, &[b'.'; 56][..])
    };
    let (transport, payload) = match (tuple.protocol, turn) {
        (TCP, Turn::Request) => tcp(1000, 0, SYN),
        (TCP, Turn::Reply) => tcp(5000, 1001, SYN | ACK),
        (TCP, Turn::Acknowledgement) => tcp(1001, 5001, ACK),
        (UDP, _) => (Transport::Udp, &[][..]),
        (_, Turn::Reply) => echo([0, 129], tuple.ports[1]),
        _ => echo([8, 128], tuple.ports[0]),
    };
    let (device, vlan) = attachment(port, config);
    let kind = if tuple.ipv6 { ether_type::IPV6 } else { ether_type::IPV4 };
    let link = build::link([2, 1].map(|last| Mac([2, 0, 0, 0, 0, last])), vlan, kind);
    let mut frame = Vec::new();
    build::frame(&mut frame, &link, tuple, transport, payload);
    (device, HeapPacket::new(&frame))
}

/// A port's device and tag.
fn attachment(port: usize, config: &Config) -> (usize, u16) {
    match config.ports[port].device {
        Device::Vlan { parent, id } => (parent, id),
        _ => (port, 0),
    }
}

fn departure(passage: &Passage, config: &Config) -> Result<Departure> {
    let found = passage.sent.first().and_then(|(device, packet)| {
        let Ok(Frame::Ip(layout)) = ngfwd_wire::parse(packet.frame()) else { return None };
        let is_its = |&port: &usize| attachment(port, config) == (*device, layout.vlans[0]);
        Some(Departure { port: (0..config.ports.len()).find(is_its)?, tuple: layout.tuple })
    });
    found.context("the packet was neither sent nor dropped")
}
