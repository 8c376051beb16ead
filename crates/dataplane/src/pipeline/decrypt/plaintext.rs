//! Shows a connection's plaintext to identification, policy and inspection, as if each record were
//! a segment of a connection in clear.

use ngfwd_apps::Sample;
use ngfwd_inspect::{Input, Inspector, Skip, Verdict};
use ngfwd_tls::{Reader, Ruling};
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::tcp::{ACK, FIN, PSH, SYN};
use ngfwd_wire::{Direction, DropReason, Outline, Packet, Time};

use crate::flow::{Flow, Stage, Treatment};
use crate::pipeline::Output;
use crate::pipeline::flows::reason_for;
use crate::pipeline::identify::Halt;
use crate::pipeline::orders::refusal_of;
use crate::table::Entry;
use crate::{Counter, reject};

pub(super) struct Plaintext<'a, P> {
    pub(super) out: &'a mut Output<P>,
    pub(super) inspector: &'a mut Inspector,
    pub(super) entry: &'a mut Entry<Flow>,
    /// By direction: the sequence number of the next byte.
    pub(super) shown: &'a mut [u32; 2],
    /// That the client's hello gave.
    pub(super) name: Option<&'a str>,
    pub(super) now: Time,
    pub(super) refusal: Option<DropReason>,
}

impl<P: Packet> Reader for Plaintext<'_, P> {
    /// Rules about the handshake have their say, and then all starts afresh.
    fn begin(&mut self, transcript: &[u8]) -> Ruling {
        if self.show(Direction::ToClient, transcript, 0) == Ruling::Cut {
            return Ruling::Cut;
        }
        self.out.end_inspection(self.inspector, self.entry);
        let (real, flow) = (self.entry.real(), &mut self.entry.value);
        self.out.tally[Counter::TlsDecrypted] += 1;
        (flow.protocol, flow.stage) = (None, Stage::Pending);
        flow.extras().is_decrypted = true;
        let (identifier, name) = (&mut self.out.identifier, self.name.unwrap_or_default());
        let evidence = identifier.begin_inside(&real, name.as_bytes(), flow.take_evidence());
        self.out.keep_evidence(flow, evidence);
        *self.shown = [0; 2];
        if !matches!(
            flow.treatment,
            Treatment::Trust | Treatment::Bypass(Skip::NoRules | Skip::PassRule)
        ) {
            flow.treatment = Treatment::Inspect;
            self.with_input(Direction::ToServer, SYN, &[], |_, inspector, entry, syn| {
                inspector.begin_inside(&mut entry.value.inspection, syn);
            });
        }
        Ruling::Pass
    }

    fn read(&mut self, direction: Direction, plaintext: &[u8]) -> Ruling {
        let ruling = self.show(direction, plaintext, self.shown[direction.index()]);
        if ruling != Ruling::Wait {
            self.out.tally[Counter::TlsBytes] += plaintext.len() as u64;
        }
        ruling
    }

    fn end(&mut self, direction: Direction) -> Ruling {
        self.inspect(direction, FIN | ACK, &[])
    }
}

impl<P: Packet> Plaintext<'_, P> {
    /// So many bytes come before these, in their direction.
    fn show(&mut self, direction: Direction, payload: &[u8], offset: u32) -> Ruling {
        if self.entry.value.stage.is_attentive() {
            let sample =
                Sample { flow: &self.entry.real(), direction, payload, offset, now: self.now };
            match self.out.examine(self.inspector, self.entry, &sample, ACK) {
                Ok(()) if self.entry.value.treatment.is_refused() => return self.refuse(direction),
                Ok(()) => {}
                Err(Halt::Unscored) => return Ruling::Wait,
                Err(Halt::Undecided) => return self.block(DropReason::AppUndecided),
            }
        }
        self.inspect(direction, PSH | ACK, payload)
    }

    fn inspect(&mut self, direction: Direction, flags: u8, payload: &[u8]) -> Ruling {
        let verdict = match self.entry.value.treatment {
            Treatment::Inspect => {
                self.with_input(direction, flags, payload, |out, inspector, entry, input| {
                    out.inspect_input(inspector, entry, input)
                })
            }
            Treatment::Bypass(why) => {
                self.inspector.count_skipped(why, payload.len());
                Verdict::Forward
            }
            Treatment::Trust => {
                self.out.tally[Counter::TrustedBytes] += payload.len() as u64;
                Verdict::Forward
            }
            Treatment::Block | Treatment::Deny | Treatment::Killed => {
                return self.refuse(direction);
            }
        };
        let shown = &mut self.shown[direction.index()];
        *shown = shown.wrapping_add(payload.len() as u32);
        // No byte can be taken out of a stream, so dropping any ends it.
        if let Some(cause) = verdict.cause() {
            return self.block(reason_for(cause));
        } else if let Verdict::Bypass(why) = verdict {
            self.out.treat(self.inspector, self.entry, Treatment::Bypass(why));
        }
        self.inspector.deliver(&mut self.entry.value.inspection, direction, *shown);
        Ruling::Pass
    }

    fn with_input<T>(
        &mut self,
        direction: Direction,
        flags: u8,
        payload: &[u8],
        take: impl FnOnce(&mut Output<P>, &mut Inspector, &mut Entry<Flow>, &Input<'_>) -> T,
    ) -> T {
        let real = self.entry.real();
        let tuple = if direction == Direction::ToServer { real } else { real.reverse() };
        let [sequence, acknowledgement] =
            [direction, direction.reverse()].map(|it| self.shown[it.index()]);
        let header =
            Transport::Tcp { sequence, acknowledgement, flags, window: u16::MAX, options: &[] };
        let mut headers = std::mem::take(&mut self.out.scratch);
        build::frame(&mut headers, &[], &tuple, header, &[]);
        let (network, transport) = headers.split_at(Outline::bare(tuple.ipv6));
        let input = Input {
            now: self.now,
            direction,
            established: true,
            reassembled: false,
            source: tuple.source(),
            destination: tuple.destination(),
            ports: tuple.ports,
            protocol: tuple.protocol,
            network,
            transport,
            payload,
        };
        let result = take(self.out, self.inspector, self.entry, &input);
        self.out.scratch = headers;
        result
    }

    fn block(&mut self, reason: DropReason) -> Ruling {
        self.out.treat(self.inspector, self.entry, Treatment::Block);
        self.refusal = Some(reason);
        Ruling::Cut
    }

    /// A browser that speaks HTTP/1 is shown why.
    fn refuse(&mut self, direction: Direction) -> Ruling {
        let (flow, snapshot) = (&self.entry.value, &self.out.snapshot);
        let reason = *self.refusal.insert(refusal_of(self.entry, snapshot));
        if reason == DropReason::PolicyReject && flow.is_browsers_request(direction) {
            let rule = snapshot.policy.name(flow.rule).unwrap_or_default();
            return Ruling::Answer(reject::page(&rule).into());
        }
        Ruling::Cut
    }
}
