//! The configuration file: read, checked, and with every name resolved.

mod document;
mod error;
mod ips;
mod model;
mod policy;
mod ports;
mod root;
mod sets;
mod settings;
mod units;

pub use error::{Diagnostic, Error};
pub use ips::{Dialect, Exception, Ips, Limit, Origin, Profile, RuleSource, Selection, Verb};
pub use model::{
    Action, AddressRange, Config, Control, Dataplane, Device, EventKind, Flows, Log, PolicyRule,
    Port, Service, Timeouts, Wires, ZoneId,
};
