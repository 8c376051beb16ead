//! `action protocol source port -> destination port`.

use ngfwd_protocols::Protocol;

use super::variables::{self, Variables};
use super::{Dialect, Parsed, syntax};
use crate::Notify;
use crate::rule::{Action, Apps, Bounds, Carrier, Header, Measure, RawScope, Test};

pub(super) struct Heading {
    pub(super) action: Action,
    pub(super) header: Header,
    pub(super) apps: Apps,
    pub(super) test: Option<Test>,
    pub(super) raw: Option<RawScope>,
}

pub(super) fn action(word: &str) -> Option<Action> {
    let actions = [
        ("alert", Action::Alert),
        ("drop", Action::Drop),
        ("block", Action::Drop),
        ("sdrop", Action::Drop),
        ("pass", Action::Pass),
        ("reject", Action::Reject(Notify::Sender)),
        ("rejectsrc", Action::Reject(Notify::Sender)),
        ("rejectdst", Action::Reject(Notify::Receiver)),
        ("rejectboth", Action::Reject(Notify::Both)),
    ];
    actions.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, action)| action)
}

/// The application protocols that a name in any dialect stands for.
pub(super) fn apps(name: &str) -> Option<Apps> {
    use Protocol::*;
    Some(match &*name.to_ascii_lowercase() {
        "http" => Apps::of(&[Http, Http2]),
        "http1" => Apps::of(&[Http]),
        "ssl" => Apps::of(&[Tls]),
        "netbios-ssn" => Apps::of(&[Smb]),
        "dcerpc" => Apps::of(&[Dcerpc, Smb]),
        name => Apps::of(&[Protocol::ALL.into_iter().find(|protocol| protocol.name() == name)?]),
    })
}

pub(super) fn parse(text: &str, dialect: Dialect, variables: &mut Variables) -> Parsed<Heading> {
    let words = variables::items(text)?;
    let (verb, protocol, source, source_port, arrow, destination, destination_port) = match words[..]
    {
        [verb, protocol] if dialect == Dialect::Snort3 => {
            (verb, protocol, "any", "any", "->", "any", "any")
        }
        [a, b, c, d, e, f, g] => (a, b, c, d, e, f, g),
        _ => {
            return Err(
                "the header must be `action protocol source port -> destination port`".into()
            );
        }
    };
    let action = action(verb).ok_or_else(|| format!("`{verb}` is not a supported action"))?;
    let either_way = syntax::one_of(arrow, &[("->", false), ("<>", true)])?;

    let is = |measure, value| Some(Test::Number(measure, Bounds::between(value, value)));
    let (mut apps, mut raw) = (Apps::ANY, None);
    let (carriers, test): (&[Carrier], _) = match &*protocol.to_ascii_lowercase() {
        "ip" | "pkthdr" => (&Carrier::ALL, None),
        "ip4" | "ipv4" => (&Carrier::ALL, is(Measure::IpVersion, 4)),
        "ip6" | "ipv6" => (&Carrier::ALL, is(Measure::IpVersion, 6)),
        "udp" => (&[Carrier::Udp], None),
        "icmp" => (&[Carrier::Icmp], None),
        "icmpv4" => (&[Carrier::Icmp], is(Measure::IpProtocol, 1)),
        "icmpv6" => (&[Carrier::Icmp], is(Measure::IpProtocol, 58)),
        "sctp" => (&[Carrier::Other], is(Measure::IpProtocol, 132)),
        "file" if dialect == Dialect::Snort3 => (&[Carrier::Tcp], None),
        name @ ("tcp" | "tcp-pkt" | "tcp-stream") => {
            raw = syntax::one_of(
                name,
                &[("tcp-pkt", RawScope::Packet), ("tcp-stream", RawScope::Stream)],
            )
            .ok();
            (&[Carrier::Tcp], None)
        }
        name => {
            apps = self::apps(name)
                .ok_or_else(|| format!("the protocol `{protocol}` is not supported"))?;
            // Suricata's SIP is over UDP. `alert tcp` with a SIP buffer reaches the rest.
            let udp_only = name == "sip" && dialect == Dialect::Suricata;
            (&[Carrier::Udp, Carrier::Tcp][..if udp_only { 1 } else { 2 }], None)
        }
    };
    // Snort ignores the ports of a protocol that may have none.
    let portless = dialect != Dialect::Suricata && carriers.contains(&Carrier::Icmp);
    let [source_port, destination_port] =
        if portless { ["any"; 2] } else { [source_port, destination_port] };
    let header = Header {
        carriers: Carrier::ALL.map(|carrier| carriers.contains(&carrier)),
        addresses: [variables.addresses(source)?, variables.addresses(destination)?],
        ports: [variables.ports(source_port)?, variables.ports(destination_port)?],
        either_way,
    };
    Ok(Heading { action, header, apps, test, raw })
}
