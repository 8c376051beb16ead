//! `[floods]` and `[[limits]]`.

use crate::document::{Table, Value};
use crate::error::{Checked, Fault};
use crate::names::Names;
use crate::policy::Objects;
use crate::{ConnectionLimit, Floods, Flows, Scope};

const MAX_RATE: u32 = 1_000_000;
const LIMIT_KEYS: &[&str] =
    &["name", "from", "to", "source", "destination", "service", "per", "connections", "rate"];
const SCOPES: &[(&str, Scope)] = &[("source", Scope::Source), ("zone", Scope::Zone)];

pub(crate) fn read(value: Value<'_>, flows: &Flows, warnings: &mut Vec<Fault>) -> Checked<Floods> {
    let table =
        value.table(&["syn_cookies", "syn_cookie_threshold", "error_rate", "host_rate"], &[])?;
    let mut floods = Floods::default();
    table.set("syn_cookies", &mut floods.syn_cookies, Value::flag)?;
    table.set("error_rate", &mut floods.error_rate, |rate| rate.number(1..=MAX_RATE))?;
    table.set("host_rate", &mut floods.host_rate, |rate| rate.number(10..=MAX_RATE))?;
    floods.syn_cookie_threshold = table.optional("syn_cookie_threshold", |value| {
        let threshold = value.number(0..=1 << 28)?;
        if threshold >= flows.max {
            warnings.push(value.fault(format!(
                "the flow table is full before this is reached: [flows] max is {}",
                flows.max
            )));
        }
        Ok(threshold)
    })?;
    Ok(floods)
}

pub(crate) fn limits<'a>(root: &Table<'a>, objects: &Objects<'a>) -> Checked<Vec<ConnectionLimit>> {
    let mut limits = Vec::new();
    let mut names = Names::default();
    for entry in root.get("limits").map(Value::items).unwrap_or_default() {
        let table = entry.table(LIMIT_KEYS, &["app"])?;
        let line = objects.line(entry);
        let limit = ConnectionLimit {
            name: names.read(entry, &table, line)?,
            line,
            selector: objects.selector(&table)?,
            per: table.optional("per", |per| per.word("scope", SCOPES))?.unwrap_or(Scope::Source),
            connections: table.optional("connections", |most| most.number(1..=1 << 28))?,
            rate: table.optional("rate", |rate| rate.number(1..=MAX_RATE))?,
        };
        if limit.connections.is_none() && limit.rate.is_none() {
            return Err(entry.fault("a limit needs connections, rate or both"));
        }
        limits.push(limit);
    }
    Ok(limits)
}
