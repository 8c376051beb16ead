//! What a selector accepts, with every field as ranges on one kind of line.

use std::collections::HashMap;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use crate::{AddressRange, Selector, Service, Set, ZoneId};

pub(super) const FIELDS: usize = 5;

/// Whether it is IPv6, and a number.
pub(super) type Point = (bool, u128);
/// Both ends are included.
type Span = (Point, Point);
/// Rising spans, with a gap after each. Never empty.
pub(super) type Part = Rc<[Span]>;
/// For each field, the parts whose union it accepts.
pub(super) type Extent = [Vec<Part>; FIELDS];

pub(super) fn extents<'a>(
    selectors: impl Iterator<Item = &'a Selector>,
    zone_count: usize,
) -> Vec<Extent> {
    let numbers = |first: u128, last: u128| ((false, first), (false, last));
    let any_zone = part([numbers(0, zone_count.saturating_sub(1) as u128)]);
    let any_address = part([numbers(0, u32::MAX.into()), ((true, 0), (true, u128::MAX))]);
    let any_service = part([numbers(0, 0xff_ffff)]);
    let zones = |list: &Option<Vec<ZoneId>>| match list {
        Some(list) => vec![part(list.iter().map(|zone| numbers(zone.0.into(), zone.0.into())))],
        None => vec![any_zone.clone()],
    };
    let point = |address: &IpAddr| match address {
        IpAddr::V4(address) => (false, address.to_bits().into()),
        IpAddr::V6(address) => (true, address.to_bits()),
    };
    let address = |range: &AddressRange| (point(range.start()), point(range.end()));
    let service = |Service { protocol, ports }: &Service| {
        let number = |port: &u16| u128::from(*protocol) << 16 | u128::from(*port);
        numbers(number(ports.start()), number(ports.end()))
    };
    let (mut addresses, mut services) = (HashMap::new(), HashMap::new());
    let extent = |selector: &Selector| {
        [
            zones(&selector.from),
            zones(&selector.to),
            parts(&selector.service, &any_service, service, &mut services),
            parts(&selector.source, &any_address, address, &mut addresses),
            parts(&selector.destination, &any_address, address, &mut addresses),
        ]
    };
    selectors.map(extent).collect()
}

/// What rules share is converted once, and stays shared.
fn parts<T>(
    set: &Option<Set<T>>,
    any: &Part,
    span: impl Fn(&T) -> Span,
    known: &mut HashMap<*const [T], Part>,
) -> Vec<Part> {
    let Some(set) = set else { return vec![any.clone()] };
    let convert = |members: &Arc<[T]>| {
        known.entry(Arc::as_ptr(members)).or_insert_with(|| part(members.iter().map(&span))).clone()
    };
    let mut parts = Vec::from_iter(set.iter().map(convert));
    parts.sort_by_key(address_of);
    parts
}

pub(super) fn address_of(part: &Part) -> *const Span {
    part.as_ptr()
}

fn part(spans: impl IntoIterator<Item = Span>) -> Part {
    let mut spans = Vec::from_iter(spans);
    spans.sort_unstable();
    spans.dedup_by(|(first, last), (_, reached)| {
        let joins = *first <= after(*reached);
        *reached = if joins { (*last).max(*reached) } else { *reached };
        joins
    });
    spans.into()
}

fn after((ipv6, number): Point) -> Point {
    (ipv6, number.saturating_add(1))
}

/// Whether all of `inner` is in `outer`. Adds the searches it makes to `work`.
pub(super) fn covers(outer: &[Part], inner: &[Part], work: &mut usize) -> bool {
    let reach = |point: Point| {
        let holding = outer.iter().filter_map(|part| {
            let span = part.get(part.partition_point(|&(_, last)| last < point))?;
            (span.0 <= point).then_some(span.1)
        });
        holding.max()
    };
    *work += inner.len();
    let is_shared = |part: &Part| outer.binary_search_by_key(&address_of(part), address_of).is_ok();
    inner.iter().filter(|part| !is_shared(part)).all(|part| {
        let (mut left, mut next) = (&part[..], (false, 0));
        while let Some(&(first, _)) = left.first() {
            *work += outer.len();
            let Some(reached) = reach(first.max(next)) else { return false };
            left = &left[left.partition_point(|&(_, last)| last <= reached)..];
            next = after(reached);
        }
        true
    })
}
