//! Messages on an established IKE SA.

use super::{Phase, Request, Session};
use crate::Path;
use crate::context::{Context, NAT_PORT};
use crate::message::{Exchange, Header, Notice, Payloads, Protocol, Writer};
use crate::refusal::Refusal;
use crate::timers::PATIENCE;
use crate::words::Failure;

const MALFORMED: &str = "the peer sent a malformed message";

impl Session {
    pub(crate) fn receive(
        &mut self,
        header: &Header,
        message: &[u8],
        from: &Path,
        cx: &mut Context<'_>,
    ) {
        let Some(index) = self.ike_spis().position(|spi| spi == header.receiver_spi()) else {
            return;
        };
        let Some(plain) = self.generations[index].sa.receive(header, message, from, cx.shared)
        else {
            return;
        };
        self.last_heard = cx.now;
        if self.generations[index].phase == Phase::Current {
            self.follow(from);
        }
        let payloads = Payloads::read(plain.first, &plain.bytes);
        cx.shared.counters.malformed += u64::from(payloads.is_none());
        if header.is_response {
            if let Err(failure) = self.conclude(index, payloads, cx) {
                self.fail(failure, cx);
            }
            return;
        }
        let request = payloads.ok_or(Refusal::because(Notice::INVALID_SYNTAX, MALFORMED));
        let answer = request.and_then(|request| self.answer(index, header.exchange, &request, cx));
        let response = answer.unwrap_or_else(|refusal| {
            // This one error is fatal at both ends (RFC 7296, 2.21.3).
            if refusal.notice == Notice::INVALID_SYNTAX {
                self.close(MALFORMED);
            }
            let mut response = Writer::default();
            refusal.write(&mut response, cx);
            response
        });
        self.respond(index, header.exchange, &response, from, cx);
    }

    /// A NAT may give the peer another port or address. Only a new, authentic message shows that,
    /// and an initiator that is behind a NAT itself stays with the address that it was given.
    fn follow(&mut self, from: &Path) {
        let is_anchored = self.keepalive_at.is_some() && self.origin.is_initiator;
        if from.local.port() != NAT_PORT || from.local.ip() != self.path.local.ip() {
            return;
        }
        if self.path.is_udp && !is_anchored {
            self.path.remote = from.remote;
        } else if !self.path.is_udp && from.remote.ip() == self.path.remote.ip() {
            self.path = *from;
        }
    }

    fn answer(
        &mut self,
        index: usize,
        exchange: Exchange,
        request: &Payloads<'_>,
        cx: &mut Context<'_>,
    ) -> Result<Writer, Refusal> {
        Refusal::unless_supported(request)?;
        let is_for_ike =
            request.offers.first().is_some_and(|offer| offer.protocol == Protocol::IKE);
        match exchange {
            Exchange::Informational => Ok(self.inform(index, request, cx)),
            Exchange::CreateChild if is_for_ike => self.answer_ike(index, request, cx),
            Exchange::CreateChild => self.answer_child(index, request, cx),
            Exchange::Init | Exchange::Auth => Err(Notice::INVALID_SYNTAX.into()),
        }
    }

    fn inform(&mut self, index: usize, request: &Payloads<'_>, cx: &mut Context<'_>) -> Writer {
        let mut response = Writer::default();
        let is_rejection = request.has(Notice::AUTHENTICATION_FAILED);
        if is_rejection {
            let (id, means) = (&cx.settings.local_id, cx.settings.authentication.in_words());
            let reason = format!("the peer does not accept our identity {id} with {means}");
            self.fail(Failure::hearsay(reason), cx);
        }
        if request.deletes_ike || is_rejection {
            let generation = &mut self.generations[index];
            generation.phase = Phase::Closed { until: cx.now + PATIENCE };
            generation.request = None;
            generation.sa.forget_request();
            return response;
        }
        for child in std::mem::take(&mut self.children) {
            if !request.deleted.contains(&child.terms.outbound_spi) {
                self.children.push(child);
            // Where two Deletes cross, the responses leave them out (RFC 7296, 1.4.1).
            } else if !self
                .requests()
                .any(|it| matches!(it, Request::DeleteChild(spi) if *spi == child.spi))
            {
                response.delete_child(child.protocol(), child.spi);
            }
        }
        response
    }

    fn conclude(
        &mut self,
        index: usize,
        response: Option<Payloads<'_>>,
        cx: &mut Context<'_>,
    ) -> Result<(), Failure> {
        let request = self.generations[index].request.take();
        if matches!(request, Some(Request::DeleteIke)) {
            self.generations.remove(index);
            return Ok(());
        }
        let response =
            response.filter(|it| it.unsupported.is_none()).ok_or(Failure::found(MALFORMED))?;
        if response.has(Notice::INVALID_SYNTAX) {
            return Err(Failure::hearsay("the peer answered with INVALID_SYNTAX"));
        }
        match request {
            Some(Request::CreateChild(proposed)) => {
                self.conclude_child(index, proposed, &response, cx)?
            }
            Some(Request::RekeyIke(proposed)) => {
                self.conclude_ike(index, proposed, &response, cx)?
            }
            Some(Request::DeleteChild(spi)) => self.children.retain(|child| child.spi != spi),
            Some(Request::Probe | Request::DeleteIke) | None => {}
        }
        Ok(())
    }
}
