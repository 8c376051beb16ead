//! Turns a packet that has been routed to a tunnel into a message for one of its peers.

use ngfwd_crypto::wireguard::{DATA_OVERHEAD, PeerIndex, padded_len};
use ngfwd_wire::{DropReason, Mac, Marks, Outline, Packet, Time, Tuple, build, rewrite};

use super::Desk;
use crate::Snapshot;
use crate::vpn::LINK;

const UDP_HEADER: usize = 8;
const ECN: u8 = 3;
const TTL: u8 = 64;

pub(crate) enum Outward {
    /// It is untouched, and its peer is this worker's.
    Elsewhere(usize),
    /// It is untouched, and this peer has yet to complete a handshake.
    Unkeyed(PeerIndex),
    /// It is a message behind a made-up link header. `next` is `None` if it must wait for its
    /// next hop or be cut into fragments.
    Sealed { port: u16, next: Option<Mac>, ipv6: bool },
}

impl<P: Packet> Desk<P> {
    pub(crate) fn seal(
        &mut self,
        packet: &mut P,
        port: u16,
        snapshot: &Snapshot,
        now: Time,
    ) -> Result<Outward, DropReason> {
        let tunnel = snapshot.wireguard.tunnel(port).ok_or(DropReason::TunnelDown)?;
        let inner = Outline::of(packet.frame().get(LINK..).unwrap_or_default())?;
        let place = tunnel.allowed.owner(inner.tuple.destination());
        let peer = &snapshot.wireguard.peers[place.ok_or(DropReason::TunnelSelector)?];
        if peer.worker(self.workers) != self.worker {
            return Ok(Outward::Elsewhere(peer.worker(self.workers)));
        }
        let link = &mut *peer.link()?;
        let outer = link.outer(tunnel, &snapshot.network)?;
        if !link.session.is_up() {
            if let Some(initiation) = link.session.initiate(now, &mut self.scratch) {
                self.letters.post_to(link, (tunnel, &snapshot.network), initiation);
            }
            return Ok(Outward::Unkeyed(peer.shared.index));
        }
        let (egress, next) = link.way.follow(&outer, snapshot, snapshot.epoch())?;

        let padded = padded_len(inner.length, snapshot.port(port).mtu.into());
        let length = Outline::bare(outer.ipv6) + UDP_HEADER + DATA_OVERHEAD + padded;
        if length > u16::MAX.into() {
            return Err(DropReason::TooBig);
        }
        let frame = resize(packet, LINK + length)?;
        frame[LINK + inner.length..LINK + padded].fill(0);
        let message = link.session.seal(&frame[LINK..][..padded], now, &mut self.scratch);
        // DSCP would tell of what is inside, so only ECN is copied out (RFC 6040).
        let (class, id) = (inner.marks.class & ECN, link.sent.packets as u16);
        let marks = Marks { class, ttl: TTL, id, may_fragment: true };
        wrap(frame, &outer, marks, message.ok_or(DropReason::CryptoFailed)?);
        link.sent.packets += 1;
        link.sent.bytes += inner.length as u64;
        let next = next.filter(|_| length <= snapshot.port(egress).mtu.into());
        Ok(Outward::Sealed { port: egress, next, ipv6: outer.ipv6 })
    }
}

/// Keeps as much of the frame's start as fits.
pub(super) fn resize(packet: &mut impl Packet, length: usize) -> Result<&mut [u8], DropReason> {
    let fits = packet.reframe(0, length as isize - packet.frame().len() as isize);
    packet.frame_mut().get_mut(..length).filter(|_| fits).ok_or(DropReason::NoBuffer)
}

/// `frame` has exactly the room for headers and `message`.
fn wrap(frame: &mut [u8], outer: &Tuple, marks: Marks, message: &[u8]) {
    let (link, ip) = frame.split_at_mut(LINK);
    link.copy_from_slice(&build::ethernet(outer.ipv6));
    Outline::write(ip, outer, marks);
    let udp = &mut ip[Outline::bare(outer.ipv6)..];
    let words = [outer.ports[0], outer.ports[1], udp.len() as u16, 0];
    udp[..UDP_HEADER].copy_from_slice(words.map(u16::to_be_bytes).as_flattened());
    udp[UDP_HEADER..].copy_from_slice(message);
    rewrite::set_transport_checksum(udp, outer);
}
