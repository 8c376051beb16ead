//! The packet path of flows that have a [proxy](crate::decryption).
//!
//! A packet only puts its bytes in a socket and sets an alarm. The work is done in turns, after the
//! vector, so that one acknowledgement and one pass over the records serve many packets.

mod hello;
mod plaintext;
mod probing;
mod relay;
mod sending;

use std::time::Duration;

use ngfwd_config::EventKind;
use ngfwd_tls::Desk;
use ngfwd_wire::{Packet, Time, fault};

pub(super) use self::hello::consider;
pub(crate) use self::sending::Allocate;
use super::{Bucket, Output, Pipeline};
use crate::decryption::{Cause, Label, Role};
use crate::flow::Flow;
use crate::table::{self, Entry};
use crate::{Detail, Undecrypted};

/// Alarms that may be passed over in search of one that is heeded.
const MOST_IGNORED: usize = 16;

impl<P: Packet> Pipeline<P> {
    /// Has the flow `at` given a turn by `when`, if it has a proxy.
    pub(super) fn wake(&mut self, number: usize, at: usize, cause: Cause, [when, now]: [Time; 2]) {
        let Ok(Bucket { flows, alarms, .. }) = self.buckets.get(number) else { return };
        let entry = flows.entry(at);
        if let Some(when) = entry.value.proxy_mut().and_then(|it| it.wakes.ask(cause, when, now)) {
            alarms.set(when, entry.key);
            self.rota.note(number, alarms);
        }
    }

    /// Gives one of the bucket's proxies its turn. False if no alarm was due. Call it with no
    /// packet in hand.
    #[inline(never)]
    pub(crate) fn serve_proxy(
        &mut self,
        number: usize,
        now: Time,
        buffers: Allocate<'_, P>,
    ) -> bool {
        let Ok(Bucket { flows, alarms, .. }) = self.buckets.get(number) else { return false };
        let is_due = alarms.next().is_some_and(|at| at <= now);
        let mut due = std::iter::from_fn(|| alarms.take_due(now)).take(MOST_IGNORED);
        let found = due.find_map(|(time, key)| {
            let key = self.hasher.hash(key);
            let at = flows.find(&key)?;
            flows.entry(at).value.proxy_mut()?.wakes.heeds(time).then_some((key, at))
        });
        self.rota.note(number, alarms);
        if let Some((key, at)) = found {
            let start = self.meter.stopwatch.now();
            if let Err(fault) = fault::contain(|| self.take_proxy_turn(number, at, now, buffers)) {
                // Opening a probe may have moved the flow in its table, or evicted it.
                match self.buckets.get(number).ok().and_then(|it| it.flows.find(&key)) {
                    Some(at) => self.fail_flow(number, at, fault, now),
                    None => self.fail_poll(fault, now),
                }
            }
            self.meter.charge_turn(number, self.meter.stopwatch.since(start));
            self.follow_up();
        }
        is_due
    }

    fn take_proxy_turn(&mut self, number: usize, at: usize, now: Time, buffers: Allocate<'_, P>) {
        let Self { buckets, out, inspector, .. } = self;
        let Ok(Bucket { flows, .. }) = buckets.get(number) else { return };
        let entry = flows.entry(at);
        out.epoch = out.snapshot.epoch();
        if entry.value.epoch != out.epoch {
            out.renew(inspector, entry);
        }
        let Some(mut desk) = out.take_desk() else { return };
        // Away from its flow, it is left alone by whatever its turn does to that.
        let Some(mut proxy) = entry.value.take_proxy() else { return out.desk = Some(desk) };
        let mut again = match &mut proxy.role {
            Role::Relay(relay) => out.advance_relay(inspector, entry, relay, &mut desk, now),
            Role::Watch(_) => {
                _ = out.review(inspector, entry, &mut proxy, false, &mut desk, now);
                None
            }
            Role::Probe(_) => None,
        };
        let is_held_back =
            entry.value.treatment.is_refused() && matches!(proxy.role, Role::Watch(_));
        let due = (!is_held_back)
            .then(|| out.transmit(entry, &mut proxy, &mut desk, Some(&mut *buffers), now));
        let (is_over, is_unproven) = (proxy.role.is_over(), probing::is_owed(&proxy));
        if let Role::Relay(relay) = &mut proxy.role {
            if out.notices_loss(entry, relay, now) {
                again = Some(now);
            }
            if is_over {
                relay.seat = None;
                relay.connection.cut(&mut desk.pool);
            }
        }
        out.desk = Some(desk);
        entry.value.keep_proxy(proxy, &mut out.spare_extras);
        if is_over {
            let was_half_open = entry.value.is_half_open();
            entry.value.tcp_mut().into_iter().for_each(|tcp| tcp.close());
            out.extend_lease(flows, at, was_half_open, table::second(now));
        }
        // Never at once, or a flow could have all the turns of a poll.
        if let Some(when) = again.into_iter().chain(due.flatten()).min() {
            self.wake(number, at, Cause::Timer, [when.max(now + Duration::from_nanos(1)), now]);
        }
        if is_unproven {
            self.open_probe(number, at, now, buffers);
        }
    }
}

impl<P: Packet> Output<P> {
    /// It must be put back. A worker makes its own when it first needs one.
    fn take_desk(&mut self) -> Option<Box<Desk>> {
        let decryption = &self.snapshot.decryption;
        let mut desk = self.desk.take().or_else(|| decryption.new_desk())?;
        desk.pool.limit = decryption.settings.memory;
        Some(desk)
    }

    /// Logs why a connection that a rule selects is not decrypted, or no longer.
    fn tell(&mut self, entry: &Entry<Flow>, label: &Label, outcome: Undecrypted, now: Time) {
        let client = entry.real().addresses[0];
        if self.snapshot.logs(EventKind::Decryption)
            || self.sampler.as_mut().is_some_and(|sampler| sampler.takes(client, now))
        {
            let Label { rule, name } = label.clone();
            self.report_flow(entry, now, Detail::Decryption { outcome, rule, name });
        }
    }
}
