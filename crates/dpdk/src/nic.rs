//! The control thread's end of a port: its link, and what it lost outside the pipeline.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ngfwd_wire::Link;

use crate::ethdev::Ethdev;
use crate::interface::Interface;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    /// Linux left work to the hardware that cannot be done without knowing more.
    RxOffloaded,
    RxNoBuffer,
    TxOverMtu,
}

/// Shared by a port's workers, which touch it only to drop a packet.
#[derive(Default)]
pub(crate) struct Losses([AtomicU64; 3]);

impl Losses {
    pub(crate) fn count(&self, loss: Loss) {
        self.0[loss as usize].fetch_add(1, Relaxed);
    }

    fn get(&self, loss: Loss) -> u64 {
        self.0[loss as usize].load(Relaxed)
    }
}

pub struct Nic {
    pub(crate) device: Arc<Ethdev>,
    pub(crate) interface: Option<Interface>,
    pub(crate) losses: Arc<Losses>,
    pub(crate) mtu: u16,
}

impl Nic {
    /// Frames lost before or after the pipeline, by reason.
    pub fn losses(&mut self) -> [(&'static str, u64); 6] {
        let device = self.device.statistics();
        let kernel = self.interface.as_mut().map_or(0, Interface::missed);
        [
            ("rx_queue_full", device.imissed + kernel),
            ("rx_error", device.ierrors),
            ("rx_no_buffer", device.rx_nombuf + self.losses.get(Loss::RxNoBuffer)),
            ("rx_offloaded", self.losses.get(Loss::RxOffloaded)),
            ("tx_error", device.oerrors),
            ("tx_over_mtu", self.losses.get(Loss::TxOverMtu)),
        ]
    }

    /// What the operator can do about a kind of loss.
    pub fn remedy(loss: &str) -> Option<&'static str> {
        match loss {
            "rx_offloaded" => Some(
                "Linux delivered a UDP batch, tunnel or SCTP packet with work left for the \
                 hardware; run `ethtool -K INTERFACE tx off` on the interface that sent it",
            ),
            "tx_over_mtu" => Some("a frame was too long to send; raise `mtu` on both ports"),
            _ => None,
        }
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
