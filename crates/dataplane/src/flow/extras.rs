//! What few flows need, kept apart so that the rest stay small.

use ngfwd_apps::Evidence;
use ngfwd_protocols::Spares;

use super::{Flow, Splice};
use crate::decryption::{Proxy, Role};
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
    /// Another node has told of it, and none of its packets has come here.
    pub(crate) is_copy: bool,
    pub(crate) tickets: Tickets,
    pub(crate) splice: Option<Splice>,
    /// It is an FTP control connection. It then has a splice too.
    pub(crate) ftp: Option<Dialogue>,
    /// While its application is being found, and for as long as policy goes by its name.
    pub(crate) evidence: Option<Box<Evidence>>,
    /// Its stage, protocol and inspection are then those of its plaintext.
    pub(crate) is_decrypted: bool,
    /// While it may be decrypted, and for good once it is.
    pub(crate) proxy: Option<Box<Proxy>>,
}

impl Extras {
    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self { far: None, is_mapped: false, is_announced: false, is_copy: false, tickets, splice: None, ftp: None, evidence: None, is_decrypted: false, proxy: None } if *tickets == Tickets::default())
    }

    /// Starts afresh on a connection's bytes.
    pub(crate) fn follow_ftp(&mut self, is_ftp: bool) {
        (self.ftp, self.splice) = is_ftp.then(Default::default).unzip();
    }
}

impl Flow {
    /// Whether its packets can pass with no more than tracking and translation.
    #[inline(always)]
    pub(crate) fn is_end_to_end(&self) -> bool {
        self.extras
            .as_ref()
            .is_none_or(|it| it.splice.is_none() && it.proxy.is_none() && !it.is_copy)
    }

    #[inline]
    pub(crate) fn is_decrypted(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.is_decrypted)
    }

    /// Whether the firewall has taken its ends over.
    #[inline(always)]
    pub(crate) fn is_relayed(&self) -> bool {
        self.proxy().is_some_and(|proxy| !matches!(proxy.role, Role::Watch(_)))
    }

    #[inline(always)]
    pub(crate) fn proxy(&self) -> Option<&Proxy> {
        self.extras.as_ref()?.proxy.as_deref()
    }

    #[inline(always)]
    pub(crate) fn proxy_mut(&mut self) -> Option<&mut Proxy> {
        self.extras.as_mut()?.proxy.as_deref_mut()
    }

    pub(crate) fn take_proxy(&mut self) -> Option<Box<Proxy>> {
        self.extras.as_mut()?.proxy.take()
    }

    /// Puts it back, unless it has seen all that it was watching for.
    pub(crate) fn keep_proxy(&mut self, proxy: Box<Proxy>, spares: &mut Spares<Extras>) {
        if matches!(&proxy.role, Role::Watch(watch) if watch.is_done()) {
            self.shed_extras(spares);
        } else {
            self.extras.get_or_insert_with(|| spares.take().unwrap_or_default()).proxy =
                Some(proxy);
        }
    }
}
