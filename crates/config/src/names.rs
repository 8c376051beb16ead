//! The names of rules, which are unique among those of one kind.

use std::collections::HashMap;

use crate::document::{Table, Value};
use crate::error::Checked;

/// The names given so far, each with its rule's line.
#[derive(Default)]
pub(crate) struct Names(HashMap<String, usize>);

impl Names {
    /// A rule without a `name` is named after its line.
    pub(crate) fn read(
        &mut self,
        entry: Value<'_>,
        table: &Table<'_>,
        line: usize,
    ) -> Checked<String> {
        let name = table.optional("name", Value::text)?;
        // An inline list may put several rules on one line.
        let name = match (name, format!("line-{line}")) {
            (Some(name), _) => name.to_owned(),
            (None, name) if self.0.get(&name) == Some(&line) => {
                format!("{name}.{}", self.0.len() + 1)
            }
            (None, name) => name,
        };
        if let Some(earlier) = self.0.insert(name.clone(), line) {
            let message = format!("the rule on line {earlier} is already named {name:?}");
            return Err(table.get("name").unwrap_or(entry).fault(message));
        }
        Ok(name)
    }
}
