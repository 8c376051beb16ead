//! Opens each kind of device.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use ngfwd_config::Port;
use ngfwd_wire::Mac;

use crate::bond::{self, Bond, Member};
use crate::eal::Eal;
use crate::error::{Error, Result};
use crate::ethdev::{Ethdev, Request};
use crate::found::Found;
use crate::interface::{self, Doorbell, Interface};
use crate::mbuf::{ANY_SOCKET, Pool, PoolSize};
use crate::nic::{Kind, Nic};
use crate::queue::{Queue, Receiver};
use crate::relay::StandIn;

/// A running device, and each worker's end of it.
type Opened = (Nic, Vec<Queue>);

pub(crate) struct Builder {
    eal: Eal,
    size: PoolSize,
    /// The longest TCP packet that every routed port passes.
    narrowest: u16,
    /// By NUMA node.
    pools: HashMap<i32, Pool>,
    /// By worker.
    pub(crate) doorbells: Vec<Doorbell>,
    /// Keeps the names of DPDK's objects apart.
    serial: usize,
}

impl Builder {
    pub(crate) fn new(eal: Eal, size: PoolSize, narrowest: u16, workers: usize) -> Self {
        let doorbells = (0..workers).map(|_| Doorbell::default()).collect();
        Self { eal, size, narrowest, pools: HashMap::new(), doorbells, serial: 0 }
    }

    pub(crate) fn open(&mut self, port: &Port, found: Found) -> Result<Opened> {
        let (mut nic, queues) = match found {
            Found::Pci(name) => self.start(port, self.pci(&name)?, Kind::Hardware, port.mtu)?,
            Found::Vdev(name) => self.start(port, self.vdev(&name)?, Kind::Virtual, port.mtu)?,
            Found::Interface(interface) => self.interface(port, interface)?,
            Found::Bond(members) => self.bond(port, members)?,
        };
        match port.routed().map(|routed| routed.mac.unwrap_or(nic.mac)) {
            None => nic.accept_all_frames()?,
            Some(Mac([0, 0, 0, 0, 0, 0])) => {
                return Err(Error("the device has no MAC address; give it one with `mac`".into()));
            }
            Some(mac) => nic.answer_to(mac)?,
        }
        Ok((nic, queues))
    }

    fn pci(&self, name: &str) -> Result<Ethdev> {
        Ethdev::find(&self.eal, name)
            .map_err(|error| error.hint("`ngfwd doctor` checks its driver"))
    }

    fn vdev(&self, name: &str) -> Result<Ethdev> {
        self.eal.add_vdev(name)?;
        Ethdev::find(&self.eal, name)
    }

    fn interface(&mut self, port: &Port, mut interface: Interface) -> Result<Opened> {
        let serial = self.next_serial();
        let device = interface.attach(&self.eal, serial, port.workers.len())?;
        self.start(port, device, Kind::Interface(interface), None)
    }

    fn bond(&mut self, port: &Port, found: Vec<Found>) -> Result<Opened> {
        let is_hardware = found.iter().all(|member| member.pci().is_some());
        let narrowest = found.iter().filter_map(Found::interface).map(Interface::mtu).min();
        let mut mac = port.routed().and_then(|routed| routed.mac);
        let (mut devices, mut members, mut stand_ins) = (Vec::new(), Vec::new(), Vec::new());
        for member in found {
            let (device, name, nic) = match member {
                Found::Pci(name) => (self.pci(&name)?, name, None),
                Found::Vdev(name) => (self.vdev(&name)?, name, None),
                Found::Interface(interface) => {
                    let name = interface.name().to_owned();
                    let (nic, queues) = self.interface(port, interface)?;
                    let serial = self.next_serial();
                    let (stand_in, device) = StandIn::new(&self.eal, serial, queues)?;
                    stand_ins.push(stand_in);
                    (device, name, Some(nic))
                }
                Found::Bond(_) => return Err(Error("a bond cannot be a member".into())),
            };
            // The driver takes its LACP system from one member's address. With the same on all,
            // losing that member disturbs no other. A refusal is made up for by promiscuous mode.
            let own = nic.as_ref().map_or_else(|| device.mac(), Nic::mac);
            device.set_mac(*mac.get_or_insert(own));
            devices.push(device);
            members.push(Member::new(name, nic));
        }
        let serial = self.next_serial();
        let device = bond::create(&self.eal, serial, devices)?;
        let kind = Kind::Bond(Bond { port: port.name.clone(), members, is_hardware });
        let (nic, mut queues) = self.start(port, device, kind, port.mtu.or(narrowest))?;

        let in_use = nic.device.queue_counts()?;
        let mut relays: Vec<_> = stand_ins.into_iter().map(|it| it.relays(in_use)).collect();
        for queue in &mut queues {
            queue.relays = Some(relays.iter_mut().filter_map(Iterator::next).collect());
        }
        Ok((nic, queues))
    }

    fn start(
        &mut self,
        port: &Port,
        device: Ethdev,
        kind: Kind,
        mtu: Option<u16>,
    ) -> Result<Opened> {
        let workers = self.doorbells.len();
        let is_hardware =
            matches!(kind, Kind::Hardware | Kind::Bond(Bond { is_hardware: true, .. }));
        let interface = if let Kind::Interface(interface) = &kind { Some(interface) } else { None };
        let is_interface = interface.is_some();
        let pool = self.pool(if is_hardware { device.socket() } else { ANY_SOCKET })?;
        let staging = || {
            let name = format!("staging{}", self.serial);
            Pool::new(&self.eal, &name, interface::staging_size(workers), ANY_SOCKET)
        };
        let (device, rx, tx) = device.start(&Request {
            workers,
            receivers: &port.workers,
            pool: if is_interface { staging()? } else { pool },
            mtu,
            strip_vlan: is_interface,
            is_hardware,
        })?;
        if rx.len() < port.workers.len() {
            tracing::warn!("port {:?} can feed only {} of its workers", port.name, rx.len());
        }

        let mut receivers: Vec<Receiver> = (0..workers).map(|_| Receiver::None).collect();
        for (number, (queue, &worker)) in rx.into_iter().zip(&port.workers).enumerate() {
            receivers[worker] = match interface {
                Some(interface) => {
                    let doorbell = &mut self.doorbells[worker];
                    let tcp_mtu = port.routed().map_or(u16::MAX, |_| self.narrowest);
                    let receiver = interface.receiver(number, queue, pool, tcp_mtu, doorbell);
                    Receiver::Interface(Box::new(receiver))
                }
                None => Receiver::Direct(queue),
            };
        }
        let (mtu, mac) = match interface {
            Some(interface) => (interface.mtu(), interface.mac()),
            None => (device.mtu()?, device.mac()),
        };
        let nic = Nic { device, kind, mishaps: Arc::default(), mtu, mac };
        let queue = |(receiver, transmitter)| Queue {
            receiver,
            transmitter,
            pool,
            mtu: mtu.into(),
            is_interface,
            mishaps: nic.mishaps.clone(),
            relays: None,
            steered_depth: None,
        };
        let queues = receivers.into_iter().zip(tx).map(queue).collect();
        Ok((nic, queues))
    }

    fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    fn pool(&mut self, socket: i32) -> Result<Pool> {
        Ok(match self.pools.entry(socket) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                *entry.insert(Pool::new(&self.eal, &format!("packets{socket}"), self.size, socket)?)
            }
        })
    }
}
