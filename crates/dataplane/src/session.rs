//! A flow as another process can carry it on: after a restart, or on another node.
//!
//! These types are a stored format and a protocol. Their fields and variants keep their order and
//! meaning for good; anything else takes a new version, beside this one. So they name nothing by a
//! number that a release could change, and hold no sequence numbers, which every packet outdates.

use std::borrow::Cow;
use std::net::IpAddr;

use ngfwd_wire::Tuple;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// Its ports, on the client's side and on the server's.
    pub ingress: [u16; 2],
    pub(crate) is_ipv6: bool,
    pub(crate) protocol: u8,
    /// The addresses and ports of its near tuple, and of its far one if that differs.
    pub(crate) near: Ends,
    pub(crate) far: Option<Ends>,
    pub(crate) vlans: [u16; 3],
    pub(crate) tunnel: u32,
    pub(crate) icmp: Option<[u8; 2]>,
    pub(crate) phase: Phase,
    pub(crate) verdict: Verdict,
    pub(crate) packets: [u64; 2],
    pub(crate) bytes: [u64; 2],
    /// In nanoseconds since the Unix epoch.
    pub(crate) start: u64,
    /// Seconds since its last packet, and until it times out.
    pub(crate) idle: u32,
    pub(crate) left: u32,
    pub(crate) content: Content,
    pub(crate) splice: Option<Seam>,
    pub(crate) is_announced: bool,
    pub(crate) has_alerted: bool,
    /// Whoever wrote it had only been told of the flow.
    pub is_copy: bool,
}

pub(crate) type Ends = ([u128; 2], [u16; 2]);
/// For each direction: the last edited segment, the shifts up to it and beyond it, and the shift of
/// its windows.
pub(crate) type Seam = [(Option<u32>, u32, u32, i8); 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Phase {
    Opening,
    Established,
    Closed,
}

/// What inspection or an operator has said for good. Policy is always asked again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Verdict {
    None,
    Trusted,
    Passed,
    Encrypted,
    TooDeep,
    Blocked,
    Killed,
}

/// What it is known to carry. The names are those in events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Content {
    pub(crate) progress: Progress,
    pub(crate) protocol: Option<Cow<'static, str>>,
    pub(crate) app: Option<Cow<'static, str>>,
    pub(crate) how: Option<Cow<'static, str>>,
    pub(crate) is_proven: bool,
    /// The host and path of its latest request, if policy goes by those.
    pub(crate) request: Option<Box<[Vec<u8>; 2]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Progress {
    Unexamined,
    Pending,
    Settled,
    Evasive,
    Resolving,
    Browsing,
}

impl Session {
    /// Near and far.
    pub(crate) fn tuples(&self) -> [Tuple; 2] {
        let hosts = if self.is_ipv6 { u128::MAX } else { u32::MAX.into() };
        [self.near, self.far.unwrap_or(self.near)].map(|(addresses, ports)| Tuple {
            addresses: addresses.map(|it| it & hosts),
            ports,
            protocol: self.protocol,
            ipv6: self.is_ipv6,
        })
    }

    /// The addresses that NAT has put in place of its client's and its server's, where it has.
    pub fn stand_ins(&self) -> impl Iterator<Item = IpAddr> {
        let [near, far] = self.tuples();
        let client = (near.source() != far.source()).then(|| far.source());
        client
            .into_iter()
            .chain((near.destination() != far.destination()).then(|| near.destination()))
    }

    /// False if it has timed out meanwhile.
    pub fn age(&mut self, seconds: u32) -> bool {
        (self.idle, self.left) =
            (self.idle.saturating_add(seconds), self.left.saturating_sub(seconds));
        self.left > 0
    }
}
