//! Measures a firewall from outside, by RFC 2544, 3511 and 9411.
//!
//! A [`Rig`] is two ports, with a router's worth of clients behind one and of servers behind the
//! other. It is generic over the port and is given its clock, so the same procedures run on DPDK
//! and against a simulated device.

pub mod addresses;
mod connections;
mod esp;
pub mod html;
mod meters;
mod packets;
mod procedure;
mod report;
pub mod results;
mod rig;
mod times;

pub use connections::{Credentials, Mix, PLANTED};
pub use esp::TunnelKeys;
pub use meters::Meters;
pub use packets::FrameSize;
pub use procedure::{Bench, Carrier, Device, Durations, Plan, Progress, Setup};
pub use report::render;
pub use rig::Rig;
