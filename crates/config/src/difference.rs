//! What sets two configuration files apart, in the files' own terms.

use std::collections::{HashMap, HashSet};

use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

use crate::text_file;

const LONGEST_VALUE: usize = 200;
/// Lists with more items than this are told by the items that came and went.
const SHORT_LIST: usize = 4;

/// Values are cut short, and those that may be secret are hidden.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub key: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Both must be valid. Comments, layout and the order of keys make no difference.
pub fn differences(old: &str, new: &str) -> Vec<Difference> {
    let [old, new] = [old, new].map(|it| DeTable::parse_recoverable(text_file::without_bom(it)).0);
    let mut found = Found::default();
    found.tables("", old.get_ref(), new.get_ref());
    found.0
}

#[derive(Default)]
struct Found(Vec<Difference>);

impl Found {
    fn note(&mut self, key: &str, before: Option<String>, after: Option<String>) {
        let [before, after] = [before, after].map(|text| {
            text.map(|text| match text.floor_char_boundary(LONGEST_VALUE) {
                end if end < text.len() => format!("{}...", &text[..end]),
                _ => text,
            })
        });
        self.0.push(Difference { key: key.to_owned(), before, after });
    }

    fn values(&mut self, key: &str, old: Option<&DeValue>, new: Option<&DeValue>) {
        let (no_table, no_list) = (DeValue::Table(DeTable::new()), DeValue::Array(DeArray::new()));
        let nothing = match old.or(new) {
            Some(DeValue::Table(_)) if !key.contains('.') => Some(&no_table),
            Some(DeValue::Array(items)) if has_tables(items) => Some(&no_list),
            _ => None,
        };
        match (old.or(nothing), new.or(nothing)) {
            (Some(DeValue::Table(old)), Some(DeValue::Table(new))) => self.tables(key, old, new),
            (Some(DeValue::Array(old)), Some(DeValue::Array(new)))
                if [old, new].iter().any(|it| has_tables(it) || it.len() > SHORT_LIST) =>
            {
                self.lists(key, old, new);
            }
            _ if old.map(whole) == new.map(whole) => {}
            _ => self.note(key, old.map(shown), new.map(shown)),
        }
    }

    fn tables(&mut self, key: &str, old: &DeTable, new: &DeTable) {
        let gone = old.keys().filter(|name| !new.contains_key(*name));
        for name in gone.chain(new.keys()) {
            let [old, new] = [old, new].map(|table| table.get(name).map(Spanned::get_ref));
            self.values(&joined(key, name.get_ref()), old, new);
        }
    }

    /// An item is known by its name, if it has one, and otherwise by all that it holds.
    fn lists(&mut self, key: &str, old: &DeArray, new: &DeArray) {
        let [old, new] = [old, new].map(|list| {
            let identity = |item| name_of(item).map_or_else(|| whole(item), str::to_owned);
            Vec::from_iter(list.iter().map(Spanned::get_ref).map(|item| (identity(item), item)))
        });
        let [was, is] = [&old, &new]
            .map(|list| HashMap::<_, _>::from_iter(list.iter().map(|(id, item)| (id, *item))));
        let gone = old.iter().filter(|(id, _)| !is.contains_key(id));
        for (id, item) in gone.chain(&new) {
            let key = name_of(item).map_or_else(|| key.to_owned(), |name| joined(key, name));
            match (was.get(id).copied(), is.get(id).copied()) {
                (old @ Some(_), new @ Some(_)) => self.values(&key, old, new),
                (old, new) => self.note(&key, old.map(shown), new.map(shown)),
            }
        }

        // Only rules have an order that matters. Where it first differs says most.
        let [old, new] = [(&old, &is), (&new, &was)].map(|(list, other)| {
            let mut seen = HashSet::new();
            let kept = list.iter().filter(|(id, _)| other.contains_key(id) && seen.insert(id));
            Vec::from_iter(kept.filter(|(_, item)| item.is_table()))
        });
        if let Some(first) = old.iter().zip(&new).position(|(old, new)| old.0 != new.0) {
            let [before, after] = [old, new].map(|list| {
                let label = |item| name_of(item).map_or_else(|| shown(item), str::to_owned);
                Some(Vec::from_iter(list[first..].iter().map(|it| label(it.1))).join(", "))
            });
            self.note(&format!("{key} (order)"), before, after);
        }
    }
}

fn joined(key: &str, name: &str) -> String {
    if key.is_empty() { name.to_owned() } else { format!("{key}.{name}") }
}

fn has_tables(list: &DeArray) -> bool {
    list.iter().any(|item| item.get_ref().is_table())
}

fn name_of<'a>(item: &'a DeValue) -> Option<&'a str> {
    item.get("name")?.get_ref().as_str()
}

/// For comparing, and never for showing.
fn whole(value: &DeValue) -> String {
    render(value, false)
}

fn shown(value: &DeValue) -> String {
    render(value, true)
}

fn render(value: &DeValue, is_public: bool) -> String {
    match value {
        DeValue::String(text) if is_public && text_file::may_hold_secret(text) => "(hidden)".into(),
        DeValue::String(text) => format!("{text:?}"),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Array(items) => {
            let items = items.iter().map(|item| render(item.get_ref(), is_public));
            format!("[{}]", Vec::from_iter(items).join(", "))
        }
        DeValue::Table(table) => {
            let mut entries = Vec::from_iter(table.iter().map(|(key, value)| {
                format!("{} = {}", key.get_ref(), render(value.get_ref(), is_public))
            }));
            if !is_public {
                entries.sort_unstable();
            }
            format!("{{ {} }}", entries.join(", "))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(old: &str, new: &str) -> Vec<String> {
        let line = |Difference { key, before, after }| {
            let [before, after] = [before, after].map(|it| it.unwrap_or("-".into()));
            format!("{key}: {before} > {after}")
        };
        differences(old, new).into_iter().map(line).collect()
    }

    #[test]
    fn layout_and_comments_are_no_change() {
        let old = "[[policy]]\nto = 'b'\nfrom = 'a'\n[flows]\nmax = 2_048 # why\n";
        let new = "\u{feff}flows = { max = 2048 }\r\npolicy = [{ from = \"a\", to = \"b\" }]";
        assert_eq!(lines(old, new), [""; 0]);
    }

    #[test]
    fn rules_are_followed_by_name_and_order() {
        let old = "policy = [{name='a', action='allow'}, {name='b'}, {name='c'}, {action='drop'}]";
        let new = "policy = [{name='c'}, {name='a', action='drop'}, {name='d'}, {action='drop'}]
                   flows.midstream = true";
        assert_eq!(
            lines(old, new),
            [
                r#"policy.b: { name = "b" } > -"#,
                r#"policy.a.action: "allow" > "drop""#,
                r#"policy.d: - > { name = "d" }"#,
                r#"policy (order): a, c, { action = "drop" } > c, a, { action = "drop" }"#,
                "flows.midstream: - > true",
            ]
        );
    }

    #[test]
    fn a_long_list_is_told_by_its_items() {
        let found = lines("a.b = [1, 2, 3, 4, 5]", "a.b = [6, 5, 4, 3, 2]");
        assert_eq!(found, ["a.b: 1 > -", "a.b: - > 6"]);
    }

    #[test]
    fn a_changed_url_is_reported_and_never_shown() {
        let [old, new] = ["one", "two"].map(|key| format!("ips.sources.et = 'https://h/{key}'"));
        assert_eq!(lines(&old, &new), ["ips.sources.et: (hidden) > (hidden)"]);
        assert_eq!(lines("", &new), ["ips.sources: - > { et = (hidden) }"]);
    }
}
