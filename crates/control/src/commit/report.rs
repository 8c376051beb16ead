//! Says what a change changed.

use std::collections::BTreeMap;

use ngfwd_api::change::{Applied, Difference, RuleChanges};
use ngfwd_config::{Config, differences};
use tracing::{info, warn};

use super::{Rules, Running};

pub(super) fn applied(old: &Running, new: &Running, warnings: Vec<String>) -> Applied {
    let found = differences(&old.source.text, &new.source.text).into_iter();
    let mut changes = Vec::from_iter(found.map(|it| Difference {
        key: it.key,
        before: it.before,
        after: it.after,
    }));
    let prefixes = |it: &Running| Vec::from_iter(it.config.routes.iter().map(|it| it.to.clone()));
    let [before, after] = [old, new].map(prefixes);
    if before != after && !changes.iter().any(|change| change.key.starts_with("routes")) {
        let [before, after] = [before, after]
            .map(|routes| Some(format!("{} prefixes", routes.iter().map(Vec::len).sum::<usize>())));
        changes.push(Difference { key: "routes (from files)".into(), before, after });
    }
    changes.extend(changed_files(&old.config, &new.config));
    let applied = Applied {
        revision: new.revision,
        changes,
        rules: rule_changes(&old.rules, &new.rules),
        needs_restart: new.needs_restart.clone(),
        unconfirmed: new.unconfirmed(),
        warnings,
    };
    log(&applied);
    applied
}

/// Tunnels' keys, certificates and revocation lists. A tunnel has one port in both.
fn changed_files(old: &Config, new: &Config) -> Vec<Difference> {
    let mut changes = Vec::new();
    for tunnel in &new.tunnels {
        let Some(earlier) = old.tunnel_at(tunnel.port) else { continue };
        let is_changed = |file: &&(String, u64)| {
            !earlier.files.contains(file) && earlier.files.iter().any(|(key, _)| *key == file.0)
        };
        changes.extend(tunnel.files.iter().filter(is_changed).map(|(key, _)| Difference {
            key: format!("{}.{} ({key})", tunnel.kind.name(), new.ports[tunnel.port].name),
            before: Some("(old contents)".into()),
            after: Some("(new contents)".into()),
        }));
    }
    changes
}

fn rule_changes(old: &Rules, new: &Rules) -> RuleChanges {
    let [was, is] = [old, new].map(|rules| {
        let listing = rules.engine.listing().iter();
        BTreeMap::from_iter(listing.map(|it| ((it.signature.gid, it.signature.sid), it.digest)))
    });
    let name = |(gid, sid): &(u32, u32)| format!("{gid}:{sid}");
    let changed = is.iter().filter(|&(id, digest)| was.get(id).is_some_and(|old| old != digest));
    RuleChanges {
        loaded: new.engine.listing().len(),
        rejected: new.rejected.len(),
        added: is.keys().filter(|id| !was.contains_key(id)).map(name).collect(),
        removed: was.keys().filter(|id| !is.contains_key(id)).map(name).collect(),
        changed: changed.map(|(id, _)| name(id)).collect(),
    }
}

fn log(Applied { revision, changes, rules, needs_restart, .. }: &Applied) {
    const MOST_NAMED: usize = 20;
    let keys = Vec::from_iter(changes.iter().take(MOST_NAMED).map(|change| &change.key));
    info!(
        revision,
        changes = changes.len(),
        ?keys,
        rules = rules.loaded,
        rejected = rules.rejected,
        added = rules.added.len(),
        removed = rules.removed.len(),
        changed = rules.changed.len(),
        "reloaded"
    );
    if !needs_restart.is_empty() {
        warn!("these keep their old values until a restart: {needs_restart:?}");
    }
}
