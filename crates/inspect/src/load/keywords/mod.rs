//! One table of keywords per subject. To add a keyword, add a line to its table; a new buffer
//! needs only its line in [`Field`](ngfwd_protocols::Field).

mod application;
mod bounds;
mod buffers;
mod bytes;
mod codes;
mod content;
mod dataset;
mod general;
mod packet;
mod state;
mod tls;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(super) use state::rate;

use super::Parsed;
use super::draft::Draft;

/// A name, and what its value does to the draft.
type Keyword = (&'static str, fn(&mut Draft<'_>, &str) -> Parsed);

static KEYWORDS: LazyLock<HashMap<&str, Keyword, ahash::RandomState>> = LazyLock::new(|| {
    let tables = [
        application::KEYWORDS,
        buffers::KEYWORDS,
        bytes::KEYWORDS,
        codes::KEYWORDS,
        content::KEYWORDS,
        dataset::KEYWORDS,
        general::KEYWORDS,
        packet::KEYWORDS,
        state::KEYWORDS,
        tls::KEYWORDS,
    ];
    tables.into_iter().flatten().map(|&keyword| (keyword.0, keyword)).collect()
});

pub(super) fn apply(draft: &mut Draft<'_>, keyword: &str, value: &str) -> Parsed {
    let result = match KEYWORDS.get(keyword) {
        Some((_, read)) => read(draft, value),
        None if keyword.bytes().any(|byte| byte.is_ascii_uppercase()) => {
            return apply(draft, &keyword.to_ascii_lowercase(), value);
        }
        None => buffers::apply(draft, keyword, value)
            .ok_or_else(|| format!("the keyword `{keyword}` is not supported"))?,
    };
    result.map_err(|problem| format!("{keyword}: {problem}"))
}

fn is_known(keyword: &str) -> bool {
    KEYWORDS.contains_key(keyword) || buffers::names().any(|name| name == keyword)
}

/// For keywords that stand alone.
fn no_value(value: &str) -> Parsed {
    if value.is_empty() { Ok(()) } else { Err(format!("it takes no value, but has `{value}`")) }
}

fn unknown_option<T>(option: &str) -> Parsed<T> {
    Err(format!("`{option}` is not a supported option"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_keyword_and_no_other() {
        let manual = include_str!("../../../../../docs/rules.md");
        let tables = manual.split("\n## ").find(|part| part.starts_with("Keywords")).unwrap();
        let cells = tables.lines().filter_map(|line| line.split('|').nth(1));
        let listed: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
        for name in &listed {
            assert!(is_known(name), "`{name}` is no keyword");
        }
        for name in KEYWORDS.keys().copied().chain(buffers::names()) {
            let is_it = |entry: &&str| *entry == name || entry.replace('.', "_") == name;
            assert!(listed.iter().any(is_it), "`{name}` is not in docs/rules.md");
        }
    }
}
