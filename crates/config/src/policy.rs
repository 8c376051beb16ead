//! `[[policy]]`.

use crate::document::{Lines, Table, Value};
use crate::error::{Checked, Fault, first_few, unknown};
use crate::names::Names;
use crate::objects::{CONDITION_KEYS, Vocabulary};
use crate::parts::Parts;
use crate::sets::{Sets, is_any};
use crate::zones::{LOCAL_ZONE, Zones};
use crate::{Action, AddressRange, PolicyRule, Port, Selector, Service, Set, ZoneId, shadow};

const KEYS: &[&str] =
    &["name", "from", "to", "source", "destination", "service", "action", "inspect", "uplink"];
const ACTIONS: &[(&str, Action)] =
    &[("allow", Action::Allow), ("drop", Action::Drop), ("reject", Action::Reject)];

/// The names that rules of every kind can use.
pub(crate) struct Objects<'a> {
    pub(crate) addresses: Sets<'a>,
    services: Sets<'a>,
    address_parts: Parts<AddressRange>,
    service_parts: Parts<Service>,
    zones: &'a Zones,
    lines: &'a Lines,
}

impl<'a> Objects<'a> {
    pub(crate) fn read(root: &Table<'a>, zones: &'a Zones, lines: &'a Lines) -> Checked<Self> {
        let addresses = Sets::read::<AddressRange>(root.get("addresses"))?;
        let services = Sets::read::<Service>(root.get("services"))?;
        Ok(Self {
            address_parts: Parts::new(&addresses)?,
            service_parts: Parts::new(&services)?,
            addresses,
            services,
            zones,
            lines,
        })
    }

    pub(crate) fn line(&self, entry: Value<'_>) -> usize {
        self.lines.of(entry)
    }

    pub(crate) fn zone_count(&self) -> usize {
        self.zones.names.len()
    }

    /// Reads `from`, `to`, `source`, `destination` and `service`.
    pub(crate) fn selector(&self, table: &Table<'a>) -> Checked<Selector> {
        self.selector_without(table, &[])
    }

    pub(crate) fn addresses_of(&self, list: Value<'_>) -> Checked<Set<AddressRange>> {
        self.address_parts.of(list, &self.addresses)
    }

    pub(crate) fn selector_without(&self, table: &Table<'a>, keys: &[&str]) -> Checked<Selector> {
        let field =
            |key| table.get(key).filter(|&list| !matches_anything(list) && !keys.contains(&key));
        let zones =
            |list: Value| list.some_items()?.into_iter().map(|z| zone(z, self.zones)).collect();
        let addresses = |list| self.addresses_of(list);
        let services = |list| self.service_parts.of(list, &self.services);
        Ok(Selector {
            from: field("from").map(zones).transpose()?,
            to: field("to").map(zones).transpose()?,
            source: field("source").map(addresses).transpose()?,
            destination: field("destination").map(addresses).transpose()?,
            service: field("service").map(services).transpose()?,
        })
    }

    /// Warns of the sets that nothing read so far depends on.
    pub(crate) fn unused(&self) -> Vec<Fault> {
        let kinds = [("address", &self.addresses), ("service", &self.services)];
        let unused = kinds.into_iter().flat_map(|(kind, sets)| {
            let warn =
                move |set: Value| set.key_fault(format!("the {kind} set {:?} is unused", set.key));
            sets.unused().map(warn)
        });
        first_few(unused)
    }
}

pub(crate) fn read<'a>(
    root: &Table<'a>,
    objects: &Objects<'a>,
    vocabulary: &mut Vocabulary<'_>,
    ports: &[Port],
    warnings: &mut Vec<Fault>,
) -> Checked<Vec<PolicyRule>> {
    let entries = root.get("policy").map(Value::items).unwrap_or_default();
    let mut rules = Vec::new();
    let mut names = Names::default();
    let keys = [KEYS, CONDITION_KEYS].concat();
    for &entry in &entries {
        let table = entry.table(&keys, &[])?;
        let (selector, conditions) = vocabulary.read(&table, objects)?;
        let line = objects.line(entry);
        let mut rule = PolicyRule {
            name: names.read(entry, &table, line)?,
            line,
            selector,
            conditions,
            uplink: None,
            action: table.required("action")?.word("action", ACTIONS)?,
            inspect: table.optional("inspect", Value::flag)?.unwrap_or(true),
        };
        rule.uplink =
            table.optional("uplink", |port| uplink(port, &rule, ports, &objects.zones.names))?;
        rules.push(rule);
    }

    let selectors = rules.iter().map(|rule| (&rule.selector, rule.conditions.is_none()));
    let rule = |at: usize| (entries[at], &*rules[at].name, rules[at].line);
    warnings.extend(shadow::warnings(selectors, objects.zone_count(), rule));
    Ok(rules)
}

fn uplink(value: Value<'_>, rule: &PolicyRule, ports: &[Port], zones: &[String]) -> Checked<usize> {
    let name = value.text()?;
    let Some(number) = ports.iter().position(|port| port.name == name) else {
        return Err(value.fault(unknown("port", name, ports.iter().map(|port| &*port.name))));
    };
    let zone = ports[number].zone;
    let why = if ports[number].routed().is_none() {
        format!("port {name:?} is on a wire, and an uplink must be routed")
    } else if rule.conditions.as_ref().is_some_and(|it| it.needs_content()) {
        "a flow's first packet chooses its uplink, before its application or URL is known".into()
    } else if rule.action != Action::Allow {
        "only a rule with action = \"allow\" can choose an uplink".into()
    } else if rule.selector.to.as_ref().is_some_and(|to| !to.contains(&zone)) {
        let zone = &zones[usize::from(zone.0)];
        format!("port {name:?} is in the zone {zone:?}, which \"to\" leaves out")
    } else {
        return Ok(number);
    };
    Err(value.fault(why))
}

fn matches_anything(list: Value<'_>) -> bool {
    matches!(list.items()[..], [only] if only.text().is_ok_and(is_any))
}

fn zone(value: Value<'_>, zones: &Zones) -> Checked<ZoneId> {
    let name = value.text()?;
    if name == LOCAL_ZONE {
        let why = "no flow comes from the zone \"local\": the firewall opens no connections";
        return if value.key == "to" { Ok(ZoneId::LOCAL) } else { Err(value.fault(why)) };
    }
    let known = || zones.names.iter().map(String::as_str);
    zones.find(name).ok_or_else(|| value.fault(unknown("zone", name, known())))
}
