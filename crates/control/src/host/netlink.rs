//! Asks Linux about links, addresses and routes, and changes the first two.

use std::io;
use std::net::IpAddr;

use ipnet::IpNet;
use netlink_packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_DUMP, NLM_F_REPLACE, NLM_F_REQUEST, NetlinkMessage,
    NetlinkPayload,
};
use netlink_packet_route::address::{
    AddressAttribute, AddressHeaderFlags, AddressMessage, AddressScope,
};
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkMessage};
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteNextHopFlags, RouteType,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};
use netlink_sys::{Socket, SocketAddr, protocols::NETLINK_ROUTE};
use ngfwd_wire::Mac;

/// The metric by which ngfwd knows the addresses that it has added, after a restart too.
const OWN_METRIC: u32 = 9;
/// The most that Linux puts in one datagram.
const DATAGRAM: usize = 32_768;

pub(super) struct Address {
    pub(super) interface: u32,
    pub(super) network: IpNet,
    pub(super) is_own: bool,
}

pub(super) struct Route {
    pub(super) to: IpNet,
    pub(super) metric: u32,
    /// Interfaces and gateways. `None` if it drops.
    pub(super) hops: Option<Vec<(u32, IpAddr)>>,
}

pub(super) struct Netlink {
    requests: Socket,
    sequence: u32,
    notices: Socket,
    buffer: Vec<u8>,
}

impl Netlink {
    pub(super) fn open() -> io::Result<Self> {
        let [mut requests, mut notices] =
            [Socket::new(NETLINK_ROUTE)?, Socket::new(NETLINK_ROUTE)?];
        requests.bind_auto()?;
        requests.connect(&SocketAddr::new(0, 0))?;
        let addresses = libc::RTMGRP_IPV4_IFADDR | libc::RTMGRP_IPV6_IFADDR;
        // IPv4 routes go without a word when their link does.
        let groups =
            addresses | libc::RTMGRP_IPV4_ROUTE | libc::RTMGRP_IPV6_ROUTE | libc::RTMGRP_LINK;
        notices.bind(&SocketAddr::new(0, groups.cast_unsigned()))?;
        notices.set_non_blocking(true)?;
        Ok(Self { requests, sequence: 0, notices, buffer: Vec::with_capacity(DATAGRAM) })
    }

    /// Whether anything has changed since the last call. Notices are not read, since the answer to
    /// any is to read all again; so an overflow, which says only that, loses nothing.
    pub(super) fn has_news(&self) -> bool {
        const MOST: usize = 4096;
        let next = || match self.notices.recv(&mut &mut [0; 1][..], 0) {
            Err(error) => error.raw_os_error() == Some(libc::ENOBUFS),
            Ok(_) => true,
        };
        (0..MOST).take_while(|_| next()).count() > 0
    }

    pub(super) fn raise(&mut self, interface: u32, mac: Mac, mtu: u16) -> io::Result<()> {
        self.set_link(
            interface,
            vec![LinkAttribute::Address(mac.0.into()), LinkAttribute::Mtu(mtu.into())],
        )
    }

    pub(super) fn set_carrier(&mut self, interface: u32, is_up: bool) -> io::Result<()> {
        self.set_link(interface, vec![LinkAttribute::Carrier(is_up.into())])
    }

    fn set_link(&mut self, interface: u32, attributes: Vec<LinkAttribute>) -> io::Result<()> {
        let mut link = LinkMessage::default();
        (link.header.index, link.attributes) = (interface, attributes);
        (link.header.flags, link.header.change_mask) = (LinkFlags::Up, LinkFlags::Up);
        self.ask(Message::SetLink(link), NLM_F_ACK, drop)
    }

    pub(super) fn add_address(&mut self, interface: u32, network: IpNet) -> io::Result<()> {
        let mut address = address_message(interface, network);
        address.header.flags = AddressHeaderFlags::Nodad;
        address.attributes.push(AddressAttribute::RoutePriority(OWN_METRIC));
        self.ask(Message::NewAddress(address), NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE, drop)
    }

    pub(super) fn remove_address(&mut self, interface: u32, network: IpNet) -> io::Result<()> {
        self.ask(Message::DelAddress(address_message(interface, network)), NLM_F_ACK, drop)
    }

    /// The global ones that can be used.
    pub(super) fn addresses(&mut self) -> io::Result<Vec<Address>> {
        let mut all = Vec::new();
        self.ask(Message::GetAddress(AddressMessage::default()), NLM_F_DUMP, |message| {
            if let Message::NewAddress(address) = message {
                all.extend(read_address(&address));
            }
        })?;
        Ok(all)
    }

    /// Those of the main table.
    pub(super) fn routes(&mut self, mut visit: impl FnMut(Route)) -> io::Result<()> {
        self.ask(Message::GetRoute(RouteMessage::default()), NLM_F_DUMP, |message| {
            if let Message::NewRoute(route) = message {
                read_route(&route).into_iter().for_each(&mut visit);
            }
        })
    }

    fn ask(
        &mut self,
        request: Message,
        flags: u16,
        mut visit: impl FnMut(Message),
    ) -> io::Result<()> {
        let mut request = NetlinkMessage::from(request);
        self.sequence = self.sequence.wrapping_add(1);
        (request.header.flags, request.header.sequence_number) =
            (NLM_F_REQUEST | flags, self.sequence);
        request.finalize();
        let mut bytes = vec![0; request.buffer_len()];
        request.serialize(&mut bytes);
        self.requests.send(&bytes, 0)?;
        loop {
            self.buffer.clear();
            match self.requests.recv(&mut self.buffer, 0) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result?,
            };
            let mut rest = &self.buffer[..];
            while let Some(length) = rest.first_chunk().map(|it| u32::from_ne_bytes(*it) as usize) {
                // One that cannot be read is of a kind that is of no use here.
                let answer = NetlinkMessage::<Message>::deserialize(rest).ok();
                match answer
                    .filter(|it| it.header.sequence_number == self.sequence)
                    .map(|it| it.payload)
                {
                    Some(NetlinkPayload::InnerMessage(message)) => visit(message),
                    Some(NetlinkPayload::Error(error)) if error.code.is_some() => {
                        return Err(error.to_io());
                    }
                    Some(NetlinkPayload::Done(done)) if done.code < 0 => {
                        return Err(io::Error::from_raw_os_error(-done.code));
                    }
                    Some(NetlinkPayload::Error(_) | NetlinkPayload::Done(_)) => return Ok(()),
                    _ => {}
                }
                rest = rest.get(length.max(1).next_multiple_of(4)..).unwrap_or_default();
            }
        }
    }
}

fn address_message(interface: u32, network: IpNet) -> AddressMessage {
    let (mut message, address) = (AddressMessage::default(), network.addr());
    message.header.family =
        if address.is_ipv6() { AddressFamily::Inet6 } else { AddressFamily::Inet };
    (message.header.index, message.header.prefix_len) = (interface, network.prefix_len());
    message.attributes = vec![AddressAttribute::Local(address), AddressAttribute::Address(address)];
    message
}

fn read_address(AddressMessage { header, attributes, .. }: &AddressMessage) -> Option<Address> {
    let (mut local, mut address) = (None, None);
    for attribute in attributes {
        match *attribute {
            AddressAttribute::Local(it) => local = Some(it),
            AddressAttribute::Address(it) => address = Some(it),
            _ => {}
        }
    }
    let is_own = attributes.contains(&AddressAttribute::RoutePriority(OWN_METRIC));
    let is_usable = header.scope == AddressScope::Universe
        && header.prefix_len > 0
        && (is_own || !header.flags.contains(AddressHeaderFlags::Tentative));
    let network = IpNet::new(local.or(address)?, header.prefix_len).ok()?;
    is_usable.then_some(Address { interface: header.index, network, is_own })
}

fn ip(address: &RouteAddress) -> Option<IpAddr> {
    match *address {
        RouteAddress::Inet(it) => Some(it.into()),
        RouteAddress::Inet6(it) => Some(it.into()),
        _ => None,
    }
}

/// `None` for one that would put a header of its own on a packet.
fn gateway(attributes: &[RouteAttribute]) -> Option<IpAddr> {
    let is_plain = !attributes.iter().any(|it| matches!(it, RouteAttribute::Encap(_)));
    let address =
        |it: &RouteAttribute| if let RouteAttribute::Gateway(it) = it { ip(it) } else { None };
    attributes.iter().find_map(address).filter(|_| is_plain)
}

fn read_route(RouteMessage { header, attributes, .. }: &RouteMessage) -> Option<Route> {
    let mut to: IpAddr = match header.address_family {
        AddressFamily::Inet => [0_u8; 4].into(),
        AddressFamily::Inet6 => [0_u8; 16].into(),
        _ => return None,
    };
    if header.table != RouteHeader::RT_TABLE_MAIN
        || header.source_prefix_length != 0
        || header.tos != 0
    {
        return None;
    }
    let (mut metric, mut hops) = (0, Vec::new());
    for attribute in attributes {
        match attribute {
            RouteAttribute::Destination(address) => to = ip(address)?,
            RouteAttribute::Priority(priority) => metric = *priority,
            RouteAttribute::Oif(interface) => {
                hops.extend(gateway(attributes).map(|it| (*interface, it)))
            }
            RouteAttribute::MultiPath(paths) => {
                let live = paths.iter().filter(|it| !it.flags.contains(RouteNextHopFlags::Dead));
                hops.extend(
                    live.filter_map(|it| Some((it.interface_index, gateway(&it.attributes)?))),
                );
            }
            _ => {}
        }
    }
    let hops = match header.kind {
        RouteType::Unicast => Some(hops),
        RouteType::BlackHole | RouteType::Unreachable | RouteType::Prohibit => None,
        _ => return None,
    };
    Some(Route { to: IpNet::new(to, header.destination_prefix_length).ok()?.trunc(), metric, hops })
}
