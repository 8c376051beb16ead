//! Finds a free port on an address that many sources share.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;

use ngfwd_wire::{DropReason, Tuple, icmp, protocol, rss};

use super::{Applicant, far_key};
use crate::cells::Cells;

/// Ports tried whose replies come straight to the flow's bucket, and then any others.
const NEAR_TRIES: usize = 8;
const TRIES: usize = 256;
/// Ports on which an endpoint's mapping may lie.
const MAPPING_TRIES: usize = 32;
/// A prime above any count of ports, so that steps of it visit each of them once.
const STRIDE: usize = 104_729;

#[derive(Debug)]
pub(super) struct PortSet {
    range: RangeInclusive<u16>,
    /// The steering hash is linear, so each port moves a tuple's bucket by a fixed XOR.
    by_bucket_change: Box<[Vec<u16>]>,
}

impl PortSet {
    pub(super) fn new(range: RangeInclusive<u16>) -> Self {
        let mut by_bucket_change = vec![Vec::new(); rss::BUCKETS].into_boxed_slice();
        for port in range.clone() {
            let alone = Tuple { ports: [port, 0], protocol: protocol::UDP, ..Tuple::default() };
            by_bucket_change[rss::bucket(rss::hash(&alone))].push(port);
        }
        Self { range, by_bucket_change }
    }

    /// The first tuple that differs from `far` only in its source port, or its ICMP identifier,
    /// and can be claimed.
    pub(super) fn choose(
        &self,
        far: Tuple,
        real: &Tuple,
        applicant: &Applicant<'_>,
        claim: impl Fn(&Tuple) -> bool,
    ) -> Result<Tuple, DropReason> {
        if !far.has_ports() && !icmp::is_request(&far) {
            return Some(far).filter(claim).ok_or(DropReason::NatExhausted);
        }
        let start = scramble((applicant.salt, far_key(real)));
        let change = rss::bucket(rss::hash(&with_port(far, 0))) ^ applicant.bucket;
        let near = if far.has_ports() { &self.by_bucket_change[change][..] } else { &[] };
        let attempt = |port| Some(with_port(far, port)).filter(&claim);
        walk(start, near.len(), NEAR_TRIES)
            .find_map(|at| attempt(near[at]))
            .or_else(|| self.any(start, TRIES).find_map(attempt))
            .ok_or(DropReason::NatExhausted)
    }

    fn any(&self, start: usize, tries: usize) -> impl Iterator<Item = u16> + Clone {
        walk(start, self.range.len(), tries).map(|at| self.range.start() + at as u16)
    }
}

fn walk(start: usize, count: usize, tries: usize) -> impl Iterator<Item = usize> + Clone {
    (0..tries.min(count)).map(move |step| (start + step * STRIDE) % count)
}

/// SipHash, since peers see the ports that come of it. Its cost goes by the bytes hashed.
fn scramble(value: impl Hash) -> usize {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() as u32 as usize
}

fn with_port(tuple: Tuple, port: u16) -> Tuple {
    Tuple { ports: [port, tuple.ports[1]], ..tuple }
}

/// Endpoint-independent mappings. By outside address and port, the high half is a tag of the
/// inside endpoint, and the low half counts its flows. Two endpoints with one tag would share a
/// port, and their flows still be told apart.
#[derive(Debug)]
pub(super) struct Mappings(Cells);

impl Mappings {
    pub(super) fn new(flows: usize) -> Self {
        Self(Cells::new(flows))
    }

    fn key(&self, far: &Tuple) -> crate::cells::Key {
        self.0.key((far.addresses[0], far.ports[0], far.protocol))
    }

    /// Joins the endpoint's mapping, or makes one. It must be [left](Self::leave).
    pub(super) fn enter(
        &self,
        far: Tuple,
        real: &Tuple,
        ports: &PortSet,
        salt: u64,
        claim: impl Fn(&Tuple) -> bool,
    ) -> Result<Tuple, DropReason> {
        let endpoint = (salt, real.addresses[0], real.ports[0]);
        let tag = scramble((endpoint, "tag")) as u32 & 0xffff_0000;
        let is_own = |value: u32| value != 0 && value & 0xffff_0000 == tag;
        let join = |old| match old {
            0 => Some(tag | 1),
            _ => (is_own(old) && old as u16 != u16::MAX).then_some(old + 1),
        };
        let places = ports.any(scramble(endpoint), MAPPING_TRIES).map(|port| with_port(far, port));
        let own = places.clone().find(|far| is_own(self.0.get(self.key(far))));
        for far in own.into_iter().chain(places) {
            if self.0.update(self.key(&far), join).is_ok() {
                if claim(&far) {
                    return Ok(far);
                }
                self.leave(&far);
            }
        }
        Err(DropReason::NatExhausted)
    }

    pub(super) fn leave(&self, far: &Tuple) {
        _ = self.0.update(self.key(far), |old| Some(if old as u16 <= 1 { 0 } else { old - 1 }));
    }
}
