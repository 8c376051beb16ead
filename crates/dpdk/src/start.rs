//! From the configured ports to running queues.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;

use ngfwd_config::{Device, Port};

use crate::eal::Eal;
use crate::error::{Error, Result};
use crate::ethdev::{DESCRIPTORS, Ethdev, Request};
use crate::interface::{self, Doorbell, Interface};
use crate::mbuf::{ANY_SOCKET, Pool, PoolSize};
use crate::nic::Nic;
use crate::queue::{Queue, Receiver};

pub struct Ports {
    /// By port.
    pub nics: Vec<Nic>,
    /// By worker: its queue on every port, and what wakes it when it sleeps.
    pub workers: Vec<(Vec<Queue>, Doorbell)>,
}

/// Starts DPDK, which works once in a process, with a worker for each of `cores`.
/// `held` is the most packets that the workers keep at one time.
pub fn start(ports: &[Port], cores: &[usize], held: usize) -> Result<Ports> {
    let find = |port: &Port| preflight(port).map_err(|error| error.on_port(&port.name));
    let interfaces: Vec<Option<Interface>> = ports.iter().map(find).collect::<Result<_>>()?;

    let mtus = ports.iter().filter_map(|port| port.mtu);
    let mtu = mtus.chain(interfaces.iter().flatten().map(Interface::mtu)).max().unwrap_or_default();
    let size = pool_size(ports, cores.len(), held, mtu);
    let staging =
        interface::staging_size(cores.len()).bytes() * interfaces.iter().flatten().count();
    let pci = ports.iter().filter_map(|port| match &port.device {
        Device::Pci(address) => Some(address.as_str()),
        _ => None,
    });
    const DPDK_OWN_NEEDS: usize = 64 << 20;
    let eal = Eal::start(&pci.collect::<Vec<_>>(), cores, size.bytes() + staging + DPDK_OWN_NEEDS)?;

    let workers = cores.iter().map(|_| Default::default()).collect();
    let mut builder =
        Builder { eal, size, pools: HashMap::new(), done: Ports { nics: Vec::new(), workers } };
    for (port, interface) in ports.iter().zip(interfaces) {
        builder.add(port, interface).map_err(|error| error.on_port(&port.name))?;
    }
    for (index, port) in ports.iter().enumerate() {
        let Some(peer) = port.peer() else { continue };
        let (near, far) = (builder.done.nics[index].mtu, builder.done.nics[peer].mtu);
        if near > far {
            let name = &port.name;
            tracing::warn!("port {name:?} has MTU {near}, but only {far} bytes can cross its wire");
        }
    }
    Ok(builder.done)
}

/// Finds what is missing while the message can still be ours and not DPDK's.
fn preflight(port: &Port) -> Result<Option<Interface>> {
    match &port.device {
        Device::Interface(name) => Interface::find(name, port.mtu).map(Some),
        Device::Pci(device) => {
            let address = device.split(',').next().unwrap_or_default();
            match Path::new("/sys/bus/pci/devices").join(address).exists() {
                true => Ok(None),
                false => Err(Error(format!("there is no PCI device {address}; see `lspci -D`"))),
            }
        }
        Device::Vdev(_) => Ok(None),
        Device::Bond(_) | Device::Vlan { .. } => Err(Error("it is no single device".into())),
    }
}

/// Enough that every queue can be full at once, whichever NUMA node the packets came from.
fn pool_size(ports: &[Port], workers: usize, held: usize, mtu: u16) -> PoolSize {
    const CACHE: usize = 256;
    let queues: usize = ports.iter().map(|port| port.workers.len() + workers).sum();
    PoolSize {
        buffers: queues * usize::from(DESCRIPTORS) + workers * 2 * CACHE + held,
        // Room for the link header and tags; some NICs size their buffers in whole kilobytes.
        frame: (usize::from(mtu) + 64).next_multiple_of(1024).max(2048),
        cache: CACHE,
    }
}

struct Builder {
    eal: Eal,
    size: PoolSize,
    /// By NUMA node.
    pools: HashMap<i32, Pool>,
    done: Ports,
}

impl Builder {
    fn add(&mut self, port: &Port, mut interface: Option<Interface>) -> Result<()> {
        let (index, workers) = (self.done.nics.len(), self.done.workers.len());
        let device = match (&port.device, &mut interface) {
            (_, Some(interface)) => interface.attach(&self.eal, index, port.workers.len())?,
            (Device::Vdev(device), _) => {
                self.eal.add_vdev(device)?;
                Ethdev::find(&self.eal, device)?
            }
            (Device::Pci(device) | Device::Interface(device), _) => Ethdev::find(&self.eal, device)
                .map_err(|error| error.hint("bind it with `dpdk-devbind.py --bind=vfio-pci`"))?,
            (Device::Bond(_) | Device::Vlan { .. }, _) => unreachable!("preflight refuses them"),
        };
        let is_hardware = matches!(port.device, Device::Pci(_));
        let is_interface = interface.is_some();
        let pool = self.pool(if is_hardware { device.socket() } else { ANY_SOCKET })?;
        let staging = || {
            let size = interface::staging_size(workers);
            Pool::new(&self.eal, &format!("staging{index}"), size, ANY_SOCKET)
        };
        let (device, rx, tx) = device.start(&Request {
            workers,
            receivers: &port.workers,
            pool: if is_interface { staging()? } else { pool },
            mtu: port.mtu.filter(|_| !is_interface),
            strip_vlan: is_interface,
            is_hardware,
        })?;
        if rx.len() < port.workers.len() {
            tracing::warn!("port {:?} can feed only {} of its workers", port.name, rx.len());
        }
        // Virtual devices without the mode deliver everything anyway.
        if !is_interface
            && let Err(error) = device.accept_all_frames()
            && is_hardware
        {
            let hint = "a virtual function needs `ip link set PF vf N trust on spoofchk off`";
            return Err(error.hint(hint));
        }

        let mut receivers: Vec<Receiver> = (0..workers).map(|_| Receiver::None).collect();
        for (number, (queue, &worker)) in rx.into_iter().zip(&port.workers).enumerate() {
            receivers[worker] = match &interface {
                Some(interface) => {
                    let doorbell = &mut self.done.workers[worker].1;
                    Receiver::Interface(Box::new(interface.receiver(number, queue, pool, doorbell)))
                }
                None => Receiver::Direct(queue),
            };
        }
        let mtu =
            interface.as_ref().map_or_else(|| device.mtu(), |interface| Ok(interface.mtu()))?;
        let nic = Nic { device, interface, mishaps: Arc::default(), mtu };
        for ((queues, _), (receiver, transmitter)) in
            self.done.workers.iter_mut().zip(receivers.into_iter().zip(tx))
        {
            let mishaps = nic.mishaps.clone();
            queues.push(Queue {
                receiver,
                transmitter,
                pool,
                mtu: mtu.into(),
                is_interface,
                mishaps,
            });
        }
        self.done.nics.push(nic);
        Ok(())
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
