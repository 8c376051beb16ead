//! Static keys. A nonce follows from its sequence number, so a number is sent only once the disk
//! has it as used.

use std::path::Path;
use std::time::Duration;

use ngfwd_config::Keys;
use ngfwd_crypto::{Sealer, Sealing};
use ngfwd_dataplane::Outbound;
use ngfwd_wire::{BURST, Time};

use super::clerk::Clerk;
use super::exchange::selectors;
use super::ledger::{Grant, KeyName};
use super::{Live, Shared};

const NAT_PORT: u16 = 4500;
/// A crash wastes a lease, and a slow disk stalls a tunnel whose lease is short. So a lease is
/// twice as long as the last if that went quickly.
const SHORTEST: u64 = 1 << 22;
const LONGEST: u64 = 1 << 27;
const QUICKLY: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(2);
const USED_UP: &str = "its key has used all its sequence numbers, and must be changed";

#[derive(Default)]
pub(super) struct Lease {
    /// The last number that may be sent.
    until: u64,
    length: u64,
    is_asked_for: bool,
    /// When the last answer came.
    answered: Option<Time>,
    is_used_up: bool,
}

impl Lease {
    /// How many numbers to ask for now, if any. `next` is the next to be sent.
    fn wanted(&mut self, next: Option<u64>, has_failed: bool, now: Time) -> Option<u64> {
        let is_within = |time| self.answered.is_some_and(|then| now.since(then) < time);
        let has_enough = next.is_some_and(|next| self.until.saturating_sub(next) > self.length / 2);
        if self.is_asked_for || self.is_used_up || has_enough || has_failed && is_within(RETRY) {
            return None;
        }
        let factor = if is_within(QUICKLY) && !has_failed { 2 } else { 1 };
        self.length = (self.length * factor).clamp(SHORTEST, LONGEST);
        self.is_asked_for = true;
        Some(self.length)
    }
}

impl Live {
    fn static_path(&self) -> Option<ngfwd_dataplane::Path> {
        let (local, remote) =
            ((self.ipsec.local, NAT_PORT).into(), (self.address?, NAT_PORT).into());
        Some(ngfwd_dataplane::Path {
            local,
            remote,
            is_udp: self.ipsec.is_udp,
            mode: self.ipsec.mode,
        })
    }

    /// Points the SAs at the peer's address, once there is one.
    pub(super) fn aim(&mut self, shared: &mut Shared) {
        let (Keys::Static { inbound, .. }, Some(path)) = (&self.ipsec.keys, self.static_path())
        else {
            return;
        };
        let port = self.ticket.port;
        if self.sas.receiving.is_empty() {
            let keys = (inbound, self.ipsec.tags_flows);
            self.sas.receive(port, keys, path, selectors(&self.ipsec, 0), shared);
        }
        self.sas.move_to(port, path, shared);
    }

    pub(super) fn keep_lease(&mut self, state_dir: &Path, shared: &mut Shared, now: Time) {
        let next = self.sas.sending.as_ref().map(|it| it.next_sequence());
        if next.is_some_and(|next| next + BURST as u64 > self.lease.until) {
            if self.lease.is_used_up {
                self.unleased = Some(USED_UP.into());
            }
            if let Some(why) = self.unleased.clone() {
                self.go_down(&why, shared);
            }
        }
        let (Keys::Static { outbound, .. }, Some(_)) = (&self.ipsec.keys, self.address) else {
            return;
        };
        let Some(count) = self.lease.wanted(next, self.unleased.is_some(), now) else { return };
        match shared.clerk.take().map_or_else(|| Clerk::start(state_dir), Ok) {
            Ok(clerk) => shared.clerk.insert(clerk).lease(self.ticket, outbound.into(), count),
            Err(error) => {
                self.take_grant(&Err(format!("cannot start a thread: {error}")), shared, now)
            }
        }
    }

    pub(super) fn take_grant(
        &mut self,
        grant: &Result<Grant, String>,
        shared: &mut Shared,
        now: Time,
    ) {
        (self.lease.is_asked_for, self.lease.answered) = (false, Some(now));
        let &Grant { first, last, iv_offset } = match grant {
            Ok(grant) => grant,
            Err(why) => return shared.log.note(&self.name, &mut self.unleased, why),
        };
        let (Keys::Static { outbound, .. }, Some(path)) = (&self.ipsec.keys, self.static_path())
        else {
            return;
        };
        // Any gap is another's, such as a daemon's that had the ledger meanwhile.
        if self.sas.sending.is_none() || first - 1 != self.lease.until {
            let sealing = Sealing { is_tagged: self.ipsec.tags_flows, iv_offset };
            let sealer = Sealer::new(outbound, &shared.engines, sealing);
            if first > sealer.last_sequence() {
                self.lease.is_used_up = true;
                return shared.log.note(&self.name, &mut self.unleased, USED_UP);
            }
            let sending = Outbound::new(sealer, path, selectors(&self.ipsec, 0), first);
            sending.allow_until(first - 1);
            self.sas.send(self.ticket.port, Some(sending.into()), shared);
        }
        let Some(sa) = &self.sas.sending else { return };
        let last_sequence = sa.sealer().last_sequence();
        self.lease.until = last.min(last_sequence);
        self.lease.is_used_up = last >= last_sequence;
        sa.allow_until(self.lease.until);
        self.unleased = None;
        if self.lease.is_used_up {
            shared.log.warn(&self.name, "its key is near its last sequence number; change it");
        }
        self.go_up(shared);
    }

    /// Its key, and the last number that was sent under it.
    pub(super) fn position(&self) -> Option<(KeyName, u64)> {
        let Keys::Static { outbound, .. } = &self.ipsec.keys else { return None };
        let next = self.sas.sending.as_ref()?.next_sequence();
        Some((outbound.into(), (next - 1).min(self.lease.until)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_renewed_at_half_and_grows_only_while_it_goes_quickly() {
        let (mut lease, at) = (Lease::default(), Time::from_secs);
        let answer = |lease: &mut Lease, count, seconds| {
            (lease.is_asked_for, lease.answered) = (false, Some(at(seconds)));
            lease.until += count;
        };
        assert_eq!(lease.wanted(None, false, at(0)), Some(SHORTEST));
        assert_eq!(lease.wanted(None, false, at(9)), None);
        answer(&mut lease, SHORTEST, 10);
        assert_eq!(lease.wanted(Some(SHORTEST / 2 - 1), false, at(11)), None);
        assert_eq!(lease.wanted(Some(SHORTEST / 2), false, at(11)), Some(2 * SHORTEST));
        answer(&mut lease, 0, 11);
        assert_eq!(lease.wanted(Some(SHORTEST), true, at(12)), None);
        assert_eq!(lease.wanted(Some(SHORTEST), true, at(13)), Some(2 * SHORTEST));
        answer(&mut lease, 2 * SHORTEST, 13);
        assert_eq!(lease.wanted(Some(2 * SHORTEST), false, at(99)), Some(2 * SHORTEST));
    }
}
