//! What two ends have agreed, learned by watching them open their connection.

use std::time::Duration;

use ngfwd_tcp::Terms;
use ngfwd_wire::tcp::{ACK, Header, SYN};
use ngfwd_wire::{Direction, Time};

/// For an end that names none (RFC 9293, 3.7.1).
const DEFAULT_SEGMENT: u16 = 536;

#[derive(Clone, Copy)]
struct End {
    /// The number of its first byte.
    first: u32,
    /// Its latest, in bytes.
    window: u32,
    timestamp: Option<u32>,
    scale: Option<u8>,
    segment_size: u16,
    has_sack: bool,
    opened: Time,
    /// From the firewall to it.
    round_trip: Option<Duration>,
}

/// The client first.
#[derive(Default)]
pub(crate) struct Handshake([Option<End>; 2]);

impl Handshake {
    pub(super) fn is_whole(&self) -> bool {
        self.0.iter().all(Option::is_some)
    }

    pub(super) fn first(&self, direction: Direction) -> Option<u32> {
        self.0[direction.index()].map(|end| end.first)
    }

    /// No segment larger than `largest` may cross the firewall.
    pub(super) fn note(&mut self, way: Direction, header: &Header<'_>, largest: u16, now: Time) {
        let (peer, own) = (self.0[way.reverse().index()], &mut self.0[way.index()]);
        let (window, timestamp) = (header.window().into(), header.timestamps().map(|it| it[0]));
        if header.has(SYN) {
            *own = Some(End {
                first: header.sequence().wrapping_add(1),
                window,
                timestamp,
                scale: header.window_scale(),
                segment_size: header.max_segment_size().unwrap_or(DEFAULT_SEGMENT).min(largest),
                has_sack: header.permits_sack(),
                opened: now,
                round_trip: None,
            });
        }
        let Some((own, peer)) = own.as_mut().zip(peer).filter(|_| header.has(ACK)) else { return };
        own.round_trip.get_or_insert(now.since(peer.opened));
        if !header.has(SYN) {
            own.window = window << peer.scale.and(own.scale).unwrap_or(0);
            if let Some((latest, sent)) = own.timestamp.as_mut().zip(timestamp)
                && sent.wrapping_sub(*latest).cast_signed() > 0
            {
                *latest = sent;
            }
        }
    }

    /// For a socket that takes what comes in `direction`, before either end has sent a byte.
    pub(super) fn terms(&self, direction: Direction) -> Option<Terms> {
        let (own, peer) = (self.0[direction.reverse().index()]?, self.0[direction.index()]?);
        Some(Terms {
            next: [own.first, peer.first],
            windows: [own.window, peer.window],
            scales: own.scale.zip(peer.scale).unwrap_or_default().into(),
            timestamps: own.timestamp.zip(peer.timestamp).map(Into::into),
            segment_size: peer.segment_size,
            has_sack: own.has_sack && peer.has_sack,
            round_trip: peer.round_trip.unwrap_or_default(),
        })
    }
}
