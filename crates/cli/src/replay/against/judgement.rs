//! What one firewall's handling of one frame says about flows.

use ngfwd_api::trace::TraceVerdict;
use ngfwd_control::{Citation, Explainer};
use ngfwd_dataplane::{Detail, Event, Passage};
use ngfwd_wire::{Direction, DropReason, FlowKey, Tuple, Vlans};

#[derive(Clone, Copy)]
pub(super) struct Judgement<'a> {
    pub(super) verdict: TraceVerdict,
    pub(super) reason: Option<DropReason>,
    pub(super) line: Option<Citation<'a>>,
    /// It is about a whole flow. Otherwise one packet was out of place, or was not asked about.
    pub(super) is_firm: bool,
}

impl Judgement<'_> {
    pub(super) const UNASKED: Self =
        Self { verdict: TraceVerdict::Allow, reason: None, line: None, is_firm: false };

    pub(super) fn is_refusal(&self) -> bool {
        self.is_firm && self.reason.is_some()
    }

    /// A flow's first refusal stands, whatever becomes of the packets that it would have prevented.
    pub(super) fn overrules(&self, earlier: &Self) -> bool {
        self.is_firm && !earlier.is_firm || self.is_refusal() && !earlier.is_refusal()
    }
}

pub(super) struct Finding<'a> {
    /// As it is on the client's side of any NAT, but pointing either way.
    pub(super) tuple: Tuple,
    pub(super) vlans: Vlans,
    pub(super) judgement: Judgement<'a>,
    /// For a flow that has just opened: the tuple that its server gets.
    pub(super) opened_as: Option<Tuple>,
}

/// The two firewalls may have other ports and wires, so neither is part of it.
pub(super) fn key(tuple: &Tuple, vlans: Vlans) -> FlowKey {
    FlowKey::new(tuple, 0, vlans).0
}

/// An event's tuple on the client's side of any NAT.
pub(super) fn near(event: &Event) -> Tuple {
    match (event.translated, event.direction) {
        (Some(translated), Some(Direction::ToClient)) => translated.bound_for(&event.tuple),
        (Some(translated), _) => event.tuple.bound_for(&translated),
        (None, _) => event.tuple,
    }
}

/// The frame's openings, and then its drops.
pub(super) fn findings<'a>(explainer: Explainer<'a>, passage: &Passage) -> Vec<Finding<'a>> {
    let openings = passage.openings.iter().map(|opening| {
        let far = opening.source_nat.and_then(|it| it.result.ok()).unwrap_or(opening.tuple);
        let line = explainer.policy(opening);
        Finding {
            tuple: opening.tuple,
            vlans: opening.vlans,
            judgement: Judgement { line, is_firm: true, ..Judgement::UNASKED },
            opened_as: opening.is_open.then_some(far),
        }
    });
    let drops = passage.events.iter().filter_map(|event| {
        let Detail::Drop { reason, .. } = event.detail else { return None };
        let tuple = near(event);
        let is_firm = match reason {
            // It shares the fate of the flow that it quotes.
            DropReason::IcmpUnrelated => return None,
            DropReason::IpsRule | DropReason::InspectionLimit => true,
            _ => passage.openings.last().is_some_and(|it| !it.is_open && it.tuple == tuple),
        };
        let (verdict, line) = explainer.blame(reason, passage);
        let judgement = Judgement { verdict, reason: Some(reason), line, is_firm };
        Some(Finding { tuple, vlans: event.vlans, judgement, opened_as: None })
    });
    openings.chain(drops).collect()
}
