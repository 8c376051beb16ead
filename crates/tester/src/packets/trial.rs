//! One stream of frames at one rate.

use std::time::Duration;

use anyhow::Result;
use ngfwd_wire::{BURST, Burst, Marks, Outline, Packet, Port, Time};

use super::flows::FLOWS;
use super::{Flows, FrameSize};
use crate::Rig;
use crate::addresses::ILLEGAL_PORT;
use crate::rig::{ETHERNET, IPV4, Side};
use crate::times::Times;

/// Where a frame has its trial, whether it is legal, and when it was sent.
const TAG: usize = ETHERNET + IPV4 + 8;
const BLANK: [u8; 1514] = [0; _];
/// Of a tester that has been held up. Catching up on more would be a burst that nobody asked for.
const MOST_OWED: Duration = Duration::from_micros(100);
const TIMED_EVERY: u64 = 8;

#[derive(Clone, Copy)]
pub(crate) struct Offer {
    pub(crate) size: FrameSize,
    /// Frames a second, of both directions together.
    pub(crate) rate: f64,
    pub(crate) legal_quarters: u64,
    pub(crate) time: Duration,
    /// How long to wait for the last frames.
    pub(crate) settling: Duration,
}

/// Arrays count illegal frames, and then legal ones.
#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) sent: [u64; 2],
    pub(crate) received: [u64; 2],
    pub(crate) latency: Times,
    seconds: f64,
}

impl Outcome {
    pub(crate) fn offered_rate(&self) -> f64 {
        (self.sent[0] + self.sent[1]) as f64 / self.seconds
    }

    /// Of legal frames, as is the next.
    pub(crate) fn forwarded_rate(&self) -> f64 {
        self.received[1] as f64 / self.seconds
    }

    /// A frame that came twice is as wrong as one that never did.
    pub(crate) fn loss(&self) -> f64 {
        self.sent[1].abs_diff(self.received[1]) as f64 / self.sent[1].max(1) as f64
    }

    #[inline]
    fn take(&mut self, frame: &[u8], trial: [u8; 4], now: Time) {
        let Some(&[a, b, c, d, is_legal, sent @ ..]) =
            frame.get(TAG..).and_then(<[u8]>::first_chunk::<13>)
        else {
            return;
        };
        if [a, b, c, d] == trial {
            let count = &mut self.received[usize::from(is_legal != 0)];
            if count.is_multiple_of(TIMED_EVERY) && is_legal != 0 {
                self.latency.note(now.since(Time::from_nanos(u64::from_le_bytes(sent))));
            }
            *count += 1;
        }
    }
}

impl Flows {
    pub(crate) fn offer<T: Port>(&self, rig: &mut Rig<T>, offer: &Offer) -> Result<Outcome> {
        let mut outcome = Outcome { seconds: offer.time.as_secs_f64(), ..Outcome::default() };
        let (trial, start) = (fastrand::u32(1..).to_le_bytes(), rig.now()?);
        // Each side's frames so far, and those that it has been let off.
        let (mut number, mut excused, rate) = (0, 0, offer.rate / 2.0);
        let most_owed = ((rate * MOST_OWED.as_secs_f64()) as u64).max(BURST as u64);
        loop {
            let now = rig.now()?;
            let age = now.since(start);
            if age < offer.time {
                let owed = ((rate * age.as_secs_f64()) as u64 + 1).saturating_sub(number + excused);
                excused += owed.saturating_sub(most_owed);
                let numbers = number..number + owed.min(BURST as u64);
                for (from, side) in rig.sides.iter_mut().enumerate().filter(|_| owed > 0) {
                    self.send(side, from, numbers.clone(), (offer, trial, now), &mut outcome.sent);
                }
                number = numbers.end;
            } else if age >= offer.time + offer.settling {
                return Ok(outcome);
            }
            // Receiving comes first, so that the tester is never the one to lose a frame.
            for side in 0..2 {
                for _ in 0..8 {
                    let now = rig.now()?;
                    if rig.sides[side].receive(|frame| outcome.take(frame, trial, now)) < BURST {
                        break;
                    }
                }
            }
        }
    }

    /// What the port has no room for is lost, as it would be at a device's full queue.
    #[inline]
    fn send<T: Port>(
        &self,
        side: &mut Side<T>,
        from: usize,
        numbers: std::ops::Range<u64>,
        (offer, trial, now): (&Offer, [u8; 4], Time),
        sent: &mut [u64; 2],
    ) {
        let (link, mut burst) = (side.link(), Burst::new());
        for number in numbers {
            let length = offer.size.length(number);
            let Some(mut packet) = side.port.allocate(&BLANK[..length]) else { break };
            let (mut tuple, frame) = (self.0[from][number as usize % FLOWS], packet.frame_mut());
            let is_legal = number % 4 < offer.legal_quarters;
            if !is_legal {
                tuple.ports[1] = ILLEGAL_PORT;
            }
            frame[..ETHERNET].copy_from_slice(&link);
            let marks = Marks { class: 0, ttl: 64, id: 0, may_fragment: false };
            Outline::write(&mut frame[ETHERNET..], &tuple, marks);
            // Without a checksum, as if a NIC had seen to it.
            let udp = [tuple.ports[0], tuple.ports[1], (length - ETHERNET - IPV4) as u16];
            frame[TAG - 8..TAG - 2].copy_from_slice(udp.map(u16::to_be_bytes).as_flattened());
            frame[TAG..TAG + 4].copy_from_slice(&trial);
            frame[TAG + 4] = is_legal.into();
            frame[TAG + 5..TAG + 13].copy_from_slice(&now.nanos().to_le_bytes());
            sent[usize::from(is_legal)] += 1;
            burst.push(packet);
        }
        side.port.transmit(&mut burst);
    }
}
