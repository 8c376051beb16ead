//! Finding the port on which a gateway or neighbour is.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::document::Value;
use crate::error::Checked;
use crate::routed::{MIN_IPV6_MTU, too_narrow};
use crate::{Device, Port, literals, ports};

#[derive(Clone, Copy)]
pub(crate) struct Links<'a>(pub(crate) &'a [Port]);

impl<'a> Links<'a> {
    /// The routed port that `value` names.
    pub(crate) fn named(self, value: Value<'_>) -> Checked<usize> {
        let port = ports::named(value, self.0.iter().map(|port| port.name.as_str()))?;
        match self.0[port].routed() {
            Some(_) => Ok(port),
            None => {
                Err(value.fault(format!("port {:?} is on a wire, and not routed", self.name(port))))
            }
        }
    }

    pub(crate) fn name(self, port: usize) -> &'a str {
        &self.0[port].name
    }

    /// The port that has `host` in one of its networks, or else the `stated` one.
    pub(crate) fn locate(
        self,
        host: IpAddr,
        stated: Option<usize>,
    ) -> Result<Option<usize>, String> {
        self.check_foreign(host)?;
        let Some((port, own)) = self.addresses().find(|(_, own)| own.contains(&host)) else {
            return stated.map(|port| self.check_reach(port, host).map(|()| port)).transpose();
        };
        literals::host_of(own, host)?;
        match stated.filter(|&stated| stated != port) {
            Some(stated) => Err(format!(
                "{host} is in a network of port {:?}, not of {:?}",
                self.name(port),
                self.name(stated)
            )),
            None => Ok(Some(port)),
        }
    }

    pub(crate) fn check_foreign(self, host: IpAddr) -> Result<(), String> {
        match self.addresses().find(|(_, own)| own.addr() == host) {
            Some((port, _)) => Err(format!("{host} is port {:?}'s own address", self.name(port))),
            None => Ok(()),
        }
    }

    pub(crate) fn has_family(self, port: usize, like: IpAddr) -> bool {
        self.addresses().any(|(owner, own)| owner == port && own.addr().is_ipv4() == like.is_ipv4())
    }

    /// ARP needs an address to ask from. Neighbour discovery has the link-local one.
    fn check_reach(self, port: usize, host: IpAddr) -> Result<(), String> {
        let name = self.name(port);
        match (host, self.mtu(port)) {
            (IpAddr::V4(_), _) if !self.has_family(port, host) => {
                Err(format!("port {name:?} needs an IPv4 address to reach {host}"))
            }
            (IpAddr::V6(_), Some(mtu)) if mtu < MIN_IPV6_MTU => Err(too_narrow(name, mtu)),
            _ => Ok(()),
        }
    }

    pub(crate) fn mtu(self, port: usize) -> Option<u16> {
        match self.0[port] {
            Port { mtu: None, device: Device::Vlan { parent, .. }, .. } => self.0[parent].mtu,
            Port { mtu, .. } => mtu,
        }
    }

    pub(crate) fn addresses(self) -> impl Iterator<Item = (usize, IpNet)> {
        self.0.iter().enumerate().flat_map(|(index, port)| {
            port.routed()
                .into_iter()
                .flat_map(|routed| &routed.addresses)
                .map(move |&own| (index, own))
        })
    }
}

/// Why [`Links::locate`] found no port.
pub(crate) fn unplaced(host: IpAddr) -> String {
    let why = if literals::is_link_local(host) { "link-local" } else { "in no port's network" };
    format!("{host} is {why}")
}
