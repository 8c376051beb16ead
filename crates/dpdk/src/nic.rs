//! The control thread's end of a port: its link, and what it lost outside the pipeline.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ngfwd_wire::{Link, Loss, Losses};

use crate::ethdev::Ethdev;
use crate::interface::Interface;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mishap {
    /// Linux left work to the hardware that cannot be done without knowing more.
    RxOffloaded,
    RxNoBuffer,
    TxOverMtu,
}

/// Shared by a port's workers, which touch it only to drop a packet.
#[derive(Default)]
pub(crate) struct Mishaps([AtomicU64; 3]);

impl Mishaps {
    pub(crate) fn count(&self, mishap: Mishap) {
        self.0[mishap as usize].fetch_add(1, Relaxed);
    }

    fn get(&self, mishap: Mishap) -> u64 {
        self.0[mishap as usize].load(Relaxed)
    }
}

pub struct Nic {
    pub(crate) device: Arc<Ethdev>,
    pub(crate) interface: Option<Interface>,
    pub(crate) mishaps: Arc<Mishaps>,
    pub(crate) mtu: u16,
}

impl Losses for Nic {
    fn losses(&mut self) -> Vec<Loss> {
        let device = self.device.statistics();
        let kernel = self.interface.as_mut().map_or(0, Interface::missed);
        let loss = |reason, frames, advice| Loss { reason, frames, advice };
        vec![
            loss(
                "rx_queue_full",
                device.imissed + kernel,
                "frames came faster than the workers took them",
            ),
            loss("rx_error", device.ierrors, "frames arrived damaged or longer than `mtu`"),
            loss(
                "rx_no_buffer",
                device.rx_nombuf + self.mishaps.get(Mishap::RxNoBuffer),
                "no packet buffer was free, or large enough",
            ),
            loss(
                "rx_offloaded",
                self.mishaps.get(Mishap::RxOffloaded),
                "Linux delivered a UDP batch, tunnel, SCTP or outsize packet that it had not \
                 finished; run `ethtool -K INTERFACE tx off` on the interface that sent it",
            ),
            loss("tx_error", device.oerrors, "the device failed to send"),
            loss(
                "tx_over_mtu",
                self.mishaps.get(Mishap::TxOverMtu),
                "frames were too long to send; raise `mtu` on both ports of the wire",
            ),
        ]
    }
}

impl Link for Nic {
    fn is_up(&mut self) -> bool {
        self.interface.as_ref().map_or_else(|| self.device.link_is_up(), Interface::has_link)
    }

    fn set_up(&mut self, up: bool) -> bool {
        match &self.interface {
            Some(interface) => interface.set_up(up),
            None => self.device.set_link(up),
        }
    }
}
