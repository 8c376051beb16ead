//! The protocols that can be recognised, in the order in which they are tried.

use crate::parser::{Parser, Probe, Recognition};
use crate::{Protocol, dns, http, tls};

pub(crate) struct Entry {
    pub(crate) protocol: Protocol,
    pub(crate) recognise: fn(&Probe<'_>) -> Recognition,
    pub(crate) parser: fn() -> Box<dyn Parser>,
}

pub(crate) const REGISTRY: &[Entry] = &[
    Entry {
        protocol: Protocol::Http,
        recognise: http::recognise,
        parser: || Box::<http::Http>::default(),
    },
    Entry {
        protocol: Protocol::Tls,
        recognise: tls::recognise,
        parser: || Box::<tls::Tls>::default(),
    },
    // Last, since it has no signature.
    Entry {
        protocol: Protocol::Dns,
        recognise: dns::recognise,
        parser: || Box::<dns::Dns>::default(),
    },
];
