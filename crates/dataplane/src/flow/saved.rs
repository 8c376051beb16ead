//! Makes a [`Session`] of a flow, and a flow of that.

use std::borrow::Cow;
use std::time::Duration;

use ngfwd_apps::{Catalog, Finding, How};
use ngfwd_inspect::{FlowState, Protocol, Skip};
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::{Quad, Time};

use super::{Flow, Splice, Stage, Tcp, Transport, Treatment};
use crate::FlowPhase;
use crate::nat::Translation;
use crate::session::{Content, Phase, Progress, Session, Verdict};
use crate::table::Entry;

/// What other nodes must hear of at once when it changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp(FlowPhase, Treatment, Stage, Option<[u32; 2]>, bool);

impl Flow {
    pub(crate) fn stamp(&self) -> Stamp {
        let shifts = self.splice().and_then(Splice::seam).map(|seam| seam.map(|it| it.2));
        Stamp(self.phase(), self.treatment, self.stage, shifts, self.is_end_to_end())
    }

    /// Another node has told of it, and none of its packets has come here.
    pub(crate) fn is_copy(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.is_copy)
    }

    /// It has yet to be [told its content](Self::learn) and judged.
    pub(crate) fn resume(session: &Session, reversed: bool, is_ftp: bool, now: Time) -> Self {
        let [near, far] = session.tuples();
        let idle = Duration::from_secs(session.idle.into()).as_nanos() as u64;
        let mut flow = Self {
            packets: session.packets,
            bytes: session.bytes,
            last: Time::from_nanos(now.nanos().saturating_sub(idle)),
            extras: None,
            far: Quad::of(&near),
            adjacency: Default::default(),
            ingress: session.ingress,
            epoch: 0,
            reversed,
            treatment: treatment_of(session.verdict),
            alerted: session.has_alerted,
            stage: Stage::Unexamined,
            transport: match (session.protocol, session.icmp) {
                (TCP, _) => Transport::Tcp(Tcp::resume(session.phase)),
                (UDP, _) => Transport::Udp,
                (_, first) => first.map_or(Transport::Other, Transport::Icmp),
            },
            rule: None,
            start: Time::from_nanos(session.start).min(now),
            inspection: FlowState::default(),
            finding: Finding::default(),
            protocol: None,
            is_provisional: false,
        };
        flow.translate(&near, Translation { far, is_mapped: false });
        if is_ftp || session.splice.is_some() || session.is_announced {
            let extras = flow.extras();
            extras.follow_ftp(is_ftp);
            extras.splice = session.splice.map(Splice::of_seam).or(extras.splice);
            extras.is_announced = session.is_announced;
        }
        flow
    }

    /// An application that the catalog lacks is unknown.
    pub(crate) fn learn(&mut self, content: &Content, catalog: &Catalog) {
        let is = |name: &Option<Cow<'_, str>>, other| name.as_deref() == Some(other);
        self.protocol = Protocol::ALL.into_iter().find(|it| is(&content.protocol, it.name()));
        let how = How::ALL.into_iter().find(|it| is(&content.how, it.name()));
        let app = content.app.as_ref().and_then(|name| catalog.find(name));
        let found = |app| Finding { app, how, is_proven: content.is_proven };
        self.finding = app.map(found).unwrap_or_default();
        self.stage = match content.progress {
            Progress::Unexamined => Stage::Unexamined,
            Progress::Pending => Stage::Pending,
            Progress::Settled => Stage::Settled,
            Progress::Evasive => Stage::Evasive,
            Progress::Resolving => Stage::Resolving,
            Progress::Browsing => Stage::Browsing,
        };
    }

    /// Another node carries some of its packets, and has seen this.
    pub(crate) fn merge(&mut self, session: &Session) {
        for side in 0..2 {
            self.packets[side] = self.packets[side].max(session.packets[side]);
            self.bytes[side] = self.bytes[side].max(session.bytes[side]);
        }
        self.tcp_mut().into_iter().for_each(|tcp| tcp.share(session.phase));
        self.inspection.expect_gaps();
    }
}

pub(crate) fn treatment_of(verdict: Verdict) -> Treatment {
    match verdict {
        Verdict::None => Treatment::Inspect,
        Verdict::Trusted => Treatment::Trust,
        Verdict::Passed => Treatment::Bypass(Skip::PassRule),
        Verdict::Encrypted => Treatment::Bypass(Skip::Encrypted),
        Verdict::TooDeep => Treatment::Bypass(Skip::StreamDepth),
        Verdict::Blocked => Treatment::Block,
        Verdict::Killed => Treatment::Killed,
    }
}

impl Entry<Flow> {
    /// `None` while the firewall has a part in its handshake, or may yet decrypt it: carried on
    /// elsewhere, it would escape that.
    pub(crate) fn session(&self, catalog: &Catalog, now: Time) -> Option<Session> {
        let (flow, near, far) = (&self.value, self.near(), self.far());
        let splice = flow.splice().map(Splice::seam);
        if splice == Some(None) || flow.proxy().is_some() && !flow.is_relayed() {
            return None;
        }
        let seconds = |span: Duration| span.as_secs().try_into().unwrap_or(u32::MAX);
        Some(Session {
            ingress: flow.ingress,
            is_ipv6: near.ipv6,
            protocol: near.protocol,
            near: (near.addresses, near.ports),
            far: (far != near).then_some((far.addresses, far.ports)),
            vlans: self.key.vlans(),
            tunnel: self.key.tunnel(),
            icmp: flow.icmp(),
            phase: match flow.phase() {
                FlowPhase::New => Phase::Opening,
                FlowPhase::Established | FlowPhase::Closing => Phase::Established,
                FlowPhase::Closed => Phase::Closed,
            },
            verdict: match flow.treatment {
                // Its keys stay here, so its ends are best told at once.
                _ if flow.is_relayed() || flow.is_decrypted() => Verdict::Killed,
                Treatment::Trust => Verdict::Trusted,
                Treatment::Bypass(Skip::PassRule) => Verdict::Passed,
                Treatment::Bypass(Skip::Encrypted) => Verdict::Encrypted,
                Treatment::Bypass(Skip::StreamDepth) => Verdict::TooDeep,
                Treatment::Inspect | Treatment::Bypass(_) | Treatment::Deny => Verdict::None,
                Treatment::Block => Verdict::Blocked,
                Treatment::Killed => Verdict::Killed,
            },
            packets: flow.packets,
            bytes: flow.bytes,
            start: flow.start.nanos(),
            idle: seconds(now.since(flow.last)),
            left: seconds(self.deadline().since(now)).max(1),
            content: content_of(flow, catalog),
            splice: splice.flatten(),
            is_announced: flow.extras.as_ref().is_some_and(|extras| extras.is_announced),
            has_alerted: flow.alerted,
            is_copy: flow.is_copy(),
        })
    }
}

fn content_of(flow: &Flow, catalog: &Catalog) -> Content {
    let Finding { app, how, is_proven } = flow.finding;
    let evidence = flow.extras.as_ref().and_then(|extras| extras.evidence.as_ref());
    let visit = evidence.filter(|_| flow.stage != Stage::Pending).map(|it| it.visit());
    Content {
        progress: match flow.stage {
            Stage::Unexamined => Progress::Unexamined,
            Stage::Pending => Progress::Pending,
            Stage::Settled => Progress::Settled,
            Stage::Evasive => Progress::Evasive,
            Stage::Resolving => Progress::Resolving,
            Stage::Browsing | Stage::Scoring => Progress::Browsing,
        },
        protocol: flow.inspection.app().or(flow.protocol).map(|it| it.name().into()),
        app: how.and(catalog.entry(app)).map(|entry| entry.name.into()),
        how: how.map(|it| it.name().into()),
        is_proven,
        request: visit.map(|it| Box::new([it.name.to_vec(), it.path.to_vec()])),
    }
}
