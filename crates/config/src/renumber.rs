//! Keeps the numbers of tunnels' ports across a reload, since flows and SAs hold them.

use std::collections::HashMap;

use crate::routed::MIN_IPV6_MTU;
use crate::{Config, Device, Mode, Port, Routed, ZoneId};

/// No file can name it, since names are trimmed.
const VACANT_ZONE: &str = " ";

impl Config {
    /// Gives each tunnel the port that it has in `earlier`, which has the same links.
    ///
    /// A new tunnel takes only a port that is vacant there already. So no flow or SA of a removed
    /// tunnel can pass to another, and there are at most twice as many ports as there may be tunnels.
    pub fn renumber_after(&mut self, earlier: &Self) {
        let first = self.links().len();
        let before = || earlier.ports.iter().zip(0..).skip(first);
        let known: HashMap<&str, usize> = before().map(|(it, at)| (&*it.name, at)).collect();
        let mut vacancies = before().filter(|(it, _)| it.is_vacant()).map(|(_, at)| at);
        let mut end = earlier.ports.len();
        let mut numbers = Vec::from_iter(0..self.ports.len());
        for tunnel in &mut self.tunnels {
            let kept = known.get(&*self.ports[tunnel.port].name).copied();
            let number = kept.or_else(|| vacancies.next()).unwrap_or(end);
            end = end.max(number + 1);
            numbers[tunnel.port] = number;
            tunnel.port = number;
        }
        self.tunnels.sort_by_key(|tunnel| tunnel.port);

        let moving = self.ports.split_off(first);
        self.zones.pop_if(|zone| zone == VACANT_ZONE);
        self.ports.resize(end, vacant(ZoneId(self.zones.len() as u16)));
        for (port, &number) in moving.into_iter().zip(&numbers[first..]) {
            if !port.is_vacant() {
                self.ports[number] = port;
            }
        }
        if self.ports.iter().any(Port::is_vacant) {
            self.zones.push(VACANT_ZONE.into());
        }
        let routes = self.routes.iter_mut().flat_map(|route| &mut route.tunnels);
        let uplinks = self.policy.iter_mut().filter_map(|rule| rule.uplink.as_mut());
        routes.chain(uplinks).for_each(|port| *port = numbers[*port]);
    }
}

fn vacant(zone: ZoneId) -> Port {
    Port {
        name: String::new(),
        line: 0,
        device: Device::Tunnel,
        zone,
        mode: Mode::Routed(Routed::default()),
        workers: vec![0],
        mtu: Some(MIN_IPV6_MTU),
    }
}
