//! Builds JSON objects from a record's fields.

use std::borrow::Cow;

use ngfwd_inspect::{Field, Record};
use ngfwd_wire::Direction;
use serde_json::{Map, Value};

/// Bytes that are not UTF-8 become U+FFFD.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub(super) &'a Record<Vec<u8>>, pub(super) Option<Direction>);

impl<'a> Fields<'a> {
    pub(super) fn going(self, direction: Direction) -> Self {
        Self(self.0, Some(direction))
    }

    pub(super) fn texts(self, field: Field) -> impl Iterator<Item = Cow<'a, str>> {
        self.0.values(field, self.1).map(String::from_utf8_lossy)
    }

    pub(super) fn text(self, field: Field) -> Option<Cow<'a, str>> {
        self.texts(field).next()
    }

    pub(super) fn number(self, field: Field) -> Option<i64> {
        self.text(field)?.parse().ok()
    }
}

#[derive(Default)]
pub(super) struct Object(pub(super) Map<String, Value>);

impl Object {
    /// Leaves out what is absent or empty.
    pub(super) fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        match value.into() {
            Value::Null => {}
            Value::Object(object) if object.is_empty() => {}
            Value::Array(array) if array.is_empty() => {}
            value => _ = self.0.insert(key.into(), value),
        }
        self
    }

    pub(super) fn with_texts(self, fields: Fields<'_>, keys: &[(&str, Field)]) -> Self {
        keys.iter().fold(self, |object, &(key, field)| object.with(key, fields.text(field)))
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        Self::Object(object.0)
    }
}
