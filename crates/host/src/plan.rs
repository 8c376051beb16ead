//! What a configuration asks of its host.

use ngfwd_config::{Balance, Config, Device, Port};

use crate::cpu_set::CpuSet;

/// The bytes of hugepages that DPDK takes, if it has a PCI device.
#[derive(Clone, Copy)]
pub struct Memory {
    /// One pool of packet buffers. Each NUMA node with a NIC has one, and other ports share one.
    pub pool: usize,
    /// Everything else, which may be on any node.
    pub rest: usize,
}

pub struct Plan<'a> {
    pub(crate) config: &'a Config,
    pub(crate) memory: Memory,
    /// By worker.
    cores: Vec<usize>,
}

/// A PCI device that the configuration names.
pub(crate) struct Claim<'a> {
    pub(crate) address: &'a str,
    pub(crate) role: Role<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Role<'a> {
    Port(&'a Port),
    Events,
    Crypto,
}

impl<'a> Claim<'a> {
    pub(crate) fn port(&self) -> Option<&'a Port> {
        if let Role::Port(port) = self.role { Some(port) } else { None }
    }

    pub(crate) fn name(&self) -> String {
        match self.role {
            Role::Port(port) => format!("{} (port {:?})", self.address, port.name),
            Role::Events => format!("{} (event_device)", self.address),
            Role::Crypto => format!("{} (crypto_device)", self.address),
        }
    }
}

impl<'a> Plan<'a> {
    /// The one worker runs on `default_core` if the configuration names no cores.
    pub fn new(config: &'a Config, default_core: usize, memory: Memory) -> Self {
        let named = &config.dataplane.cores;
        let cores = if named.is_empty() { vec![default_core] } else { named.clone() };
        Self { config, memory, cores }
    }

    pub(crate) fn workers(&self) -> CpuSet {
        self.cores.iter().copied().collect()
    }

    pub(crate) fn receivers(&self, port: &Port) -> CpuSet {
        port.workers.iter().map(|&worker| self.cores[worker]).collect()
    }

    pub(crate) fn claims(&self) -> Vec<Claim<'a>> {
        let dataplane = &self.config.dataplane;
        let scheduler = (dataplane.balance == Balance::Eventdev).then_some(&dataplane.event_device);
        let devices = self.singles().map(|(port, device)| (Role::Port(port), device));
        let devices = devices.chain(scheduler.map(|device| (Role::Events, device)));
        let ciphers = dataplane.crypto_devices.iter().map(|device| (Role::Crypto, device));
        devices
            .chain(ciphers)
            .filter_map(|(role, device)| Some(Claim { address: device.pci_address()?, role }))
            .collect()
    }

    pub(crate) fn interfaces(&self) -> impl Iterator<Item = (&'a Port, &'a str)> {
        self.singles().filter_map(|(port, device)| match device {
            Device::Interface(name) => Some((port, name.as_str())),
            _ => None,
        })
    }

    pub(crate) fn has_vlans(&self, port: &Port) -> bool {
        let ports = &self.config.ports;
        let is_child = |it: &Port| match it.device {
            Device::Vlan { parent, .. } => ports[parent].name == port.name,
            _ => false,
        };
        ports.iter().any(is_child)
    }

    fn singles(&self) -> impl Iterator<Item = (&'a Port, &'a Device)> {
        let ports = self.config.devices().iter();
        ports.flat_map(|port| port.device.singles().iter().map(move |device| (port, device)))
    }
}
