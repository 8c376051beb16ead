//! Opens a connection in a client's name, in which a server may prove the name that the client gave.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ngfwd_tcp::{Outgoing, Pool, Socket, Terms};
use ngfwd_tls::{Failure, Probe};
use ngfwd_wire::tcp::{ACK, Header, RST, SYN};
use ngfwd_wire::{DropReason, Time};

use super::Seat;

const PROBE_TIME: Duration = Duration::from_secs(10);
const FIRST_REPEAT: Duration = Duration::from_millis(500);

/// Shared by a probe and the flow that waits for it.
pub(crate) type Proof = Arc<OnceLock<Result<(), Failure>>>;

pub(crate) struct Prober {
    /// Once the server has answered.
    pub(super) socket: Option<Socket>,
    /// Until it is over.
    probe: Option<(Probe, Seat)>,
    proof: Proof,
    first: u32,
    segment_size: u16,
    began: Time,
    /// When the last SYN was sent, and the next is due.
    calls: [Time; 2],
}

impl Prober {
    /// `first` is the number of its SYN.
    pub(crate) fn new(
        probe: (Probe, Seat),
        first: u32,
        segment_size: u16,
        now: Time,
    ) -> (Box<Self>, Proof) {
        let (probe, proof, calls) = (Some(probe), Proof::default(), [now; 2]);
        let prober = Self {
            socket: None,
            probe,
            proof: proof.clone(),
            first,
            segment_size,
            began: now,
            calls,
        };
        (Box::new(prober), proof)
    }

    pub(super) fn is_over(&self) -> bool {
        self.probe.is_none()
    }

    /// With a reset, which leaves the server nothing to remember.
    pub(super) fn end(&mut self, pool: &mut Pool) {
        self.conclude(Err(Failure::Timeout));
        self.socket.iter_mut().for_each(|socket| socket.abort(pool));
    }

    fn conclude(&mut self, result: Result<(), Failure>) {
        (self.probe, _) = (None, self.proof.set(result));
    }

    /// For what the server sends before there is a socket.
    pub(crate) fn hear(&mut self, header: &Header<'_>, now: Time) -> Result<(), DropReason> {
        let next = self.first.wrapping_add(1);
        if !header.has(ACK) || header.acknowledgement() != next || self.is_over() {
            return Err(DropReason::TcpState);
        } else if header.has(RST) {
            self.conclude(Err(Failure::Server));
        } else if header.has(SYN) {
            let terms = Terms {
                next: [next, header.sequence().wrapping_add(1)],
                windows: [u16::MAX, header.window()].map(u32::from),
                scales: [0; 2],
                timestamps: None,
                segment_size: header
                    .max_segment_size()
                    .unwrap_or(0)
                    .clamp(536, 1460)
                    .min(self.segment_size),
                has_sack: header.permits_sack(),
                round_trip: now.since(self.calls[0]),
            };
            self.socket = Some(Socket::new(terms, now));
        }
        Ok(())
    }

    pub(super) fn transmit(
        &mut self,
        now: Time,
        pool: &mut Pool,
        send: &mut impl FnMut(&Outgoing<'_>) -> bool,
    ) -> Option<Time> {
        let talk = self.probe.as_mut().zip(self.socket.as_mut());
        if let Some(result) = talk.and_then(|((probe, _), socket)| probe.advance(socket, pool)) {
            self.conclude(result);
        }
        let deadline = self.began + PROBE_TIME;
        if self.is_over() || now >= deadline {
            self.end(pool);
        } else if self.socket.is_none() && now >= self.calls[1] {
            let [high, low] = self.segment_size.to_be_bytes();
            send(&Outgoing {
                sequence: self.first,
                acknowledgement: 0,
                flags: SYN,
                window: u16::MAX,
                options: &[2, 4, high, low, 1, 1, 4, 2],
                payload: [&[]; 2],
            });
            self.calls = [now, now + FIRST_REPEAT.max(now.since(self.began))];
        }
        let due =
            self.socket.as_mut().map_or(Some(self.calls[1]), |it| it.transmit(now, pool, send));
        (!self.is_over()).then(|| due.map_or(deadline, |due| due.min(deadline)))
    }
}
