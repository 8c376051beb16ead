//! Reads sysfs and procfs, and tells what is absent from what cannot be read.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Fact, Unread};

pub(super) struct Tree(PathBuf);

impl Tree {
    pub(super) fn new(root: &Path) -> Self {
        Self(root.into())
    }

    pub(super) fn at(&self, path: &str) -> Self {
        Self(self.0.join(path))
    }

    /// `parse` is given the text without the space around it.
    pub(super) fn parse<T>(&self, parse: impl FnOnce(&str) -> Option<T>) -> Fact<T> {
        self.required(self.parse_if_there(parse)?)
    }

    pub(super) fn parse_if_there<T>(
        &self,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Fact<Option<T>> {
        let parse = |bytes: Vec<u8>| {
            let value = parse(String::from_utf8_lossy(&bytes).trim());
            value.ok_or_else(|| self.unread("its content is not as expected"))
        };
        self.if_there(fs::read(&self.0))?.map(parse).transpose()
    }

    /// In order.
    pub(super) fn entries(&self) -> Fact<Vec<String>> {
        self.required(self.entries_if_there()?)
    }

    pub(super) fn entries_if_there(&self) -> Fact<Option<Vec<String>>> {
        let list = || {
            let names = fs::read_dir(&self.0)?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            let mut names = names.collect::<io::Result<Vec<_>>>()?;
            names.sort();
            Ok(names)
        };
        self.if_there(list())
    }

    /// The entries such as `node0`, by number.
    pub(super) fn numbered(&self, prefix: &str) -> Fact<Vec<(usize, Self)>> {
        let numbered =
            |name: &String| Some((name.strip_prefix(prefix)?.parse().ok()?, self.at(name)));
        Ok(self.entries_if_there()?.iter().flatten().filter_map(numbered).collect())
    }

    /// Where a link points, or `None` if there is no link.
    pub(super) fn target(&self) -> Fact<Option<String>> {
        Ok(self.if_there(fs::read_link(&self.0))?.map(|path| path.to_string_lossy().into_owned()))
    }

    pub(super) fn target_name(&self) -> Fact<Option<String>> {
        Ok(self.target()?.and_then(|path| path.rsplit('/').next().map(String::from)))
    }

    pub(super) fn is_folder(&self) -> bool {
        self.0.is_dir()
    }

    fn if_there<T>(&self, result: io::Result<T>) -> Fact<Option<T>> {
        match result {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            result => result.map(Some).map_err(|error| self.unread(error)),
        }
    }

    fn required<T>(&self, value: Option<T>) -> Fact<T> {
        value.ok_or_else(|| self.unread("it is not there"))
    }

    fn unread(&self, why: impl Display) -> Unread {
        Unread(format!("cannot read {}: {why}", self.0.display()))
    }
}

pub(super) fn text(text: &str) -> Option<String> {
    Some(text.into())
}

pub(super) fn number(text: &str) -> Option<usize> {
    text.parse().ok()
}

pub(super) fn flag(text: &str) -> Option<bool> {
    number(text).map(|value| value != 0)
}

/// What follows the colon of the first line that is `name: value`.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}
