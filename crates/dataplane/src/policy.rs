//! Ordered, first-match policy. It is asked once for each flow.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use ngfwd_config::{Action, AddressRange, PolicyRule, Service, ZoneId};
use ngfwd_wire::{DropReason, Tuple};

/// A rule's place in the policy, from 1.
pub(crate) type RuleNumber = NonZeroU32;

/// A flow as its client opens it.
pub(crate) struct Question<'a> {
    pub(crate) from: ZoneId,
    pub(crate) to: ZoneId,
    pub(crate) tuple: &'a Tuple,
    pub(crate) icmp_type: Option<u8>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ruling {
    pub(crate) rule: Option<RuleNumber>,
    pub(crate) refusal: Option<DropReason>,
    pub(crate) inspect: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Policy {
    InspectAll,
    Rules(Vec<Rule>),
}

impl Policy {
    pub(crate) fn new(rules: &[PolicyRule]) -> Self {
        Self::Rules(rules.iter().map(Rule::new).collect())
    }

    pub(crate) fn judge(&self, question: &Question<'_>) -> Ruling {
        let Self::Rules(rules) = self else {
            return Ruling { rule: None, refusal: None, inspect: true };
        };
        let Some((rule, number)) = rules.iter().zip(1..).find(|(rule, _)| rule.matches(question))
        else {
            return Ruling { rule: None, refusal: Some(DropReason::PolicyDefault), inspect: false };
        };
        let refusal = match rule.action {
            Action::Allow => None,
            Action::Drop => Some(DropReason::PolicyDrop),
            Action::Reject => Some(DropReason::PolicyReject),
        };
        Ruling { rule: RuleNumber::new(number), refusal, inspect: rule.inspect }
    }

    pub(crate) fn name(&self, rule: Option<RuleNumber>) -> Option<Arc<str>> {
        let Self::Rules(rules) = self else { return None };
        rules.get(rule?.get() as usize - 1).map(|rule| rule.name.clone())
    }
}

/// `None` matches anything.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    name: Arc<str>,
    from: Option<Vec<ZoneId>>,
    to: Option<Vec<ZoneId>>,
    source: Option<AddressSet>,
    destination: Option<AddressSet>,
    service: Option<Vec<Service>>,
    action: Action,
    inspect: bool,
}

impl Rule {
    fn new(rule: &PolicyRule) -> Self {
        Self {
            name: rule.name.as_str().into(),
            from: rule.from.clone(),
            to: rule.to.clone(),
            source: rule.source.as_deref().map(AddressSet::new),
            destination: rule.destination.as_deref().map(AddressSet::new),
            service: rule.service.clone(),
            action: rule.action,
            inspect: rule.inspect,
        }
    }

    fn matches(&self, &Question { from, to, tuple, icmp_type }: &Question<'_>) -> bool {
        let port = icmp_type.map_or(tuple.ports[1], u16::from);
        let serves = |it: &Service| it.protocol == tuple.protocol && it.ports.contains(&port);
        self.from.as_ref().is_none_or(|zones| zones.contains(&from))
            && self.to.as_ref().is_none_or(|zones| zones.contains(&to))
            && self.service.as_ref().is_none_or(|services| services.iter().any(serves))
            && self.source.as_ref().is_none_or(|set| set.contains(tuple.source()))
            && self.destination.as_ref().is_none_or(|set| set.contains(tuple.destination()))
    }
}

/// Sorted, disjoint ranges. All of IPv4 sorts before IPv6, so the families never mix.
#[derive(Clone, Debug)]
struct AddressSet(Vec<(IpAddr, IpAddr)>);

impl AddressSet {
    fn new(ranges: &[AddressRange]) -> Self {
        let mut ranges: Vec<_> = ranges.iter().map(|it| (*it.start(), *it.end())).collect();
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let overlaps = next.0 <= kept.1;
            if overlaps {
                kept.1 = kept.1.max(next.1);
            }
            overlaps
        });
        Self(ranges)
    }

    fn contains(&self, address: IpAddr) -> bool {
        let candidate = self.0.partition_point(|&(_, last)| last < address);
        self.0.get(candidate).is_some_and(|&(first, _)| first <= address)
    }
}
