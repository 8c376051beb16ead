use super::reassembly::MAX_UNACKNOWLEDGED;

/// Where an orderly stream will stand once the segments that are on their way have reached it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Forecast {
    /// The sequence number of the byte at `end`.
    pub(super) next_seq: u32,
    pub(super) end: u64,
    /// Never more than the stream's own figure will be.
    pub(super) acknowledged: u64,
    pub(super) limit: u64,
}

impl Forecast {
    /// Takes a segment, and gives its offset, if the stream is certain to accept all of it in
    /// order and to go on after it.
    pub(crate) fn accept(&mut self, seq: u32, len: usize) -> Option<u64> {
        let (start, end) = (self.end, self.end + len as u64);
        let fits =
            end < self.limit && start.saturating_sub(self.acknowledged) <= MAX_UNACKNOWLEDGED;
        (len == 0 || seq == self.next_seq && fits).then(|| {
            (self.next_seq, self.end) = (self.next_seq.wrapping_add(len as u32), end);
            start
        })
    }

    pub(crate) fn acknowledge(&mut self, ack: u32) {
        let ahead = ack.wrapping_sub(self.next_seq) as i32;
        self.acknowledged =
            self.acknowledged.max(self.end.saturating_add_signed(ahead.min(0).into()));
    }
}
