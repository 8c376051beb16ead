//! Holds fragments until their datagram is whole, then sends it down the ordinary path.

use ngfwd_config::Balance;
use ngfwd_wire::{DropReason, Fragment, Packet, Time, rss};

use super::arrival::{Arrival, Whole};
use super::defrag::{self, Partial, Piece};
use super::{Addressee, Bucket, Output, Pipeline, report};
use crate::table;
use crate::{Counter, Detail, PacketSummary};

/// For each worker. Held fragments pin receive buffers, which a port must not run out of.
pub const MAX_HELD_FRAGMENTS: usize = 1024;
/// With an event device, a worker has one bucket at a time. This holds 64 KiB over Ethernet.
const MAX_HELD_BY_BUCKET: usize = 48;

impl<P: Packet> Pipeline<P> {
    #[inline(never)]
    pub(super) fn collect(&mut self, arrival: Arrival<P>, place: Fragment) {
        let bucket =
            self.out.snapshot.buckets.bucket(rss::fragment_hash(&arrival.layout.tuple, place.id));
        if self.buckets.get(bucket).is_err() {
            return self.out.hand_off(Addressee::Bucket(bucket as u16), arrival);
        }
        if self.out.screen(&arrival).is_err() {
            return;
        }
        let now = arrival.time();
        self.make_room(bucket, now);
        let Ok(Bucket { datagrams, .. }) = self.buckets.get(bucket) else { return };
        let key = &self.hasher.hash(defrag::key(&arrival, place.id));
        let second = arrival.second();
        if let Some(stale) =
            datagrams.find(key).filter(|&at| datagrams.entry(at).is_expired(second))
        {
            self.out.end_datagram(datagrams.remove(stale).value, DropReason::FragmentTimeout, now);
        }
        let at = datagrams.find(key).unwrap_or_else(|| {
            self.out.partials += 1;
            let deadline = table::deadline(second, self.out.snapshot.timeouts.fragment);
            datagrams.insert(key, Partial::new(), deadline, true)
        });

        let verdict = self.out.inspect_fragment(&mut self.inspector, &arrival);
        let (origin, is_routed, onward) = (arrival.origin(), arrival.is_routed, arrival.onward);
        self.out.tally[Counter::Held] += arrival.packets();
        let piece = Piece { arrival, place };
        let partial = &mut datagrams.entry(at).value;
        if let Err(reason) = verdict.and_then(|()| partial.check(&piece)) {
            if reason != DropReason::FragmentDuplicate {
                partial.refusal = Some(reason);
                self.out.release(partial.pieces.drain(..), reason, now);
            }
            return self.out.release([piece], reason, now);
        }
        partial.pieces.push(piece);
        if !partial.is_complete() {
            return;
        }

        let partial = datagrams.remove(at).value;
        let (frame, layout, wrapping) = match partial.assemble() {
            Ok(whole) => whole,
            Err(reason) => return self.out.end_datagram(partial, reason, now),
        };
        self.out.partials -= 1;
        self.out.tally[Counter::Reassembled] += 1;
        let (headers, longest) = partial.sizes();
        let packets = partial.pieces.into_iter().flat_map(|piece| piece.arrival.into_packets());
        let mut earlier: Vec<P> = packets.collect();
        self.out.tally[Counter::Held] -= earlier.len() as u64;
        if let Some(last) = earlier.pop() {
            let arrival = Arrival::new(last, layout, None, origin);
            let whole = Some(Box::new(Whole {
                frame,
                earlier,
                headers,
                longest,
                is_inner: wrapping.is_wrapped,
                is_edited: false,
            }));
            self.accept(Arrival { whole, wrapping, is_routed, onward, ..arrival });
        }
    }

    /// Gives up the oldest datagrams, since a sender's fragments come close together or never.
    fn make_room(&mut self, bucket: usize, now: Time) {
        let limit = match self.out.snapshot.balance {
            Balance::Eventdev => MAX_HELD_BY_BUCKET,
            Balance::Steal | Balance::Static => MAX_HELD_FRAGMENTS,
        };
        while self.out.tally[Counter::Held].max(self.out.partials) >= limit as u64 {
            // Starting past this bucket spares the datagram that is arriving.
            let mut buckets = self.buckets.owned_from(bucket + 1);
            let Some(oldest) = buckets.find_map(|bucket| bucket.datagrams.evict()) else { return };
            self.out.end_datagram(oldest.value, DropReason::FragmentLimit, now);
        }
    }
}

impl<P: Packet> Output<P> {
    /// Gives up on a datagram that has been removed from its table.
    pub(super) fn end_datagram(&mut self, partial: Partial<P>, reason: DropReason, now: Time) {
        self.partials -= 1;
        self.release(partial.pieces, reason, now);
    }

    fn release(
        &mut self,
        pieces: impl IntoIterator<Item = Piece<P>>,
        reason: DropReason,
        now: Time,
    ) {
        for Piece { arrival, .. } in pieces {
            self.tally[Counter::Held] -= arrival.packets();
            self.count_drop(&arrival, reason);
            if self.reports_drop(&arrival, now) {
                let time = arrival.packet.timestamp().unwrap_or(now);
                let detail =
                    Detail::Drop { reason, packet: PacketSummary::of(&arrival.datagram()) };
                self.events.push(report::of_packet(&arrival, time, detail));
            }
        }
    }
}
