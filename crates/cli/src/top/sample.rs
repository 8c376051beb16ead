//! Reads the daemon.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use ngfwd_api::flows::{Flow, FlowFilter, FlowOrder, FlowPage, Flows};
use ngfwd_api::ports::Ports;
use ngfwd_api::status::Status;
use ngfwd_api::workers::{Drops, Workers};

use crate::client::Client;
use crate::show::FlowQuery;

/// The fastest flows are sought among this many of the largest that are active.
const CANDIDATES: usize = 500;
/// Workers visit every flow for a listing, so each is followed by a rest this many times as long.
const REST: u32 = 20;

pub(super) struct Sample {
    pub(super) status: Status,
    pub(super) workers: Workers,
    pub(super) ports: Ports,
    pub(super) drops: Drops,
    /// The latest listing of flows, and the one before.
    pub(super) flows: [Arc<Census>; 2],
}

#[derive(Default)]
pub(super) struct Census {
    pub(super) uptime_milliseconds: u64,
    pub(super) flows: Vec<Flow>,
}

pub(super) struct Sampler {
    daemon: Client,
    interval: Duration,
    flows: [Arc<Census>; 2],
    list_from: Instant,
}

impl Sampler {
    pub(super) fn new(daemon: Client, interval: Duration) -> Self {
        Self { daemon, interval, flows: Default::default(), list_from: Instant::now() }
    }

    pub(super) fn read(&mut self) -> Result<Sample> {
        let workers: Workers = self.daemon.get("/v1/workers", &())?;
        let drops = self.daemon.get("/v1/drops", &())?;
        let start = Instant::now();
        if start >= self.list_from {
            let (flows, uptime_milliseconds) = (self.list()?, workers.uptime_milliseconds);
            self.flows = [Arc::new(Census { uptime_milliseconds, flows }), self.flows[0].clone()];
            self.list_from = Instant::now() + REST * start.elapsed();
        }
        let (status, ports) =
            (self.daemon.get("/v1/status", &())?, self.daemon.get("/v1/ports", &())?);
        Ok(Sample { status, workers, ports, drops, flows: self.flows.clone() })
    }

    fn list(&self) -> Result<Vec<Flow>> {
        let active_within = Some(self.interval.as_secs() as u32 + 2);
        let limit = CANDIDATES.try_into().map_err(anyhow::Error::msg)?;
        let query = FlowQuery {
            filter: FlowFilter { active_within, ..FlowFilter::default() },
            page: FlowPage { sort: FlowOrder::Bytes, limit },
        };
        Ok(self.daemon.get::<Flows>("/v1/flows", &query)?.flows)
    }
}
