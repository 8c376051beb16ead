//! What connections have done.

use crate::times::Times;

/// Only the first three count planted connections.
#[derive(Default)]
pub(crate) struct Tally {
    /// Of both directions, as received.
    pub(crate) ip_bytes: u64,
    /// Those whose server has answered, and those whose client has the whole answer.
    pub(crate) planted: u64,
    pub(crate) leaked: u64,
    pub(crate) content_bytes: u64,
    pub(crate) transactions: u64,
    pub(crate) completed: u64,
    /// They were reset, stalled, or carried other bytes than were sent.
    pub(crate) failed: u64,
    pub(crate) corrupted: u64,
    /// The scripts of those that failed, each once.
    pub(crate) failed_scripts: std::collections::BTreeSet<usize>,
    /// Handshakes in which the client was shown another certificate than the server's.
    pub(crate) decrypted: u64,
    /// From the SYN until the client may speak, and from its FIN until both have closed.
    pub(crate) set_up: Times,
    pub(crate) tear_down: Times,
    /// From the start of a request.
    pub(crate) first_byte: Times,
    pub(crate) last_byte: Times,
}
