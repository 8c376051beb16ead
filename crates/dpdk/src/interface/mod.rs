//! A Linux interface as a port, through DPDK's af_packet driver.
//!
//! Linux hands a packet socket its own idea of a frame: the checksum unfinished, segments or
//! fragments merged, the outer VLAN tag set aside. The driver passes on the bytes but not the
//! kernel's notes about them, so [`ring`] reads those, and [`restore`] rebuilds the frames that a
//! cable would have carried.

mod fence;
mod netdev;
mod receiver;
mod restore;
mod ring;

use std::sync::Arc;

use ngfwd_wire::Mac;

use self::fence::Fence;
use self::netdev::Netdev;
pub(crate) use self::receiver::Receiver;
use self::restore::Restorer;
pub use self::ring::Doorbell;
use self::ring::{Geometry, Ring};
use crate::eal::Eal;
use crate::error::{Error, Result};
use crate::ethdev::{Ethdev, RxQueue};
use crate::mbuf::{HEADROOM, Pool, PoolSize};

const LARGEST_MTU: u16 = 16_000;

/// The driver receives into buffers as large as a ring slot. Each worker uses one at a time.
pub(crate) fn staging_size(workers: usize) -> PoolSize {
    PoolSize { buffers: workers + 1, frame: usize::from(u16::MAX) - HEADROOM, cache: 0 }
}

pub(crate) struct Interface {
    netdev: Netdev,
    mtu: u16,
    rings: Vec<Arc<Ring>>,
    missed: u64,
    had_gro: bool,
    fence: Option<Fence>,
}

impl Interface {
    /// Changes nothing yet.
    pub(crate) fn find(name: &str, mtu: Option<u16>) -> Result<Self> {
        let netdev = Netdev::open(name)?;
        let mtu = mtu.map_or_else(|| netdev.mtu(), |mtu| Ok(mtu.into()))?;
        let mtu = u16::try_from(mtu).ok().filter(|&mtu| mtu <= LARGEST_MTU).ok_or_else(|| {
            Error(format!("{name:?} has MTU {mtu}; set `mtu` to at most {LARGEST_MTU}"))
        })?;
        Ok(Self { netdev, mtu, rings: Vec::new(), missed: 0, had_gro: false, fence: None })
    }

    pub(crate) fn attach(&mut self, eal: &Eal, index: usize, queues: usize) -> Result<Ethdev> {
        if self.netdev.mtu()? != self.mtu.into() {
            self.netdev.set_mtu(self.mtu)?;
        }
        self.netdev.set_up(true)?;
        // Merging on receipt only loses the sender's segment size. Where it cannot be turned off,
        // merged frames are cut up like any others.
        self.had_gro = self.netdev.gro().unwrap_or(false) && self.netdev.set_gro(false).is_ok();

        let geometry = Geometry::new(queues);
        let name = self.netdev.name();
        let device = format!("net_af_packet_port{index},iface={name},qpairs={queues},{geometry}");
        let sockets = ring::sockets_opened_by(|| eal.add_vdev(&device))
            .map_err(|error| error.hint("it needs CAP_NET_RAW, CAP_NET_ADMIN and CAP_IPC_LOCK"))?;
        if sockets.len() != queues {
            return Err(Error("this DPDK's af_packet driver has no socket per queue".into()));
        }
        for socket in sockets {
            self.rings.push(Arc::new(Ring::new(socket, geometry)?));
        }
        Ethdev::find(eal, &device)
    }

    pub(crate) fn accept_all_frames(&self) -> Result<()> {
        self.netdev.join(libc::PACKET_MR_PROMISC, None)
    }

    /// Receives for `mac` and for every group, and keeps Linux off the interface.
    pub(crate) fn take_over(&mut self, mac: Mac) -> Result<()> {
        self.rings.iter().try_for_each(|ring| ring.mark(fence::MARK))?;
        self.fence = Some(Fence::raise(self.netdev.name())?);
        if mac != self.mac() {
            self.netdev.join(libc::PACKET_MR_UNICAST, Some(mac))?;
        }
        self.netdev.join(libc::PACKET_MR_ALLMULTI, None)
    }

    pub(crate) fn receiver(
        &self,
        number: usize,
        queue: RxQueue,
        pool: Pool,
        tcp_mtu: u16,
        doorbell: &mut Doorbell,
    ) -> Receiver {
        let ring = &self.rings[number];
        doorbell.watch(ring.clone());
        Receiver::new(ring.clone(), queue, pool, Restorer::new(self.mtu.into(), tcp_mtu.into()))
    }

    pub(crate) fn mtu(&self) -> u16 {
        self.mtu
    }

    pub(crate) fn name(&self) -> &str {
        self.netdev.name()
    }

    pub(crate) fn mac(&self) -> Mac {
        self.netdev.mac()
    }

    pub(crate) fn has_link(&self) -> bool {
        self.netdev.is_running()
    }

    pub(crate) fn set_up(&self, up: bool) -> bool {
        self.netdev.set_up(up).is_ok()
    }

    /// Frames that the kernel found no free slot for.
    pub(crate) fn missed(&mut self) -> u64 {
        self.missed += self.rings.iter().map(|ring| ring.take_missed()).sum::<u64>();
        self.missed
    }
}

impl Drop for Interface {
    fn drop(&mut self) {
        if self.had_gro
            && let Err(error) = self.netdev.set_gro(true)
        {
            tracing::warn!("{error}");
        }
    }
}
