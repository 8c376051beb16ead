//! Text for people. Rules and captures can hold anything, so control characters are escaped.

use std::fmt::Display;
use std::io::{self, Write};

pub(crate) fn error(error: &anyhow::Error) {
    complain("error", [format!("{error:#}")]);
}

pub(crate) fn warnings(messages: impl IntoIterator<Item = impl Display>) {
    complain("warning", messages);
}

/// A reader that has seen enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(escape(text).as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

fn complain(label: &str, messages: impl IntoIterator<Item = impl Display>) {
    let text: String =
        messages.into_iter().map(|message| format!("{label}: {message}\n")).collect();
    // There is nowhere left to report a failure to.
    let _ = io::stderr().write_all(escape(&text).as_bytes());
}

/// The escapes are JSON's, so that JSON stays valid and means the same.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// With thousands separated.
pub(crate) fn number(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}
