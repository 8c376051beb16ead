//! ARP on the wire (RFC 826, RFC 5227).

use std::net::IpAddr;

use ngfwd_wire::{Mac, Tuple, ether_type};

use super::Outlet;
use super::message::{Claim, Message, Request};
use super::station::Station;

/// Hardware and protocol types and lengths, and the high byte of the operation.
const IPV4_OVER_ETHERNET: [u8; 7] = [0, 1, 8, 0, 6, 4, 0];
const REQUEST: u8 = 1;
const REPLY: u8 = 2;

/// `None` if the frame is not valid ARP.
pub(super) fn read(station: Station, frame: &[u8]) -> Option<Message> {
    let ([8, 6, packet @ ..] | [_, _, _, _, 8, 6, packet @ ..]) = frame.get(12..)? else {
        return None;
    };
    let (&operation, rest) = packet.strip_prefix(&IPV4_OVER_ETHERNET)?.split_first()?;
    let (&mac, rest) = rest.split_first_chunk()?;
    let (&sender, rest) = rest.split_first_chunk::<4>()?;
    let target = IpAddr::from(*rest.get(6..)?.first_chunk::<4>()?);
    // Loopback, multicast and broadcast.
    if matches!(sender, [127 | 224..=239, ..] | [255, 255, 255, 255]) || !station.is_peer(Mac(mac))
    {
        return None;
    }
    let (sender, mac) = (IpAddr::from(sender), Some(Mac(mac)));
    let for_us = station.answers_for(target);
    match operation {
        REQUEST if for_us => Some(Message::Request(Request { target, sender, sender_mac: mac })),
        // Whoever it is for, a packet corrects what is known of its sender.
        REQUEST | REPLY => {
            Some(Message::Claim(Claim { address: sender, mac, solicited: for_us, overrides: true }))
        }
        _ => None,
    }
}

/// Broadcast, unless the MAC is `known`.
pub(super) fn solicit<T>(
    station: Station,
    source: IpAddr,
    target: IpAddr,
    known: Option<Mac>,
    out: &mut impl Outlet<T>,
) {
    station.send(frame(station, known.unwrap_or(Mac::BROADCAST), REQUEST, source, target), out);
}

pub(super) fn answer<T>(station: Station, request: &Request, to: Mac, out: &mut impl Outlet<T>) {
    station.send(frame(station, to, REPLY, request.target, request.sender), out);
}

pub(super) fn announce<T>(station: Station, address: IpAddr, out: &mut impl Outlet<T>) {
    solicit(station, address, address, None, out);
}

fn frame(station: Station, to: Mac, operation: u8, sender: IpAddr, target: IpAddr) -> Vec<u8> {
    let [sender, target] =
        [sender, target].map(|address| (Tuple::bits(address) as u32).to_be_bytes());
    let target_mac = if operation == REPLY { to } else { Mac::default() };
    let link = station.interface.link_header(to, ether_type::ARP);
    let own = station.interface.mac;
    [&link[..], &IPV4_OVER_ETHERNET, &[operation], &own.0, &sender, &target_mac.0, &target].concat()
}
