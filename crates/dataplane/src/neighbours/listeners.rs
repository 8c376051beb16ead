//! Multicast listener discovery on the wire (RFC 3810). A snooping switch delivers solicitations
//! only to those who report that they listen.

use std::net::IpAddr;

use ngfwd_wire::Mac;
use ngfwd_wire::protocol::ICMPV6;

use super::message::Message;
use super::station::{Icmp, Station};
use super::{Outlet, from_bits};

pub(super) const QUERY: u8 = 130;
const VERSION_1_REPORT: u8 = 131;
const REPORT: u8 = 143;
const MODE_IS_EXCLUDE: u8 = 2;
const CHANGE_TO_EXCLUDE: u8 = 4;
const ALL_QUERIERS: u128 = 0xff02 << 112 | 0x16;
/// As many as fit the smallest MTU.
const GROUPS_PER_REPORT: usize = 60;
/// A hop-by-hop header with a router alert.
const ALERT: [u8; 8] = [ICMPV6, 0, 5, 2, 0, 0, 1, 0];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Report {
    Join,
    Answer,
    Version1,
}

/// A group's address and MAC.
pub(super) fn group(group: u128) -> (IpAddr, Mac) {
    let [.., a, b, c, d] = group.to_be_bytes();
    (from_bits(group, true), Mac([0x33, 0x33, a, b, c, d]))
}

/// `body` follows the eight bytes of ICMP header.
pub(super) fn read_query(body: &[u8]) -> Option<Message> {
    let (&group, rest) = body.split_first_chunk()?;
    let version_1 = match *rest {
        [] => true,
        [_, _, high, low, ref sources @ ..]
            if sources.len() / 16 >= usize::from(u16::from_be_bytes([high, low])) =>
        {
            false
        }
        _ => return None,
    };
    Some(Message::Query { group: u128::from_be_bytes(group), version_1 })
}

/// Sends one report, of the first of `groups`, and returns how many those were.
pub(super) fn report<T>(
    station: Station,
    groups: &[u128],
    report: Report,
    out: &mut impl Outlet<T>,
) -> usize {
    let (Some(source), Some(&first)) = (station.link_local(), groups.first()) else {
        return groups.len();
    };
    let (to, kind, rest, body, count) = if report == Report::Version1 {
        (first, VERSION_1_REPORT, [0; 4], first.to_be_bytes().to_vec(), 1)
    } else {
        let count = groups.len().min(GROUPS_PER_REPORT);
        let mode = if report == Report::Join { CHANGE_TO_EXCLUDE } else { MODE_IS_EXCLUDE };
        let record = |group: &u128| [mode, 0, 0, 0].into_iter().chain(group.to_be_bytes());
        let records = groups.iter().take(count).flat_map(record).collect();
        (ALL_QUERIERS, REPORT, [0, 0, 0, count as u8], records, count)
    };
    let (destination, to) = group(to);
    let message = Icmp { source, destination, kind, rest, body: &body };
    let (mut frame, ip) = station.icmp_frame(to, &message);
    // The checksum covers neither the added header nor the length, next header and hop limit.
    let [high, low] = ((ALERT.len() + 8 + body.len()) as u16).to_be_bytes();
    frame[ip + 4..ip + 8].copy_from_slice(&[high, low, 0, 1]);
    frame.splice(ip + 40..ip + 40, ALERT);
    station.send(frame, out);
    count
}
