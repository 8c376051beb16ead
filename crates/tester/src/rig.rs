//! The tester's two ports, as a router on each side of the device.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use ngfwd_wire::{BURST, Burst, Mac, Packet, Port, Time, build, ether_type};

use crate::addresses::{DEVICE, TESTER};
use crate::esp::Tunnel;

pub(crate) const ETHERNET: usize = 14;
pub(crate) const IPV4: usize = 20;
const MACS: [Mac; 2] = [Mac([2, 0, 198, 18, 0, 2]), Mac([2, 0, 198, 19, 0, 2])];
const ARP: [u8; 8] = [0x08, 0x06, 0, 1, 0x08, 0x00, 6, 4];
const REQUEST: u8 = 1;
const REPLY: u8 = 2;
/// Frames of connections that may wait for a port, as in a switch.
const MOST_WAITING: usize = 4096;

pub struct Rig<T: Port> {
    /// The clients', and the servers'.
    pub(crate) sides: [Side<T>; 2],
    clock: Box<dyn Fn() -> Time>,
    is_stopped: Arc<AtomicBool>,
}

pub(crate) struct Side<T: Port> {
    pub(crate) port: T,
    number: usize,
    /// Until it has answered, the device is taken for a wire.
    device: Option<Mac>,
    waiting: VecDeque<T::Packet>,
    pub(crate) tunnel: Option<Tunnel>,
}

impl<T: Port> Rig<T> {
    /// The ports must take frames for any address. Setting `is_stopped` ends any trial with an error.
    pub fn new(ports: [T; 2], clock: Box<dyn Fn() -> Time>, is_stopped: Arc<AtomicBool>) -> Self {
        let [clients, servers] = ports;
        let side = |(port, number)| Side {
            port,
            number,
            device: None,
            waiting: VecDeque::new(),
            tunnel: None,
        };
        Self { sides: [(clients, 0), (servers, 1)].map(side), clock, is_stopped }
    }

    #[inline]
    pub(crate) fn now(&self) -> Result<Time> {
        ensure!(!self.is_stopped.load(Relaxed), "interrupted");
        Ok((self.clock)())
    }

    /// Learns the addresses of a device that may be another than before.
    pub(crate) fn greet(&mut self) -> Result<()> {
        self.sides.iter_mut().for_each(|side| side.device = None);
        for _ in 0..50 {
            for side in self.sides.iter_mut().filter(|side| side.device.is_none()) {
                side.send_arp(REQUEST, Mac::BROADCAST, DEVICE[side.number]);
            }
            self.idle(Duration::from_millis(20))?;
            if self.sides.iter().all(|side| side.device.is_some()) {
                break;
            }
        }
        Ok(())
    }

    /// Answers ARP, and throws all else away.
    pub(crate) fn idle(&mut self, time: Duration) -> Result<()> {
        let end = self.now()? + time;
        while self.now()? < end {
            for side in &mut self.sides {
                side.flush();
                side.receive(|_| {});
            }
        }
        Ok(())
    }
}

impl<T: Port> Side<T> {
    /// The header of its IP frames.
    pub(crate) fn link(&self) -> [u8; ETHERNET] {
        let next = self.device.unwrap_or(MACS[1 - self.number]);
        let link = build::link([next, MACS[self.number]], 0, ether_type::IPV4);
        std::array::from_fn(|at| link[at])
    }

    /// Gives `take` a burst's frames other than ARP. Returns how many the burst had.
    #[inline]
    pub(crate) fn receive(&mut self, mut take: impl FnMut(&[u8])) -> usize {
        let mut burst = Burst::new();
        self.port.receive(&mut burst);
        for packet in &mut burst {
            if packet.frame().get(12..14) == Some(&ARP[..2]) {
                self.hear_arp(packet.frame());
            } else if let Some(tunnel) = &self.tunnel {
                tunnel.open(packet.frame_mut()).map(&mut take);
            } else {
                take(packet.frame());
            }
        }
        burst.len()
    }

    /// False if there is no room for it.
    #[inline]
    pub(crate) fn queue(&mut self, frame: &[u8]) -> bool {
        if self.waiting.len() >= MOST_WAITING {
            return false;
        }
        let frame = self.tunnel.as_mut().map_or(frame, |tunnel| tunnel.seal(frame));
        self.port.allocate(frame).map(|packet| self.waiting.push_back(packet)).is_some()
    }

    #[inline]
    pub(crate) fn flush(&mut self) {
        while !self.waiting.is_empty() {
            let mut burst = Burst::from_iter(self.waiting.drain(..BURST.min(self.waiting.len())));
            self.port.transmit(&mut burst);
            if !burst.is_empty() {
                return burst.into_iter().rev().for_each(|packet| self.waiting.push_front(packet));
            }
        }
    }

    #[cold]
    fn hear_arp(&mut self, frame: &[u8]) {
        let Some(body) = frame.get(12..42).filter(|body| body.starts_with(&ARP)) else { return };
        let address = |at: usize| Ipv4Addr::new(body[at], body[at + 1], body[at + 2], body[at + 3]);
        let sender = Mac(std::array::from_fn(|at| body[10 + at]));
        if address(16) == DEVICE[self.number] {
            self.device = Some(sender);
        }
        if body[9] == REQUEST && address(26) == TESTER[self.number] {
            self.send_arp(REPLY, sender, address(16));
        }
    }

    fn send_arp(&mut self, kind: u8, to: Mac, address: Ipv4Addr) {
        let (own, own_address) = (MACS[self.number].0, TESTER[self.number].octets());
        let parts: [&[u8]; 9] =
            [&to.0, &own, &ARP, &[0, kind], &own, &own_address, &to.0, &address.octets(), &[0; 18]];
        self.waiting.extend(self.port.allocate(&parts.concat()));
        self.flush();
    }
}
