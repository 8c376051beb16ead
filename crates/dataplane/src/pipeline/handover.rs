//! Takes up the flows of an earlier process or another node, and tells other nodes of its own.

use std::time::Duration;

use ngfwd_inspect::Inspector;
use ngfwd_wire::{FlowKey, Packet, Time};

use super::{Bucket, Output, Pipeline, VISITS};
use crate::flow::{Flow, Stage, Stamp, Treatment, treatment_of};
use crate::nat::Applicant;
use crate::remote::{Export, Weight};
use crate::session::{Content, Phase, Progress, Verdict};
use crate::table::{self, Entry, Hashed};
use crate::{Counter, FlowEnd, Session};

/// How often a node tells again of the flows whose packets it has carried.
pub const REFRESH: Duration = Duration::from_secs(10);
/// So a copy must outlast its flow by more than that.
const GRACE: Duration = Duration::from_secs(REFRESH.as_secs() * 3 / 2);

impl<P: Packet> Pipeline<P> {
    #[inline]
    pub(crate) fn is_offered_sessions(&self) -> bool {
        self.sessions.as_ref().is_some_and(|sessions| sessions.waiting() > 0)
    }

    /// Takes some of the sessions that are offered. Call it with no packet in hand. False if there
    /// was none for this worker.
    #[inline]
    pub(crate) fn take_up_sessions(&mut self, now: Time) -> bool {
        self.is_offered_sessions() && {
            let (count, mut budget) = (self.out.snapshot.buckets.get(), VISITS);
            // From anywhere, so that no bucket starves.
            let first = now.nanos() as usize;
            (0..count)
                .find(|at| !self.take_up_bucket(first.wrapping_add(*at) % count, now, &mut budget));
            budget < VISITS
        }
    }

    /// False if the budget ran out.
    pub(crate) fn take_up_bucket(&mut self, bucket: usize, now: Time, budget: &mut usize) -> bool {
        let Ok(has_lanes) = self.buckets.get(bucket).map(|it| !it.lanes.is_empty()) else {
            return true;
        };
        self.out.epoch = self.out.snapshot.epoch();
        while *budget > 0
            && let Some((session, weight)) = self.sessions.as_ref().and_then(|it| it.take(bucket))
        {
            *budget -= 1;
            let is_taken = self.take_up(bucket, &session, weight, now).is_some();
            self.out.tally
                [if is_taken { Counter::SessionsTaken } else { Counter::SessionsRefused }] += 1;
        }
        if has_lanes {
            self.close_dead_lanes(bucket);
        }
        *budget > 0
    }

    /// `None` if it does not fit the ports, the table or NAT.
    fn take_up(
        &mut self,
        bucket: usize,
        session: &Session,
        weight: Weight,
        now: Time,
    ) -> Option<()> {
        let [near, far] = session.tuples();
        let [client, server] =
            session.ingress.map(|port| self.out.snapshot.ports.get(usize::from(port)));
        let (wire, is_routed) = (client?.wire, client?.peer.is_none());
        if wire != server?.wire || far != near && !is_routed {
            return None;
        }
        let (key, reversed) = FlowKey::new(&near, wire, session.vlans.map(|it| it & 0xfff));
        let key = self.hasher.hash(key.within(session.tunnel));
        let flows = &mut self.buckets.get(bucket).ok()?.flows;
        if let Some(at) = flows.find(&key) {
            let old = flows.entry(at);
            let is_same = old.near() == near && old.far() == far;
            match weight {
                Weight::Restored => return Some(()),
                Weight::Hearsay => {
                    old.value.last = if old.value.is_copy() { now } else { old.value.last };
                    return Some(());
                }
                Weight::Command => old.value.extras().is_copy = true,
                _ if old.value.is_copy() => {}
                Weight::News if is_same => return self.share(bucket, at, session, now),
                // Its client has opened another connection from the same port, by another node.
                Weight::News if old.near() == near && old.value.start.nanos() < session.start => {}
                Weight::Stock | Weight::News => return Some(()),
            }
            self.out.end_flow(&mut self.inspector, flows.remove(at), FlowEnd::Reused, now);
            // Or else its lane would take the new flow for its own.
            self.close_dead_lanes(bucket);
        }
        if session.left == 0 {
            return Some(());
        }
        let is_copy =
            self.out.snapshot.has_peers && (session.is_copy || weight != Weight::Restored);
        self.put_in(bucket, (&key, reversed), session, is_copy, now)
    }

    fn put_in(
        &mut self,
        bucket: usize,
        (key, reversed): (&Hashed, bool),
        session: &Session,
        is_copy: bool,
        now: Time,
    ) -> Option<()> {
        self.make_room_for_flow(bucket, now).ok()?;
        let (out, [near, far]) = (&mut self.out, session.tuples());
        let flows = &mut self.buckets.get(bucket).ok()?.flows;
        let is_taken = |key| flows.find(&self.hasher.hash(key)).is_some();
        let applicant = Applicant { bucket, salt: out.salt, is_taken: &is_taken };
        out.snapshot.nat.claim_again(&near, &far, &applicant).then_some(())?;

        let is_ftp = session.tunnel == 0 && out.snapshot.is_ftp(&near.bound_for(&far));
        let mut flow = Flow::resume(session, reversed, is_ftp, now);
        if out.snapshot.is_cluster {
            flow.merge(session);
        }
        if is_copy {
            flow.extras().is_copy = true;
            // For a copy, it is when another node last told of it.
            flow.last = now;
        }
        let second = table::second(now);
        let at = flows.insert(key, flow, second, true);
        out.tally[Counter::FlowsActive] += 1;
        out.tally[Counter::FlowsOpened] += u64::from(!is_copy);
        out.has_uninspected |= flows.entry(at).value.treatment != Treatment::Inspect;
        out.judge_by(&mut self.inspector, flows.entry(at), &session.content);
        out.extend_lease(flows, at, false, second);
        let (lease, evictable) = flows.entry(at).value.lease(&out.snapshot);
        let grace = if is_copy && session.phase != Phase::Closed { GRACE } else { Duration::ZERO };
        let left = lease.min(Duration::from_secs(session.left.into())) + grace;
        flows.reschedule(at, table::deadline(second, left), evictable);
        Some(())
    }

    /// For a flow of this node's own, of which another has carried packets too.
    fn share(&mut self, bucket: usize, at: usize, session: &Session, now: Time) -> Option<()> {
        let Self { out, inspector, buckets, .. } = self;
        let Bucket { flows, .. } = buckets.get(bucket).ok()?;
        if session.left == 0 {
            out.end_flow(inspector, flows.remove(at), FlowEnd::Killed, now);
            return Some(());
        }
        let entry = flows.entry(at);
        if entry.value.proxy().is_some() {
            return Some(());
        }
        let was_half_open = entry.value.is_half_open();
        entry.value.merge(session);
        let is_final = matches!(session.verdict, Verdict::Blocked | Verdict::Killed);
        if is_final && !entry.value.treatment.is_refused() {
            let treatment = treatment_of(session.verdict);
            out.treat(inspector, entry, treatment);
            if treatment == Treatment::Killed {
                out.report_end(entry, FlowEnd::Killed, now);
            }
        } else if entry.value.stage == Stage::Pending
            && matches!(session.content.progress, Progress::Settled | Progress::Browsing)
            && session.content.app.is_some()
        {
            out.judge_by(inspector, entry, &session.content);
        }
        out.extend_lease(flows, at, was_half_open, table::second(now));
        Some(())
    }
}

impl<P: Packet> Output<P> {
    /// Has policy judge a flow by what was found out elsewhere.
    fn judge_by(&mut self, inspector: &mut Inspector, entry: &mut Entry<Flow>, content: &Content) {
        let (real, flow) = (entry.real(), &mut entry.value);
        flow.take_evidence().into_iter().for_each(|it| self.identifier.end(it));
        flow.learn(content, &self.snapshot.identify.catalog);
        if let Some([name, path]) = content.request.as_deref() {
            let evidence = self.identifier.resume(&real, name, path);
            self.keep_evidence(flow, evidence);
        }
        // Any revision but the present one.
        flow.epoch = !self.epoch;
        self.renew(inspector, entry);
    }

    /// For a flow whose packet has just been treated. `before` is `None` if that opened it.
    #[inline(never)]
    pub(super) fn announce_change(
        &mut self,
        entry: &mut Entry<Flow>,
        before: Option<Stamp>,
        now: Time,
    ) {
        let flow = &mut entry.value;
        let was_copy = flow.extras.as_mut().is_some_and(|it| std::mem::take(&mut it.is_copy));
        if was_copy {
            flow.shed_extras(&mut self.spare_extras);
        }
        if was_copy || before != Some(flow.stamp()) {
            self.announce(entry, false, now);
        }
    }

    pub(super) fn announce(&mut self, entry: &Entry<Flow>, is_gone: bool, now: Time) {
        let Some(news) = &self.news else { return };
        if let Some(mut session) = entry.session(&self.snapshot.identify.catalog, now) {
            (session.is_copy, session.left) = (false, if is_gone { 0 } else { session.left });
            let is_kept = news.put(Export { session, is_news: true });
            self.tally[Counter::SessionsUnsent] += u64::from(!is_kept);
        }
    }
}
