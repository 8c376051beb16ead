//! Text for people. Rules and captures can hold anything, so control characters are escaped.

use std::fmt::Display;
use std::io::{self, Write};

pub(crate) use ngfwd_api::escape;
use serde::Serialize;
use tabwriter::TabWriter;

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Style {
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

impl Style {
    pub(crate) fn print<T: Serialize>(
        self,
        value: &T,
        as_text: impl FnOnce(&T) -> String,
    ) -> anyhow::Result<()> {
        let text = if self.json { serde_json::to_string(value)? + "\n" } else { as_text(value) };
        Ok(print(&text)?)
    }
}

/// Each stays one line, whatever it holds.
pub(crate) fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| escape(&line) + "\n").collect()
}

/// Each cell stays in its place, whatever it holds.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows = [headings.map(String::from)].into_iter().chain(rows);
    let text: String = rows.map(|row| row.map(|cell| escape(&cell)).join("\t") + "\n").collect();
    let mut aligned = TabWriter::new(Vec::new());
    aligned.write_all(text.as_bytes()).expect("it writes to memory");
    let aligned = aligned.into_inner().expect("it writes to memory");
    String::from_utf8_lossy(&aligned).lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

pub(crate) fn error(error: &anyhow::Error) {
    complain("error", [format!("{error:#}")]);
}

pub(crate) fn warnings(messages: impl IntoIterator<Item = impl Display>) {
    complain("warning", messages);
}

/// For a command whose output is not text.
pub(crate) fn note(line: &str) {
    // There is nowhere to report a failure to.
    let _ = io::stderr().write_all((escape(line) + "\n").as_bytes());
}

/// A reader that has seen enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> io::Result<()> {
    offer(text).map(drop)
}

/// The same, but false once the reader has gone.
pub(crate) fn offer(text: &str) -> io::Result<bool> {
    match io::stdout().write_all(escape_lines(text).as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true),
    }
}

fn complain(label: &str, messages: impl IntoIterator<Item = impl Display>) {
    let text: String =
        messages.into_iter().map(|message| format!("{label}: {message}\n")).collect();
    // There is nowhere left to report a failure to.
    let _ = io::stderr().write_all(escape_lines(&text).as_bytes());
}

fn escape_lines(text: &str) -> String {
    Vec::from_iter(text.split('\n').map(escape)).join("\n")
}

/// With thousands separated.
pub(crate) fn number(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cell_cannot_forge_a_row_or_a_column_or_turn_the_line_round() {
        let table = super::table(["A", "B"], [["x\ty\n".into(), "\u{202e}\u{1b}".into()]]);
        assert_eq!(table, "A               B\nx\\u0009y\\u000a  \\u202e\\u001b\n");
    }
}
