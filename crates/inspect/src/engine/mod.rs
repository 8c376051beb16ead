//! Compiled rules: for each buffer, the cheapest way to learn which few rules could match it.

mod addresses;
mod anchors;
mod bank;
mod bodies;
mod cache;
mod commonplace;
mod gates;
mod group;
mod headers;
mod matches;
mod members;
mod succession;
mod trigger;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use addresses::AddressIndex;
pub(crate) use anchors::Anchors;
pub(crate) use bank::{Bank, Crossing};
use cache::Cache;
pub(crate) use gates::{Gate, Gates, Glance};
pub(crate) use group::{Group, Scanner, Target};
use headers::HeaderIndex;
pub(crate) use headers::HeaderMask;
use matches::Matches;
pub(crate) use succession::Heir;
pub use succession::Succession;
pub(crate) use trigger::Trigger;

use crate::load::Names;
use crate::profile::{Ledger, Timings};
use crate::rule::{Effect, RangeSet, Rule, Test};
use crate::shared::Shared;
use crate::{Error, Listed, RuleSet, Settings};
use ngfwd_hyperscan::Database;

static GENERATIONS: AtomicU64 = AtomicU64::new(0);

/// Compiled rules: immutable, and shared by all workers.
#[derive(Debug)]
pub struct Engine {
    /// No other engine has the same. It is even, which leaves a flow the lowest bit.
    pub(crate) generation: u64,
    listing: Vec<Listed>,
    /// In the order in which they are tried.
    pub(crate) rules: Box<[Rule]>,
    pub(crate) triggers: Box<[Option<Trigger>]>,
    pub(crate) headers: HeaderIndex,
    /// Rules that read no buffer and name few addresses.
    pub(crate) addresses: AddressIndex,
    pub(crate) home: Arc<RangeSet>,
    /// The other rules, by `Crossing as usize`.
    pub(crate) banks: [Bank; 3],
    pub(crate) flow_bits: Names,
    flow_ints: Names,
    pub(crate) settings: Settings,
    pub(crate) shared: Arc<Shared>,
    pub(crate) matches: Matches,
    pub(crate) ledger: OnceLock<Arc<Ledger>>,
    pub(crate) databases: Vec<Arc<Database>>,
}

impl Engine {
    /// Has the inspectors made from now on time each stage and rule.
    pub fn start_timing(&self) {
        self.ledger.get_or_init(|| Ledger::new(self.rules.len()));
    }

    pub fn timings(&self) -> Option<Timings> {
        self.ledger.get().map(|ledger| ledger.read(&self.rules))
    }

    /// Whether there are rules, and what they drop would otherwise reach its receiver.
    pub fn guards_live_traffic(&self) -> bool {
        !(self.rules.is_empty() || self.settings.alert_only || self.settings.skip_acknowledged_gaps)
    }

    /// Every loaded rule, in order of gid and sid.
    pub fn listing(&self) -> &[Listed] {
        &self.listing
    }

    /// Whether both have the same rules, from the same lines, with the same datasets and settings.
    pub fn is_same_as(&self, other: &Engine) -> bool {
        self.settings == other.settings && self.listing == other.listing
    }

    pub fn compile(set: RuleSet, settings: Settings) -> Result<Arc<Self>, Error> {
        Self::build(set, settings, None)
    }

    /// As [`compile`](Self::compile), but shares with `earlier` all that spans flows: thresholds,
    /// host bits, learned values and announced connections.
    pub fn compile_after(
        set: RuleSet,
        settings: Settings,
        earlier: &Engine,
    ) -> Result<Arc<Engine>, Error> {
        Self::build(set, settings, Some(earlier))
    }

    fn build(set: RuleSet, settings: Settings, earlier: Option<&Self>) -> Result<Arc<Self>, Error> {
        let mut rules = bodies::split(set.rules);
        rules.extend(Vec::from_iter(rules.iter().filter_map(members::twin)));
        rules.sort_by_key(evaluation_order);
        let triggers: Box<[_]> = rules.iter().map(trigger::choose).collect();
        let addresses = AddressIndex::new(&rules, &set.headers);
        let weight = |index: usize| match &triggers[index] {
            _ if AddressIndex::takes(&rules[index], &set.headers) => 0,
            Some(trigger) if !trigger.is_probed() => 1,
            _ => 1000,
        };
        let weights: Vec<_> =
            rules.iter().enumerate().map(|(index, rule)| (rule.header, weight(index))).collect();
        let headers = HeaderIndex::new(set.headers, &weights);

        let mut cache = Cache::new(settings.cache_dir.as_deref());
        let mut bank = |crossing: Crossing| {
            let fits: Vec<_> =
                headers.all().iter().map(|header| crossing.fits(header, &set.home)).collect();
            let members = (0..).zip(rules.iter().zip(&triggers));
            Bank::new(
                members.filter(|(_, (rule, _))| fits[rule.header as usize]),
                &headers,
                &mut cache,
            )
        };
        let mut banks = [bank(Crossing::Outbound)?, bank(Crossing::Inbound)?, bank(Crossing::Any)?];
        Bank::share_looking_back(&mut banks);
        Ok(Arc::new(Self {
            generation: GENERATIONS.fetch_add(2, Relaxed),
            listing: set.listing,
            ledger: OnceLock::new(),
            matches: Matches::new(&rules, earlier),
            rules: rules.into(),
            triggers,
            headers,
            addresses,
            home: set.home,
            banks,
            flow_bits: set.flow_bits,
            flow_ints: set.flow_ints,
            databases: cache.finish(),
            settings,
            shared: earlier.map_or_else(|| Arc::new(Shared::new()), |it| Arc::clone(&it.shared)),
        }))
    }
}

/// Rules that only set state come before those that read it, so that one packet can do both.
fn evaluation_order(rule: &Rule) -> impl Ord + use<> {
    let reads = rule.tests.iter().any(Test::reads_state);
    let writes = rule.effects.iter().any(|effect| *effect != Effect::Bypass);
    (!writes, reads, rule.signature.severity, rule.signature.sid)
}

/// Sizes are screened as 16 bits, where the largest value stands for any from there on.
pub(crate) fn short(size: u64) -> u16 {
    u16::try_from(size).unwrap_or(u16::MAX)
}
