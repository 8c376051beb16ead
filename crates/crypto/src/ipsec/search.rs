//! Finds the high half of a sender's sequence number by trial (RFC 4303, appendix A3).

use std::sync::atomic::Ordering::Relaxed;

use super::Opener;

/// Every packet tries this many of the lowest high halves, and as many of the others in turn.
const TRIES: u32 = 8;
/// The turns end with the sequence numbers of 48 bits.
const HIGH_HALVES: u32 = 1 << 16;
/// A failed trial spoils the packet, so it is made on a copy.
const LONGEST: usize = 2048;

impl Opener {
    /// The sequence number under which `packet` is authentic, for a receiver with extended sequence
    /// numbers that has forgotten where a static SA's sender is. `ah_at` is ignored for ESP.
    ///
    /// It costs as much as opening 16 packets, so ask only while the window `is_empty`.
    #[cold]
    pub fn search(&self, packet: &[u8], ah_at: usize, low: u32) -> Option<u64> {
        let mut copy = [0; LONGEST];
        let copy = copy.get_mut(..packet.len()).filter(|_| self.is_extended())?;
        let turn = self.searches.fetch_add(1, Relaxed) % (HIGH_HALVES / TRIES - 1) + 1;
        let highs = (0..TRIES).chain(turn * TRIES..(turn + 1) * TRIES);
        highs.map(|high| u64::from(high) << 32 | u64::from(low)).find(|&sequence| {
            copy.copy_from_slice(packet);
            match self.is_ah() {
                true => self.verify(copy, ah_at, sequence).is_ok(),
                false => self.open(copy, sequence).is_ok(),
            }
        })
    }
}
