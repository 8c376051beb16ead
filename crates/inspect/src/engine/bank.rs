//! The rules for traffic that crosses the edge of `HOME_NET` one way, sorted by what triggers them.
//!
//! Most rules are about just one way. Leaving the others out makes the scan of a client's requests
//! several times faster, since rules that guard servers are full of short, common words.

use ngfwd_protocols::Field;
use ngfwd_wire::Direction;

use super::addresses::AddressIndex;
use super::cache::Cache;
use super::group::GroupBuilder;
use super::headers::HeaderIndex;
use super::{Gates, Group, HeaderMask, Trigger, commonplace, trigger};
use crate::Error;
use crate::rule::{Carrier, Header, RangeSet, Rule, Source, Transform};
use ngfwd_hyperscan::Mode;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Crossing {
    Outbound,
    Inbound,
    #[default]
    Any,
}

impl Crossing {
    /// For each direction of a flow whose client is the first of `addresses`.
    pub(crate) fn of(addresses: [u128; 2], home: &RangeSet) -> [Self; 2] {
        match addresses.map(|address| home.contains(address)) {
            [true, false] => [Self::Outbound, Self::Inbound],
            [false, true] => [Self::Inbound, Self::Outbound],
            _ => [Self::Any; 2],
        }
    }

    /// Whether some packet that crosses this way matches the header's addresses.
    pub(super) fn fits(self, header: &Header, home: &RangeSet) -> bool {
        let reaches = |end: usize, at_home: bool| {
            header.addresses[end].ranges().any(|(first, last)| {
                home.contains(first) == at_home || home.changes_within(first, last)
            })
        };
        let leaves = |from: usize| reaches(from, true) && reaches(1 - from, false);
        match self {
            Self::Outbound => leaves(0) || header.either_way && leaves(1),
            Self::Inbound => leaves(1) || header.either_way && leaves(0),
            Self::Any => true,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Bank {
    /// The rules that read no payload, by carrier and direction.
    pub(crate) packets: [[Gates; 2]; 4],
    pub(crate) payloads: [[Group; 2]; 4],
    /// By field and direction.
    pub(crate) fields: Box<[[FieldRules; 2]]>,
}

#[derive(Debug, Default)]
pub(crate) struct FieldRules {
    /// The headers of all rules that read the field, whatever triggers them.
    pub(crate) readers: HeaderMask,
    /// One for each chain of transforms.
    pub(crate) groups: Vec<Group>,
}

impl Bank {
    pub(super) fn new<'a>(
        members: impl Iterator<Item = (u32, (&'a Rule, &'a Option<Trigger>))>,
        headers: &HeaderIndex,
        cache: &mut Cache<'_>,
    ) -> Result<Self, Error> {
        let mut sorter = Sorter::default();
        let mut fields: Box<[[FieldRules; 2]]> = Field::ALL.map(|_| Default::default()).into();
        for (index, (rule, trigger)) in members {
            for direction in
                Direction::BOTH.into_iter().filter(|direction| rule.directions[direction.index()])
            {
                sorter.add(index, rule, trigger.as_ref(), direction, headers);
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

        let mut payloads: [[Group; 2]; 4] = Default::default();
        for (carrier, builders) in Carrier::ALL.into_iter().zip(sorter.payloads) {
            let mode = if carrier == Carrier::Tcp { Mode::Stream } else { Mode::Block };
            for (group, builder) in payloads[carrier as usize].iter_mut().zip(builders) {
                *group = builder.build(Box::default(), mode, cache)?;
            }
        }
        for ((field, direction, transforms), mut builder) in sorter.fields {
            if field.is_stream() {
                builder.expect_text();
            }
            let mode =
                if field.is_stream() && transforms.is_empty() { Mode::Stream } else { Mode::Block };
            let group = builder.build(transforms.into(), mode, cache)?;
            let group = Group { values_recur: commonplace::recurs(field), ..group };
            fields[field as usize][direction.index()].groups.push(group);
        }
        Ok(Self { packets: sorter.packets, payloads, fields })
    }

    /// A rule on a response that reads its request is in another bank than the request itself.
    pub(super) fn share_looking_back(banks: &mut [Self; 3]) {
        let [outbound, inbound, any] = banks;
        for bank in [outbound, inbound] {
            let pairs = bank.fields.iter_mut().flatten().zip(any.fields.iter().flatten());
            pairs
                .filter(|(_, all)| all.readers == HeaderMask::ALL)
                .for_each(|(own, _)| own.readers = HeaderMask::ALL);
        }
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = &Group> {
        self.payloads
            .iter()
            .flatten()
            .chain(self.fields.iter().flatten().flat_map(|rules| &rules.groups))
    }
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
