//! What outlasts a peer's sessions: its inbound SPIs, and what has happened to it.

use std::time::Duration;

use ngfwd_wire::Time;

use crate::Output;
use crate::context::Context;
use crate::timers::LINGER;
use crate::words::Failure;

/// Beyond this many, the oldest do not linger.
const MOST_CLAIMS: usize = 24;
/// What we found ourselves is not overwritten by a vaguer reason for this long.
const FINDING_STANDS: Duration = Duration::from_secs(120);
/// Strangers can cause failures, and must not fill the log with them.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) ike_rekeys: u64,
    pub(crate) child_rekeys: u64,
    claims: Vec<Claim>,
    failure: Option<(Failure, Time)>,
    reported: Option<String>,
    next_report: Time,
}

struct Claim {
    spi: u32,
    is_installed: bool,
    unused_since: Option<Time>,
}

impl Ledger {
    pub(crate) fn claim(&mut self, spi: u32) {
        self.claims.push(Claim { spi, is_installed: false, unused_since: None });
    }

    pub(crate) fn note_installed(&mut self, spi: u32) {
        self.claims.iter_mut().for_each(|claim| claim.is_installed |= claim.spi == spi);
    }

    /// Returns the reason if it is news.
    pub(crate) fn record(&mut self, failure: Failure, now: Time) -> Option<String> {
        let stands = |(old, at): &(Failure, Time)| old.is_firsthand && now < *at + FINDING_STANDS;
        if !failure.is_firsthand && self.failure.as_ref().is_some_and(stands) {
            return None;
        }
        let reason = &self.failure.insert((failure, now)).0.reason;
        if self.reported.as_ref() == Some(reason) || now < self.next_report {
            return None;
        }
        self.next_report = now + REPORT_INTERVAL;
        self.reported = Some(reason.clone());
        self.reported.clone()
    }

    /// Keeps why the tunnel went down, unless a failed rekey has explained it better.
    pub(super) fn note_down(&mut self, reason: &str, now: Time) {
        if self.failure.as_ref().is_none_or(|(_, at)| now >= *at + FINDING_STANDS) {
            self.failure = Some((Failure::hearsay(reason), now));
        }
    }

    pub(crate) fn clear_failure(&mut self) {
        (self.failure, self.reported) = (None, None);
    }

    pub(super) fn failure(&self) -> Option<String> {
        self.failure.as_ref().map(|(failure, _)| failure.reason.clone())
    }
}

/// Gives back the SPIs that nothing uses. No other code removes an inbound SA, so none is missed.
pub(super) fn sweep(is_used: impl Fn(u32) -> bool, may_linger: bool, cx: &mut Context<'_>) {
    let mut claims = std::mem::take(&mut cx.ledger.claims);
    let mut count = claims.len();
    claims.retain_mut(|claim| {
        if is_used(claim.spi) {
            return true;
        }
        if claim.is_installed {
            let since = *claim.unused_since.get_or_insert(cx.now);
            if may_linger && count <= MOST_CLAIMS && !cx.is_due(since + LINGER) {
                return true;
            }
            cx.output(Output::RemoveInbound { peer: cx.peer, spi: claim.spi });
        }
        cx.shared.claimed_spis.remove(&claim.spi);
        count -= 1;
        false
    });
    cx.ledger.claims = claims;
}
