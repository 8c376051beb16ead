//! `[[policy]]`.

use std::collections::HashMap;

use crate::document::{Table, Value, unsupported};
use crate::error::{Checked, unknown};
use crate::ports::LOCAL_ZONE;
use crate::sets::{Sets, is_any};
use crate::{Action, AddressRange, PolicyRule, Selector, Service, ZoneId};

const KEYS: &[&str] =
    &["name", "from", "to", "source", "destination", "service", "action", "inspect"];
const ACTIONS: &[(&str, Action)] =
    &[("allow", Action::Allow), ("drop", Action::Drop), ("reject", Action::Reject)];

/// The names that rules of every kind can use.
pub(crate) struct Objects<'a> {
    pub(crate) addresses: Sets<'a>,
    services: Sets<'a>,
    zones: &'a [String],
    line_ends: Vec<usize>,
}

impl<'a> Objects<'a> {
    pub(crate) fn read(root: &Table<'a>, zones: &'a [String], text: &str) -> Checked<Self> {
        Ok(Self {
            addresses: Sets::read::<AddressRange>(root.get("addresses"))?,
            services: Sets::read::<Service>(root.get("services"))?,
            zones,
            line_ends: text.match_indices('\n').map(|(offset, _)| offset).collect(),
        })
    }

    pub(crate) fn line(&self, entry: Value<'_>) -> usize {
        self.line_ends.partition_point(|&end| end < entry.offset()) + 1
    }

    /// Reads `from`, `to`, `source`, `destination` and `service`.
    pub(crate) fn selector(&self, table: &Table<'a>) -> Checked<Selector> {
        let field = |key| table.get(key).filter(|&list| !matches_anything(list));
        let zones =
            |list: Value| list.some_items()?.into_iter().map(|z| zone(z, self.zones)).collect();
        let addresses = |list| Ok(vec![self.addresses.expand(list, None)?.into()]);
        let services = |list| Ok(vec![self.services.expand(list, None)?.into()]);
        Ok(Selector {
            from: field("from").map(zones).transpose()?,
            to: field("to").map(zones).transpose()?,
            source: field("source").map(addresses).transpose()?,
            destination: field("destination").map(addresses).transpose()?,
            service: field("service").map(services).transpose()?,
        })
    }
}

pub(crate) fn read<'a>(root: &Table<'a>, objects: &Objects<'a>) -> Checked<Vec<PolicyRule>> {
    let mut rules = Vec::new();
    let mut lines_by_name = HashMap::new();
    for entry in root.get("policy").map(Value::items).unwrap_or_default() {
        let table = entry.table(KEYS, &["app"])?;
        let line = objects.line(entry);
        let name = table.optional("name", Value::text)?;
        let name = name.map_or_else(|| format!("line-{line}"), str::to_owned);
        if let Some(earlier) = lines_by_name.insert(name.clone(), line) {
            let message = format!("the rule on line {earlier} is already named {name:?}");
            return Err(table.get("name").unwrap_or(entry).fault(message));
        }
        rules.push(PolicyRule {
            name,
            line,
            selector: objects.selector(&table)?,
            uplink: None,
            action: table.required("action")?.word("action", ACTIONS)?,
            inspect: table.optional("inspect", Value::flag)?.unwrap_or(true),
        });
    }
    Ok(rules)
}

fn matches_anything(list: Value<'_>) -> bool {
    matches!(list.items()[..], [only] if only.text().is_ok_and(is_any))
}

fn zone(value: Value<'_>, zones: &[String]) -> Checked<ZoneId> {
    let name = value.text()?;
    if name == LOCAL_ZONE {
        return Err(value.fault(unsupported("the zone \"local\"")));
    }
    (0..)
        .zip(zones)
        .find_map(|(id, zone)| (zone == name).then_some(ZoneId(id)))
        .ok_or_else(|| value.fault(unknown("zone", name, zones.iter().map(String::as_str))))
}
