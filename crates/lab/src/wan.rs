//! A link that delays, loses and reorders frames, in a thread, since not every kernel has netem.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::{Host, Tap};

/// Of each direction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Impairment {
    pub delay: Duration,
    pub loss: f64,
    /// The share of frames that take half as long again.
    pub reordering: f64,
}

/// Carries frames until it is dropped.
pub struct Wan {
    _alive: Arc<()>,
    _host: Host,
}

impl Wan {
    /// Gives each host an interface of that name, which sends only frames that a wire could carry.
    pub fn between(ends: [(&Host, &str); 2], impairment: Impairment) -> Result<Self> {
        let (host, alive) = (Host::new()?, Arc::new(()));
        host.tune("ipv6/conf/default/disable_ipv6", "1")?;
        for ((end, interface), own) in ends.into_iter().zip(["near", "far"]) {
            host.cable(own, end, interface)?;
            end.run(&format!("/usr/sbin/ethtool -K {interface} tx off tso off gso off"))?;
        }
        let (taps, watched) =
            ([Tap::open(&host, c"near")?, Tap::open(&host, c"far")?], alive.clone());
        thread::spawn(move || carry(taps, impairment, || Arc::strong_count(&watched) > 1));
        Ok(Self { _alive: alive, _host: host })
    }
}

fn carry(mut taps: [Tap; 2], link: Impairment, goes_on: impl Fn() -> bool) {
    let (mut random, mut on_the_way, mut count) =
        (fastrand::Rng::with_seed(1), BTreeMap::new(), 0_u64);
    while goes_on() {
        let now = Instant::now();
        for (from, tap) in taps.iter_mut().enumerate() {
            while let Some(frame) = tap.receive() {
                let late =
                    if random.f64() < link.reordering { link.delay / 2 } else { Duration::ZERO };
                count += 1;
                if random.f64() >= link.loss {
                    on_the_way.insert((now + link.delay + late, count), (1 - from, frame));
                }
            }
        }
        while let Some(next) = on_the_way.first_entry().filter(|it| it.key().0 <= now) {
            let (to, frame) = next.remove();
            // A full queue loses it, as on any link.
            _ = taps[to].send(&frame);
        }
        thread::sleep(Duration::from_micros(100));
    }
}
