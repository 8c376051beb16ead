//! What rustls calls back into while it shakes hands with a server. It resumes a session only
//! with the very objects that made it, so these are shared and keep their state by thread.

use std::cell::Cell;
use std::sync::Arc;

use rustls::client::{
    ClientSessionMemoryCache, ClientSessionStore, ResolvesClientCert, Tls12ClientSessionValue,
    Tls13ClientSessionValue,
};
use rustls::pki_types::ServerName;
use rustls::sign::CertifiedKey;
use rustls::{NamedGroup, SignatureScheme};

/// Eight for each name.
const SESSIONS: usize = 2048;

thread_local! {
    static CACHE: ClientSessionMemoryCache = ClientSessionMemoryCache::new(SESSIONS);
    static WAS_ASKED: Cell<bool> = const { Cell::new(false) };
}

/// Each worker has its own, so none waits for another.
#[derive(Debug)]
pub(crate) struct Sessions;

impl Sessions {
    pub(crate) fn forget(name: &ServerName<'static>) {
        Self.remove_tls12_session(name);
        while Self.take_tls13_ticket(name).is_some() {}
    }
}

impl ClientSessionStore for Sessions {
    fn set_kx_hint(&self, name: ServerName<'static>, group: NamedGroup) {
        CACHE.with(|cache| cache.set_kx_hint(name, group));
    }

    fn kx_hint(&self, name: &ServerName<'_>) -> Option<NamedGroup> {
        // X25519 is sent in any case, and as a hint it would keep the hybrid from being tried.
        CACHE.with(|cache| cache.kx_hint(name)).filter(|&group| group != NamedGroup::X25519)
    }

    fn set_tls12_session(&self, name: ServerName<'static>, value: Tls12ClientSessionValue) {
        CACHE.with(|cache| cache.set_tls12_session(name, value));
    }

    fn tls12_session(&self, name: &ServerName<'_>) -> Option<Tls12ClientSessionValue> {
        CACHE.with(|cache| cache.tls12_session(name))
    }

    fn remove_tls12_session(&self, name: &ServerName<'static>) {
        CACHE.with(|cache| cache.remove_tls12_session(name));
    }

    fn insert_tls13_ticket(&self, name: ServerName<'static>, value: Tls13ClientSessionValue) {
        CACHE.with(|cache| cache.insert_tls13_ticket(name, value));
    }

    fn take_tls13_ticket(&self, name: &ServerName<'static>) -> Option<Tls13ClientSessionValue> {
        CACHE.with(|cache| cache.take_tls13_ticket(name))
    }
}

/// Has no certificate to give, and notes that one was wanted.
#[derive(Debug)]
pub(crate) struct Anonymous;

impl Anonymous {
    /// Since this was last called on this thread.
    pub(crate) fn was_asked() -> bool {
        WAS_ASKED.take()
    }
}

impl ResolvesClientCert for Anonymous {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        WAS_ASKED.set(true);
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}
