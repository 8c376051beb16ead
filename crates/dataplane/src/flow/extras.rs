//! What few flows need, kept apart so that the rest stay small.

use super::Splice;
use crate::floods::Tickets;
use crate::ftp::Dialogue;

#[derive(Debug, Default)]
pub(crate) struct Extras {
    /// The far addresses of a translated IPv6 flow.
    pub(crate) far: Option<[u128; 2]>,
    /// It is counted in an endpoint-independent mapping.
    pub(crate) is_mapped: bool,
    /// Another flow announced it, and policy has had its say about that one.
    pub(crate) is_announced: bool,
    pub(crate) tickets: Tickets,
    pub(crate) splice: Option<Splice>,
    /// It is an FTP control connection. It then has a splice too.
    pub(crate) ftp: Option<Dialogue>,
}

impl Extras {
    /// Starts afresh on a connection's bytes.
    pub(crate) fn follow_ftp(&mut self, is_ftp: bool) {
        (self.ftp, self.splice) = is_ftp.then(Default::default).unzip();
    }
}
