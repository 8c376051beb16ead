//! The configuration file: read, checked, and with every name resolved.

mod document;
mod error;
mod gateway;
mod ips;
mod model;
mod policy;
mod ports;
mod root;
mod sets;
mod settings;
mod units;

pub use error::{Diagnostic, Error};
pub use gateway::{
    ConnectionLimit, Floods, ForwardPort, Gateway, Nat, NatRule, Neighbor, Probe, ReversePath,
    Route, Routed, Scope, Sharing,
};
pub use ips::{Dialect, Exception, Ips, Limit, Origin, Profile, RuleSource, Selection, Verb};
pub use model::{
    Action, AddressRange, Config, Control, Dataplane, Device, EventKind, Flows, Log, Mode,
    PolicyRule, Port, Selector, Service, Set, Timeouts, Wires, ZoneId,
};
