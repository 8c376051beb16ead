//! Finds the IP packet inside a tunnel, or behind MPLS or PPPoE. Nothing is copied: the inner
//! layout points into the outer frame.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::DropReason::{self, BadChecksum, TooManyHeaders};
use crate::ether_type::{IPV4, IPV6, MPLS, MPLS_MULTICAST, PPPOE};
use crate::parse::{self, IPV6_HEADER, Network};
use crate::protocol::{GRE, IP_IN_IP, IPV6_IN_IP, MPLS_IN_IP, UDP};
use crate::{Datagram, Frame, Tuple, Vlans, checksum};

/// IP tunnels within one another.
pub const MAX_DEPTH: u8 = 8;
/// Link headers and MPLS labels between one IP header and the next.
const MAX_HEADERS: usize = 16;

const VXLAN_PORT: u16 = 4789;
const GENEVE_PORT: u16 = 6081;
const MPLS_PORT: u16 = 6635;
const TEREDO_PORT: u16 = 3544;

/// Ethernet types that name a tunnel's payload.
const ETHERNET: u16 = 0x6558;
const PPP: u16 = 0x880b;
const ERSPAN_1_OR_2: u16 = 0x88be;
const ERSPAN_3: u16 = 0x22eb;

/// What surrounds a packet. The default is nothing but Ethernet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wrapping {
    /// A digest of the ends and ids of every enclosing tunnel, the same both ways. Zero for none.
    pub id: u32,
    /// Where the outermost IP header starts, once `depth` is not zero.
    outermost: u16,
    /// How many IP headers enclose the packet.
    pub depth: u8,
    /// False for a packet that follows its frame's Ethernet header and tags directly.
    pub is_wrapped: bool,
}

impl Wrapping {
    /// The addresses and ports of the outermost IP tunnel.
    pub fn outermost(&self, frame: &[u8]) -> Option<Tuple> {
        let packet = frame.get(self.outermost.into()..).filter(|_| self.depth > 0)?;
        let header = Network::parse(packet, packet.first()? >> 4 == 6).ok()?;
        let start = packet.get(header.length..)?.first_chunk()?;
        Some(Tuple { ports: parse::transport_ports(&header.tuple, start), ..header.tuple })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inner {
    /// `Ip` or `Fragment`.
    pub frame: Frame,
    pub wrapping: Wrapping,
    /// A copy from a mirror port, so that both directions of its flow travel the same way.
    pub is_mirrored: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub verify_checksums: bool,
    /// An IPv4 total length of zero means the rest of the frame, as with segmentation offload.
    pub offloaded: bool,
}

/// Whether a packet with this tuple is worth giving to [`open`].
#[inline(always)]
pub fn is_likely(tuple: &Tuple) -> bool {
    match tuple.protocol {
        UDP => matches!(
            tuple.ports,
            [_, VXLAN_PORT | GENEVE_PORT | MPLS_PORT | TEREDO_PORT] | [TEREDO_PORT, _]
        ),
        protocol => matches!(protocol, IP_IN_IP | IPV6_IN_IP | GRE | MPLS_IN_IP),
    }
}

/// The packet that `outer` carries. `None` if it is no tunnel or carries something other than IP;
/// an error if it says that it carries IP, and that cannot be read.
pub fn open(
    outer: &Datagram<'_>,
    wrapping: Wrapping,
    options: Options,
) -> Result<Option<Inner>, DropReason> {
    let (layout, payload) = (outer.layout, outer.payload());
    let Some(header) = Header::read(&layout.tuple, payload) else { return Ok(None) };
    if header.has_checksum && options.verify_checksums && checksum::of(payload) != 0 {
        return Err(BadChecksum);
    }
    if wrapping.depth == MAX_DEPTH {
        return Err(TooManyHeaders);
    }
    let [a, b] = layout.tuple.addresses;
    let outermost = if wrapping.depth == 0 { layout.network } else { wrapping.outermost };
    let mut descent = Descent {
        frame: outer.frame.get(..layout.end as usize).unwrap_or_default(),
        rest: payload.get(header.length..).unwrap_or_default(),
        vlans: layout.vlans,
        wrapping: Wrapping { outermost, depth: wrapping.depth + 1, is_wrapped: true, ..wrapping },
        is_mirrored: false,
    };
    descent.enter((a.min(b), a.max(b), layout.tuple.ipv6, header.name));
    descent.find_ip(header.carries, options)
}

/// As [`open`], for a frame that [`parse`](crate::parse) does not take for plain IP.
pub fn open_frame(frame: &[u8], options: Options) -> Result<Option<Inner>, DropReason> {
    let (carries, vlans, rest) = parse::ethernet(frame)?;
    let wrapping = Wrapping { is_wrapped: !matches!(carries, IPV4 | IPV6), ..Wrapping::default() };
    Descent { frame, rest, vlans, wrapping, is_mirrored: false }.find_ip(carries, options)
}

/// What lies between an IP or UDP header and what it carries.
struct Header {
    length: usize,
    /// An Ethernet type.
    carries: u16,
    /// The kind of tunnel, and its key or network id.
    name: (u16, Option<u32>),
    has_checksum: bool,
}

impl Header {
    fn read(tuple: &Tuple, bytes: &[u8]) -> Option<Self> {
        let kind = if tuple.protocol == UDP { tuple.ports[1] } else { 0 };
        let new = |length, carries, id| {
            Some(Self { length, carries, name: (kind, id), has_checksum: false })
        };
        let network_id = || Some(long(bytes, 4)? >> 8);
        match (tuple.protocol, kind) {
            (IP_IN_IP, _) => new(0, IPV4, None),
            (IPV6_IN_IP, _) => new(0, IPV6, None),
            (MPLS_IN_IP, _) | (UDP, MPLS_PORT) => new(0, MPLS, None),
            (GRE, _) => Self::gre(bytes),
            // Receivers ignore the reserved bits (RFC 7348), so they must not hide a packet here.
            (UDP, VXLAN_PORT) if bytes.first()? & 0x08 != 0 => new(8, ETHERNET, network_id()),
            (UDP, GENEVE_PORT) if bytes.first()? >> 6 == 0 => {
                new(8 + 4 * usize::from(*bytes.first()?), word(bytes, 2)?, network_id())
            }
            (UDP, _) if tuple.ports.contains(&TEREDO_PORT) => Self::teredo(bytes),
            _ => None,
        }
    }

    /// RFC 4380: optional authentication and origin, then exactly one IPv6 packet.
    fn teredo(bytes: &[u8]) -> Option<Self> {
        let authentication = match *bytes {
            [0, 1, id, proof, ..] => 13 + usize::from(id) + usize::from(proof),
            _ => 0,
        };
        let length = authentication + if word(bytes, authentication)? == 0 { 8 } else { 0 };
        let header = Self { length, carries: IPV6, name: (TEREDO_PORT, None), has_checksum: false };
        is_one_ipv6_packet(bytes.get(length..)?).then_some(header)
    }

    /// RFC 2784 and 2890, the routing of RFC 1701, and PPTP's version 1 (RFC 2637).
    fn gre(bytes: &[u8]) -> Option<Self> {
        let (flags, carries) = (word(bytes, 0)?, word(bytes, 2)?);
        let [has_checksum, routed, keyed, numbered] = [15, 14, 13, 12].map(|n| flags >> n & 1 != 0);
        let is_pptp = match flags & 7 {
            0 => false,
            1 => true,
            _ => return None,
        };
        let key_at = if has_checksum || routed { 8 } else { 4 };
        // PPTP's key holds a length and the receiver's call id, which differ by direction.
        let key = if keyed && !is_pptp { Some(long(bytes, key_at)?) } else { None };
        let words = [keyed, numbered, is_pptp && flags & 0x80 != 0];
        let mut length = key_at + 4 * words.into_iter().filter(|&present| present).count();
        let mut routes = if routed { MAX_HEADERS } else { 0 };
        while routes > 0 {
            let size = usize::from(*bytes.get(length + 3)?);
            (length, routes) = (length + 4 + size, if size == 0 { 0 } else { routes - 1 });
        }
        // Type I has neither a sequence number nor a header of its own.
        let carries = if carries == ERSPAN_1_OR_2 && !numbered { ERSPAN_1 } else { carries };
        Some(Self { length, carries, name: (GRE.into(), key), has_checksum })
    }
}

/// Stands in for an Ethernet type, since ERSPAN type I shares that of type II.
const ERSPAN_1: u16 = 0xffff;

/// A walk through link headers. `rest` is always a tail of `frame`.
struct Descent<'a> {
    frame: &'a [u8],
    rest: &'a [u8],
    vlans: Vlans,
    wrapping: Wrapping,
    is_mirrored: bool,
}

impl Descent<'_> {
    /// The digest has no secret, so that flow ids are the same in every replay.
    fn enter(&mut self, name: impl Hash) {
        let mut hasher = DefaultHasher::new();
        (self.wrapping.id, name).hash(&mut hasher);
        self.wrapping.id = (hasher.finish() as u32).max(1);
    }

    fn find_ip(mut self, mut next: u16, options: Options) -> Result<Option<Inner>, DropReason> {
        for _ in 0..MAX_HEADERS {
            match next {
                IPV4 | IPV6 => {
                    let Self { frame, rest, vlans, wrapping, is_mirrored } = self;
                    // Layouts keep the offsets of headers in 16 bits.
                    if frame.len() - rest.len() > usize::from(u16::MAX / 2) {
                        return Err(TooManyHeaders);
                    }
                    let frame = parse::ip(frame, rest, next == IPV6, vlans, options.offloaded)?;
                    return Ok(Some(Inner { frame, wrapping, is_mirrored }));
                }
                ETHERNET if self.rest.len() >= 14 => {
                    self.enter(self.vlans);
                    (next, self.vlans, self.rest) = parse::ethernet(self.rest)?;
                }
                _ => match self.step_over(next) {
                    Some(following) => next = following,
                    None => return Ok(None),
                },
            }
        }
        Err(TooManyHeaders)
    }

    /// Passes one header, and gives the type of what follows it.
    fn step_over(&mut self, header: u16) -> Option<u16> {
        let rest = self.rest;
        self.is_mirrored |= matches!(header, ERSPAN_1 | ERSPAN_1_OR_2 | ERSPAN_3);
        let (length, next) = match header {
            // Labels differ by direction, so they are no part of a flow's name.
            MPLS | MPLS_MULTICAST if long(rest, 0)? & 0x100 == 0 => (4, MPLS),
            MPLS | MPLS_MULTICAST => {
                let (control_word, next) = after_labels(&rest[4..])?;
                (4 + control_word, next)
            }
            PPPOE => {
                self.enter((PPPOE, word(rest, 2)?));
                (6, PPP)
            }
            PPP => match rest {
                [0xff, 0x03, ..] => (2, PPP),
                // The protocol's leading zero may be compressed away (RFC 1661).
                [0, 0x21 | 0x57, ..] => (1, PPP),
                [0x21, ..] => (1, IPV4),
                [0x57, ..] => (1, IPV6),
                [0x02, 0x81 | 0x83, ..] => (2, MPLS),
                _ => return None,
            },
            ERSPAN_1 => (0, ETHERNET),
            ERSPAN_1_OR_2 | ERSPAN_3 => {
                self.enter((header, word(rest, 2)? & 0x3ff));
                let has_subheader = header == ERSPAN_3 && rest.get(11)? & 1 != 0;
                (if header == ERSPAN_3 { 12 + 8 * usize::from(has_subheader) } else { 8 }, ETHERNET)
            }
            _ => return None,
        };
        self.rest = rest.get(length..)?;
        Some(next)
    }
}

/// MPLS does not say what it carries (RFC 4928). Gives the length of any control word, and a type.
fn after_labels(bytes: &[u8]) -> Option<(usize, u16)> {
    let is_ethernet = |at: usize| {
        word(bytes, at + 12)
            .is_some_and(|it| matches!(it, IPV4 | IPV6 | PPPOE) || parse::is_tag(it))
    };
    let first = *bytes.first()?;
    let sums_right = || bytes.get(..usize::from(first & 0xf) * 4).map(checksum::of) == Some(0);
    match first >> 4 {
        4 if !is_ethernet(0) || sums_right() => Some((0, IPV4)),
        6 if !is_ethernet(0) || is_one_ipv6_packet(bytes) => Some((0, IPV6)),
        0 if is_ethernet(4) => Some((4, ETHERNET)),
        _ => Some((0, ETHERNET)),
    }
}

fn is_one_ipv6_packet(bytes: &[u8]) -> bool {
    matches!(bytes, [0x60..=0x6f, ..])
        && word(bytes, 4).is_some_and(|it| IPV6_HEADER + usize::from(it) == bytes.len())
}

fn word(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_be_bytes)
}

fn long(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_be_bytes)
}
