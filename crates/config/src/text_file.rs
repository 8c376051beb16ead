//! Reading the configuration, and the files that it names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub(crate) fn read(path: &Path, max_mib: u64) -> io::Result<String> {
    let mut file = File::open(path)?.take(max_mib << 20);
    let text = io::read_to_string(&mut file);
    if file.limit() == 0 {
        return Err(io::Error::other(format!("the file must be under {max_mib} MiB")));
    }
    text
}

pub(crate) fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// A URL may. No other secret is written in a configuration.
pub(crate) fn may_hold_secret(text: &str) -> bool {
    text.contains("://")
}

/// Keys belong in files of their own, but a line with a mistake may have one written into it.
pub(crate) fn may_hold_key(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    ["psk", "key", "secret", "password"].iter().any(|word| line.contains(word))
}
