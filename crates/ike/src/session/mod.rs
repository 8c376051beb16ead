//! All that descends from one authentication: an IKE SA, its successors, and their children.
//!
//! Children belong to the session and not to one IKE SA, so a rekey has nothing to hand over,
//! however its messages cross.

mod child;
mod create_child;
mod incoming;
mod rekey_ike;
mod upkeep;

use ngfwd_crypto::Group;
use ngfwd_wire::Time;

pub(crate) use child::Child;
use child::Standing;

use crate::context::Context;
use crate::handshake::{Handshake, Proof};
use crate::ike_sa::IkeSa;
use crate::message::{Exchange, Writer};
use crate::terms::Terms;
use crate::timers::Lifetime;
use crate::words::Failure;
use crate::{IkeStatus, Path};

pub(crate) struct Session {
    pub(crate) origin: Origin,
    pub(crate) proof: Proof,
    pub(crate) path: Path,
    pub(crate) children: Vec<Child>,
    pub(crate) last_heard: Time,
    /// When to ask whether the peer lives, whatever the settings say.
    pub(crate) probe_at: Option<Time>,
    /// Another session has taken its place. The peer has until then to close it.
    pub(crate) yields_until: Option<Time>,
    /// It has no child, and is to ask for one.
    pub(crate) wants_child: bool,
    /// Why it is over. Its IKE SAs may still be exchanging their Deletes.
    pub(crate) ending: Option<String>,
    /// Oldest first.
    generations: Vec<Generation>,
    /// Only behind a NAT.
    keepalive_at: Option<Time>,
    /// Our guesses for the next key exchanges.
    ike_group: Option<Group>,
    child_group: Option<Group>,
}

/// How a session began, from which both ends can tell which of two is to stay.
pub(crate) struct Origin {
    pub(crate) is_initiator: bool,
    /// Serial numbers.
    pub(crate) begun: u64,
    pub(crate) established: u64,
    pub(crate) lowest_nonce: Vec<u8>,
}

struct Generation {
    sa: IkeSa,
    phase: Phase,
    lifetime: Lifetime,
    /// What the IKE SA is retransmitting.
    request: Option<Request>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// At most one is.
    Current,
    /// The peer is to delete it.
    Replaced { until: Time },
    /// We are to delete it.
    Closing,
    /// Kept in case our response to the Delete is lost.
    Closed { until: Time },
}

enum Request {
    CreateChild(create_child::Proposed),
    RekeyIke(rekey_ike::Proposed),
    /// By its inbound SPI.
    DeleteChild(u32),
    DeleteIke,
    Probe,
}

impl Session {
    /// `child` has our inbound SPI.
    pub(crate) fn new(
        handshake: Handshake,
        proof: Proof,
        child: Option<(u32, Terms)>,
        cx: &mut Context<'_>,
    ) -> Self {
        let (is_initiator, path, seed) =
            (handshake.sa.is_initiator, handshake.path, handshake.seed());
        let child = child.map(|(spi, terms)| {
            Child::install(spi, terms, &handshake.sa.keys, seed, is_initiator, path, cx)
        });
        let (begun, established) = (handshake.begun, cx.shared.serial());
        let ike_group = handshake.sa.proposal.group;
        Self {
            origin: Origin { is_initiator, begun, established, lowest_nonce: seed.lowest_nonce() },
            proof,
            path,
            children: child.into_iter().collect(),
            last_heard: cx.now,
            probe_at: None,
            yields_until: None,
            wants_child: false,
            ending: None,
            keepalive_at: (handshake.is_behind_nat && path.is_udp).then_some(cx.now),
            generations: vec![Generation::new(handshake.sa, Phase::Current, cx)],
            ike_group,
            child_group: ike_group,
        }
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.ending.is_none()
    }

    /// A peer has at most one that is.
    pub(crate) fn is_primary(&self) -> bool {
        self.is_alive() && self.yields_until.is_none()
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.generations.is_empty()
    }

    pub(crate) fn is_creating_child(&self) -> bool {
        self.wants_child || self.requests().any(|it| matches!(it, Request::CreateChild(_)))
    }

    pub(crate) fn ike_spis(&self) -> impl Iterator<Item = u64> {
        self.generations.iter().map(|generation| generation.sa.local_spi())
    }

    /// Whether a child or a request has this inbound SPI.
    pub(crate) fn uses(&self, spi: u32) -> bool {
        self.children.iter().any(|child| child.spi == spi)
            || self.requests().any(|it| matches!(it, Request::CreateChild(it) if it.spi == spi))
    }

    /// Stops sending, and deletes its IKE SAs in good order.
    pub(crate) fn close(&mut self, reason: impl Into<String>) {
        self.ending.get_or_insert(reason.into());
        for generation in self.generations.iter_mut().filter(|it| !it.is_closed()) {
            generation.phase = Phase::Closing;
        }
    }

    pub(crate) fn fail(&mut self, failure: Failure, cx: &mut Context<'_>) {
        self.close(&failure.reason);
        cx.fail(failure);
    }

    /// Ends it without a word, because the peer no longer knows it.
    pub(crate) fn abandon(&mut self, reason: impl Into<String>) {
        self.close(reason);
        self.generations.clear();
    }

    /// Ends it with a Delete that is sent only once.
    pub(crate) fn part(&mut self, reason: &str, cx: &mut Context<'_>) {
        self.close(reason);
        for generation in self.generations.drain(..).filter(|it| !it.is_closed()) {
            generation.sa.part_with(Writer::default().delete_ike(), &self.path, cx);
        }
    }

    pub(crate) fn respond(
        &mut self,
        index: usize,
        exchange: Exchange,
        response: &Writer,
        to: &Path,
        cx: &mut Context<'_>,
    ) {
        self.generations[index].sa.respond(exchange, response, to, cx.shared);
    }

    pub(crate) fn status(&self) -> Option<IkeStatus> {
        let Generation { sa, lifetime, .. } = &self.generations[self.current()?];
        Some(IkeStatus {
            is_initiator: self.origin.is_initiator,
            path: self.path,
            remote_id: self.proof.identity.clone(),
            proposal: sa.proposal,
            established: lifetime.established,
            rekey_at: lifetime.rekey_at(),
        })
    }

    fn ask(&mut self, index: usize, request: Request, payloads: &Writer, cx: &mut Context<'_>) {
        let exchange = match request {
            Request::CreateChild(_) | Request::RekeyIke(_) => Exchange::CreateChild,
            _ => Exchange::Informational,
        };
        let generation = &mut self.generations[index];
        generation.sa.request(exchange, payloads, &self.path, cx);
        generation.request = Some(request);
    }

    fn current(&self) -> Option<usize> {
        self.generations.iter().position(|generation| generation.phase == Phase::Current)
    }

    fn requests(&self) -> impl Iterator<Item = &Request> {
        self.generations.iter().filter_map(|generation| generation.request.as_ref())
    }

    fn is_rekeying(&self) -> bool {
        self.requests().any(|request| matches!(request, Request::RekeyIke(_)))
    }

    fn child(&mut self, spi: u32) -> Option<&mut Child> {
        self.children.iter_mut().find(|child| child.spi == spi)
    }

    fn has_live_child(&self) -> bool {
        self.children.iter().any(|child| child.standing == Standing::Live)
    }
}

impl Generation {
    fn new(sa: IkeSa, phase: Phase, cx: &Context<'_>) -> Self {
        Self { sa, phase, lifetime: Lifetime::new(cx.settings.ike_lifetime, cx.now), request: None }
    }

    fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed { .. })
    }
}
