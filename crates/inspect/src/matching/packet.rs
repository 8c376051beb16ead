//! Reads the header fields that rules ask about. `None` when the packet has no such field.

use ngfwd_wire::protocol::{ICMP, ICMPV6, TCP};

use crate::Input;
use crate::rule::{BitField, BitMode, Measure, PacketPart};

fn number(bytes: &[u8], at: usize, len: usize) -> Option<u64> {
    Some(bytes.get(at..at + len)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn ipv4<'a>(packet: &Input<'a>) -> Option<&'a [u8]> {
    packet.source.is_ipv4().then_some(packet.network)
}

fn tcp<'a>(packet: &Input<'a>) -> Option<&'a [u8]> {
    (packet.protocol == TCP).then_some(packet.transport)
}

pub(crate) fn measure(packet: &Input<'_>, what: Measure) -> Option<u64> {
    let icmp = || matches!(packet.protocol, ICMP | ICMPV6).then_some(packet.transport);
    let query = || {
        icmp().filter(|header| {
            matches!(
                (packet.protocol, header.first()),
                (ICMP, Some(0 | 8 | 13..=18)) | (ICMPV6, Some(128 | 129))
            )
        })
    };
    match what {
        Measure::PayloadSize => Some(packet.payload.len() as u64),
        Measure::IpVersion => Some(number(packet.network, 0, 1)? >> 4),
        Measure::IpProtocol => Some(packet.protocol.into()),
        Measure::Ttl => number(packet.network, if packet.source.is_ipv4() { 8 } else { 7 }, 1),
        Measure::Tos => number(ipv4(packet)?, 1, 1),
        Measure::IpId => number(ipv4(packet)?, 4, 2),
        Measure::FragmentOffset => Some((number(ipv4(packet)?, 6, 2)? & 0x1fff) * 8),
        Measure::TcpSeq => number(tcp(packet)?, 4, 4),
        Measure::TcpAck => number(tcp(packet)?, 8, 4),
        Measure::TcpWindow => number(tcp(packet)?, 14, 2),
        Measure::TcpMss => number(options(tcp(packet)?).find(|option| option[0] == 2)?, 2, 2),
        Measure::IcmpType => number(icmp()?, 0, 1),
        Measure::IcmpCode => number(icmp()?, 1, 1),
        Measure::IcmpId => number(query()?, 4, 2),
        Measure::IcmpSeq => number(query()?, 6, 2),
        Measure::Icmpv6Mtu => number(
            icmp().filter(|header| packet.protocol == ICMPV6 && header.first() == Some(&2))?,
            4,
            4,
        ),
    }
}

pub(crate) fn bits_hold(
    packet: &Input<'_>,
    of: BitField,
    wanted: u8,
    ignored: u8,
    mode: BitMode,
) -> bool {
    let bits = match of {
        BitField::TcpFlags => tcp(packet).and_then(|header| header.get(13).copied()),
        BitField::IpFlags => ipv4(packet).and_then(|header| Some(header.get(6)? >> 5)),
    };
    bits.map(|bits| bits & !ignored).is_some_and(|bits| match mode {
        BitMode::Exactly => bits == wanted,
        BitMode::All => bits & wanted == wanted,
        BitMode::Any => bits & wanted != 0,
        BitMode::NotAll => bits & wanted != wanted,
    })
}

pub(crate) fn has_ip_option(packet: &Input<'_>, kind: Option<u8>) -> bool {
    ipv4(packet).is_some_and(|header| {
        options(header).any(|option| kind.is_none_or(|kind| option[0] == kind))
    })
}

pub(crate) fn part<'a>(packet: &Input<'a>, part: PacketPart) -> Option<&'a [u8]> {
    let (addresses_at, address_len) = if packet.source.is_ipv4() { (12, 4) } else { (8, 16) };
    let address =
        |index: usize| packet.network.get(addresses_at + index * address_len..)?.get(..address_len);
    match part {
        PacketPart::Ipv4Header => ipv4(packet),
        PacketPart::Ipv6Header => packet.source.is_ipv6().then_some(packet.network),
        PacketPart::Transport(protocol) => {
            (packet.protocol == protocol).then_some(packet.transport)
        }
        PacketPart::SourceAddress => address(0),
        PacketPart::DestinationAddress => address(1),
    }
}

/// The options of an IPv4 or TCP header, which share a format. None is empty.
fn options(header: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = header.get(20..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (option, after) = match *rest {
            [0, ..] => (&rest[..1], &[][..]),
            [1, ..] => rest.split_at(1),
            [_, len @ 2..=255, ..] => rest.split_at_checked(len.into())?,
            _ => return None,
        };
        rest = after;
        Some(option)
    })
}
