//! Gives proxies their turns, with buffers from the ports.

use ngfwd_wire::{BURST, Port};

use super::{Attachment, Worker};
use crate::member::Host;
use crate::pipeline::VECTOR;

/// In microseconds: no turn begins after this, so that the ports are not kept waiting.
const SLICE: u64 = 100;

/// A tunnel has no device, and takes another's buffers.
pub(super) fn allocate<T: Port>(
    ports: &mut [Attachment<T>],
    device: u16,
    frame: &[u8],
) -> Option<T::Packet> {
    let place = Some(usize::from(device)).filter(|&it| it < ports.len());
    ports.get_mut(place.unwrap_or(0))?.queues.allocate(frame)
}

impl<T: Port> Worker<T> {
    #[inline(never)]
    pub(super) fn serve_proxies(&mut self) {
        let stopwatch = self.member.pipeline.meter.stopwatch;
        let start = stopwatch.now();
        for _ in 0..VECTOR {
            let pipeline = &mut self.member.pipeline;
            // What a full device would drop is better left in its socket.
            if pipeline.is_transmitting || stopwatch.since(start) > stopwatch.microseconds(SLICE) {
                break;
            }
            let Some(bucket) = pipeline.rota.take_due(self.now) else { break };
            let mut buffers = |device, frame: &[u8]| allocate(&mut self.ports, device, frame);
            pipeline.serve_proxy(bucket, self.now, &mut buffers);
            if pipeline.out.sent.len() >= BURST {
                self.transmit();
            }
        }
        self.flush();
    }
}
