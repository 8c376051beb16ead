//! Has a crypto device seal and open packets, and goes on with those that it returns.

use ngfwd_crypto::Completion;
use ngfwd_wire::{DropReason, Packet, Time};

use super::seal::Checked;
use super::{Origin, Output, Pipeline};
use crate::vpn::{Exit, Offload, Run, Vpn, finish_udp};

impl<P: Packet> Pipeline<P> {
    /// Admits what a device has opened, too. True if it has, or had, anything in hand.
    #[inline]
    pub(crate) fn tend_offload(&mut self, now: Time) -> bool {
        let offload = self.vpn.as_ref().and_then(|vpn| vpn.offload.as_ref());
        offload.is_some_and(|it| it.has_jobs() || !it.opened.is_empty()) && {
            self.collect_offloaded(now);
            if let Some(Vpn { offload: Some(offload), steered, .. }) = self.vpn.as_deref_mut() {
                steered.append(&mut offload.opened);
            }
            self.admit_opened(now);
            self.follow_up();
            true
        }
    }

    /// Sends on what a device has sealed.
    #[inline(never)]
    pub(super) fn collect_offloaded(&mut self, clock: Time) {
        let Self { vpn: Some(vpn), out, .. } = self else { return };
        let Vpn { offload: Some(offload), turns, .. } = &mut **vpn else { return };
        offload.collect(|Run { sa, numbers, tunnel, outer, departure }, packets| {
            let (before, origin) =
                (out.sent.len(), Origin { port: tunnel, is_guess: false, clock });
            for (mut packet, completion) in packets {
                if completion == Completion::Done {
                    finish_udp(&mut packet.frame_mut()[departure.link.len()..], &outer);
                    out.depart(packet, &departure, origin);
                } else {
                    out.count_raw_drop(&packet, tunnel, clock, DropReason::CryptoFailed);
                }
            }
            if let Some(turns) = turns {
                turns.queue(sa, numbers, out.sent.drain(before..), clock);
            }
        });
    }
}

impl<P: Packet> Output<P> {
    #[inline(never)]
    pub(super) fn offload_run(
        &mut self,
        exit: &mut Exit,
        offload: &mut Offload<P>,
        packets: impl Iterator<Item = P>,
        origin: Origin,
        epoch: u32,
    ) {
        if !offload.has_room() {
            return packets.for_each(|it| self.refuse_frame(it, origin, DropReason::HandoffFull));
        }
        let mut checked = Checked::new();
        let Some((numbers, departure)) = self.number(exit, packets, &mut checked, origin, epoch)
        else {
            return;
        };
        let (sa, tunnel, outer) = (exit.sending.clone(), origin.port, exit.outer);
        let run = Run { sa, numbers, tunnel, outer, departure };
        let mut refuse =
            |packet: P, reason| self.count_raw_drop(&packet, tunnel, origin.clock, reason);
        if let Some(session) = exit.session() {
            return offload.seal((exit, session), run, checked.into_iter(), refuse);
        }
        let mut sealed = Checked::new();
        for (sequence, (mut packet, cargo)) in run.numbers.clone().zip(checked) {
            match exit.seal(&mut packet, cargo, sequence, &run.departure) {
                Ok(()) => sealed.push((packet, cargo)),
                Err(reason) => refuse(packet, reason),
            }
        }
        offload.pass(run, sealed.into_iter().map(|(packet, _)| packet));
    }
}
