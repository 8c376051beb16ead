//! One worker between two real hosts. Its thread moves frames to and from the kernel, and only the
//! time inside the worker counts: on a NIC, that is all that there would be but for the driver.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use ngfwd_config::Config;
use ngfwd_dataplane::{Counters, Snapshot, Team};
use ngfwd_inspect::Engine;
use ngfwd_lab::{Host, Tap};
use ngfwd_wire::{HeapPacket, MemoryPort, Packet, Time};

/// Frames taken from a port between two polls.
const BATCH: usize = 256;

/// Forwards until it is dropped.
pub(crate) struct Stand {
    /// In nanoseconds, the signing of certificates included.
    busy: Arc<AtomicU64>,
    pub(crate) counters: Counters,
}

impl Stand {
    pub(crate) fn start(
        firewall: &Host,
        config: &str,
        path: &Path,
        engine: Arc<Engine>,
    ) -> Result<Self> {
        let snapshot = Snapshot::new(&Config::parse(config, path)?, engine, &[]);
        let ports = vec![MemoryPort::default(), MemoryPort::default()];
        let Team { mut workers, counters, .. } = Team::new(&snapshot, vec![ports])?;
        let mut taps = [Tap::open(firewall, c"lan0")?, Tap::open(firewall, c"wan0")?];
        let (mut worker, notary) = (workers.remove(0), snapshot.decryption().notary());
        let (busy, began) = (Arc::new(AtomicU64::new(0)), Instant::now());
        let stand = Self { busy: busy.clone(), counters };
        thread::spawn(move || {
            while Arc::strong_count(&busy) > 1 {
                for (number, tap) in taps.iter_mut().enumerate() {
                    let frames = std::iter::from_fn(|| tap.receive()).take(BATCH);
                    // A NIC would have checked them.
                    let packets = frames.map(|frame| HeapPacket::new(&frame).verified());
                    worker.port(number).unwrap().incoming.extend(packets);
                }
                let start = ngfwd_benches::cpus::thread_time();
                let is_busy = worker.poll(Time::from_secs(1) + began.elapsed());
                notary.iter().for_each(|notary| notary.serve());
                if is_busy {
                    let spent = ngfwd_benches::cpus::thread_time() - start;
                    busy.fetch_add(spent.as_nanos() as u64, Relaxed);
                } else {
                    thread::sleep(Duration::from_micros(50));
                }
                for (number, tap) in taps.iter_mut().enumerate() {
                    for packet in worker.port(number).unwrap().outgoing.drain(..) {
                        _ = tap.send(packet.frame());
                    }
                }
            }
        });
        Ok(stand)
    }

    pub(crate) fn cpu_time(&self) -> Duration {
        Duration::from_nanos(self.busy.load(Relaxed))
    }
}
