//! What ARP and neighbour discovery have to say, in common terms.

use std::net::IpAddr;

use ngfwd_wire::Mac;

pub(super) enum Message {
    Request(Request),
    Claim(Claim),
    /// Asks who listens to a multicast group, or with zero to any.
    Query {
        group: u128,
        version_1: bool,
    },
    /// Valid, and of no use to a router.
    Ignored,
}

/// Asks who has `target`.
pub(super) struct Request {
    pub(super) target: IpAddr,
    /// Unspecified while the sender checks that `target` is free.
    pub(super) sender: IpAddr,
    /// If the message names it.
    pub(super) sender_mac: Option<Mac>,
}

/// Says who has `address`.
pub(super) struct Claim {
    pub(super) address: IpAddr,
    /// An answer to a unicast solicitation may leave it out.
    pub(super) mac: Option<Mac>,
    /// It answers us, and so shows that the link works both ways.
    pub(super) solicited: bool,
    /// It may replace a MAC that is known.
    pub(super) overrides: bool,
}
