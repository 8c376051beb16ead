//! IKE_SA_INIT from the side that starts it.

use std::net::{IpAddr, SocketAddr};

use ngfwd_crypto::Ephemeral;

use super::{Greeting, Handshake, greet, nat};
use crate::context::{Context, IKE_PORT, NAT_PORT};
use crate::ike_sa::IkeSa;
use crate::keys::{Keys, Seed};
use crate::message::{Header, Notice, Payloads, Spis, Writer};
use crate::random::{self, Nonce};
use crate::timers::Retransmission;
use crate::words::Failure;
use crate::{Path, key_exchange, proposals};

/// For a cookie or another group. Those answers are not authenticated, so they could be endless.
const MOST_RESTARTS: u8 = 6;

/// Waits for the response to IKE_SA_INIT.
pub(crate) struct Opening {
    hello: Hello,
    message: Vec<u8>,
    retransmission: Retransmission,
    restarts: u8,
    /// The peer has refused, which says more than silence.
    is_explained: bool,
    begun: u64,
}

struct Hello {
    spis: Spis,
    path: Path,
    nonce: Nonce,
    ephemeral: Ephemeral,
    cookie: Vec<u8>,
}

impl Hello {
    fn send(&self, cx: &mut Context<'_>) -> (Vec<u8>, Retransmission) {
        let mut out = Writer::default();
        if !self.cookie.is_empty() {
            out.notify(Notice::COOKIE, &self.cookie);
        }
        let offers = proposals::offers(&cx.settings.ike_proposals, &[]);
        greet(&mut out, &offers, &self.ephemeral, &self.nonce);
        nat::write(&mut out, self.spis, &self.path, cx.settings.forces_udp);
        out.notify(Notice::IKEV2_FRAGMENTATION_SUPPORTED, &[]);
        let message = out.in_clear(&Header::of_init(self.spis, false));
        (message.clone(), Retransmission::start(vec![message], &self.path, cx))
    }
}

impl Opening {
    pub(crate) fn start(remote: IpAddr, cx: &mut Context<'_>) -> Result<Box<Self>, String> {
        let group = cx.settings.ike_proposals.iter().find_map(|proposal| proposal.group);
        let [local, remote] = [cx.settings.local, remote].map(|it| SocketAddr::new(it, IKE_PORT));
        let hello = Hello {
            spis: Spis { initiator: random::spi(), responder: 0 },
            path: Path { local, remote, is_udp: false },
            nonce: random::bytes(),
            ephemeral: Ephemeral::new(group.ok_or("no IKE proposal has a group")?)?,
            cookie: Vec::new(),
        };
        let ((message, retransmission), begun) = (hello.send(cx), cx.shared.serial());
        let opening =
            Self { hello, message, retransmission, restarts: 0, is_explained: false, begun };
        Ok(Box::new(opening))
    }

    pub(super) fn local_spi(&self) -> u64 {
        self.hello.spis.initiator
    }

    pub(super) fn persists(&mut self, cx: &mut Context<'_>) -> bool {
        let persists = self.retransmission.persists(&self.hello.path, cx);
        if self.retransmission.is_overdue() && !self.is_explained {
            self.is_explained = true;
            cx.fail(Failure::hearsay(format!("no answer from {}", self.hello.path.remote)));
        }
        persists
    }

    /// A refusal ends nothing: anyone on the path could have sent it, ahead of the true answer.
    pub(super) fn receive(
        &mut self,
        message: &[u8],
        from: &Path,
        cx: &mut Context<'_>,
    ) -> Option<Handshake> {
        self.read(message, from, cx).unwrap_or_else(|failure| {
            self.is_explained = true;
            cx.fail(failure);
            None
        })
    }

    fn read(
        &mut self,
        message: &[u8],
        from: &Path,
        cx: &mut Context<'_>,
    ) -> Result<Option<Handshake>, Failure> {
        let Some((header, first, bytes)) = Header::read(message) else { return Ok(None) };
        let is_ours = header == Header::of_init(header.spis, true) && *from == self.hello.path;
        let Some(response) = Payloads::read(first, bytes).filter(|_| is_ours) else {
            cx.shared.counters.malformed += 1;
            return Ok(None);
        };
        let ours = &cx.settings.ike_proposals;
        if let Some(cookie) = response.data(Notice::COOKIE).filter(|_| response.offers.is_empty()) {
            if cookie != self.hello.cookie && cookie.len() <= 64 && self.restarts < MOST_RESTARTS {
                self.hello.cookie = cookie.to_vec();
                self.restart(cx);
            }
            return Ok(None);
        }
        if let Some(group) = response.wanted_group().and_then(|it| proposals::group(ours, it)) {
            if group != self.hello.ephemeral.group() && self.restarts < MOST_RESTARTS {
                self.hello.ephemeral = Ephemeral::new(group).map_err(Failure::found)?;
                self.restart(cx);
            }
            return Ok(None);
        }
        match response.error() {
            None => self.agree(header.spis, message, &response, cx).map(Some),
            Some(notice) => Err(proposals::explain(notice, ours)),
        }
    }

    fn restart(&mut self, cx: &mut Context<'_>) {
        self.restarts += 1;
        (self.message, self.retransmission) = self.hello.send(cx);
    }

    fn agree(
        &self,
        spis: Spis,
        message: &[u8],
        response: &Payloads<'_>,
        cx: &Context<'_>,
    ) -> Result<Handshake, Failure> {
        let (hello, ours) = (&self.hello, &cx.settings.ike_proposals);
        let incomplete = || Failure::found("the peer's IKE_SA_INIT is incomplete");
        let (proposal, _) = proposals::chosen(ours, &response.offers)
            .ok_or_else(|| Failure::found(proposals::difference("IKE", ours, &response.offers)))?;
        let is_usable = spis.responder != 0 && response.unsupported.is_none();
        let responder_nonce = response.nonce.filter(|_| is_usable).ok_or_else(incomplete)?;
        let shared = key_exchange::finish(Some(&hello.ephemeral), proposal.group, response)?;
        let seed = Seed { shared: shared.expose(), initiator_nonce: &hello.nonce, responder_nonce };
        let keys = Keys::new(&proposal, spis, seed, None).ok_or_else(incomplete)?;

        let nat = nat::detect(response, spis, &hello.path, cx.settings.forces_udp);
        let mut path = hello.path;
        if nat.is_some_and(|nat| nat.needs_udp) {
            path.is_udp = true;
            path.local.set_port(NAT_PORT);
            path.remote.set_port(NAT_PORT);
        }
        let may_fragment = response.has(Notice::IKEV2_FRAGMENTATION_SUPPORTED);
        Ok(Handshake {
            sa: IkeSa::new(spis, true, proposal, keys, may_fragment).after_init(),
            path,
            is_behind_nat: nat.is_some_and(|nat| nat.is_here),
            begun: self.begun,
            initiator: Greeting { message: self.message.clone(), nonce: hello.nonce.to_vec() },
            responder: Greeting { message: message.to_vec(), nonce: responder_nonce.to_vec() },
            peer_hashes: response.data(Notice::SIGNATURE_HASH_ALGORITHMS).unwrap_or(&[]).to_vec(),
        })
    }
}
