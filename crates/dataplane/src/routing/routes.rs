//! The routing table: for each address, what every prefix that covers it offers.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::{IpNet, IpSubnets, Ipv4Subnets, Ipv6Subnets};
use ngfwd_config::{AddressRange, Config};
use ngfwd_wire::Tuple;

use super::prefixes::Prefixes;

/// Never routed, unless a longer prefix says otherwise.
const MARTIANS: [&str; 8] = [
    "0.0.0.0/8",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "224.0.0.0/3",
    "::/127",
    "::ffff:0:0/96",
    "fe80::/10",
    "ff00::/8",
];

/// In order of precedence for one prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Target {
    Local,
    Nat,
    Link { port: u16 },
    Martian,
    Route { metric: u32, via: Via },
}

/// In order of precedence for one metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Via {
    Drop,
    /// By its port.
    Tunnel(u16),
    Gateway(u16),
}

/// What one prefix offers. Nearly all prefixes of a full table share a few of these.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Offers {
    /// Best first.
    targets: Vec<Target>,
    /// The offers of the next shorter prefix. Number zero is empty.
    shorter: u32,
}

#[derive(Debug)]
pub(super) struct Routes {
    ipv4: Prefixes<u32>,
    ipv6: Prefixes<u128>,
    offers: Vec<Offers>,
}

impl Routes {
    /// `translated` are addresses that exist only for NAT.
    pub(super) fn new<'a>(
        config: &Config,
        translated: impl Iterator<Item = &'a AddressRange>,
    ) -> Self {
        let mut families: [Vec<(u128, u8, Target)>; 2] = Default::default();
        let mut add = |net: IpNet, target| {
            let family = &mut families[usize::from(net.addr().is_ipv6())];
            family.push((Tuple::bits(net.network()), net.prefix_len(), target));
        };
        MARTIANS.iter().flat_map(|net| net.parse()).for_each(|net| add(net, Target::Martian));
        translated.flat_map(subnets).for_each(|net| add(net, Target::Nat));
        for (port, routed) in
            (0..).zip(&config.ports).filter_map(|(at, it)| Some((at, it.routed()?)))
        {
            for net in &routed.addresses {
                add(net.addr().into(), Target::Local);
                add(*net, Target::Link { port });
                if net.addr().is_ipv4() && net.prefix_len() < 31 {
                    add(net.broadcast().into(), Target::Martian);
                }
            }
        }
        for route in &config.routes {
            let gateways = route.via.iter().map(|&gateway| Via::Gateway(gateway as u16));
            let tunnels = route.tunnels.iter().map(|&port| Via::Tunnel(port as u16));
            let drops = route.via.is_empty() && route.tunnels.is_empty();
            for via in gateways.chain(tunnels).chain(drops.then_some(Via::Drop)) {
                route
                    .to
                    .iter()
                    .for_each(|&net| add(net, Target::Route { metric: route.metric, via }));
            }
        }
        let mut known = HashMap::from([(Offers::default(), 0)]);
        let [ipv4, ipv6] = families;
        let (ipv4, ipv6) = (flatten(ipv4, &mut known), flatten(ipv6, &mut known));
        let mut offers = Vec::from_iter(known);
        offers.sort_unstable_by_key(|&(_, number)| number);
        Self { ipv4, ipv6, offers: offers.into_iter().map(|(offers, _)| offers).collect() }
    }

    /// The targets of each prefix that covers `address`, longest prefix first.
    #[inline]
    pub(super) fn covering(&self, address: IpAddr) -> impl Iterator<Item = &[Target]> + Clone {
        let longest = match address {
            IpAddr::V4(address) => self.ipv4.get(address.to_bits()),
            IpAddr::V6(address) => self.ipv6.get(address.to_bits()),
        };
        let at = |number: u32| (number != 0).then(|| &self.offers[number as usize]);
        std::iter::successors(at(longest), move |it| at(it.shorter)).map(|it| &it.targets[..])
    }
}

fn flatten<A: Copy + Ord + Into<u128> + TryFrom<u128>>(
    mut all: Vec<(u128, u8, Target)>,
    known: &mut HashMap<Offers, u32>,
) -> Prefixes<A> {
    all.sort_unstable();
    all.dedup();
    let groups = Vec::from_iter(all.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)));
    Prefixes::new(groups.iter().map(|group| (group[0].0, group[0].1)), |place, shorter| {
        let (targets, next) = (groups[place].iter().map(|it| it.2).collect(), known.len() as u32);
        *known.entry(Offers { targets, shorter }).or_insert(next)
    })
}

fn subnets(range: &AddressRange) -> impl Iterator<Item = IpNet> {
    let subnets: Option<IpSubnets> = match (*range.start(), *range.end()) {
        (IpAddr::V4(first), IpAddr::V4(last)) => Some(Ipv4Subnets::new(first, last, 0).into()),
        (IpAddr::V6(first), IpAddr::V6(last)) => Some(Ipv6Subnets::new(first, last, 0).into()),
        _ => None,
    };
    subnets.into_iter().flatten()
}
