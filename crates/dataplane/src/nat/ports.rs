//! Finds a free port on an address that many sources share.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;

use ngfwd_wire::rss::BucketCount;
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

/// The steering hash is linear, so a port's low bits move a tuple's bucket by a fixed XOR. With one
/// bit more than a bucket's number has, these are the two values that make each move.
#[derive(Debug)]
pub(super) struct Aim {
    buckets: BucketCount,
    by_change: Box<[[u16; 2]]>,
}

impl Aim {
    pub(super) fn new(buckets: BucketCount) -> Self {
        let udp = Tuple { protocol: protocol::UDP, ..Tuple::default() };
        let mut by_change = vec![[0; 2]; buckets.get()];
        for low in 0..2 * buckets.get() as u16 {
            let pair = &mut by_change[buckets.bucket(rss::hash(&with_port(udp, low)))];
            *pair = [pair[1], low];
        }
        Self { buckets, by_change: by_change.into() }
    }

    /// Gives `port` other low bits, with which `far` hashes to `home`.
    fn steer(&self, far: Tuple, port: u16, home: usize) -> u16 {
        let high = port & !(2 * self.buckets.get() as u16 - 1);
        let change = self.buckets.bucket(rss::hash(&with_port(far, high))) ^ home;
        high | self.by_change[change][usize::from(port % 2)]
    }
}

#[derive(Debug)]
pub(super) struct PortSet(pub(super) RangeInclusive<u16>);

impl PortSet {
    /// The first tuple that differs from `far` only in its source port, or its ICMP identifier,
    /// and can be claimed.
    pub(super) fn choose(
        &self,
        far: Tuple,
        real: &Tuple,
        aim: &Aim,
        applicant: &Applicant<'_>,
        claim: impl Fn(&Tuple) -> bool,
    ) -> Result<Tuple, DropReason> {
        if !far.has_ports() && !icmp::is_request(&far) {
            return Some(far).filter(claim).ok_or(DropReason::NatExhausted);
        }
        let start = scramble((applicant.salt, far_key(real)));
        let near = self.any(start, if far.has_ports() { NEAR_TRIES } else { 0 });
        let attempt = |port| Some(with_port(far, port)).filter(&claim);
        near.map(|port| aim.steer(far, port, applicant.bucket))
            .filter(|port| self.0.contains(port))
            .find_map(attempt)
            .or_else(|| self.any(start, TRIES).find_map(attempt))
            .ok_or(DropReason::NatExhausted)
    }

    fn any(&self, start: usize, tries: usize) -> impl Iterator<Item = u16> + Clone {
        let (first, count) = (*self.0.start(), self.0.len());
        (0..tries.min(count)).map(move |step| first + ((start + step * STRIDE) % count) as u16)
    }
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
    pub(super) fn after(earlier: Option<&Self>, flows: usize) -> Self {
        Self(Cells::after(earlier.map(|it| &it.0), flows))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steering_reaches_every_port_that_hashes_home_and_no_other() {
        let far = Tuple { addresses: [77, 1 << 30], ports: [0, 443], protocol: 6, ipv6: false };
        for workers in [1, 16, 32, 64, 128] {
            let buckets = BucketCount::new(workers, None);
            let (aim, bucket) = (Aim::new(buckets), |it| buckets.bucket(rss::hash(&it)));
            for home in [0, 90, buckets.get() - 1] {
                let steered = (0..=u16::MAX).map(|port| aim.steer(far, port, home));
                let fitting = (0..=u16::MAX).filter(|&port| bucket(with_port(far, port)) == home);
                assert!(std::collections::BTreeSet::from_iter(steered).into_iter().eq(fitting));
            }
        }
    }
}
