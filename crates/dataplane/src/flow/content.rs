//! How much is known of what a flow carries, and what policy makes of that.

use ngfwd_apps::{Evidence, Visit};
use ngfwd_protocols::Spares;
use ngfwd_wire::{DropReason, Tuple};

use super::{Extras, Flow};
use crate::Snapshot;
use crate::policy::{Content, Facts, Ruling};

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
}

impl Stage {
    /// Whether its packets must still be looked at.
    #[inline(always)]
    pub(crate) fn is_attentive(self) -> bool {
        matches!(self, Self::Pending | Self::Resolving | Self::Browsing)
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

    /// The latest that was kept.
    pub(crate) fn visit(&self) -> Option<&Visit> {
        Some(self.extras.as_ref()?.evidence.as_ref()?.visit())
    }

    pub(crate) fn ruling(
        &self,
        real: &Tuple,
        visit: Option<&Visit>,
        snapshot: &Snapshot,
    ) -> Ruling {
        let is_known = matches!(self.stage, Stage::Settled | Stage::Resolving | Stage::Browsing);
        let carrier = self.protocol.map(|it| snapshot.identify.catalog.of_protocol(it));
        let content = is_known.then_some(Content { finding: self.finding, carrier, visit });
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
