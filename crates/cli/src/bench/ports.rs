//! The tester's DPDK ports: two that lead to the device, and two that lead to each other.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use ngfwd_config::Config;
use ngfwd_dpdk::{Mbuf, Nic, Queue};
use ngfwd_wire::rss::{self, BucketCount};
use ngfwd_wire::{Burst, Frame, Link, Packet, Port};

/// What the tester may have queued, beside what its ports hold.
const HELD: usize = 20_000;
const PATIENCE: Duration = Duration::from_secs(15);

/// The tester's end of the link of this number, or the other end. Each ring holds 4,096 frames, as
/// a NIC's does.
pub(super) fn memif(number: usize, is_testers: bool, folder: &Path) -> String {
    let (name, role) = if is_testers { (number, "server") } else { (number + 3, "client") };
    let socket = folder.join(format!("link{number}"));
    format!("net_memif{name},role={role},rsize=12,socket-abstract=no,socket={}", socket.display())
}

/// A port with a queue for each of the device's workers. It spreads frames as a NIC's RSS would.
pub(super) struct Spread {
    queues: Vec<Queue>,
    in_use: Rc<Cell<usize>>,
    next: usize,
}

impl Port for Spread {
    type Packet = Mbuf;

    #[inline]
    fn receive(&mut self, burst: &mut Burst<Mbuf>) {
        for _ in 0..self.in_use.get() {
            self.next = if self.next + 1 >= self.in_use.get() { 0 } else { self.next + 1 };
            self.queues[self.next].receive(burst);
            if burst.is_full() {
                break;
            }
        }
    }

    #[inline]
    fn transmit(&mut self, burst: &mut Burst<Mbuf>) {
        let (count, buckets) = (self.in_use.get(), BucketCount::new(self.in_use.get(), None));
        if count == 1 {
            return self.queues[0].transmit(burst);
        }
        let queue = |packet: &Mbuf| match ngfwd_wire::parse(packet.frame()) {
            Ok(Frame::Ip(it)) => ngfwd_lb::first_owner(buckets.bucket(rss::hash(&it.tuple)), count),
            _ => 0,
        };
        let mut sorted = Burst::from_iter(burst.drain(..).map(|packet| (queue(&packet), packet)));
        sorted.sort_by_key(|it| it.0);
        let mut sorted = sorted.into_iter().peekable();
        while let Some(&(queue, _)) = sorted.peek() {
            let run = std::iter::from_fn(|| sorted.next_if(|it| it.0 == queue));
            let mut run = Burst::from_iter(run.map(|it| it.1));
            self.queues[queue].transmit(&mut run);
            burst.extend(run);
        }
    }

    #[inline]
    fn allocate(&mut self, frame: &[u8]) -> Option<Mbuf> {
        self.queues[0].allocate(frame)
    }
}

/// Those that lead to the device. They must outlast its ports' use.
pub(super) struct Links {
    _given: Vec<Nic>,
    memifs: &'static mut [Nic],
    in_use: Rc<Cell<usize>>,
}

impl Links {
    pub(super) fn use_queues(&self, count: usize) {
        self.in_use.set(count);
    }

    pub(super) fn wait_until(&mut self, is_up: bool) -> Result<()> {
        wait_until(&mut self.memifs[..2], is_up)
    }
}

fn wait_until(nics: &mut [Nic], is_up: bool) -> Result<()> {
    let start = Instant::now();
    while nics.iter_mut().any(|nic| nic.is_up() != is_up) {
        ensure!(
            start.elapsed() < PATIENCE,
            "a port's link stays {}",
            if is_up { "down" } else { "up" }
        );
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

pub(super) struct Ports {
    pub(super) device: [Spread; 2],
    pub(super) loopback: [Spread; 2],
    pub(super) links: Links,
}

impl Ports {
    /// Without `given` ones, they wait for a daemon of up to `queues` workers to connect.
    pub(super) fn start(
        given: &[String],
        folder: &Path,
        core: usize,
        queues: usize,
    ) -> Result<Self> {
        let outward =
            (0..2).map(|side| given.get(side).cloned().unwrap_or(memif(side, true, folder)));
        let devices = outward.chain([true, false].map(|is_first| memif(2, is_first, folder)));
        let names = ["clients", "servers", "loop-a", "loop-b"];
        let text = String::from_iter(devices.enumerate().map(|(at, device)| {
            let kind = match &*device {
                name if name.starts_with("net_") => "vdev",
                name if name.contains(':') => "pci",
                _ => "interface",
            };
            let (name, peer, device) = (names[at], names[at ^ 1], toml::Value::from(device));
            format!("ports.{name} = {{ {kind} = {device}, wire = '{peer}' }}\n")
        }));
        let mut config =
            Config::parse(&text, Path::new("--ports")).map_err(|error| match error {
                ngfwd_config::Error::Invalid(fault) => anyhow!("--ports: {}", fault.message),
                other => other.into(),
            })?;
        config.dataplane.cores = vec![core; queues];
        config.ports.iter_mut().for_each(|port| port.workers = (0..queues).collect());
        let ngfwd_dpdk::Ports { mut nics, workers, .. } =
            ngfwd_dpdk::start(&config, &config.dataplane.cores, HELD)?;
        wait_until(&mut nics[if given.is_empty() { 2 } else { 0 }..], true)?;
        // memif complains when a server is closed, and leaves nothing behind if it is not.
        let memifs = nics.split_off(given.len()).leak();

        let (in_use, mut workers) =
            (Rc::new(Cell::new(1)), Vec::from_iter(workers.into_iter().map(|it| it.0.into_iter())));
        let mut pair = |in_use: Rc<Cell<usize>>| {
            [(); 2].map(|()| {
                let queues = workers.iter_mut().filter_map(Iterator::next).collect();
                Spread { queues, in_use: in_use.clone(), next: 0 }
            })
        };
        let (device, loopback) = (pair(in_use.clone()), pair(Rc::new(Cell::new(1))));
        Ok(Self { device, loopback, links: Links { _given: nics, memifs, in_use } })
    }
}
