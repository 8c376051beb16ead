//! The configuration file: read, checked, and with every name resolved.

mod devices;
mod difference;
mod document;
mod error;
mod floods;
mod forward;
mod gateway;
mod ha;
mod ips;
mod ipsec;
mod key_files;
mod links;
mod literals;
mod model;
mod names;
mod nat;
mod neighbors;
mod objects;
mod overlay;
mod parts;
mod policy;
mod ports;
mod renumber;
mod restart;
mod root;
mod routed;
mod routes;
mod sets;
mod settings;
mod shadow;
mod spelling;
mod text_file;
mod tls;
mod tunnels;
mod units;
mod vpn;
mod wireguard;
mod zones;

pub use difference::{Difference, differences};
pub use error::{Diagnostic, Error};
pub use gateway::{
    ConnectionLimit, Floods, ForwardPort, Gateway, Nat, NatRule, Neighbor, Probe, ReversePath,
    Route, Routed, Scope, Sharing,
};
pub use ha::{Ha, HaMode};
pub use ips::{Dialect, Exception, Ips, Limit, Origin, Profile, RuleSource, Selection, Verb};
pub use literals::prefix;
pub use model::{
    Action, AddressRange, Balance, Config, Control, Dataplane, Device, ElephantAction, Elephants,
    EventKind, Flows, Log, Mode, PolicyRule, Port, Selector, Service, Set, Syslog, Timeouts, Wires,
    ZoneId,
};
pub use objects::{Conditions, Feed, Hosts, Identify, Radius, ScoreModel, Threshold};
pub use overlay::{Learned, LearnedRoutes, Overlay};
pub use spelling::{protocol_name, protocol_number, range_text};
pub use tls::{DecryptRule, ExceptedNames, Fallback, Tls};
pub use vpn::{Authentication, Ike, Ipsec, IpsecMode, Keys, Peer, Sizing, Tunnel, TunnelKind};
pub use wireguard::{Endpoint, WireGuard, WireGuardPeer};
