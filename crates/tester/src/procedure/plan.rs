//! What is to be measured, on what, and for how long.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Credentials, FrameSize, Mix, TunnelKeys};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Carrier {
    #[default]
    Cleartext,
    /// The clients are at the far end of an IPsec tunnel.
    Vpn,
    /// The device decrypts.
    Tls,
}

impl Carrier {
    pub const ALL: [Self; 3] = [Self::Cleartext, Self::Vpn, Self::Tls];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Cleartext => "cleartext",
            Self::Vpn => "VPN",
            Self::Tls => "TLS",
        }
    }
}

/// How a device is to be configured for some tests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    pub nat: bool,
    pub rules: bool,
    pub decrypts: bool,
    pub tunnel: Option<TunnelKeys>,
    /// `None` for as many as it usually has.
    pub workers: Option<usize>,
}

/// All that the tester knows of a device, other than by its ports.
pub trait Device {
    /// Starts it afresh, so configured. False if it is as its owner left it: the tester then finds
    /// out what it does.
    fn prepare(&mut self, setup: &Setup) -> Result<bool>;

    /// In bytes, if that can be known.
    fn memory(&self) -> Option<u64>;

    /// Fails if it is known to have stopped.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Durations {
    /// Of one trial of throughput or goodput, of latency, and of connections.
    pub frames: Duration,
    pub latency: Duration,
    pub connections: Duration,
    /// After each.
    pub settling: Duration,
    /// The most trials in a search for throughput, and the share to which it narrows that.
    pub trials: usize,
    pub resolution: f64,
    /// Percentages of the throughput, at which latency is measured.
    pub loads: &'static [u32],
}

impl Durations {
    /// Those of RFC 2544, 24 and 26.2, and of RFC 9411, 4.3.4.
    pub const STANDARD: Self = Self {
        frames: Duration::from_secs(60),
        latency: Duration::from_secs(120),
        connections: Duration::from_secs(300),
        settling: Duration::from_secs(7),
        trials: 12,
        resolution: 0.01,
        loads: &[10, 50, 90, 100],
    };

    pub const QUICK: Self = Self {
        frames: Duration::from_millis(200),
        latency: Duration::from_millis(150),
        connections: Duration::from_millis(700),
        settling: Duration::from_millis(30),
        trials: 8,
        resolution: 0.04,
        loads: &[10, 50, 90],
    };

    /// Not counted, before a trial of connections.
    pub(super) fn ramp(&self) -> Duration {
        (self.connections / 5).min(Duration::from_secs(10))
    }

    /// Of the tester alone.
    pub(super) fn loopback(&self) -> Duration {
        self.frames.min(Duration::from_secs(3))
    }
}

pub struct Plan {
    pub durations: Durations,
    /// Without any there are no packet tests.
    pub frame_sizes: Vec<FrameSize>,
    /// In bits a second, each way.
    pub line_rate: f64,
    /// The share of frames that may be lost at the throughput.
    pub loss: f64,
    /// Without any there are no connection tests.
    pub carriers: Vec<Carrier>,
    /// Whether with rules off, on, or both.
    pub rules: Vec<bool>,
    /// In KB.
    pub object_sizes: Vec<usize>,
    pub mix: Mix,
    pub credentials: Credentials,
    /// The most connections that are busy at once.
    pub concurrency: usize,
    /// How many to hold open at the most: not in TLS, and in it.
    pub most_held: [u64; 2],
    /// The numbers of workers to compare.
    pub scaling: Vec<usize>,
}

impl Plan {
    pub(super) fn facts(&self) -> Vec<[String; 2]> {
        let Durations { frames, latency, connections, settling, resolution, .. } = self.durations;
        let search =
            format!("{}% loss allowed, found to {}%", 100.0 * self.loss, 100.0 * resolution);
        let ramp = self.durations.ramp();
        [
            (
                "Packet trials",
                format!("{frames:?}; of latency {latency:?}; then {settling:?} to settle"),
            ),
            ("Throughput", search),
            ("Line rate", format!("{} Gbit/s each way", self.line_rate / 1e9)),
            (
                "Packets",
                "IPv4 UDP in 1,021 flows, half of them each way, without UDP checksums".into(),
            ),
            (
                "Connection trials",
                format!(
                    "{connections:?} after {ramp:?}, with up to {} busy at once",
                    self.concurrency
                ),
            ),
            ("Objects", "Generated HTML over HTTP/1.1, ten to a connection".into()),
            ("TLS", "1.3, X25519, AES-128-GCM, records of 16 KB, no resumption".into()),
            ("VPN", "One IPsec tunnel, ESP with AES-256-GCM and static keys".into()),
        ]
        .map(|(name, value)| [name.into(), value])
        .into()
    }

    pub(super) fn departures(&self) -> Vec<String> {
        let (own, standard) = (&self.durations, Durations::STANDARD);
        let is_short = own.frames < standard.frames
            || own.latency < standard.latency
            || own.connections < standard.connections;
        let (has_packets, has_connections) =
            (!self.frame_sizes.is_empty(), !self.carriers.is_empty());
        [
            (is_short, "Trials are shorter than the standards' 60, 120 and 300 s, so the figures are rough."),
            (has_packets && self.loss > 0.0, "RFC 2544 allows no loss at the throughput."),
            (has_packets, "Latency is of every eighth frame of one trial, and not of one frame in each of 20. It is timed in software, and includes the tester's own ports."),
            (has_packets, "There are no tests of back-to-back frames, recovery or reset, and none with IPv6."),
            (has_connections, "Load is a fixed number of busy connections, and is not ramped up to a target. Objects of 2 and 4 KB, and RFC 9411's mix of sizes, are not measured."),
            (has_connections, "Connections use the tester's own TCP, with a window that grows, and one TLS cipher suite. One planted match stands for RFC 9411's test of security effectiveness."),
            (has_connections && self.mix.is_empty(), "There is no application mix, since no capture was given."),
            (has_connections && !self.mix.is_empty(), "The application mix is the captures' TCP conversations, without their pauses."),
            (has_connections && self.scaling.is_empty(), "Scaling with workers was not measured: it needs a device that the tester starts, and two cores beside the tester's."),
        ]
        .into_iter()
        .filter(|&(applies, _)| applies).map(|(_, text)| text.into())
        .collect()
    }
}
