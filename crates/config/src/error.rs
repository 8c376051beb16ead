//! Errors that point at a place in the file.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::text_file::{may_hold_key, may_hold_secret};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: std::io::Error },
    #[error("{0}")]
    Invalid(Diagnostic),
}

/// A message about some bytes of the file, before they have a line and column.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) span: Range<usize>,
    pub(crate) message: String,
}

pub(crate) type Checked<T> = Result<T, Fault>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub file: PathBuf,
    pub line: usize,
    pub column: usize,
    pub message: String,
    excerpt: String,
    width: usize,
}

impl Fault {
    pub(crate) fn locate(self, file: &Path, text: &str) -> Diagnostic {
        let (before, after) = text.split_at(text.floor_char_boundary(self.span.start));
        let lead = before.rsplit('\n').next().unwrap_or_default();
        let rest = after.lines().next().unwrap_or_default();
        let marked = &rest[..rest.floor_char_boundary(self.span.len())];
        let excerpt = Some(format!("{lead}{rest}"))
            .filter(|line| !may_hold_secret(line) && !may_hold_key(line));
        Diagnostic {
            file: file.to_owned(),
            line: before.matches('\n').count() + 1,
            column: lead.chars().count() + 1,
            message: self.message,
            // One blank for each control character keeps the marker in line and terminals safe.
            excerpt: excerpt.unwrap_or_default().replace(char::is_control, " "),
            width: marked.chars().count().max(1),
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST_EXCERPT: usize = 200;
        let Self { file, line, column, message, excerpt, width } = self;
        write!(out, "{}:{line}:{column}: {message}", file.display())?;
        if excerpt.trim().is_empty() || excerpt.len() > LONGEST_EXCERPT {
            return Ok(());
        }
        let marker = " ".repeat(column - 1) + &"^".repeat(*width);
        write!(out, "\n{line:>5} | {}\n      | {marker}", excerpt.trim_end())
    }
}

/// Of one kind of warning. One mistake can cause thousands, and each costs a pass over the file.
pub(crate) fn first_few(mut all: impl Iterator<Item = Fault>) -> Vec<Fault> {
    const MOST_WARNINGS: usize = 50;
    let mut few = Vec::from_iter(all.by_ref().take(MOST_WARNINGS));
    if let (Some(last), more @ 1..) = (few.last_mut(), all.count()) {
        last.message += &format!(" (and {more} more like it)");
    }
    few
}

/// Says that `given` is no known `what`, and offers the nearest name or, failing that, a few.
pub(crate) fn unknown<'a>(
    what: &str,
    given: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> String {
    const MOST_LISTED: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    let lower = given.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let abbreviates = lower.len() >= 3 && (name.contains(&lower) || lower.starts_with(&name));
        strsim::normalized_damerau_levenshtein(&lower, &name).max(f64::from(abbreviates) * 0.6)
    };
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = match nearest {
        Some(name) if likeness(name) >= 0.5 => format!("; did you mean {name:?}?"),
        Some(_) if known.len() <= MOST_LISTED => format!("; expected one of {known:?}"),
        _ => String::new(),
    };
    format!("unknown {what} {given:?}{hint}")
}
