//! Lets a Linux interface be a bond's member.
//!
//! Given the af_packet device itself, the bonding driver would take frames before they are
//! restored, and would never see the carrier fall. So it is given a ring device, and each worker
//! relays between the rings and its own queue on the interface.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use ngfwd_dpdk_sys as sys;
use ngfwd_wire::{BURST, Burst, Port};

use crate::eal::Eal;
use crate::error::{Error, Result, c_string};
use crate::ethdev::Ethdev;
use crate::mbuf::{self, ANY_SOCKET, Mbuf};
use crate::queue::{Queue, Receiver};

/// The ring driver's limit, in each direction.
const MOST_QUEUES: usize = 16;

/// Never freed, like a pool.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Ring(NonNull<sys::rte_ring>);

// SAFETY: rings are created multi-producer and multi-consumer.
unsafe impl Send for Ring {}

impl Ring {
    fn new(name: &str) -> Result<Self> {
        let name = c_string(name)?;
        // SAFETY: the name is terminated and copied.
        let ring = unsafe { sys::rte_ring_create(name.as_ptr(), 4 * BURST as u32, ANY_SOCKET, 0) };
        NonNull::new(ring).map(Self).ok_or_else(|| Error::last("create a ring"))
    }
}

pub(crate) struct StandIn {
    inward: Vec<Ring>,
    outward: Vec<Ring>,
    /// The interface's, by worker.
    queues: Vec<Queue>,
}

impl StandIn {
    pub(crate) fn new(_: &Eal, serial: usize, queues: Vec<Queue>) -> Result<(Self, Ethdev)> {
        let count = queues.len().min(MOST_QUEUES);
        let rings = |way: &str| -> Result<Vec<Ring>> {
            (0..count).map(|queue| Ring::new(&format!("member{serial}{way}{queue}"))).collect()
        };
        let (inward, outward) = (rings("in")?, rings("out")?);
        let (name, count) = (c_string(&format!("member{serial}"))?, count as u32);
        // SAFETY: each array holds `count` pointers to rings, and is copied, as the name is.
        let id = unsafe {
            let (rx, tx) = (inward.as_ptr().cast(), outward.as_ptr().cast());
            sys::rte_eth_from_rings(name.as_ptr(), rx, count, tx, count, sys::rte_socket_id())
        };
        let id = u16::try_from(id).map_err(|_| Error::last("create a bond's member"))?;
        Ok((Self { inward, outward, queues }, Ethdev::new(id)))
    }

    /// One for each worker, given how many receive and transmit queues the bond has.
    pub(crate) fn relays(self, [rx, tx]: [usize; 2]) -> impl Iterator<Item = Relay> {
        let mut receivers = 0;
        self.queues.into_iter().enumerate().map(move |(worker, interface)| {
            let (inward, outward) = (self.inward[receivers % rx], self.outward[worker % tx]);
            receivers += usize::from(!matches!(interface.receiver, Receiver::None));
            Relay { interface, inward, outward, arrived: Burst::new(), leaving: Burst::new() }
        })
    }
}

pub(crate) struct Relay {
    interface: Queue,
    inward: Ring,
    outward: Ring,
    /// These two hold what the far side had no room for.
    arrived: Burst<Mbuf>,
    leaving: Burst<Mbuf>,
}

impl Relay {
    pub(crate) fn pass_in(&mut self) {
        self.interface.receive(&mut self.arrived);
        let ring = self.inward.0.as_ptr();
        // SAFETY: the ring is valid for ever, and takes buffers from the front.
        unsafe { mbuf::give(&mut self.arrived, |all, n| sys::ngfwd_ring_enqueue(ring, all, n)) }
    }

    pub(crate) fn pass_out(&mut self) {
        let ring = self.outward.0.as_ptr();
        // SAFETY: the ring is valid for ever, and holds only buffers that the driver gave up.
        unsafe {
            mbuf::take(&mut self.leaving, BURST, |free, n| sys::ngfwd_ring_dequeue(ring, free, n));
        }
        if !self.leaving.is_empty() {
            self.interface.transmit(&mut self.leaving);
        }
    }
}
