//! How fast to send, by a model of the path's bandwidth and round trip, after BBR.
//!
//! The ends that a proxy stands between may well use BBR themselves, and then a sender that halves
//! its rate at each random loss would be many times slower than the connection was without it.
//! Heavy loss does mean congestion, and lowers a ceiling on what may be in flight.

use std::time::Duration;

use ngfwd_wire::Time;

use crate::scoreboard::Delivery;

/// In segments. Up to the first, nothing is paced.
const INITIAL_WINDOW: u64 = 10;
const LEAST_WINDOW: u64 = 4;
/// In percent: the rate in each round trip of a cycle that probes for more and drains the queue.
const CYCLE: [u64; 8] = [125, 75, 100, 100, 100, 100, 100, 100];
const STARTUP_GAIN: u64 = 277;
/// Added to the round trip, for acknowledgements that come in batches.
const SLACK: Duration = Duration::from_millis(2);
/// The least round trip is measured again this often, with half the window for a moment.
const STALE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(200);
/// Pacing lets this much go at once, since an idle worker may sleep that long.
const BURST: Duration = Duration::from_millis(1);
/// A round is heavy with loss from one byte in this many, and a few segments.
const HEAVY_LOSS: u64 = 20;

/// How far delivery had come when a segment was sent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    delivered: u64,
    delivered_at: Time,
    /// When the latest of what had been delivered was sent.
    sent_at: Time,
    /// The sender had too little to say, so a low rate says nothing about the path.
    is_starved: bool,
}

#[derive(Clone, Copy)]
enum Mode {
    /// With the last bandwidth that was a quarter above the one before, and the rounds since.
    Startup(u64, u8),
    Drain,
    /// With the place in [`CYCLE`], and since when.
    Cruise(usize, Time),
}

pub(crate) struct Congestion {
    mode: Mode,
    pub(crate) segment_size: u64,
    /// Bytes a second: the most in each of the last rounds.
    bandwidths: [u64; 10],
    pub(crate) least_round_trip: Duration,
    least_seen: Time,
    /// Until then, the window is halved.
    pause_ends: Time,
    window: u64,
    ceiling: u64,
    progress: Progress,
    /// Samples are starved until this much has been delivered.
    starved_until: u64,
    /// What had been delivered as this round began, and what has been lost since.
    round_began: u64,
    lost: u64,
    /// When pacing allows the next segment.
    release: Time,
}

impl Congestion {
    pub(crate) fn new(segment_size: u64, round_trip: Duration, now: Time) -> Self {
        Self {
            mode: Mode::Startup(0, 0),
            segment_size,
            bandwidths: [0; 10],
            least_round_trip: round_trip,
            least_seen: now,
            pause_ends: now,
            window: INITIAL_WINDOW * segment_size,
            ceiling: u64::MAX,
            progress: Progress::default(),
            starved_until: 0,
            round_began: 0,
            lost: 0,
            release: now,
        }
    }

    fn bandwidth(&self) -> u64 {
        self.bandwidths.into_iter().max().unwrap_or(0)
    }

    /// What the path holds.
    fn pipe(&self) -> u64 {
        let nanoseconds = (self.least_round_trip + SLACK).as_nanos();
        (u128::from(self.bandwidth()) * nanoseconds / 1_000_000_000) as u64
    }

    pub(crate) fn is_open(&self, flying: u64, now: Time) -> bool {
        let window =
            if now < self.pause_ends { self.window.min(self.pipe() / 2) } else { self.window };
        flying < window.max(self.segment_size)
    }

    /// When to try again, if pacing holds the next segment back.
    pub(crate) fn held_until(&self, flying: u64, now: Time) -> Option<Time> {
        let is_paced = flying >= INITIAL_WINDOW * self.segment_size;
        (is_paced && self.release > now + BURST)
            .then(|| now + (self.release.since(now) - BURST / 2))
    }

    /// The time that a byte takes at the pacing rate, in picoseconds.
    pub(crate) fn pace(&self) -> u64 {
        let rate = match self.mode {
            Mode::Startup(..) => {
                let first = rate(INITIAL_WINDOW * self.segment_size, self.least_round_trip);
                self.bandwidth().max(first).saturating_mul(STARTUP_GAIN)
            }
            Mode::Drain => self.bandwidth().saturating_mul(50),
            Mode::Cruise(place, _) => self.bandwidth().saturating_mul(CYCLE[place]),
        };
        1_000_000_000_000 / (rate / 100).max(self.segment_size)
    }

    pub(crate) fn note_sent(&mut self, bytes: u64, pace: u64, flying: u64, now: Time) -> Progress {
        if flying == 0 {
            (self.progress.delivered_at, self.progress.sent_at) = (now, now);
        }
        let is_paced = flying >= INITIAL_WINDOW * self.segment_size;
        let from = if is_paced { self.release.max(now) } else { now };
        self.release = from + Duration::from_nanos(bytes * pace / 1000);
        Progress { is_starved: self.progress.delivered < self.starved_until, ..self.progress }
    }

    /// There was room for more than there was to send.
    pub(crate) fn note_starved(&mut self, flying: u64) {
        self.starved_until = self.progress.delivered + flying + 1;
    }

    pub(crate) fn note_lost(&mut self, bytes: u64) {
        self.lost += bytes;
    }

    /// Nothing has been heard for too long, so the path must be tried afresh.
    pub(crate) fn note_timeout(&mut self) {
        self.window = self.segment_size;
    }

    pub(crate) fn note_delivery(&mut self, delivery: &Delivery, flying: u64, now: Time) {
        self.progress.delivered += delivery.bytes;
        self.progress.delivered_at = now;
        if let Some(sample) = delivery.round_trip {
            let is_stale = now.since(self.least_seen) > STALE;
            if is_stale && flying > self.pipe() / 2 {
                self.pause_ends = now + PAUSE + sample;
                self.starved_until = self.progress.delivered + 2 * flying;
            }
            if is_stale || sample <= self.least_round_trip {
                (self.least_round_trip, self.least_seen) = (sample, now);
            }
        }
        if let Some((_, sent, then)) = delivery.newest {
            self.progress.sent_at = sent;
            let span = sent.since(then.sent_at).max(now.since(then.delivered_at));
            let sample = rate(self.progress.delivered - then.delivered, span);
            let is_starved = then.is_starved || now < self.pause_ends;
            let is_telling = !is_starved || sample >= self.bandwidth();
            if then.delivered >= self.round_began {
                self.end_round(is_starved, is_telling);
            }
            if is_telling && span >= self.least_round_trip {
                self.bandwidths[0] = self.bandwidths[0].max(sample);
            }
        }
        self.advance_mode(flying, now);
        let (grown, least) = (self.window + delivery.bytes, LEAST_WINDOW * self.segment_size);
        let target = 2 * self.pipe() + least;
        let window = match self.mode {
            Mode::Startup(..) => grown.min(self.window.max(2 * target)),
            _ => grown.min(target),
        };
        self.window = window.min(self.ceiling).max(least);
    }

    fn end_round(&mut self, is_starved: bool, is_telling: bool) {
        let delivered = self.progress.delivered - self.round_began;
        let is_congested = self.lost >= (delivered / HEAVY_LOSS).max(3 * self.segment_size);
        if is_congested {
            self.ceiling = delivered.max(self.window.min(delivered + self.lost) * 7 / 10);
        }
        let bandwidth = self.bandwidth();
        self.mode = match self.mode {
            Mode::Startup(..) if is_congested => Mode::Drain,
            Mode::Startup(best, _) if bandwidth >= best + best / 4 => Mode::Startup(bandwidth, 0),
            Mode::Startup(_, 2) if !is_starved => Mode::Drain,
            Mode::Startup(best, rounds) if !is_starved => Mode::Startup(best, rounds + 1),
            mode => mode,
        };
        if is_telling && self.bandwidths[0] != 0 {
            self.bandwidths.rotate_right(1);
            self.bandwidths[0] = 0;
        }
        (self.round_began, self.lost) = (self.progress.delivered, 0);
    }

    fn advance_mode(&mut self, flying: u64, now: Time) {
        match self.mode {
            Mode::Drain if flying <= self.pipe() => self.mode = Mode::Cruise(2, now),
            Mode::Cruise(place, since) if now.since(since) > self.least_round_trip.max(BURST) => {
                let place = (place + 1) % CYCLE.len();
                if place == 0 {
                    self.ceiling =
                        self.ceiling.saturating_add(self.ceiling / 4 + self.segment_size);
                }
                self.mode = Mode::Cruise(place, now);
            }
            _ => {}
        }
    }
}

/// In bytes a second, up to a terabyte.
fn rate(bytes: u64, span: Duration) -> u64 {
    (u128::from(bytes) * 1_000_000_000 / span.as_nanos().max(1000)).min(1 << 40) as u64
}
