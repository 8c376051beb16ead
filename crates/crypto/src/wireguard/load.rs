//! Bounds the time that one worker gives to handshakes.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::time::Duration;

use ngfwd_wire::Time;

const PERIOD: Duration = Duration::from_millis(100);
/// In a period: handshakes before cookies are demanded, in all, and for one proven source.
pub(super) const WITHOUT_COOKIE: u8 = 16;
pub(super) const IN_ALL: u8 = 64;
pub(super) const FROM_ONE_SOURCE: u8 = 2;
/// How long cookies are demanded after the last period in which they were needed.
const CAUTION: Duration = Duration::from_secs(1);

pub struct Load {
    period_ends: Time,
    cautious_until: Time,
    asked: u8,
    granted: u8,
    /// By a secret hash of the address, or of its /64.
    by_source: [u8; 1024],
    hasher: RandomState,
}

impl Default for Load {
    fn default() -> Self {
        Self {
            period_ends: Time::default(),
            cautious_until: Time::default(),
            asked: 0,
            granted: 0,
            by_source: [0; 1024],
            hasher: RandomState::new(),
        }
    }
}

impl Load {
    /// Notes a request. True if its sender must prove its address.
    pub(super) fn demands_cookie(&mut self, now: Time) -> bool {
        if now >= self.period_ends {
            (self.period_ends, self.asked, self.granted) = (now + PERIOD, 0, 0);
            self.by_source.fill(0);
        }
        self.asked = self.asked.saturating_add(1);
        if self.asked > WITHOUT_COOKIE {
            self.cautious_until = now + CAUTION;
        }
        now < self.cautious_until
    }

    /// Only a `proven` address is charged, so that nobody can use up another's share.
    pub(super) fn grant(&mut self, proven: Option<IpAddr>) -> bool {
        let site = proven.map(|address| match address {
            IpAddr::V4(address) => (false, u64::from(address.to_bits())),
            IpAddr::V6(address) => (true, (address.to_bits() >> 64) as u64),
        });
        let slot = site.map(|site| self.hasher.hash_one(site) as usize % self.by_source.len());
        if self.granted == IN_ALL || slot.is_some_and(|it| self.by_source[it] == FROM_ONE_SOURCE) {
            return false;
        }
        self.granted += 1;
        slot.into_iter().for_each(|slot| self.by_source[slot] += 1);
        true
    }
}
