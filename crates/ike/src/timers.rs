//! How long things take.

use std::time::Duration;

use ngfwd_wire::Time;

use crate::context::Context;
use crate::{Path, random};

/// Seconds to wait after each copy of a request.
const WAITS: [u64; 8] = [1, 2, 4, 8, 8, 8, 8, 8];
/// For the peer to finish an exchange or delete what it has replaced: longer than all of `WAITS`.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// For packets that were on their way under an SA that is gone.
pub(crate) const LINGER: Duration = Duration::from_secs(5);
pub(crate) const KEEPALIVE: Duration = Duration::from_secs(20);
const LONGEST_BACK_OFF: u64 = 30;

/// The pause before the next attempt to connect.
pub(crate) fn back_off(attempts: u32) -> Duration {
    let seconds = ((1 << attempts.min(16)) / 2).min(LONGEST_BACK_OFF);
    random::share(Duration::from_secs(seconds), 0.5, 1.0)
}

/// A request that has no response yet.
pub(crate) struct Retransmission {
    messages: Vec<Vec<u8>>,
    copies: usize,
    due: Time,
}

impl Retransmission {
    pub(crate) fn start(messages: Vec<Vec<u8>>, path: &Path, cx: &mut Context<'_>) -> Self {
        let mut started = Self { messages, copies: 0, due: cx.now };
        started.persists(path, cx);
        started
    }

    /// Sends a copy if one is due. False once the last has gone unanswered.
    pub(crate) fn persists(&mut self, path: &Path, cx: &mut Context<'_>) -> bool {
        if cx.is_due(self.due) {
            let Some(&wait) = WAITS.get(self.copies) else { return false };
            self.send(path, cx);
            cx.shared.counters.retransmitted += u64::from(self.copies > 0);
            self.copies += 1;
            self.due = cx.now + Duration::from_secs(wait);
            cx.wake_at(self.due);
        }
        true
    }

    pub(crate) fn send(&self, path: &Path, cx: &mut Context<'_>) {
        self.messages.iter().for_each(|message| cx.shared.send(path, message));
    }

    /// Long enough to be worth telling.
    pub(crate) fn is_overdue(&self) -> bool {
        self.copies > 2
    }
}

/// Why a rekey is put off.
#[derive(Clone, Copy)]
pub(crate) enum Setback {
    OtherGroup,
    Busy,
    Refused,
}

#[derive(Clone, Copy)]
pub(crate) struct Lifetime {
    pub(crate) established: Time,
    pub(crate) expires: Time,
    rekey_at: Time,
    not_before: Time,
}

impl Lifetime {
    pub(crate) fn new(span: Duration, now: Time) -> Self {
        let rekey_at = now + random::share(span, 0.8, 0.9);
        Self { established: now, expires: now + span, rekey_at, not_before: now }
    }

    pub(crate) fn rekey_at(&self) -> Time {
        self.rekey_at.max(self.not_before)
    }

    pub(crate) fn hasten(&mut self, now: Time) {
        self.rekey_at = self.rekey_at.min(now);
    }

    /// Pauses shrink towards the end, so that several more tries fit.
    pub(crate) fn postpone(&mut self, setback: Setback, now: Time) {
        let (shortest, longest) = match setback {
            Setback::OtherGroup => (20, 20),
            Setback::Busy => (100, 4_000),
            Setback::Refused => (2_000, 60_000),
        };
        let pause = (self.expires.since(now) / 4)
            .clamp(Duration::from_millis(shortest), Duration::from_millis(longest));
        self.not_before = now + random::share(pause, 0.25, 1.0);
    }
}
