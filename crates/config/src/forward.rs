//! A NAT rule's `forward_to`.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ngfwd_wire::protocol::{TCP, UDP};

use crate::document::{Table, Value};
use crate::error::Checked;
use crate::literals::{self, family};
use crate::{ForwardPort, Nat, Selector, Service};

pub(crate) fn read(value: Value<'_>, rule: &Table<'_>, selector: &Selector) -> Checked<Nat> {
    rule.refuse(
        &["to"],
        "cannot limit a forward, which comes before routing; use \"destination\"",
    )?;
    let (address, ports) = value.parsed(target)?;
    if selector.service.is_none() && selector.destination.is_none() {
        return Err(value.key_fault(
            "this would forward all that is sent to the firewall; add \"service\" or \"destination\"",
        ));
    }
    let mut destinations = selector.destination.iter().flatten().flat_map(|part| part.iter());
    if let Some(other) = destinations.find(|range| range.start().is_ipv4() != address.is_ipv4()) {
        return Err(value.fault(format!(
            "{address} is {}, but \"destination\" holds {}; give each family a rule of its own",
            family(address),
            other.start()
        )));
    }
    let services: Vec<_> = selector.service.iter().flatten().flat_map(|part| part.iter()).collect();
    let port = ports.map_or(Ok(ForwardPort::Shifted(0)), |ports| port(&ports, &services));
    Ok(Nat::Forward { address, port: port.map_err(|why| value.fault(why))? })
}

fn target(text: &str) -> Result<(IpAddr, Option<RangeInclusive<u16>>), String> {
    let with_ports = || {
        let (host, ports) = text.rsplit_once(':')?;
        let address = match host.strip_prefix('[') {
            Some(host) => IpAddr::V6(host.strip_suffix(']')?.parse().ok()?),
            None => IpAddr::V4(host.parse().ok()?),
        };
        Some((address, Some(literals::port_range(ports)?)))
    };
    let alone = text.parse().ok().map(|address| (address, None));
    let (address, ports) = alone.or_else(with_ports).ok_or_else(|| {
        format!(
            "{text:?} is not a target such as \"10.0.0.10\", \"10.0.0.10:80\", \
             \"[2001:db8::10]:80\" or \"10.0.0.10:6000-6009\""
        )
    })?;
    Ok((literals::routable(address)?, ports))
}

fn port(ports: &RangeInclusive<u16>, services: &[&Service]) -> Result<ForwardPort, String> {
    let have_ports = services.iter().all(|service| matches!(service.protocol, TCP | UDP));
    let Some(first) = services.first().filter(|_| have_ports) else {
        return Err("a forward to a port needs a \"service\" of only TCP and UDP".into());
    };
    let count = ports.len();
    if count == 1 {
        return Ok(ForwardPort::Fixed(*ports.start()));
    } else if first.ports.len() != count || services.iter().any(|other| other.ports != first.ports)
    {
        return Err(format!(
            "a forward to {count} ports needs a \"service\" of one range of {count}"
        ));
    }
    Ok(ForwardPort::Shifted(ports.start().wrapping_sub(*first.ports.start())))
}
