//! The express lane: [plain](Plain) packets of established flows that are not, or no longer,
//! inspected. It decides nothing. Whatever is out of the ordinary it leaves untouched for the
//! general path, which would have treated the rest just as it does.

use arrayvec::ArrayVec;
use ngfwd_inspect::Inspector;
use ngfwd_lb::Buckets;
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::{
    BURST, Burst, Direction, FlowKey, Packet, Plain, Quad, RxChecksum, Unusual, ether_type, rss,
    tunnel,
};

use super::egress::relink;
use super::{Bucket, Origin, Pipeline, push};
use crate::flow::{Flow, Treatment};
use crate::table::{self, Hint, KeyHasher};
use crate::{Counter, Snapshot};

/// How many packets ahead a flow starts to load. A processor drops the prefetches that it has no
/// room for, so a whole burst's at once would be in vain.
const LEAD: usize = 6;

#[derive(Clone, Copy, Default)]
struct Probe {
    plain: Plain,
    hint: Hint,
    bucket: u16,
    port: u16,
    wire: u16,
}

/// Why a packet takes the general path.
#[derive(Clone, Copy)]
enum Miss {
    /// So will its flow's next packet, at least until this one has been judged.
    Flow,
    Packet,
}

struct Lane<'a, P> {
    snapshot: &'a Snapshot,
    buckets: &'a mut Buckets<Bucket<P>>,
    inspector: &'a mut Inspector,
    hasher: &'a KeyHasher,
    epoch: u32,
    trusted_bytes: u64,
}

impl<P: Packet> Pipeline<P> {
    /// Sends what it can of a burst, and admits the rest. `origin` is given each one's place.
    #[inline(always)]
    pub(crate) fn admit_burst(&mut self, burst: &mut Burst<P>, origin: impl Fn(usize) -> Origin) {
        let mut rest = ArrayVec::<(usize, P), BURST>::new();
        let mut detours = 0;
        if self.out.has_uninspected {
            detours = self.express(burst, &origin, &mut rest);
        } else {
            rest.extend(burst.drain(..).enumerate());
        }
        for (at, packet) in rest.drain(..) {
            self.admit(packet, origin(at));
        }
        if !self.staged.is_empty() {
            self.detoured |= detours;
        }
    }

    /// Returns the flows that are to be [detoured](Pipeline::detoured) behind the `rest`.
    #[inline(never)]
    fn express(
        &mut self,
        burst: &mut Burst<P>,
        origin: &impl Fn(usize) -> Origin,
        rest: &mut ArrayVec<(usize, P), BURST>,
    ) -> u64 {
        let Self { buckets, inspector, hasher, out, .. } = self;
        let (snapshot, epoch) = (&*out.snapshot, out.snapshot.epoch());
        let mut lane = Lane { snapshot, buckets, inspector, hasher, epoch, trusted_bytes: 0 };
        let mut probes = [Err(Unusual::Foreign); BURST + LEAD];
        for (at, (packet, probe)) in burst.iter().zip(&mut probes).enumerate() {
            *probe = lane.probe(packet.frame(), origin(at).port);
        }
        probes[..LEAD].iter_mut().flatten().for_each(|probe| lane.fetch(probe));
        let (sent_before, mut bytes, mut detours) = (out.sent.len(), 0, 0);
        for (at, mut packet) in (0..BURST).zip(burst.drain(..)) {
            if let Ok(probe) = &mut probes[at + LEAD] {
                lane.fetch(probe);
            }
            let length = packet.frame().len() as u64;
            detours |= match &mut probes[at] {
                Ok(probe) => {
                    let bit = 1 << (probe.hint.hash >> 26);
                    let outcome = match (self.detoured | detours) & bit {
                        0 => lane.forward(&mut packet, probe, origin(at)),
                        _ => Err(Miss::Flow),
                    };
                    match outcome {
                        Ok(device) => {
                            bytes += length;
                            push(&mut out.sent, (device, packet));
                            continue;
                        }
                        Err(Miss::Flow) => self.detoured & bit,
                        Err(Miss::Packet) => bit,
                    }
                }
                Err(Unusual::Akin) => u64::MAX,
                Err(Unusual::Foreign) => 0,
            };
            rest.push((at, packet));
        }
        out.tally[Counter::TrustedBytes] += lane.trusted_bytes;
        out.tally[Counter::Received] += (out.sent.len() - sent_before) as u64;
        out.tally[Counter::ReceivedBytes] += bytes;
        detours
    }
}

impl Probe {
    #[inline(always)]
    fn key(&self) -> FlowKey {
        let Plain { quad, protocol, vlan, .. } = self.plain;
        FlowKey::new(&quad.tuple(protocol), self.wire, [vlan, 0, 0]).0
    }
}

impl<P: Packet> Lane<'_, P> {
    #[inline(always)]
    fn probe(&mut self, frame: &[u8], port: u16) -> Result<Probe, Unusual> {
        let plain = Plain::parse(frame)?;
        let plan = self.snapshot.ports.get(usize::from(port)).ok_or(Unusual::Foreign)?;
        let bucket = rss::bucket(rss::hash(&plain.quad.tuple(plain.protocol)));
        let mut probe =
            Probe { plain, hint: Hint::default(), bucket: bucket as u16, port, wire: plan.wire };
        if plan.peer.is_none() && plain.vlan != 0 {
            probe.port = self.snapshot.network.tagged(port, plain.vlan).ok_or(Unusual::Foreign)?;
            probe.plain.vlan = 0;
        }
        probe.hint = self.hasher.hash(probe.key()).hint;
        self.buckets.get(bucket).map_err(|_| Unusual::Foreign)?.flows.prefetch_index(probe.hint);
        Ok(probe)
    }

    #[inline(always)]
    fn fetch(&mut self, probe: &mut Probe) {
        let Ok(bucket) = self.buckets.get(probe.bucket.into()) else { return };
        let is_found = match probe.plain.protocol {
            TCP => bucket.flows.prefetch_entry(&mut probe.hint, Flow::TCP_BYTES),
            _ => bucket.flows.prefetch_entry(&mut probe.hint, Flow::UDP_BYTES),
        };
        if !is_found && self.snapshot.nat.is_on() {
            self.snapshot.nat.prefetch_redirect(&probe.key());
        }
    }

    /// For a packet whose bucket does not know it.
    #[inline(never)]
    fn follow_redirect(&mut self, probe: &mut Probe) {
        if let Some(home) = self.snapshot.nat.redirect(&probe.key())
            && let Ok(bucket) = self.buckets.get(home)
        {
            probe.bucket = home as u16;
            bucket.flows.prefetch_entry(&mut probe.hint, Flow::TCP_BYTES);
        }
    }

    /// Returns the device to send the packet by. On a miss nothing has been changed.
    #[inline(always)]
    fn forward(&mut self, packet: &mut P, probe: &mut Probe, origin: Origin) -> Result<u16, Miss> {
        if !probe.hint.is_found() && self.snapshot.nat.is_on() {
            self.follow_redirect(probe);
        }
        let (snapshot, plain) = (self.snapshot, &probe.plain);
        let flows = &mut self.buckets.get(probe.bucket.into()).map_err(|_| Miss::Flow)?.flows;
        let (at, entry) = flows.likely(probe.hint).ok_or(Miss::Flow)?;
        if matches!(entry.value.treatment, Treatment::Inspect | Treatment::Block) {
            return Err(Miss::Flow);
        }
        let (near, far) = (Quad::of(&entry.near()), entry.value.far);
        let (direction, to) = match plain.quad {
            quad if quad == near => (Direction::ToServer, far),
            quad if quad == far.reverse() => (Direction::ToClient, near.reverse()),
            _ => return Err(Miss::Packet),
        };
        let (second, flow, frame) = (table::second(origin.clock), &entry.value, packet.frame());
        let is_ordinary = entry.key.is_akin(&probe.key())
            && flow.epoch == self.epoch
            && !entry.is_expired(second)
            && (flow.ingress[direction.index()] == probe.port || origin.is_guess)
            && flow.splice().is_none()
            && (flow.treatment == Treatment::Trust
                || !tunnel::is_likely(&plain.quad.tuple(plain.protocol)))
            && (packet.rx_checksum() == RxChecksum::Good
                || !snapshot.verify_checksums
                || plain.checksums_are_valid(frame));
        if !is_ordinary {
            return Err(Miss::Packet);
        }
        let (ingress, mut next) = (snapshot.port(probe.port), None);
        let egress = ingress.peer.unwrap_or(flow.ingress[direction.reverse().index()]);
        if ingress.peer.is_none() {
            next = snapshot.neighbours.mac(flow.adjacency[direction.index()]);
            let can_leave = plain.ttl > 1 && plain.length <= snapshot.port(egress).mtu;
            if next.is_none() || !can_leave || frame.first_chunk() != Some(&ingress.mac.0) {
                return Err(Miss::Packet);
            }
        }

        let (flow, payload) = (&mut entry.value, plain.payload_len());
        let lease = match plain.protocol {
            TCP => plain
                .tcp(frame)
                .and_then(|header| flow.advance_tcp(direction, &header, payload, snapshot)),
            _ => Some(flow.advance_udp(direction, snapshot)),
        };
        let (timeout, evictable) = lease.ok_or(Miss::Packet)?;
        flow.count(direction, 1, frame.len() as u64, packet.timestamp().unwrap_or(origin.clock));
        match flow.treatment {
            Treatment::Bypass(why) => self.inspector.count_skipped(why, payload),
            _ => self.trusted_bytes += payload as u64,
        }
        let deadline = table::deadline(second, timeout);
        if !entry.extend(deadline, evictable) {
            flows.reschedule(at, deadline, evictable);
        }
        if let Some(next) = next {
            plain.route(packet.frame_mut(), to);
            relink(packet, plain.link_length.into(), (snapshot, egress), next, ether_type::IPV4);
        }
        Ok(snapshot.port(egress).device)
    }
}
