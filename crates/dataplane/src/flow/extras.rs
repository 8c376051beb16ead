//! What few flows need, kept apart so that the rest stay small.

use ngfwd_apps::Evidence;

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
    /// While its application is being found, and for as long as policy goes by its name.
    pub(crate) evidence: Option<Box<Evidence>>,
}

impl Extras {
    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self { far: None, is_mapped: false, is_announced: false, tickets, splice: None, ftp: None, evidence: None } if *tickets == Tickets::default())
    }

    /// Starts afresh on a connection's bytes.
    pub(crate) fn follow_ftp(&mut self, is_ftp: bool) {
        (self.ftp, self.splice) = is_ftp.then(Default::default).unzip();
    }
}
