//! Finding NATs on the path (RFC 7296, 2.23).

use std::net::SocketAddr;

use aws_lc_rs::digest::{self, Digest, SHA1_FOR_LEGACY_USE_ONLY};

use crate::message::{Notice, Payloads, Spis, Writer, octets};
use crate::{Path, random};

fn hash(spis: Spis, address: SocketAddr) -> Digest {
    let parts = [&spis.bytes()[..], &octets(address.ip()), &address.port().to_be_bytes()];
    digest::digest(&SHA1_FOR_LEGACY_USE_ONLY, &parts.concat())
}

/// To force UDP, we give a hash that makes the peer believe us to be behind a NAT.
pub(super) fn write(out: &mut Writer, spis: Spis, path: &Path, forces_udp: bool) {
    let (real, pretended) = (hash(spis, path.local), random::bytes::<20>());
    out.notify(
        Notice::NAT_DETECTION_SOURCE_IP,
        if forces_udp { &pretended } else { real.as_ref() },
    );
    out.notify(Notice::NAT_DETECTION_DESTINATION_IP, hash(spis, path.remote).as_ref());
}

#[derive(Clone, Copy)]
pub(super) struct Nat {
    pub(super) is_here: bool,
    pub(super) needs_udp: bool,
}

/// `None` if the peer does not do NAT traversal.
pub(super) fn detect(
    payloads: &Payloads<'_>,
    spis: Spis,
    path: &Path,
    forces_udp: bool,
) -> Option<Nat> {
    let differs = |notice, address| {
        let hash = hash(spis, address);
        payloads.has(notice).then(|| payloads.all(notice).all(|it| it.data != hash.as_ref()))
    };
    let is_here = differs(Notice::NAT_DETECTION_DESTINATION_IP, path.local)?;
    let is_there = differs(Notice::NAT_DETECTION_SOURCE_IP, path.remote)?;
    Some(Nat { is_here, needs_udp: is_here || is_there || forces_udp })
}
