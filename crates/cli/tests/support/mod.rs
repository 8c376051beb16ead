//! What the tests of the binary share.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_ngfwd");
/// A request that the starter rules drop, and the rule that does it.
pub(crate) const ATTACK: &str = "GET /view?file=/etc/passwd HTTP/1.1\r\nHost: shop.example\r\n\r\n";
pub(crate) const ATTACK_SID: u32 = 1_000_001;

pub(crate) fn configs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../configs")
}

/// The events of one kind. Every line of the file must be whole.
pub(crate) fn events(folder: &Path, kind: &str) -> Vec<Value> {
    let text = fs::read_to_string(folder.join("eve.json")).unwrap();
    assert!(text.is_empty() || text.ends_with('\n'));
    let all = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    all.filter(|event| event["event_type"] == kind).collect()
}

/// A row of the closing summary, which leaves out those that count nothing.
pub(crate) fn count(summary: &str, name: &str) -> u64 {
    let value = |line: &str| {
        let (count, rest) = line.trim_start().split_once("  ")?;
        (rest.split("  ").next() == Some(name)).then(|| count.replace(',', "").parse().ok())?
    };
    summary.lines().find_map(value).unwrap_or(0)
}
