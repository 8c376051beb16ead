//! The protocols that can be recognised, in the order in which they are tried.

use crate::Protocol;
use crate::parser::{Parser, Probe, Recognition};

pub(crate) struct Entry {
    pub(crate) protocol: Protocol,
    pub(crate) recognise: fn(&Probe<'_>) -> Recognition,
    pub(crate) parser: fn() -> Box<dyn Parser>,
}

pub(crate) const REGISTRY: &[Entry] = &[];
