//! IPv6 neighbour discovery on the wire (RFC 4861).

use std::net::IpAddr;

use ngfwd_wire::{Datagram, Mac, Tuple};

use super::message::{Claim, Message, Request};
use super::station::{Icmp, Station};
use super::{Outlet, listeners};

const SOLICITATION: u8 = 135;
const ADVERTISEMENT: u8 = 136;
const SOURCE_MAC_OPTION: u8 = 1;
const TARGET_MAC_OPTION: u8 = 2;
const ROUTER: u8 = 0x80;
const SOLICITED: u8 = 0x40;
const OVERRIDE: u8 = 0x20;
const ALL_NODES: u128 = 0xff02 << 112 | 1;
const IPV6_HEADER: usize = 40;

/// `None` if the packet is not valid. The caller has checked its checksum.
pub(super) fn read(station: Station, datagram: Datagram) -> Option<Message> {
    let tuple = &datagram.layout.tuple;
    let (sender, destination) = (tuple.source(), tuple.destination());
    if !datagram.is_neighbour_discovery() || sender.is_multicast() || sender.is_loopback() {
        return None;
    }
    let headers = datagram.network().len();
    let (&[kind, _, _, _, flags, ..], body) =
        datagram.ip_packet().get(headers..)?.split_first_chunk::<8>()?;
    match kind {
        listeners::QUERY => return listeners::read_query(body),
        SOLICITATION | ADVERTISEMENT => {}
        _ => return Some(Message::Ignored),
    }
    let (&target, options) = body.split_first_chunk::<16>()?;
    let target = IpAddr::from(target);
    // Extension headers only serve to slip past a switch's guards (RFC 6980).
    if headers != IPV6_HEADER || target.is_multicast() || target.is_unspecified() {
        return None;
    }
    if kind == SOLICITATION {
        let sender_mac = mac_option(station, options, SOURCE_MAC_OPTION)?;
        let checks_for_duplicates =
            sender_mac.is_none() && is_solicited_node(Tuple::bits(destination));
        let request = Request { target, sender, sender_mac };
        (!sender.is_unspecified() || checks_for_duplicates).then_some(Message::Request(request))
    } else {
        let mac = mac_option(station, options, TARGET_MAC_OPTION)?;
        let (solicited, overrides) = (flags & SOLICITED != 0, flags & OVERRIDE != 0);
        let invalid = sender.is_unspecified() || solicited && destination.is_multicast();
        (!invalid).then_some(Message::Claim(Claim { address: target, mac, solicited, overrides }))
    }
}

/// The MAC in the first option of type `wanted`, if any. `None` if the options are not valid.
fn mac_option(station: Station, mut options: &[u8], wanted: u8) -> Option<Option<Mac>> {
    let mut found = None;
    while !options.is_empty() {
        let length = options.get(1).filter(|&&units| units != 0)?;
        let (option, rest) = options.split_at_checked(usize::from(*length) * 8)?;
        if let [kind, _, value @ ..] = option
            && *kind == wanted
        {
            let mac = value.try_into().ok().map(Mac).filter(|&mac| station.is_peer(mac))?;
            found.get_or_insert(mac);
        }
        options = rest;
    }
    Some(found)
}

/// The group to which solicitations for an address go.
pub(super) fn solicited_node(address: u128) -> u128 {
    0xff02 << 112 | 0x1_ff00_0000 | address & 0xff_ffff
}

fn is_solicited_node(group: u128) -> bool {
    solicited_node(group) == group
}

/// Multicast, unless the MAC is `known`.
pub(super) fn solicit<T>(
    station: Station,
    source: IpAddr,
    target: IpAddr,
    known: Option<Mac>,
    out: &mut impl Outlet<T>,
) {
    let to =
        known.map_or(listeners::group(solicited_node(Tuple::bits(target))), |mac| (target, mac));
    let body = &body(station, target, SOURCE_MAC_OPTION);
    let message = Icmp { source, destination: to.0, kind: SOLICITATION, rest: [0; 4], body };
    send(station, to.1, &message, out);
}

pub(super) fn answer<T>(station: Station, request: &Request, to: Mac, out: &mut impl Outlet<T>) {
    if request.sender.is_unspecified() {
        announce(station, request.target, out);
    } else {
        advertise(station, request.target, (request.sender, to), SOLICITED, out);
    }
}

pub(super) fn announce<T>(station: Station, address: IpAddr, out: &mut impl Outlet<T>) {
    advertise(station, address, listeners::group(ALL_NODES), 0, out);
}

/// NAT addresses override too: unlike a true proxy's, they have no other owner to defer to.
fn advertise<T>(
    station: Station,
    target: IpAddr,
    (destination, to): (IpAddr, Mac),
    flags: u8,
    out: &mut impl Outlet<T>,
) {
    let source = station.link_local().filter(|_| !station.interface.owns(target)).unwrap_or(target);
    let rest = [ROUTER | OVERRIDE | flags, 0, 0, 0];
    let body = &body(station, target, TARGET_MAC_OPTION);
    send(station, to, &Icmp { source, destination, kind: ADVERTISEMENT, rest, body }, out);
}

fn body(station: Station, target: IpAddr, option: u8) -> Vec<u8> {
    [&Tuple::bits(target).to_be_bytes()[..], &[option, 1], &station.interface.mac.0].concat()
}

fn send<T>(station: Station, to: Mac, message: &Icmp, out: &mut impl Outlet<T>) {
    let (mut frame, ip) = station.icmp_frame(to, message);
    // The hop limit shows that no router has forwarded it.
    frame[ip + 7] = 255;
    station.send(frame, out);
}
