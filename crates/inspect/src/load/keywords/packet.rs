//! Keywords about a packet's headers.

use super::{Keyword, bounds, no_value};
use crate::load::draft::Draft;
use crate::load::syntax::{one_of, parts};
use crate::load::{Dialect, Parsed};
use crate::rule::{BitField, BitMode, Measure, Test};

pub(super) const KEYWORDS: &[Keyword] = &[
    ("dsize", |draft, value| measure(draft, Measure::PayloadSize, value)),
    ("ttl", |draft, value| measure(draft, Measure::Ttl, value)),
    ("tos", |draft, value| {
        measure(draft, Measure::Tos, &value.replace("0x", "x").replace('x', "0x"))
    }),
    ("id", |draft, value| measure(draft, Measure::IpId, value)),
    ("fragoffset", |draft, value| measure(draft, Measure::FragmentOffset, value)),
    ("seq", |draft, value| measure(draft, Measure::TcpSeq, value)),
    ("tcp.seq", |draft, value| measure(draft, Measure::TcpSeq, value)),
    ("ack", |draft, value| measure(draft, Measure::TcpAck, value)),
    ("tcp.ack", |draft, value| measure(draft, Measure::TcpAck, value)),
    ("window", |draft, value| measure(draft, Measure::TcpWindow, value)),
    ("tcp.window", |draft, value| measure(draft, Measure::TcpWindow, value)),
    ("tcp.mss", |draft, value| measure(draft, Measure::TcpMss, value)),
    ("itype", |draft, value| measure(draft, Measure::IcmpType, value)),
    ("icode", |draft, value| measure(draft, Measure::IcmpCode, value)),
    ("icmp_id", |draft, value| measure(draft, Measure::IcmpId, value)),
    ("icmp_seq", |draft, value| measure(draft, Measure::IcmpSeq, value)),
    ("icmpv6.mtu", |draft, value| measure(draft, Measure::Icmpv6Mtu, value)),
    ("ip_proto", ip_protocol),
    ("l3_proto", |draft, value| {
        let version = one_of(value, &[("ipv4", "4"), ("ip4", "4"), ("ipv6", "6"), ("ip6", "6")])?;
        measure(draft, Measure::IpVersion, version)
    }),
    ("flow.age", |draft, value| {
        bounds::parse(value, false).map(|bounds| draft.tests.push(Test::Age(bounds)))
    }),
    ("flags", |draft, value| bits(draft, BitField::TcpFlags, value)),
    ("tcp.flags", |draft, value| bits(draft, BitField::TcpFlags, value)),
    ("fragbits", |draft, value| bits(draft, BitField::IpFlags, value)),
    ("ipopts", ip_option),
    ("sameip", |draft, value| no_value(value).map(|()| draft.tests.push(Test::SameAddresses))),
    ("stream_size", stream_size),
];

fn measure(draft: &mut Draft<'_>, what: Measure, value: &str) -> Parsed {
    let inclusive =
        draft.dialect == Dialect::Snort2 && matches!(what, Measure::PayloadSize | Measure::Ttl);
    draft.tests.push(Test::Number(what, bounds::parse(value, inclusive)?));
    Ok(())
}

fn ip_protocol(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let names = [
        ("hopopt", 0),
        ("icmp", 1),
        ("igmp", 2),
        ("tcp", 6),
        ("udp", 17),
        ("ipv6", 41),
        ("gre", 47),
        ("esp", 50),
        ("ah", 51),
        ("ipv6-icmp", 58),
        ("ospf", 89),
        ("pim", 103),
        ("vrrp", 112),
        ("sctp", 132),
    ];
    let name = value.trim_start_matches(['!', '<', '>', '=', ' ']);
    let numeric = one_of(name, &names).map(|number: u8| value.replace(name, &number.to_string()));
    measure(draft, Measure::IpProtocol, numeric.as_deref().unwrap_or(value))
}

fn bits(draft: &mut Draft<'_>, of: BitField, value: &str) -> Parsed {
    // Each letter's place is its bit.
    let letters: &[&str] = match of {
        BitField::TcpFlags => &["F", "S", "R", "P", "A", "U", "E2", "C1"],
        BitField::IpFlags => &["M", "D", "R"],
    };
    let mut mode = BitMode::Exactly;
    let mut read = |text: &str| {
        text.chars().map(|c| c.to_ascii_uppercase()).try_fold(0u8, |bits, letter| {
            match letter {
                '+' => mode = BitMode::All,
                '*' => mode = BitMode::Any,
                '!' => mode = BitMode::NotAll,
                '0' | ' ' => {}
                _ => {
                    let bit = letters.iter().position(|names| names.contains(letter));
                    return bit
                        .map(|bit| bits | 1 << bit)
                        .ok_or_else(|| format!("`{letter}` is not a flag"));
                }
            }
            Ok(bits)
        })
    };
    let (wanted, ignored) = value.split_once(',').unwrap_or((value, ""));
    let (bits, ignored) = (read(wanted)?, read(ignored)?);
    draft.tests.push(Test::Bits { of, bits, ignored, mode });
    Ok(())
}

fn ip_option(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let numbers = [
        ("any", None),
        ("eol", Some(0)),
        ("nop", Some(1)),
        ("rr", Some(7)),
        ("ts", Some(68)),
        ("sec", Some(130)),
        ("lsrr", Some(131)),
        ("lsrre", Some(132)),
        ("esec", Some(133)),
        ("cipso", Some(134)),
        ("satid", Some(136)),
        ("ssrr", Some(137)),
        ("rtralt", Some(148)),
    ];
    draft.tests.push(Test::IpOption(one_of(value, &numbers)?));
    Ok(())
}

/// `server,<,5`, or in Snort 3 `<5,to_client`.
fn stream_size(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let (side, range) = match parts(value).collect::<Vec<_>>()[..] {
        [side, sign, size] => (side, format!("{sign}{size}")),
        [range, side] if draft.dialect == Dialect::Snort3 => (side, range.to_owned()),
        [range] if draft.dialect == Dialect::Snort3 => ("either", range.to_owned()),
        _ => return Err("it needs a side, an operator and a size".into()),
    };
    let choices = [
        ("client", ([true, false], true)),
        ("to_server", ([true, false], true)),
        ("server", ([false, true], true)),
        ("to_client", ([false, true], true)),
        ("both", ([true, true], true)),
        ("either", ([true, true], false)),
    ];
    let (sides, both) = one_of(side, &choices)?;
    draft.tests.push(Test::StreamSize { sides, both, bounds: bounds::parse(&range, false)? });
    Ok(())
}
