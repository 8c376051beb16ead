//! Finds the line of a route that was taken. The routing table keeps none, so that the prefixes of
//! a large one can share their entries.

use std::cmp::Reverse;
use std::net::IpAddr;

use ipnet::IpNet;
use ngfwd_config::Config;
use ngfwd_dataplane::NextHop;

pub(super) struct Offer {
    pub(super) prefix: IpNet,
    /// `None` for a port's own network.
    pub(super) metric: Option<u32>,
    /// `None` for a route that drops.
    hop: Option<NextHop>,
    pub(super) line: usize,
}

impl Offer {
    fn rank(&self) -> impl Ord + use<> {
        (Reverse(self.prefix.prefix_len()), self.metric)
    }
}

/// Every way to one address, best first.
pub(super) struct Offers(Vec<Offer>);

impl Offers {
    pub(super) fn to(address: IpAddr, config: &Config) -> Self {
        let mut offers = Vec::new();
        for (number, port) in (0..).zip(&config.ports) {
            let networks = port.routed().into_iter().flat_map(|it| &it.addresses);
            offers.extend(networks.filter(|it| it.contains(&address)).map(|network| Offer {
                prefix: network.trunc(),
                metric: None,
                hop: Some(NextHop { port: number, address }),
                line: port.line,
            }));
        }
        for route in &config.routes {
            let gateways = route.via.iter().map(|&index| &config.gateways[index]);
            let hops =
                gateways.map(|it| Some(NextHop { port: it.port as u16, address: it.address }));
            let tunnels =
                route.tunnels.iter().map(|&it| Some(NextHop { port: it as u16, address }));
            let hops = hops.chain(tunnels).chain(route.drops().then_some(None));
            for &prefix in route.to.iter().filter(|it| it.contains(&address)) {
                let (metric, line) = (Some(route.metric), route.line);
                offers.extend(hops.clone().map(|hop| Offer { prefix, metric, hop, line }));
            }
        }
        offers.sort_by_key(Offer::rank);
        Self(offers)
    }

    /// A hop that is up is so for all its routes, so it was reached by the best of them.
    pub(super) fn taken(&self, hop: Option<NextHop>) -> Option<&Offer> {
        self.0.iter().find(|offer| offer.hop == hop)
    }

    /// The best of all, if it beats the one that was `taken`. It can only have lost by being down.
    pub(super) fn passed_over(&self, taken: Option<&Offer>) -> Option<&Offer> {
        self.0.first().filter(|best| taken.is_none_or(|taken| best.rank() < taken.rank()))
    }

    pub(super) fn has_equal(&self, taken: &Offer) -> bool {
        self.0.iter().any(|other| other.rank() == taken.rank() && other.hop != taken.hop)
    }
}
