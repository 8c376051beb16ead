//! Compiled rules: for each buffer, the cheapest way to learn which few rules could match it.

mod addresses;
mod anchors;
mod bodies;
mod cache;
mod gates;
mod group;
mod headers;
mod members;
mod trigger;

use std::sync::{Arc, OnceLock};

use ngfwd_protocols::Field;
use ngfwd_wire::Direction;

use addresses::AddressIndex;
pub(crate) use anchors::Anchors;
use cache::Cache;
pub(crate) use gates::{Gate, Gates, Glance};
use group::GroupBuilder;
pub(crate) use group::{Group, Scanner, Target};
use headers::HeaderIndex;
pub(crate) use headers::HeaderMask;
pub(crate) use trigger::Trigger;

use crate::ffi::hyperscan::{Database, Mode};
use crate::profile::{Ledger, Timings};
use crate::rule::{Carrier, Effect, Rule, Source, Test, Transform};
use crate::shared::Shared;
use crate::{Error, RuleSet, Settings};

/// Compiled rules: immutable, and shared by all workers.
#[derive(Debug)]
pub struct Engine {
    /// In the order in which they are tried.
    pub(crate) rules: Box<[Rule]>,
    pub(crate) triggers: Box<[Option<Trigger>]>,
    pub(crate) headers: HeaderIndex,
    /// Rules that read no buffer and name few addresses.
    pub(crate) addresses: AddressIndex,
    /// The other rules that read no payload, by carrier and direction.
    pub(crate) packets: [[Gates; 2]; 4],
    pub(crate) payloads: [[Group; 2]; 4],
    /// By field and direction.
    pub(crate) fields: Box<[[FieldRules; 2]]>,
    pub(crate) flow_bits: usize,
    pub(crate) settings: Settings,
    pub(crate) shared: Shared,
    pub(crate) ledger: OnceLock<Arc<Ledger>>,
    pub(crate) databases: Vec<Arc<Database>>,
}

#[derive(Debug, Default)]
pub(crate) struct FieldRules {
    /// The headers of all rules that read the field, whatever triggers them.
    pub(crate) readers: HeaderMask,
    /// One for each chain of transforms.
    pub(crate) groups: Vec<Group>,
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

    pub fn compile(set: RuleSet, settings: Settings) -> Result<Arc<Self>, Error> {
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

        let mut sorter = Sorter::default();
        let mut fields: Box<[[FieldRules; 2]]> = Field::ALL.map(|_| Default::default()).into();
        for (index, (rule, trigger)) in (0..).zip(rules.iter().zip(&triggers)) {
            for direction in
                Direction::BOTH.into_iter().filter(|direction| rule.directions[direction.index()])
            {
                sorter.add(index, rule, trigger.as_ref(), direction, &headers);
                let bit = headers.bit(rule.header);
                for field in fields_read(rule, direction) {
                    match field.direction().filter(|&own| own != direction) {
                        // The mask of a request says nothing about rules on its response.
                        Some(own) => fields[field as usize][own.index()].readers = HeaderMask::ALL,
                        None => fields[field as usize][direction.index()].readers.add(bit),
                    }
                }
            }
        }

        let mut cache = Cache::new(settings.cache_dir.as_deref());
        let mut payloads: [[Group; 2]; 4] = Default::default();
        for (carrier, builders) in Carrier::ALL.into_iter().zip(sorter.payloads) {
            let mode = if carrier == Carrier::Tcp { Mode::Stream } else { Mode::Block };
            for (group, builder) in payloads[carrier as usize].iter_mut().zip(builders) {
                *group = builder.build(Box::default(), mode, &mut cache)?;
            }
        }
        for ((field, direction, transforms), builder) in sorter.fields {
            let mode =
                if field.is_stream() && transforms.is_empty() { Mode::Stream } else { Mode::Block };
            fields[field as usize][direction.index()].groups.push(builder.build(
                transforms.into(),
                mode,
                &mut cache,
            )?);
        }
        Ok(Arc::new(Self {
            packets: sorter.packets,
            ledger: OnceLock::new(),
            rules: rules.into(),
            triggers,
            headers,
            addresses,
            payloads,
            fields,
            flow_bits: set.flow_bits,
            databases: cache.finish(),
            settings,
            shared: Shared::new(),
        }))
    }
}

/// Rules that only set state come before those that read it, so that one packet can do both.
fn evaluation_order(rule: &Rule) -> impl Ord + use<> {
    let reads = rule.tests.iter().any(Test::reads_state);
    let writes = rule.effects.iter().any(|effect| *effect != Effect::Bypass);
    (!writes, reads, rule.signature.severity, rule.signature.sid)
}

/// The fields that must be kept for a rule.
fn fields_read(rule: &Rule, direction: Direction) -> impl Iterator<Item = Field> {
    let own = || rule.sections.iter().filter_map(|section| section.source.field());
    let byte_order = own().any(|field| field == Field::DceStubData).then_some(Field::DceByteOrder);
    own().chain(byte_order).chain(trigger::fallback_source(rule, direction).and_then(Source::field))
}

type FieldKey<'a> = (Field, Direction, &'a [Transform]);

/// Puts each rule with the buffer that triggers it.
#[derive(Default)]
struct Sorter<'a> {
    packets: [[Gates; 2]; 4],
    payloads: [[GroupBuilder; 2]; 4],
    fields: Vec<(FieldKey<'a>, GroupBuilder)>,
}

impl<'a> Sorter<'a> {
    fn add(
        &mut self,
        index: u32,
        rule: &'a Rule,
        trigger: Option<&Trigger>,
        direction: Direction,
        headers: &HeaderIndex,
    ) {
        let bit = headers.bit(rule.header);
        let carriers = (0..Carrier::ALL.len())
            .filter(|&carrier| headers.all()[rule.header as usize].carriers[carrier]);
        let (source, transforms) = match trigger {
            Some(trigger) => {
                (Some(rule.sections[trigger.section()].source), trigger.transforms(rule))
            }
            None => (trigger::fallback_source(rule, direction), &[][..]),
        };
        match source {
            Some(Source::Field(field)) => {
                let key = (field, direction, transforms);
                let at =
                    self.fields.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
                        self.fields.push((key, GroupBuilder::default()));
                        self.fields.len() - 1
                    });
                self.fields[at].1.add(index, rule, trigger, bit);
            }
            Some(_) => carriers
                .for_each(|c| self.payloads[c][direction.index()].add(index, rule, trigger, bit)),
            None if AddressIndex::takes(rule, headers.all()) => {}
            None => carriers
                .for_each(|c| self.packets[c][direction.index()].add(index, rule, None, bit)),
        }
    }
}
