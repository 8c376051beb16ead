//! A worker's part in tunnels: it hears from the control thread, and transmits sealed packets when
//! their turn comes.

use ngfwd_wire::Port;

use super::Worker;
use crate::Counter;

/// Taken in one poll, which bounds the delay that thousands of new SAs add.
const UPDATES_PER_POLL: usize = 32;

impl<T: Port> Worker<T> {
    /// False if there was nothing from the control thread, and nothing for WireGuard's peers.
    #[inline]
    pub(super) fn attend_to_tunnels(&mut self) -> bool {
        let pipeline = &mut self.member.pipeline;
        let Some(vpn) = &mut pipeline.vpn else { return false };
        let any_update = vpn.catch_up(UPDATES_PER_POLL);
        let has_peers_to_tend = vpn.wireguard.has_work(self.now);
        let mut allocate = |frame: &[u8]| self.ports.first_mut()?.queues.allocate(frame);
        if !vpn.messages.is_empty() {
            for message in std::mem::take(&mut vpn.messages) {
                pipeline.send_message(&message, 0, &mut allocate, self.now);
            }
        }
        any_update | (has_peers_to_tend && pipeline.tend_wireguard(allocate, self.now))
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
            // Packets for WireGuard peers that other workers serve.
            self.hand_over();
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
