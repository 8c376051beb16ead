//! The Ethernet addresses of next hops: ARP, IPv6 neighbour discovery and gateway probes.
//!
//! Every worker reads [`Neighbours`]. One of them has the [`Keeper`], which speaks the protocols
//! and is the table's only writer.

mod announcements;
mod arp;
mod cache;
mod discovery;
mod keeper;
mod listeners;
mod message;
mod pending;
mod probes;
mod station;
mod table;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::time::Duration;

use ngfwd_wire::{DropReason, Mac};

pub(crate) use keeper::Keeper;
pub(crate) use station::MIN_FRAME;
pub(crate) use table::{Adjacency, Neighbours};
pub use table::{Kind as NeighbourKind, Neighbour};

/// Items that the keeper holds, over all next hops.
pub(crate) const MAX_AWAITING: usize = 1024;
/// Unanswered, and a second apart, before a neighbour is given up.
const SOLICITATIONS: u8 = 3;
/// How often the keeper does its timed work.
const TICK: Duration = Duration::from_millis(10);

/// Where the keeper's frames, and the items that it held, go.
pub(crate) trait Outlet<T> {
    /// A whole frame, with any VLAN tag and padding.
    fn send(&mut self, port: u16, frame: &[u8]);
    fn resolved(&mut self, item: T, mac: Mac);
    fn failed(&mut self, item: T, reason: DropReason);
}

/// An address on the link of a routed port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Hop {
    port: u16,
    address: IpAddr,
}

fn from_bits(bits: u128, ipv6: bool) -> IpAddr {
    if ipv6 { bits.to_be_bytes().into() } else { (bits as u32).to_be_bytes().into() }
}
