//! What tunnels of every kind share: each is a routed port.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::path::Path;

use crate::document::{Lines, Table, Value};
use crate::error::{Checked, Fault, first_few, unknown};
use crate::key_files::KeyFiles;
use crate::links::Links;
use crate::ports::Ports;
use crate::routed::{self, MIN_IPV6_MTU, too_narrow};
use crate::zones::Zones;
use crate::{Config, Device, Mode, Port, Sizing, Tunnel, TunnelKind, literals};

/// Those that [`Tunnels::add`] reads.
pub(crate) const KEYS: &[&str] = &["zone", "addresses", "mtu", "reverse_path", "clamp_mss"];
pub(crate) const MIN_MTU: u16 = 576;

const MAX_TUNNELS: usize = 1 << 14;

pub(crate) struct Tunnels<'a> {
    pub(crate) files: KeyFiles<'a>,
    ports: Ports<'a>,
    /// How many of the ports are not tunnels.
    links: usize,
    all: Vec<(Tunnel, Value<'a>)>,
    /// Of every port.
    numbers: HashMap<String, usize>,
    /// The port of each address that a tunnel can end at.
    owners: HashMap<IpAddr, usize>,
    lines: &'a Lines,
    warnings: Vec<Fault>,
}

/// What the packets of a tunnel are like.
pub(crate) struct Wrapping {
    /// The port that they leave by. `None` if it may be any.
    pub(crate) carrier: Option<usize>,
    /// The most that they add.
    pub(crate) overhead: u16,
    pub(crate) may_hold_ipv6: bool,
}

impl<'a> Tunnels<'a> {
    pub(crate) fn new(ports: Ports<'a>, folder: &'a Path, lines: &'a Lines) -> Self {
        Self {
            files: KeyFiles::new(folder),
            links: ports.all.len(),
            all: Vec::new(),
            numbers: ports.all.iter().map(|port| port.name.clone()).zip(0..).collect(),
            owners: Links(&ports.all).addresses().map(|(port, own)| (own.addr(), port)).collect(),
            ports,
            lines,
            warnings: Vec::new(),
        }
    }

    pub(crate) fn links(&self) -> &[Port] {
        &self.ports.all[..self.links]
    }

    /// One of the firewall's own addresses, and its port.
    pub(crate) fn local(&self, value: Value<'_>) -> Checked<(IpAddr, usize)> {
        let address = value.parsed(literals::host)?;
        let port = self.owners.get(&address).ok_or_else(|| {
            value.fault(format!(
                "no port has the address {address}; behind NAT, give the port's own address"
            ))
        })?;
        Ok((address, *port))
    }

    pub(crate) fn is_own(&self, address: IpAddr) -> bool {
        self.owners.contains_key(&address)
    }

    /// Makes the port for the tunnel that `entry` names.
    pub(crate) fn add(
        &mut self,
        entry: Value<'a>,
        table: &Table<'a>,
        kind: TunnelKind,
        Wrapping { carrier, overhead, may_hold_ipv6 }: Wrapping,
    ) -> Checked<()> {
        let (name, port) = (entry.key, self.ports.all.len());
        if name.is_empty() || name.contains(char::is_control) {
            return Err(entry.key_fault("a tunnel needs a printable name"));
        } else if self.all.len() == MAX_TUNNELS {
            return Err(entry.key_fault(format!("there can be at most {MAX_TUNNELS} tunnels")));
        } else if let Some(other) = self.numbers.insert(name.to_owned(), port) {
            let line = self.ports.all[other].line;
            return Err(
                entry.key_fault(format!("the port or tunnel on line {line} is named {name:?} too"))
            );
        }
        let stated = table.optional("mtu", |mtu| mtu.number(MIN_MTU..=16_000))?;
        let routed = routed::read(name, table, stated, None, &mut self.ports.addresses)?;
        let has_ipv6 = may_hold_ipv6 || routed.addresses.iter().any(|own| own.addr().is_ipv6());
        let least = if has_ipv6 { MIN_IPV6_MTU } else { MIN_MTU };
        let zone = self.ports.zones.declare(entry, table, &mut self.warnings)?;
        self.ports.all.push(Port {
            name: name.to_owned(),
            line: self.lines.of_key(entry),
            device: Device::Tunnel,
            zone,
            mode: Mode::Routed(routed),
            workers: vec![0],
            mtu: stated,
        });
        let sizing = Sizing { stated, carrier, overhead, least };
        let files = std::mem::take(&mut self.files.digests);
        self.all.push((Tunnel { port, kind, sizing, files }, entry));
        Ok(())
    }

    /// Call it once all are added, and before routes are placed by their gateways' networks.
    pub(crate) fn check_overlaps(&mut self) -> Checked<()> {
        std::mem::take(&mut self.ports.addresses).check_overlaps()
    }

    /// The port of the tunnel that a route names.
    pub(crate) fn named(&self, value: Value<'_>, for_ipv6: bool) -> Checked<usize> {
        let name = value.text()?;
        let Some(&port) = self.numbers.get(name).filter(|&&port| port >= self.links) else {
            let names = self.all.iter().map(|(_, entry)| entry.key);
            return Err(value.fault(unknown("tunnel", name, names)));
        };
        match self.ports.all[port].mtu {
            Some(mtu) if for_ipv6 && mtu < MIN_IPV6_MTU => Err(value.fault(too_narrow(name, mtu))),
            _ => Ok(port),
        }
    }

    /// Gives a configuration that has its routes its ports, zones and tunnels.
    pub(crate) fn finish(self, config: &mut Config, warnings: &mut Vec<Fault>) -> Zones {
        let Ports { all: ports, zones, .. } = self.ports;
        let routed: HashSet<_> = config.routes.iter().flat_map(|route| &route.tunnels).collect();
        let has_network = |port: &Port| port.routed().is_some_and(|it| !it.addresses.is_empty());
        let idle = (self.all.iter())
            .filter(|(it, _)| !routed.contains(&it.port) && !has_network(&ports[it.port]));
        warnings.extend(first_few(idle.map(|(_, entry)| {
            let name = entry.key;
            entry.key_fault(format!(
                "no route leads into the tunnel {name:?}; add [[routes]] with tunnel = {name:?}"
            ))
        })));
        warnings.extend(first_few(self.warnings.into_iter()));
        warnings.extend(first_few(self.files.warnings.into_iter()));
        (config.ports, config.zones) = (ports, zones.names.clone());
        config.tunnels = self.all.into_iter().map(|(tunnel, _)| tunnel).collect();
        config.size_tunnels();
        zones
    }
}

impl Config {
    /// Sets the MTUs of tunnels from those of the links, which only a started device knows.
    pub fn size_tunnels(&mut self) {
        const ETHERNET_MTU: u16 = 1500;
        let links = self.links();
        let mtus = Vec::from_iter(
            (0..links.len()).map(|port| Links(links).mtu(port).unwrap_or(ETHERNET_MTU)),
        );
        let routed = links.iter().zip(&mtus).filter(|(port, _)| port.routed().is_some());
        let narrowest = routed.map(|(_, &mtu)| mtu).min().unwrap_or(ETHERNET_MTU);
        for Tunnel { port, sizing, .. } in &self.tunnels {
            let outer = sizing.carrier.map_or(narrowest, |carrier| mtus[carrier]);
            let fitting = outer.saturating_sub(sizing.overhead).max(sizing.least);
            self.ports[*port].mtu = Some(sizing.stated.unwrap_or(fitting));
        }
    }

    /// `None` for a port that is a link, or vacant.
    pub fn tunnel_at(&self, port: usize) -> Option<&Tunnel> {
        let index = self.tunnels.binary_search_by_key(&port, |tunnel| tunnel.port);
        index.ok().map(|index| &self.tunnels[index])
    }
}
