//! Which links and gateways are up. Any thread may ask.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

/// All start up.
#[derive(Debug)]
pub struct Health {
    /// By port. A VLAN has its parent's. There is room for any tunnel that a reload may add.
    links: Box<[AtomicBool]>,
    /// In the order of the config's gateways.
    gateways: Box<[AtomicBool]>,
    changes: AtomicU32,
}

impl Health {
    pub(crate) fn new(gateways: usize) -> Self {
        let all_up = |count| (0..count).map(|_| AtomicBool::new(true)).collect();
        Self {
            links: all_up(1 << u16::BITS),
            gateways: all_up(gateways),
            changes: AtomicU32::new(0),
        }
    }

    pub fn has_link(&self, device: usize) -> bool {
        self.links.get(device).is_some_and(|up| up.load(Relaxed))
    }

    /// False while its probes go unanswered.
    pub fn gateway_answers(&self, gateway: usize) -> bool {
        self.gateways.get(gateway).is_some_and(|up| up.load(Relaxed))
    }

    pub fn set_link(&self, device: usize, up: bool) {
        self.set(self.links.get(device), up);
    }

    pub(crate) fn set_gateway(&self, gateway: usize, up: bool) {
        self.set(self.gateways.get(gateway), up);
    }

    /// Counts changes. A route chosen under another count must be checked again.
    #[inline]
    pub(crate) fn changes(&self) -> u32 {
        self.changes.load(Acquire)
    }

    fn set(&self, flag: Option<&AtomicBool>, up: bool) {
        if flag.is_some_and(|flag| flag.swap(up, Relaxed) != up) {
            self.changes.fetch_add(1, Release);
        }
    }
}
