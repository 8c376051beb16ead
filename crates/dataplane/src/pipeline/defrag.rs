//! Collects the fragments of one datagram. They are kept as they came, to be sent on unchanged
//! once a copy of the whole has been accepted.

use std::ops::Range;

use ngfwd_wire::DropReason::{
    self, FragmentDuplicate, FragmentInvalid, FragmentLimit, FragmentOverlap,
};
use ngfwd_wire::tunnel::Wrapping;
use ngfwd_wire::{Datagram, FlowKey, Fragment, Frame, Layout, Packet, Tuple};

use super::Arrival;
use crate::table::Value;

/// Enough for the largest datagram over a 576-byte link.
const MAX_FRAGMENTS: usize = 128;

/// What the fragments of one datagram, entering by one port, have in common.
pub(super) fn key<P>(arrival: &Arrival<P>, id: u32) -> FlowKey {
    let Arrival { layout, port, wrapping, .. } = arrival;
    let Tuple { addresses, protocol, ipv6, .. } = layout.tuple;
    // In IPv6 only the first fragment's protocol counts (RFC 8200).
    let protocol = if ipv6 { 0 } else { protocol };
    let tuple = Tuple { addresses, ports: [(id >> 16) as u16, id as u16], protocol, ipv6 };
    // A flow key is the same both ways, which a datagram's must not be.
    let side = u16::from(addresses[0] > addresses[1]);
    FlowKey::new(&tuple, port << 1 | side, layout.vlans).0.within(wrapping.id)
}

pub(super) struct Piece<P> {
    pub(super) arrival: Arrival<P>,
    pub(super) place: Fragment,
}

impl<P: Packet> Piece<P> {
    fn datagram(&self) -> Datagram<'_> {
        self.arrival.datagram()
    }

    fn span(&self) -> Range<usize> {
        let start = usize::from(self.place.offset);
        start..start + self.datagram().payload().len()
    }
}

pub(super) struct Partial<P> {
    /// In order of arrival. They never overlap.
    pub(super) pieces: Vec<Piece<P>>,
    /// Set once the datagram is refused, so that its stragglers are too (RFC 5722).
    pub(super) refusal: Option<DropReason>,
}

impl<P> Value for Partial<P> {}

impl<P: Packet> Partial<P> {
    pub(super) fn new() -> Self {
        Self { pieces: Vec::new(), refusal: None }
    }

    /// Whether `piece` may join. Any refusal but that of a duplicate dooms the whole datagram.
    pub(super) fn check(&self, piece: &Piece<P>) -> Result<(), DropReason> {
        self.refusal.map_or(Ok(()), Err)?;
        let span = piece.span();
        for held in &self.pieces {
            let other = held.span();
            if span.start < other.end && other.start < span.end {
                let same = held.place == piece.place
                    && held.datagram().payload() == piece.datagram().payload();
                return Err(if same { FragmentDuplicate } else { FragmentOverlap });
            }
            let earlier = if span.start < other.start { piece } else { held };
            if !earlier.place.more {
                return Err(FragmentInvalid);
            }
        }
        if self.pieces.len() < MAX_FRAGMENTS { Ok(()) } else { Err(FragmentLimit) }
    }

    pub(super) fn is_complete(&self) -> bool {
        let last = self.pieces.iter().find(|piece| !piece.place.more);
        last.is_some_and(|last| last.span().end == self.data_length())
    }

    /// The length of the first fragment's IP headers, and of the longest fragment.
    pub(super) fn sizes(&self) -> (usize, usize) {
        let first = self.pieces.iter().find(|piece| piece.place.offset == 0);
        let longest = self.pieces.iter().map(|piece| piece.datagram().ip_packet().len()).max();
        (first.map_or(0, |piece| piece.datagram().network().len()), longest.unwrap_or(0))
    }

    fn data_length(&self) -> usize {
        self.pieces.iter().map(|piece| piece.span().len()).sum()
    }

    /// One frame that holds the complete datagram.
    pub(super) fn assemble(&self) -> Result<(Vec<u8>, Layout, Wrapping), DropReason> {
        let first = self.pieces.iter().find(|piece| piece.place.offset == 0);
        let first = &first.ok_or(FragmentInvalid)?.arrival;
        let (first, wrapping) = (first.datagram(), first.wrapping);
        let mut frame = [first.link(), first.network()].concat();
        let data = frame.len();
        frame.resize(data + self.data_length(), 0);
        for piece in &self.pieces {
            let place = frame[data..].get_mut(piece.span()).ok_or(FragmentInvalid)?;
            place.copy_from_slice(piece.datagram().payload());
        }
        let packet = &mut frame[first.link().len()..];
        Fragment::make_whole(packet, first.network().len(), first.layout.tuple.ipv6)
            .ok_or(FragmentInvalid)?;
        match first.parse_alike(&frame)? {
            Frame::Ip(layout) => Ok((frame, layout, wrapping)),
            _ => Err(FragmentInvalid),
        }
    }
}
