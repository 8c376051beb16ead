//! `[[policy]]`.

use std::collections::HashMap;

use crate::document::{Table, Value, unsupported};
use crate::error::{Checked, unknown};
use crate::ports::LOCAL_ZONE;
use crate::sets::{Sets, is_any};
use crate::{Action, AddressRange, PolicyRule, Service, ZoneId};

const KEYS: &[&str] =
    &["name", "from", "to", "source", "destination", "service", "action", "inspect"];
const ACTIONS: &[(&str, Action)] =
    &[("allow", Action::Allow), ("drop", Action::Drop), ("reject", Action::Reject)];

pub(crate) fn read(root: &Table<'_>, zones: &[String], text: &str) -> Checked<Vec<PolicyRule>> {
    let addresses = Sets::read::<AddressRange>(root.get("addresses"))?;
    let services = Sets::read::<Service>(root.get("services"))?;
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let zone_list = |list: Value| list.some_items()?.into_iter().map(|z| zone(z, zones)).collect();

    let mut rules = Vec::new();
    let mut lines_by_name = HashMap::new();
    for entry in root.get("policy").map(Value::items).unwrap_or_default() {
        let table = entry.table(KEYS, &["app"])?;
        let line = line_ends.partition_point(|&end| end < entry.offset()) + 1;
        let name = table.optional("name", Value::text)?;
        let name = name.map_or_else(|| format!("line-{line}"), str::to_owned);
        if let Some(earlier) = lines_by_name.insert(name.clone(), line) {
            let message = format!("the rule on line {earlier} is already named {name:?}");
            return Err(table.get("name").unwrap_or(entry).fault(message));
        }
        let field = |key| table.get(key).filter(|&list| !matches_anything(list));
        rules.push(PolicyRule {
            name,
            line,
            from: field("from").map(zone_list).transpose()?,
            to: field("to").map(zone_list).transpose()?,
            source: field("source").map(|list| addresses.expand(list, None)).transpose()?,
            destination: field("destination")
                .map(|list| addresses.expand(list, None))
                .transpose()?,
            service: field("service").map(|list| services.expand(list, None)).transpose()?,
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
