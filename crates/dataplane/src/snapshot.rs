//! The configuration as workers read it.

use std::sync::Arc;
use std::time::Duration;

use ngfwd_config::{Config, EventKind, Flows, Timeouts, ZoneId};
use ngfwd_inspect::{Engine, RecordKind};
use ngfwd_wire::tunnel;

use crate::policy::Policy;

/// How much of a connection must be seen before its packets are believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tracking {
    /// Only a SYN opens a TCP flow.
    Strict,
    /// So does an ordinary segment, whose sender is then taken for the client.
    Midstream,
    /// For captures, which lack packets and even whole directions: tracking refuses nothing.
    Tolerant,
}

#[derive(Clone, Debug)]
pub(crate) struct PortPlan {
    pub(crate) zone: ZoneId,
    pub(crate) peer: u16,
    /// The lower of the two ports' numbers.
    pub(crate) wire: u16,
}

/// Immutable, and shared by all workers.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// Flows are stamped with the epoch of the policy that judged them.
    pub(crate) epoch: u32,
    pub(crate) ports: Vec<PortPlan>,
    pub(crate) policy: Policy,
    pub(crate) engine: Arc<Engine>,
    pub(crate) tracking: Tracking,
    pub(crate) verify_checksums: bool,
    pub(crate) ethertypes: Vec<u16>,
    pub(crate) max_flows: usize,
    pub(crate) timeouts: Timeouts,
    events: Vec<EventKind>,
}

impl Snapshot {
    /// Workers raise only the kinds of event in `events`.
    pub fn new(config: &Config, engine: Arc<Engine>, events: &[EventKind]) -> Arc<Self> {
        let ports = config.ports.iter().enumerate().map(|(index, port)| PortPlan {
            zone: port.zone,
            peer: port.peer().unwrap_or(index) as u16,
            wire: index.min(port.peer().unwrap_or(index)) as u16,
        });
        Arc::new(Self {
            epoch: 0,
            ports: ports.collect(),
            policy: Policy::new(config),
            engine,
            tracking: if config.flows.midstream { Tracking::Midstream } else { Tracking::Strict },
            verify_checksums: config.dataplane.verify_checksums,
            ethertypes: config.wires.allow_ethertypes.clone(),
            max_flows: config.flows.max,
            timeouts: config.flows.timeouts,
            events: events.to_vec(),
        })
    }

    /// Allows and inspects everything, for a capture that comes without a config. There is one
    /// port, number 0, which is its own peer.
    pub fn permissive(engine: Arc<Engine>, events: &[EventKind]) -> Arc<Self> {
        let Flows { max, timeouts, .. } = Flows::default();
        // Stragglers in a capture should find their flow rather than start another.
        let minute = Duration::from_secs(60);
        Arc::new(Self {
            epoch: 0,
            ports: vec![PortPlan { zone: ZoneId(0), peer: 0, wire: 0 }],
            policy: Policy::inspect_all(),
            engine,
            tracking: Tracking::Tolerant,
            verify_checksums: false,
            ethertypes: Vec::new(),
            max_flows: max,
            timeouts: Timeouts { tcp_opening: minute, tcp_closed: minute, ..timeouts },
            events: events.to_vec(),
        })
    }

    /// The next epoch, with the policy of `config`, whose ports and zones must be unchanged.
    pub fn with_policy(&self, config: &Config) -> Arc<Self> {
        let policy = Policy::new(config);
        Arc::new(Self { epoch: self.epoch.wrapping_add(1), policy, ..self.clone() })
    }

    pub(crate) fn logged_records(&self) -> Vec<RecordKind> {
        let record = |kind: &EventKind| match kind {
            EventKind::Alert | EventKind::Drop | EventKind::Flow => None,
            EventKind::Http => Some(RecordKind::Http),
            EventKind::Dns => Some(RecordKind::Dns),
            EventKind::Tls => Some(RecordKind::Tls),
            EventKind::Quic => Some(RecordKind::Quic),
            EventKind::Ssh => Some(RecordKind::Ssh),
            EventKind::Fileinfo => Some(RecordKind::File),
        };
        self.events.iter().filter_map(record).collect()
    }

    pub(crate) fn normalises(&self) -> bool {
        self.engine.guards_live_traffic() && !self.is_tolerant()
    }

    pub(crate) fn logs(&self, kind: EventKind) -> bool {
        self.events.contains(&kind)
    }

    #[inline]
    pub(crate) fn is_tolerant(&self) -> bool {
        self.tracking == Tracking::Tolerant
    }

    pub(crate) fn tunnel_options(&self) -> tunnel::Options {
        tunnel::Options { verify_checksums: self.verify_checksums, offloaded: self.is_tolerant() }
    }

    /// The pipeline admits packets only from ports that exist.
    #[inline]
    pub(crate) fn port(&self, port: u16) -> &PortPlan {
        &self.ports[usize::from(port)]
    }
}
