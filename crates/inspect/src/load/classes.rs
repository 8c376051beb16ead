//! `classification.config`: the description and priority of each `classtype`.

use std::collections::HashMap;
use std::sync::Arc;

pub(super) const DEFAULT_PRIORITY: u8 = 3;

#[derive(Clone)]
pub(super) struct Class {
    pub(super) description: Arc<str>,
    pub(super) priority: u8,
}

#[derive(Default)]
pub(super) struct Classes(HashMap<String, Class>);

impl Classes {
    /// Takes the lines `config classification: name,description,priority`.
    pub(super) fn read(&mut self, text: &str) {
        let entry = |line: &str| {
            let (_, definition) = line.trim().strip_prefix("config")?.split_once(':')?;
            let (name, rest) = definition.split_once(',')?;
            let (description, priority) = rest.rsplit_once(',')?;
            let class = Class {
                description: description.trim().into(),
                priority: priority.trim().parse().ok()?,
            };
            Some((name.trim().to_lowercase(), class))
        };
        self.0.extend(text.lines().filter_map(entry));
    }

    /// A class that no file defines is described by its name.
    pub(super) fn get(&mut self, name: &str) -> Class {
        let unlisted = || Class { description: name.into(), priority: DEFAULT_PRIORITY };
        self.0.entry(name.to_lowercase()).or_insert_with(unlisted).clone()
    }
}
