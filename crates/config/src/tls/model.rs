//! What a checked configuration says about decrypting.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ngfwd_apps::App;
use ngfwd_tls::Profile;

use crate::{Conditions, Selector};

#[derive(Clone, Debug, PartialEq)]
pub struct Tls {
    /// First match wins, and nothing else is decrypted.
    pub rules: Vec<DecryptRule>,
    pub max_connections: usize,
    /// In bytes, for all connections' buffers.
    pub memory: usize,
    pub at_limit: Fallback,
    pub unsupported: Fallback,
    /// For how long, if at all.
    pub exempt_client_certificates: Option<Duration>,
    pub exempt_pinning: Option<Duration>,
    /// When the CA expires, in Unix time.
    pub ca_expires: Option<i64>,
}

impl Default for Tls {
    fn default() -> Self {
        Self {
            rules: Vec::new(),
            max_connections: 65_536,
            memory: 1 << 30,
            at_limit: Fallback::Block,
            unsupported: Fallback::Block,
            exempt_client_certificates: None,
            exempt_pinning: None,
            ca_expires: None,
        }
    }
}

/// What becomes of a connection that should be decrypted, and cannot be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    Block,
    Pass,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DecryptRule {
    pub name: Arc<str>,
    pub line: usize,
    pub selector: Selector,
    /// None of them needs content.
    pub conditions: Option<Box<Conditions>>,
    /// `None` if the rule exempts.
    pub profile: Option<Arc<Profile>>,
    pub except: ExceptedNames,
    pub rejects_quic: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExceptedNames {
    /// In lower case: plain names, and those that followed `*.`.
    pub domains: [HashSet<Box<[u8]>>; 2],
    /// Sorted.
    pub apps: Vec<App>,
    /// Places in the configuration's lists.
    pub lists: Vec<usize>,
}
