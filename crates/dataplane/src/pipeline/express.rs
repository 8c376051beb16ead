//! The express lane: [plain](Plain) packets of established flows that are not, or no longer,
//! inspected. It decides nothing. Whatever is out of the ordinary it leaves untouched for the
//! general path, which would have treated the rest just as it does.

use ngfwd_inspect::Inspector;
use ngfwd_lb::Buckets;
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::{
    BURST, Burst, Direction, FlowKey, Packet, Plain, RxChecksum, Scope, Time, Unusual, ether_type,
    rss, tcp, tunnel,
};

use super::egress::relink;
use super::{Bucket, Origin, Pipeline, push};
use crate::flow::{Flow, Treatment};
use crate::meter::Meter;
use crate::snapshot::PortPlan;
use crate::table::{self, Hint, KeyHasher};
use crate::{Counter, Snapshot, vpn};

/// How many packets ahead a flow starts to load. A processor drops the prefetches that it has no
/// room for, so a whole burst's at once would be in vain.
const LEAD: usize = 6;
/// In place of a device, for a packet that takes the general path.
const MISSED: u16 = u16::MAX;

#[derive(Clone, Copy, Default)]
struct Probe {
    plain: Plain,
    scope: Scope,
    hint: Hint,
    /// The packet's place in its burst, and its flow's bucket.
    place: u8,
    bucket: u16,
    port: u16,
}

/// Why a packet takes the general path.
#[derive(Clone, Copy)]
enum Miss {
    /// So will its flow's next packet, at least until this one has been judged.
    Flow,
    Packet,
}

/// One burst's view of a pipeline.
struct Express<'a, P> {
    snapshot: &'a Snapshot,
    buckets: &'a mut Buckets<Bucket<P>>,
    inspector: &'a mut Inspector,
    meter: &'a mut Meter,
    origin: Origin,
    ingress: PortPlan,
    epoch: u32,
    detoured: u64,
    trusted_bytes: u64,
}

impl<P: Packet> Pipeline<P> {
    /// Sends what it can of a burst from one port, and admits the rest. `clock` is given each
    /// packet's place, and stands in for the origin's. What is encrypted waits to be
    /// [opened](Self::open_sealed).
    #[inline(always)]
    pub(crate) fn admit_burst(
        &mut self,
        burst: &mut Burst<P>,
        origin: Origin,
        clock: impl Fn(usize) -> Time,
    ) {
        self.out.tally[Counter::Received] += burst.len() as u64;
        self.out.tally[Counter::ReceivedBytes] +=
            burst.iter().map(|packet| packet.frame().len() as u64).sum::<u64>();
        if self.vpn.as_ref().is_some_and(|vpn| !vpn.entrances.is_empty())
            && self.out.snapshot.network.interface(origin.port).is_some()
        {
            self.claim_sealed(burst, origin);
            if burst.is_empty() {
                return;
            }
        }
        self.admit_frames::<false>(burst, origin, clock);
    }

    /// Frames that have been `OPENED` each name their own tunnel, and the origin is any of those.
    #[inline(always)]
    pub(super) fn admit_frames<const OPENED: bool>(
        &mut self,
        burst: &mut Burst<P>,
        origin: Origin,
        clock: impl Fn(usize) -> Time,
    ) {
        let (mut devices, mut detoured) = ([MISSED; BURST], 0);
        let Self { buckets, inspector, meter, hasher, out, .. } = self;
        // A capture sees only the general path.
        if out
            .tap
            .as_ref()
            .is_some_and(|tap| burst.iter().any(|it| tap.wants_forwarded(it.frame())))
        {
            detoured = u64::MAX;
        } else if let Some(&ingress) =
            out.snapshot.ports.get(usize::from(origin.port)).filter(|_| out.has_uninspected)
        {
            let (snapshot, epoch) = (&*out.snapshot, out.snapshot.epoch());
            let mut lane = Express {
                snapshot,
                buckets,
                inspector,
                meter,
                origin,
                ingress,
                epoch,
                detoured: self.detoured,
                trusted_bytes: 0,
            };
            let mut probes = [Probe::default(); BURST];
            let (count, is_cut_short) = lane.probe::<OPENED>(burst, hasher, &mut probes);
            match ingress.peer {
                Some(_) => lane.run::<false>(burst, &mut probes[..count], &clock, &mut devices),
                None => lane.run::<true>(burst, &mut probes[..count], &clock, &mut devices),
            }
            detoured = if is_cut_short { u64::MAX } else { lane.detoured };
            out.tally[Counter::TrustedBytes] += lane.trusted_bytes;
            meter
                .add(devices.iter().map(|&device| u16::from(device != MISSED)).sum::<u16>().into());
        }
        for ((at, &device), packet) in devices.iter().enumerate().zip(burst.drain(..)) {
            match device {
                MISSED => {
                    let port = if OPENED { vpn::port_of(packet.frame()) } else { origin.port };
                    self.admit(packet, Origin { port, clock: clock(at), ..origin })
                }
                _ => push(&mut self.out.sent, (device, packet)),
            }
        }
        if !self.staged.is_empty() {
            self.detoured |= detoured;
        }
    }
}

impl Probe {
    #[inline(always)]
    fn key(&self) -> FlowKey {
        FlowKey::plain(self.plain.quad, self.scope)
    }

    #[inline(always)]
    fn bit(&self) -> u64 {
        1 << (self.hint.hash >> 26)
    }
}

impl<P: Packet> Express<'_, P> {
    /// Returns how many packets may have their flows here, and whether it stopped at one that
    /// must not be overtaken.
    #[inline(never)]
    fn probe<const OPENED: bool>(
        &mut self,
        burst: &[P],
        hasher: &KeyHasher,
        probes: &mut [Probe; BURST],
    ) -> (usize, bool) {
        let mut count = 0;
        for (place, packet) in (0..).zip(burst) {
            let plain = match Plain::parse(packet.frame()) {
                Ok(plain) => plain,
                Err(Unusual::Foreign) => continue,
                Err(Unusual::Akin) => return (count, true),
            };
            let (mut port, mut vlan) = (self.origin.port, plain.vlan);
            if OPENED {
                port = vpn::port_of(packet.frame());
            } else if vlan != 0 && self.ingress.peer.is_none() {
                let Some(tagged) = self.snapshot.network.tagged(port, vlan) else { continue };
                (port, vlan) = (tagged, 0);
            }
            let (bucket, scope) = (
                self.snapshot.buckets.bucket(rss::hash_plain(plain.quad)),
                Scope::new(plain.protocol, self.ingress.wire, vlan),
            );
            let hint = hasher.hash(FlowKey::plain(plain.quad, scope)).hint;
            if let Ok(own) = self.buckets.get(bucket) {
                own.flows.prefetch_index(hint);
                probes[count % BURST] =
                    Probe { plain, scope, hint, place, bucket: bucket as u16, port };
                count += 1;
            }
        }
        (count, false)
    }

    #[inline(never)]
    fn run<const ROUTED: bool>(
        &mut self,
        burst: &mut [P],
        probes: &mut [Probe],
        clock: &impl Fn(usize) -> Time,
        devices: &mut [u16; BURST],
    ) {
        probes.iter_mut().take(LEAD).for_each(|probe| self.fetch(probe));
        for at in 0..probes.len() {
            if let Some(ahead) = probes.get_mut(at + LEAD) {
                self.fetch(ahead);
            }
            let probe = &mut probes[at];
            let place = usize::from(probe.place) % BURST;
            if let Some(packet) = burst
                .get_mut(place)
                .filter(|_| self.detoured == 0 || self.detoured & probe.bit() == 0)
            {
                match self.forward::<ROUTED>(packet, probe, clock(place)) {
                    Ok(device) => {
                        devices[place] = device;
                        self.meter.count(probe.bucket.into());
                    }
                    Err(Miss::Packet) => self.detoured |= probe.bit(),
                    Err(Miss::Flow) => {}
                }
            }
        }
    }

    #[inline(always)]
    fn fetch(&mut self, probe: &mut Probe) {
        let Ok(bucket) = self.buckets.get(probe.bucket.into()) else { return };
        if !bucket.flows.prefetch_entry(&mut probe.hint, Flow::PLAIN_BYTES)
            && self.snapshot.nat.is_on()
        {
            self.snapshot.nat.prefetch_redirect(&probe.key());
        }
    }

    /// For a packet whose bucket does not know it.
    #[inline(never)]
    fn follow_redirect(&mut self, probe: &mut Probe) {
        if self.snapshot.nat.is_on()
            && let Some(home) = self.snapshot.nat.redirect(&probe.key())
            && let Ok(bucket) = self.buckets.get(home)
        {
            probe.bucket = home as u16;
            bucket.flows.prefetch_entry(&mut probe.hint, Flow::PLAIN_BYTES);
        }
    }

    /// Returns the device to send the packet by. On a miss nothing has been changed.
    #[inline(always)]
    fn forward<const ROUTED: bool>(
        &mut self,
        packet: &mut P,
        probe: &mut Probe,
        clock: Time,
    ) -> Result<u16, Miss> {
        if ROUTED && !probe.hint.is_found() {
            self.follow_redirect(probe);
        }
        let (snapshot, plain) = (self.snapshot, &probe.plain);
        let flows = &mut self.buckets.get(probe.bucket.into()).map_err(|_| Miss::Flow)?.flows;
        let (at, entry) = flows.likely(probe.hint).ok_or(Miss::Flow)?;
        let (flow, frame, second) = (&entry.value, packet.frame(), table::second(clock));
        let skip = match flow.treatment {
            _ if flow.stage.is_attentive() => return Err(Miss::Flow),
            Treatment::Trust => None,
            Treatment::Bypass(why) if !tunnel::is_likely(&plain.quad.tuple(plain.protocol)) => {
                Some(why)
            }
            _ => return Err(Miss::Flow),
        };
        let (near, far) = (entry.near_quad(), flow.far);
        let (direction, to) = match plain.quad {
            quad if quad == near => (Direction::ToServer, far),
            quad if quad == far.reverse() => (Direction::ToClient, near.reverse()),
            _ => return Err(Miss::Packet),
        };
        let is_ordinary = entry.key.is_in(probe.scope)
            && flow.epoch == self.epoch
            && !entry.is_expired(second)
            && (flow.ingress[direction.index()] == probe.port || self.origin.is_guess)
            && flow.is_end_to_end()
            && (packet.rx_checksum() == RxChecksum::Good
                || !snapshot.verify_checksums
                || Plain::checksums_are_valid(frame));
        if !is_ordinary {
            return Err(Miss::Packet);
        }
        let hop = if ROUTED {
            let egress = snapshot.port(flow.ingress[direction.reverse().index()]);
            let next =
                snapshot.neighbours.mac(flow.adjacency[direction.index()]).ok_or(Miss::Packet)?;
            if frame.first_chunk() != Some(&self.ingress.mac.0)
                || plain.ttl(frame) <= 1
                || plain.length > egress.mtu
            {
                return Err(Miss::Packet);
            }
            Some((egress, next))
        } else {
            None
        };

        let (flow, payload) = (&mut entry.value, plain.payload_length.into());
        let (timeout, evictable) = if plain.protocol == TCP {
            let fixed = plain.tcp(frame).ok_or(Miss::Packet)?;
            let header = tcp::Header::new(&fixed).ok_or(Miss::Packet)?;
            flow.advance_tcp(direction, &header, payload, snapshot).ok_or(Miss::Packet)?
        } else {
            flow.advance_udp(direction, snapshot)
        };
        flow.count(direction, 1, frame.len() as u64, packet.timestamp().unwrap_or(clock));
        let deadline = table::deadline(second, timeout);
        if !entry.extend(deadline, evictable) {
            flows.reschedule(at, deadline, evictable);
        }
        match skip {
            Some(why) => self.inspector.count_skipped(why, payload),
            None => self.trusted_bytes += payload as u64,
        }
        let Some((egress, next)) = hop else { return Ok(self.ingress.peer.unwrap_or(MISSED)) };
        plain.route(packet.frame_mut(), to);
        relink(packet, plain.link_length.into(), egress, next, ether_type::IPV4);
        Ok(egress.device)
    }
}
