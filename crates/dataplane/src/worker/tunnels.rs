//! A worker's part in tunnels: it hears from the control thread, and transmits sealed packets when
//! their turn comes.

use ngfwd_wire::Port;

use super::Worker;
use crate::Counter;

/// Taken in one poll, which bounds the delay that thousands of new SAs add.
const UPDATES_PER_POLL: usize = 32;

impl<T: Port> Worker<T> {
    /// False if the control thread had nothing for it.
    #[inline]
    pub(super) fn attend_to_tunnels(&mut self) -> bool {
        let pipeline = &mut self.member.pipeline;
        let Some(vpn) = &mut pipeline.vpn else { return false };
        let any_update = vpn.catch_up(UPDATES_PER_POLL);
        if !vpn.messages.is_empty() {
            for message in std::mem::take(&mut vpn.messages) {
                let allocate = |frame: &[u8]| self.ports.first_mut()?.queues.allocate(frame);
                pipeline.send_message(&message, allocate, self.now);
            }
        }
        any_update
    }

    /// Whether any packet is yet to be sealed, or waits for its turn.
    #[inline]
    pub(super) fn has_sealing(&self) -> bool {
        let pipeline = &self.member.pipeline;
        let turns = pipeline.vpn.as_ref().and_then(|vpn| vpn.turns.as_ref());
        !pipeline.out.for_tunnels.is_empty() || turns.is_some_and(|turns| !turns.is_empty())
    }

    #[inline(never)]
    pub(super) fn transmit_sealed(&mut self) {
        // Others may be waiting for the runs that are left from before.
        let is_clear = self.take_turns();
        if !self.member.pipeline.out.for_tunnels.is_empty() {
            self.member.pipeline.seal(self.now);
            let turns = self.member.pipeline.vpn.as_ref().and_then(|vpn| vpn.turns.as_ref());
            turns.filter(|_| is_clear).inspect(|turns| turns.linger());
            self.take_turns();
            self.transmit_plain();
        }
    }

    /// True if no run is left waiting.
    fn take_turns(&mut self) -> bool {
        loop {
            let pipeline = &mut self.member.pipeline;
            let Some(turns) = pipeline.vpn.as_mut().and_then(|vpn| vpn.turns.as_mut()) else {
                return true;
            };
            turns.pass_on();
            let Some(early) = turns.release(&mut pipeline.out.sent, self.now) else {
                return turns.is_empty();
            };
            pipeline.out.tally[Counter::SentOutOfTurn] += early as u64;
            self.transmit_plain();
        }
    }
}
