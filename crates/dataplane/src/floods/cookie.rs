//! SYN cookies (RFC 4987): the firewall answers a SYN with a sequence number from which it can
//! later tell that the client has heard it, and what the client offered.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use arrayvec::ArrayVec;
use ngfwd_wire::{Tuple, tcp};

use crate::table::Second;

/// The window scale that the client is told before the server's is known.
pub(crate) const ANNOUNCED_SCALE: u8 = 7;
/// A cookie is good for the period in which it is made, and the next.
const PERIOD: Second = 32;
const SEGMENT_SIZES: [u16; 8] = [536, 1200, 1300, 1360, 1400, 1440, 1460, 8940];
const NO_SCALE: u8 = 15;

/// The options of a SYN that a cookie can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Offer {
    pub(crate) segment_size: u16,
    pub(crate) scale: Option<u8>,
    pub(crate) sack: bool,
}

impl Offer {
    pub(crate) fn of(syn: &tcp::Header<'_>) -> Self {
        let segment_size = syn.max_segment_size().unwrap_or(0);
        Self { segment_size, scale: syn.window_scale(), sack: syn.permits_sack() }
    }

    pub(crate) fn options(self) -> ArrayVec<u8, 12> {
        let [high, low] = self.segment_size.to_be_bytes();
        let scale = self.scale.map(|scale| [1, 3, 3, scale]);
        let all = [Some([2, 4, high, low]), scale, self.sack.then_some([1, 1, 4, 2])];
        all.into_iter().flatten().flatten().collect()
    }

    /// Rounds the segment size down.
    fn pack(self) -> u8 {
        let size = SEGMENT_SIZES.iter().rposition(|&size| size <= self.segment_size).unwrap_or(0);
        (size as u8) << 5 | self.scale.unwrap_or(NO_SCALE) << 1 | u8::from(self.sack)
    }
}

/// 24 bits of a keyed hash, and the client's offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cookie(pub(crate) u32);

impl Cookie {
    pub(crate) fn offer(self) -> Offer {
        let bits = self.0 as u8;
        Offer {
            segment_size: SEGMENT_SIZES[usize::from(bits >> 5)],
            scale: Some(bits >> 1 & 15).filter(|&scale| scale != NO_SCALE),
            sack: bits & 1 == 1,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Cookies {
    /// SipHash, with a key from the system.
    secret: RandomState,
    /// One more than the last period in which one was made. Outside a flood none can be guessed.
    latest: AtomicU32,
}

impl Cookies {
    /// `first` is the sequence number of the SYN.
    pub(crate) fn make(&self, tuple: &Tuple, first: u32, offer: Offer, now: Second) -> Cookie {
        let period = now / PERIOD;
        if self.latest.load(Relaxed) <= period {
            self.latest.store(period + 1, Relaxed);
        }
        self.sign(tuple, first, offer.pack(), period)
    }

    /// The cookie that a segment acknowledges, and the sequence number of the client's SYN. A
    /// window probe has that number itself, and stands in for an acknowledgement that was lost.
    pub(crate) fn check(
        &self,
        tuple: &Tuple,
        header: &tcp::Header<'_>,
        now: Second,
    ) -> Option<(Cookie, u32)> {
        let (period, cookie) = (now / PERIOD, Cookie(header.acknowledgement().wrapping_sub(1)));
        if self.latest.load(Relaxed) < period.max(1) {
            return None;
        }
        let is_signed = |&first: &u32| {
            let periods = [period, period.wrapping_sub(1)];
            periods.iter().any(|&period| self.sign(tuple, first, cookie.0 as u8, period) == cookie)
        };
        let firsts = [header.sequence().wrapping_sub(1), header.sequence()];
        firsts.into_iter().find(is_signed).map(|first| (cookie, first))
    }

    fn sign(&self, tuple: &Tuple, first: u32, offer: u8, period: u32) -> Cookie {
        let hash = self.secret.hash_one((tuple.addresses, tuple.ports, first, offer, period));
        Cookie((hash as u32) << 8 | u32::from(offer))
    }
}
