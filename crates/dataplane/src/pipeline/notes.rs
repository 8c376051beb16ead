//! Notes what is decided about the packets of a [trace](crate::trace). For other types of packet
//! none of this is compiled.

use std::sync::Arc;

use ngfwd_inspect::Error;
use ngfwd_wire::{DropReason, Packet};

use super::admission::{self, Admission};
use super::{Arrival, Pipeline, Traffic};
use crate::policy::Ruling;
use crate::trace::Notebook;
use crate::{Opening, Ruled, Snapshot, Stopwatch};

impl<P: Packet> Pipeline<P> {
    /// A lone worker that shares nothing with the engine's other users.
    pub(crate) fn for_tracing(snapshot: &Arc<Snapshot>) -> Result<Self, Error> {
        let alone = Self::team(snapshot, 1, Traffic::Captured, Stopwatch::STOPPED)?.0.remove(0);
        Ok(Self { inspector: alone.inspector.tracing(), ..alone })
    }
}

impl<P: Packet> Arrival<P> {
    #[inline(always)]
    fn notebook(&self) -> Option<&Notebook> {
        self.packet.notebook()?.downcast_ref()
    }

    /// Adds to the notes on the flow that this packet is opening, if it is opening one.
    #[inline(always)]
    pub(super) fn note(&self, write: impl FnOnce(&mut Opening)) {
        if let Some(notebook) = self.notebook() {
            notebook.pages().last_mut().map(write);
        }
    }
}

/// [`admission::admit`], which starts the notes on a flow.
#[inline(always)]
pub(super) fn admit<P: Packet>(
    arrival: &Arrival<P>,
    snapshot: &Snapshot,
) -> Result<Admission, DropReason> {
    let Some(notebook) = arrival.notebook() else { return admission::admit(arrival, snapshot) };
    let (tuple, vlans) = (arrival.layout.tuple, arrival.layout.vlans);
    notebook.pages().push(Opening {
        tuple,
        vlans,
        port: arrival.port.into(),
        ..Opening::default()
    });
    let admission = admission::admit(arrival, snapshot);
    arrival.note(|it| {
        let mut real = tuple;
        match &admission {
            Ok(Admission::Through(plan)) => {
                (real, it.hop) = (plan.real, plan.hop);
                it.ruling = Some(ruled(plan.ruling, Some(plan.ingress[1].into())));
            }
            Ok(Admission::Local(ruling)) => it.ruling = Some(ruled(*ruling, None)),
            Err(_) => {}
        }
        let ends = [tuple.source(), tuple.destination(), real.destination()];
        it.blocked = ends.into_iter().find(|&end| snapshot.blocks.has(end));
    });
    admission
}

fn ruled(
    Ruling { rule, refusal, inspect, awaits_content, .. }: Ruling,
    exit: Option<usize>,
) -> Ruled {
    Ruled {
        rule: rule.map(|number| number.get() as usize - 1),
        refusal,
        inspect,
        awaits_content,
        exit,
    }
}
