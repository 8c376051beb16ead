//! What follows from a port forward besides its own rule.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use ngfwd_config::{Config, ForwardPort, Nat, Selector, ZoneId};
use ngfwd_wire::Tuple;
use ngfwd_wire::protocol::UDP;

/// The selectors of a forward. One that is for certain zones gains a second, by which every other
/// zone can use the addresses that face those (hairpin).
pub(super) fn selectors(
    mut own: Selector,
    config: &Config,
    zone_of: impl Fn(IpAddr) -> Option<ZoneId>,
) -> impl Iterator<Item = Selector> {
    let destination = own.destination.get_or_insert_with(|| {
        let all = config.ports.iter().filter_map(|port| port.routed()).flat_map(|it| &it.addresses);
        vec![all.map(|net| net.addr()..=net.addr()).collect()]
    });
    let public = own.from.as_ref().map(|zones| {
        let faces = |address: &IpAddr| zone_of(*address).is_some_and(|zone| zones.contains(&zone));
        let ranges = destination.iter().flat_map(|part| part.iter());
        Arc::from_iter(ranges.filter(|range| faces(range.start())).cloned())
    });
    let hairpin = public.filter(|public| !public.is_empty());
    let hairpin = hairpin.map(|public| Selector {
        from: None,
        destination: Some(vec![public]),
        ..own.clone()
    });
    [own].into_iter().chain(hairpin)
}

/// The servers behind UDP forwards. One that speaks first should do so from its public port, or
/// its peer's own packets to that port would start a second flow with the same real ends.
#[derive(Debug, Default)]
pub(super) struct Servers(HashMap<IpAddr, Vec<(ForwardPort, u16)>, ahash::RandomState>);

impl Servers {
    pub(super) fn new(config: &Config) -> Self {
        let mut servers = Self::default();
        for rule in &config.nat {
            let Nat::Forward { address, port } = rule.action else { continue };
            let mut services = rule.selector.service.iter().flatten().flat_map(|part| part.iter());
            let first = services.find(|it| it.protocol == UDP).map(|it| *it.ports.start());
            if let Some(first) = first.or(rule.selector.service.is_none().then_some(0)) {
                servers.0.entry(address).or_default().push((port, first));
            }
        }
        servers
    }

    /// The ports that may be forwarded to the source of `real`.
    #[inline]
    pub(super) fn public_ports(&self, real: &Tuple) -> impl Iterator<Item = u16> {
        let own = real.ports[0];
        let forwards =
            (real.protocol == UDP && !self.0.is_empty()).then(|| self.0.get(&real.source()));
        forwards.flatten().into_iter().flatten().filter_map(move |&(port, first)| match port {
            ForwardPort::Fixed(port) => (port == own).then_some(first),
            ForwardPort::Shifted(shift) => Some(own.wrapping_sub(shift)),
        })
    }
}
