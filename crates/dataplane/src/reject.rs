//! The frames that tell an end that its packet was refused. A wire has no address of its own, so
//! they speak in the name of the other end.

use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::tcp::{ACK, RST};
use ngfwd_wire::{Datagram, Tuple, icmp, protocol};

/// Relative to the refused packet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Sender,
    Receiver,
}

/// Writes a TCP reset or an ICMP error to `out`. False if `end` is not to be told.
pub(crate) fn write(out: &mut Vec<u8>, refused: &Datagram<'_>, end: End) -> bool {
    let Some((tuple, transport, payload)) = message(refused, end) else { return false };
    build::frame(out, refused.link(), &tuple, transport, payload);
    if end == End::Sender {
        // Swaps the two MAC addresses.
        out[..12].rotate_left(6);
    }
    true
}

fn message<'a>(refused: &Datagram<'a>, end: End) -> Option<(Tuple, Transport<'a>, &'a [u8])> {
    let tuple = refused.layout.tuple;
    if !is_between_two_hosts(refused) {
        return None;
    }
    let Some(header) = refused.tcp() else {
        // An error can only quote what its addressee sent, and never answers another error.
        let is_error = refused.icmp().is_some_and(|icmp| icmp.role() == icmp::Role::Error);
        return (end == End::Sender && !is_error).then(|| prohibited(refused));
    };
    if header.has(RST) {
        return None;
    }
    let after = header.sequence().wrapping_add(header.sequence_length(refused.payload().len()));
    let (tuple, sequence, acknowledgement, flags) = match end {
        End::Sender if header.has(ACK) => (tuple.reverse(), header.acknowledgement(), 0, RST),
        End::Sender => (tuple.reverse(), 0, after, RST | ACK),
        // The receiver never gets the refused segment, so it still expects that sequence number.
        End::Receiver => (tuple, header.sequence(), 0, RST),
    };
    Some((tuple, Transport::Tcp { sequence, acknowledgement, flags, window: 0, options: &[] }, &[]))
}

/// "Administratively prohibited", quoting as much as RFC 1812 and RFC 4443 allow.
fn prohibited<'a>(refused: &Datagram<'a>) -> (Tuple, Transport<'a>, &'a [u8]) {
    let tuple = refused.layout.tuple;
    let (kind, code, room) = if tuple.ipv6 { (1, 1, 1280 - 48) } else { (3, 13, 576 - 28) };
    let quote = refused.ip_packet();
    let tuple = Tuple { protocol: protocol::icmp(tuple.ipv6), ..tuple.reverse() };
    (tuple, Transport::Icmp { kind, code, rest: [0; 4] }, &quote[..quote.len().min(room)])
}

fn is_between_two_hosts(refused: &Datagram<'_>) -> bool {
    let tuple = &refused.layout.tuple;
    let group_mac = |at| refused.link().get(at).is_none_or(|first| first & 1 == 1);
    let first_group = if tuple.ipv6 { 0xff << 120 } else { 224 << 24 };
    !group_mac(0) && !group_mac(6) && tuple.addresses.iter().all(|it| (1..first_group).contains(it))
}
