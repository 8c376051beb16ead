//! The engine's entry points. No rule loads yet, so every flow is bypassed.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use ngfwd_wire::Time;

use crate::{Input, Report, Skip, Verdict};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

#[derive(Clone, Debug, Default)]
pub struct RuleOptions {
    /// Files, or folders of `*.rules`.
    pub paths: Vec<PathBuf>,
    /// Added to, or replacing, the stock variables.
    pub variables: BTreeMap<String, String>,
}

impl RuleOptions {
    /// A test for membership of `HOME_NET`.
    pub fn home_net(&self) -> Result<impl Fn(IpAddr) -> bool + Send + 'static + use<>, Error> {
        Ok(|address| matches!(address, IpAddr::V4(address) if address.is_private()))
    }
}

#[derive(Clone, Debug)]
pub struct Rejected {
    pub sid: Option<u32>,
    pub file: PathBuf,
    pub line: usize,
    pub reason: String,
}

#[derive(Debug)]
pub struct RuleSet(Vec<Rejected>);

impl RuleSet {
    pub fn load(_options: &RuleOptions) -> Result<Self, Error> {
        Ok(Self(Vec::new()))
    }

    pub fn loaded(&self) -> usize {
        0
    }

    pub fn rejected(&self) -> &[Rejected] {
        &self.0
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// Bytes of each direction of a TCP stream to inspect.
    pub stream_depth: u64,
    /// Bytes of each HTTP body to inspect.
    pub body_depth: u64,
    /// Step over bytes that the receiver acknowledges but that were never seen, as a capture needs.
    pub skip_acknowledged_gaps: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { stream_depth: 1 << 20, body_depth: 100 << 10, skip_acknowledged_gaps: false }
    }
}

/// Compiled rules: immutable, and shared by all workers.
#[derive(Debug)]
pub struct Engine;

impl Engine {
    pub fn compile(_rules: RuleSet, _settings: Settings) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self))
    }
}

/// A flow's inspection state: one pointer, which moves between workers with its bucket.
#[derive(Debug, Default)]
pub struct FlowState(Option<Box<&'static str>>);

impl FlowState {
    pub fn app_proto(&self) -> Option<&'static str> {
        self.0.as_deref().copied()
    }
}

/// One worker's scratch space, buffer pools and counters.
#[derive(Debug)]
pub struct Inspector(u64);

impl Inspector {
    pub fn new(_engine: Arc<Engine>) -> Result<Self, Error> {
        Ok(Self(0))
    }

    pub fn inspect(
        &mut self,
        _flow: &mut FlowState,
        _input: &Input<'_>,
        _report: &mut dyn Report,
    ) -> Verdict {
        Verdict::Bypass(Skip::NoRules)
    }

    /// Ends a flow's inspection, which can still raise alerts, and takes back its buffers.
    /// Call it after `Bypass` and `DropFlow` too; `app_proto` stays readable afterwards.
    pub fn end(&mut self, _flow: &mut FlowState, _now: Time, _report: &mut dyn Report) {}

    pub fn count_skipped(&mut self, _why: Skip, bytes: usize) {
        self.0 += bytes as u64;
    }

    /// Every counter by name, in a fixed order.
    pub fn counters(&self) -> impl Iterator<Item = (&'static str, u64)> {
        [("skipped_bytes.no_rules", self.0)].into_iter()
    }
}
