//! Saying no to a request.

use crate::context::Context;
use crate::message::{Notice, Payloads, Writer};
use crate::words::Failure;

pub(crate) struct Refusal {
    pub(crate) notice: Notice,
    pub(crate) data: Vec<u8>,
    /// `None` if it is a normal step, which no operator need hear of.
    pub(crate) reason: Option<String>,
}

impl Refusal {
    pub(crate) fn because(notice: Notice, reason: impl Into<String>) -> Self {
        Self { notice, data: Vec::new(), reason: Some(reason.into()) }
    }

    /// Records the reason, and adds the notification to a response.
    pub(crate) fn write(self, response: &mut Writer, cx: &mut Context<'_>) {
        response.notify(self.notice, &self.data);
        if let Some(reason) = self.reason {
            cx.fail(Failure::found(reason));
        }
    }

    pub(crate) fn unless_supported(request: &Payloads<'_>) -> Result<(), Self> {
        let Some(kind) = request.unsupported else { return Ok(()) };
        let reason = format!("the peer needs payload type {}, which is not supported", kind.0);
        Err(Self {
            data: vec![kind.0],
            ..Self::because(Notice::UNSUPPORTED_CRITICAL_PAYLOAD, reason)
        })
    }
}

impl From<Notice> for Refusal {
    fn from(notice: Notice) -> Self {
        Self { notice, data: Vec::new(), reason: None }
    }
}
