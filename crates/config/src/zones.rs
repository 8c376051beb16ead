//! Zones, which exist by being named in ports and tunnels.

use std::collections::HashMap;

use crate::ZoneId;
use crate::document::{Table, Value};
use crate::error::{Checked, Fault};
use crate::sets::is_any;

/// The firewall itself.
pub(crate) const LOCAL_ZONE: &str = "local";

#[derive(Default)]
pub(crate) struct Zones {
    pub(crate) names: Vec<String>,
    ids: HashMap<String, ZoneId>,
    by_lower_case: HashMap<String, usize>,
}

impl Zones {
    /// A port without a zone is in one of its own name.
    pub(crate) fn declare(
        &mut self,
        entry: Value<'_>,
        table: &Table<'_>,
        warnings: &mut Vec<Fault>,
    ) -> Checked<ZoneId> {
        let name = table.optional("zone", Value::text)?.unwrap_or(entry.key);
        let place = table.get("zone").unwrap_or(entry);
        if name == LOCAL_ZONE || is_any(name) {
            return Err(place.fault(format!("the zone name {name:?} is reserved")));
        } else if let Some(known) = self.find(name) {
            return Ok(known);
        }
        let index = self.names.len();
        let first = *self.by_lower_case.entry(name.to_ascii_lowercase()).or_insert(index);
        if let Some(alike) = self.names.get(first) {
            warnings
                .push(place.fault(format!("{name:?} and {alike:?} are two zones: case matters")));
        }
        self.names.push(name.to_owned());
        self.ids.insert(name.to_owned(), ZoneId(index as u16));
        Ok(ZoneId(index as u16))
    }

    pub(crate) fn find(&self, name: &str) -> Option<ZoneId> {
        self.ids.get(name).copied()
    }
}
