//! The protocols that can be recognised, in the order in which they are tried.

use crate::parser::{Parser, Probe, Recognition};
use crate::{Protocol, dns, http, http2, smtp, tls};

pub(crate) struct Entry {
    pub(crate) protocol: Protocol,
    pub(crate) recognise: fn(&Probe<'_>) -> Recognition,
    pub(crate) parser: fn() -> Box<dyn Parser>,
}

pub(crate) const REGISTRY: &[Entry] = &[
    Entry {
        protocol: Protocol::Http2,
        recognise: http2::recognise,
        parser: || Box::<http2::Http2>::default(),
    },
    Entry {
        protocol: Protocol::Smtp,
        recognise: smtp::recognise,
        parser: || Box::<smtp::Smtp>::default(),
    },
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
