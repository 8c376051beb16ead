//! Finds the first of an ordered list of selectors that a flow matches.

use std::net::IpAddr;

use ngfwd_config::{AddressRange, Selector, Service, Set, ZoneId};
use ngfwd_wire::Tuple;

/// A flow as its client opens it.
pub(crate) struct Question<'a> {
    pub(crate) from: ZoneId,
    pub(crate) to: ZoneId,
    pub(crate) tuple: &'a Tuple,
    pub(crate) icmp_type: Option<u8>,
}

#[derive(Clone, Debug)]
pub(crate) struct Classifier(Vec<Selector>);

impl Classifier {
    pub(crate) fn new<'a>(selectors: impl IntoIterator<Item = &'a Selector>) -> Self {
        Self(selectors.into_iter().cloned().collect())
    }

    pub(crate) fn first(
        &self,
        &Question { from, to, tuple, icmp_type }: &Question<'_>,
    ) -> Option<usize> {
        let port = icmp_type.map_or(tuple.ports[1], u16::from);
        let serves = |it: &Service| it.protocol == tuple.protocol && it.ports.contains(&port);
        let has_zone = |zones: &Option<Vec<_>>, zone| {
            zones.as_ref().map_or(zone != ZoneId::LOCAL, |zones| zones.contains(&zone))
        };
        let has = |set: &Option<Set<AddressRange>>, address: IpAddr| {
            set.as_ref()
                .is_none_or(|set| set.iter().flat_map(|it| &**it).any(|it| it.contains(&address)))
        };
        self.0.iter().position(|it| {
            has_zone(&it.from, from)
                && has_zone(&it.to, to)
                && it.service.as_ref().is_none_or(|set| set.iter().flat_map(|it| &**it).any(serves))
                && has(&it.source, tuple.source())
                && has(&it.destination, tuple.destination())
        })
    }
}
