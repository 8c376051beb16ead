//! How much is known of what a flow carries, and what policy makes of that.

use ngfwd_apps::Evidence;
use ngfwd_protocols::{Protocol, Spares};
use ngfwd_wire::{Direction, DropReason, Tuple};

use super::{Extras, Flow};
use crate::Snapshot;
use crate::policy::{Content, Facts, Policy, Request, Ruling};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Policy trusts it whatever it is, so nobody has looked.
    Unexamined,
    Settled,
    /// Its client never said in full what it wants, so no rule about content can allow it.
    Evasive,
    Pending,
    /// It is DNS, and its answers are of use.
    Resolving,
    /// It is HTTP, and policy judges each request.
    Browsing,
    /// Its latest request waits for a model, and all its payload with that.
    Scoring,
}

impl Stage {
    /// Whether its packets must still be looked at.
    #[inline(always)]
    pub(crate) fn is_attentive(self) -> bool {
        matches!(self, Self::Pending | Self::Resolving | Self::Browsing | Self::Scoring)
    }
}

impl Flow {
    pub(crate) fn take_evidence(&mut self) -> Option<Box<Evidence>> {
        self.extras.as_mut()?.evidence.take()
    }

    /// Gives back extras that held nothing but evidence.
    pub(crate) fn shed_extras(&mut self, spares: &mut Spares<Extras>) {
        self.extras.take_if(|extras| extras.is_empty()).into_iter().for_each(|it| spares.give(it));
    }

    /// Whether policy has yet to go by what comes this way, so that it must come in order.
    pub(crate) fn is_read_by(&self, policy: &Policy, direction: Direction) -> bool {
        match self.stage {
            Stage::Browsing => direction == Direction::ToServer || policy.wanted.files,
            stage => self.is_provisional || stage == Stage::Scoring,
        }
    }

    /// Whether a page can answer what comes this way.
    pub(crate) fn is_browsers_request(&self, direction: Direction) -> bool {
        self.protocol == Some(Protocol::Http) && direction == Direction::ToServer
    }

    pub(crate) fn ruling(
        &self,
        real: &Tuple,
        request: Option<Request<'_>>,
        snapshot: &Snapshot,
    ) -> Ruling {
        let is_known = !matches!(self.stage, Stage::Unexamined | Stage::Evasive | Stage::Pending);
        let carrier = if self.is_decrypted() { Some(Protocol::Tls) } else { self.protocol };
        let carrier = carrier.map(|it| snapshot.identify.catalog.of_protocol(it));
        let content = is_known.then_some(Content { finding: self.finding, carrier, request });
        let facts = Facts { objects: &snapshot.objects, start: self.start, content };
        match snapshot.policy.judge(&self.question(real, snapshot), &facts) {
            ruling if ruling.awaits_content && self.stage == Stage::Evasive => Ruling {
                rule: None,
                refusal: Some(DropReason::AppUndecided),
                awaits_content: false,
                ..ruling
            },
            ruling => ruling,
        }
    }
}
