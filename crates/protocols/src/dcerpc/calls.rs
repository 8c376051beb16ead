//! Joins fragments into calls, and responses to their requests.

use super::bindings::Interface;
use crate::parser::Context;
use crate::text::{LOWER, Text};
use crate::{Field, Limit, Tx};

const MAX_OPEN_CALLS: usize = 32;

/// The activity, which is zero on a connection, and the call's number in it.
type CallId = (u128, u32);

#[derive(Clone, Copy)]
pub(super) struct Fragment {
    pub(super) call: CallId,
    /// Only a request has one.
    pub(super) operation: Option<u16>,
    pub(super) interface: Option<Interface>,
    pub(super) first: bool,
    pub(super) last: bool,
    pub(super) little: bool,
}

struct Call {
    tx: Tx,
    /// The first that was seen.
    fragment: Fragment,
    request_ended: bool,
    answered: bool,
}

#[derive(Default)]
pub(super) struct Calls(Vec<Call>);

impl Calls {
    /// Finds or opens the fragment's transaction, and gives the fields that are new to it.
    pub(super) fn enter(&mut self, fragment: Fragment, cx: &mut Context<'_>) -> Tx {
        let known = self.0.iter_mut().rev().find(|call| call.fragment.call == fragment.call);
        match (known, fragment.operation) {
            (Some(call), None) => {
                if !std::mem::replace(&mut call.answered, true) {
                    let interface = call.fragment.interface.or(fragment.interface);
                    give(
                        call.tx,
                        Fragment { little: fragment.little, interface, ..call.fragment },
                        cx,
                    );
                }
                call.tx
            }
            (Some(call), Some(_)) if !fragment.first && !call.request_ended => call.tx,
            _ => {
                if self.0.len() == MAX_OPEN_CALLS {
                    let oldest = self.0.remove(0);
                    cx.sink.end(oldest.tx);
                    if !oldest.request_ended {
                        cx.sink.limit(Limit::Oversized, 0);
                    }
                }
                let (tx, answered) = (cx.sink.begin(), fragment.operation.is_none());
                self.0.push(Call { tx, fragment, request_ended: answered, answered });
                give(tx, fragment, cx);
                tx
            }
        }
    }

    /// The fragment's stub data has all passed.
    pub(super) fn leave(&mut self, tx: Tx, fragment: Fragment, cx: &mut Context<'_>) {
        let Some(at) = self.0.iter().rposition(|call| fragment.last && call.tx == tx) else {
            return;
        };
        cx.sink.end_message(tx);
        self.0[at].request_ended = true;
        if fragment.operation.is_none() {
            cx.sink.end(self.0.remove(at).tx);
        }
    }

    pub(super) fn fail(&mut self, id: CallId, cx: &mut Context<'_>) {
        if let Some(at) = self.0.iter().position(|call| call.fragment.call == id) {
            cx.sink.end(self.0.remove(at).tx);
        }
    }

    pub(super) fn end_all(&mut self, cx: &mut Context<'_>) {
        self.0.drain(..).for_each(|call| cx.sink.end(call.tx));
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}

fn give(tx: Tx, fragment: Fragment, cx: &mut Context<'_>) {
    cx.sink.field(tx, Field::DceByteOrder, if fragment.little { b"little" } else { b"big" });
    let Some(opnum) = fragment.operation else { return };
    cx.give_number(tx, Field::DceOpnum, opnum);
    if let Some(Interface { uuid, major }) = fragment.interface {
        cx.give_text(tx, Field::DceInterface, |out| {
            let uuid = uuid.to_be_bytes();
            out.join([0..4, 4..6, 6..8, 8..10, 10..16], b"-", |out, part| {
                out.hex(&uuid[part], LOWER)
            });
            out.push(b' ');
            out.decimal(major);
        });
    }
}
