//! The configuration file: read, checked, and with every name resolved.

mod document;
mod error;
mod model;
mod policy;
mod ports;
mod root;
mod sets;
mod settings;
mod units;

pub use error::{Diagnostic, Error};
pub use model::{
    Action, AddressRange, Config, Control, Dataplane, Device, EventKind, Flows, Ips, Log,
    PolicyRule, Port, Service, Timeouts, Wires, ZoneId,
};
