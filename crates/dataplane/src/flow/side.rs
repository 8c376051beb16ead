//! The sequence numbers and windows of one end of a TCP connection.

use std::hint::select_unpredictable;

use std::num::NonZeroU8;

use ngfwd_wire::tcp::{ACK, FIN, Header, SYN};

/// Assumed when the handshake was missed, so that no real segment is refused.
const LARGEST_SCALE: u8 = 14;
/// How far an acknowledgement may lag even when the window is small.
const LEAST_ACK_LAG: u32 = 66_000;

/// Whether `low <= value <= high`, going round the sequence space from `low`.
#[inline]
pub(super) fn within(low: u32, value: u32, high: u32) -> bool {
    value.wrapping_sub(low) <= high.wrapping_sub(low)
}

/// Without a branch, since whether an edge moves cannot be predicted.
#[inline]
fn advanced(edge: u32, to: u32) -> u32 {
    select_unpredictable(to.wrapping_sub(edge) as i32 > 0, to, edge)
}

/// What one side has sent.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed(2))] // Padding would add 8 bytes to every flow.
pub(super) struct Side {
    /// The sequence number of its SYN, or of the first segment seen.
    pub(super) first: u32,
    /// The highest acknowledgement that it has been given.
    pub(super) acknowledged: u32,
    /// One past its highest sequence number.
    pub(super) end: u32,
    /// The right edge of the window that it has been given.
    limit: u32,
    /// The largest window that it has offered.
    pub(super) window: u32,
    /// One more than the shift that it offered. It applies only if both sides offer one.
    scale: Option<NonZeroU8>,
    /// Every flag of its accepted segments. Zero until there is one.
    pub(super) flags: u8,
}

impl Side {
    pub(super) fn starting_with(header: &Header<'_>, peer_window: u32) -> Self {
        let first = header.sequence();
        let scale = if header.has(SYN) { header.window_scale() } else { Some(LARGEST_SCALE) };
        let scale = scale.map(|shift| NonZeroU8::MIN.saturating_add(shift));
        let limit = first.wrapping_add(peer_window).wrapping_add(1);
        Self { first, acknowledged: first, end: first, limit, window: 0, scale, flags: 0 }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.flags & FIN != 0 && self.acknowledged == self.end
    }

    /// Whether it may send this to `peer`. A byte of slack at each edge admits keep-alives and
    /// zero-window probes.
    #[inline(always)]
    pub(super) fn is_in_window(&self, peer: &Self, sequence: u32, length: u32) -> bool {
        let oldest = self.acknowledged.wrapping_sub(peer.window).wrapping_sub(length + 1);
        let newest = advanced(self.limit, self.end);
        within(oldest, sequence, newest.wrapping_add(1))
    }

    /// The same for a segment with an acknowledgement, once the handshake is done.
    #[inline(always)]
    pub(super) fn may_send(&self, peer: &Self, header: &Header<'_>, payload: usize) -> bool {
        let oldest = peer.end.wrapping_sub(self.window.max(LEAST_ACK_LAG));
        self.is_in_window(peer, header.sequence(), header.sequence_length(payload))
            && within(oldest, header.acknowledgement(), peer.end)
    }

    /// Moves both windows for a segment, other than a reset, that it has sent to `peer`.
    #[inline(always)]
    pub(super) fn send(&mut self, peer: &mut Self, header: &Header<'_>, payload: usize) {
        self.flags |= header.flags();
        self.end =
            advanced(self.end, header.sequence().wrapping_add(header.sequence_length(payload)));
        let is_scaled = !header.has(SYN) && (peer.scale.is_some() || peer.flags == 0);
        let shift = self.scale.filter(|_| is_scaled).map_or(0, |it| it.get() - 1);
        let window = u32::from(header.window()) << shift;
        self.window = self.window.max(window);
        let acknowledgement = header.acknowledgement();
        if header.has(ACK) && peer.flags == 0 {
            peer.acknowledged = acknowledgement;
        } else if header.has(ACK) {
            peer.acknowledged = advanced(peer.acknowledged, acknowledgement);
            // Only where packets were missed can this be ahead of what was seen to be sent.
            peer.end = advanced(peer.end, acknowledgement);
            peer.limit = advanced(peer.limit, acknowledgement.wrapping_add(window));
        }
    }
}
