//! Does the work that Linux leaves to a NIC, and undoes the merging that it does for itself.

use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::{Datagram, Frame, checksum, parse, tcp};

const CWR: u8 = 0x80;
/// Bounds the packets that one frame can become, whatever the size of its headers.
const SMALLEST_PIECE: usize = 256;

/// The kernel's word on a frame's transport checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Checksum {
    AsSent,
    /// The device checked it, possibly before merging segments.
    Verified,
    /// The field holds only the sum of the pseudo-header.
    Unfinished,
}

/// Takes a frame, and whether its checksums are known to be right.
type Deliver<'a> = dyn FnMut(&[u8], bool) + 'a;

pub(super) struct Restorer {
    mtu: usize,
    /// Where TCP is cut, which is at most the MTU.
    tcp_mtu: usize,
    scratch: Vec<u8>,
}

impl Restorer {
    pub(super) fn new(mtu: usize, tcp_mtu: usize) -> Self {
        Self { mtu, tcp_mtu: tcp_mtu.min(mtu), scratch: Vec::with_capacity(mtu + 64) }
    }

    /// Delivers the frames that `frame` stands for. `None` if they cannot be known.
    pub(super) fn restore(
        &mut self,
        frame: &[u8],
        checksum: Checksum,
        deliver: &mut Deliver<'_>,
    ) -> Option<()> {
        let unfinished = checksum == Checksum::Unfinished;
        let layout = match parse(frame) {
            Ok(Frame::Ip(layout)) => Some(layout),
            _ => None,
        };
        let datagram = layout.as_ref().map(|layout| Datagram { frame, layout });
        // The pipeline judges what is malformed, so a bad header must not be mended here.
        let Some(datagram) = datagram.filter(Datagram::ip_checksum_is_valid) else {
            deliver(frame, false);
            return Some(());
        };
        let tuple = &datagram.layout.tuple;
        match (tuple.protocol, datagram.ip_packet().len() > self.mtu) {
            (_, false) if !unfinished => deliver(frame, false),
            (TCP, _) if checksum != Checksum::AsSent => self.segment(datagram, deliver)?,
            (UDP, false) => self.finish_udp(datagram, deliver)?,
            (_, true) if !unfinished && !tuple.ipv6 => self.fragment(datagram, deliver)?,
            _ => return None,
        }
        Some(())
    }

    /// The sender's segment size is not passed on, so this cuts at `tcp_mtu`.
    fn segment(&mut self, datagram: Datagram<'_>, deliver: &mut Deliver<'_>) -> Option<()> {
        let tuple = &datagram.layout.tuple;
        let (link, network, header) = (datagram.link(), datagram.network(), datagram.transport());
        let (sequence, payload) = (datagram.tcp()?.sequence(), datagram.payload());
        let size = room(self.tcp_mtu, network.len() + header.len())?;
        let count = payload.len().div_ceil(size).max(1);
        for index in 0..count {
            let data = payload.chunks(size).nth(index).unwrap_or_default();
            let packet = assemble(&mut self.scratch, link, &[network, header, data]);
            let length = packet.len();
            let (ip, segment) = packet.split_at_mut(network.len());
            if tuple.ipv6 {
                put(ip, 4, (length - 40) as u16);
            } else {
                put(ip, 4, u16::from_be_bytes([ip[4], ip[5]]).wrapping_add(index as u16));
                seal_ipv4(ip, length);
            }
            segment[4..8]
                .copy_from_slice(&sequence.wrapping_add((index * size) as u32).to_be_bytes());
            if index > 0 {
                segment[13] &= !CWR;
            }
            if index + 1 < count {
                segment[13] &= !(tcp::FIN | tcp::PSH);
            }
            put(segment, 16, 0);
            put(segment, 16, checksum::of_transport(tuple, segment));
            deliver(&self.scratch, true);
        }
        Some(())
    }

    fn finish_udp(&mut self, datagram: Datagram<'_>, deliver: &mut Deliver<'_>) -> Option<()> {
        let packet = assemble(&mut self.scratch, datagram.link(), &[datagram.ip_packet()]);
        let message = &mut packet[datagram.network().len()..];
        // A zero would mean that there is no checksum.
        put(message, 6, Some(checksum::of(message)).filter(|&sum| sum != 0).unwrap_or(u16::MAX));
        // In a tunnel the unfinished checksum is an inner one, and finishing this one breaks it.
        let is_right = checksum::of_transport(&datagram.layout.tuple, message) == 0;
        is_right.then(|| deliver(&self.scratch, true))
    }

    /// The driver has the kernel reassemble IPv4 before it picks a queue.
    fn fragment(&mut self, datagram: Datagram<'_>, deliver: &mut Deliver<'_>) -> Option<()> {
        const MORE_FRAGMENTS: u16 = 0x2000;
        let (network, data) = datagram.ip_packet().split_at(datagram.network().len());
        let size = room(self.mtu, network.len())? & !7;
        for (index, piece) in data.chunks(size).enumerate() {
            let packet = assemble(&mut self.scratch, datagram.link(), &[network, piece]);
            let (offset, length) = (index * size, packet.len());
            let more = if offset + piece.len() < data.len() { MORE_FRAGMENTS } else { 0 };
            put(packet, 6, more | (offset / 8) as u16);
            seal_ipv4(&mut packet[..network.len()], length);
            deliver(&self.scratch, false);
        }
        Some(())
    }
}

fn room(mtu: usize, headers: usize) -> Option<usize> {
    mtu.checked_sub(headers).filter(|&room| room >= SMALLEST_PIECE)
}

/// Fills `frame`, and returns what follows its link header.
fn assemble<'a>(frame: &'a mut Vec<u8>, link: &[u8], parts: &[&[u8]]) -> &'a mut [u8] {
    frame.clear();
    frame.extend_from_slice(link);
    parts.iter().for_each(|part| frame.extend_from_slice(part));
    &mut frame[link.len()..]
}

/// `at` is within a fixed header, whose presence `parse` has checked.
fn put(header: &mut [u8], at: usize, value: u16) {
    header[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

fn seal_ipv4(header: &mut [u8], packet_length: usize) {
    put(header, 2, packet_length as u16);
    put(header, 10, 0);
    put(header, 10, checksum::of(header));
}

#[cfg(test)]
#[path = "restore_tests.rs"]
mod tests;
