//! Finds the JavaScript in a file: all of a script file, or the `<script>` elements of any other.

use arrayvec::ArrayVec;
use memchr::memchr;

use super::javascript::Normaliser;
use crate::parser::Context;
use crate::{Field, Limit, Tx};

/// Scripts are looked for this far into a file.
const MAX_SOURCE_BYTES: usize = 1 << 20;
const OPEN: &[u8] = b"<script";
const CLOSE: &[u8] = b"</script";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Markup,
    /// Within the start tag, outside any attribute's value.
    Tag,
    BeforeValue,
    /// With its quote, if it has one.
    Value(Option<u8>),
    Element,
    ScriptFile,
}

#[derive(Default)]
pub(super) struct Scripts {
    place: Place,
    /// The beginning of what may be a tag.
    partial: ArrayVec<u8, { CLOSE.len() }>,
    normaliser: Normaliser,
    read: usize,
}

impl Scripts {
    pub(super) fn declare_script(&mut self) {
        self.place = Place::ScriptFile;
    }

    /// False when no more is wanted.
    pub(super) fn write(&mut self, tx: Tx, data: &[u8], cx: &mut Context<'_>) -> bool {
        let (mut data, beyond) = data.split_at(data.len().min(MAX_SOURCE_BYTES - self.read));
        self.read += data.len();
        let out = &mut cx.pools.text;
        out.clear();
        while let [byte, rest @ ..] = data {
            match self.place {
                Place::ScriptFile => self.normaliser.write(std::mem::take(&mut data), out),
                place @ (Place::Tag | Place::BeforeValue | Place::Value(_)) => {
                    let space = byte.is_ascii_whitespace();
                    self.place = match (place, *byte) {
                        (Place::Value(Some(quote)), byte) if byte == quote => Place::Tag,
                        (Place::Value(Some(_)), _) => place,
                        (_, b'>') => Place::Element,
                        (Place::Tag, b'=') => Place::BeforeValue,
                        (Place::BeforeValue, b'"' | b'\'') => Place::Value(Some(*byte)),
                        (Place::BeforeValue, _) if !space => Place::Value(None),
                        (Place::Value(None), _) if space => Place::Tag,
                        _ => place,
                    };
                    data = rest;
                }
                Place::Markup | Place::Element => data = self.seek_tag(data, out),
            }
        }
        let wanted = out.is_empty() || cx.sink.stream(tx, Field::JsData, out);
        if wanted && !beyond.is_empty() {
            cx.sink.limit(Limit::Oversized, 0);
        }
        wanted && beyond.is_empty()
    }

    fn seek_tag<'a>(&mut self, data: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
        let inside = self.place == Place::Element;
        let tag = if inside { CLOSE } else { OPEN };
        let ends_name = || data[0].is_ascii_whitespace() || b"/>".contains(&data[0]);
        let expected = tag.get(self.partial.len());
        if !expected.map_or_else(ends_name, |byte| byte.eq_ignore_ascii_case(&data[0])) {
            let (text, rest) = data.split_at(memchr(b'<', data).unwrap_or(data.len()));
            if inside {
                self.normaliser.write(&self.partial, out);
                self.normaliser.write(text, out);
            }
            self.partial.clear();
            return rest;
        }
        if expected.is_some() {
            self.partial.push(data[0]);
            return &data[1..];
        }
        self.partial.clear();
        self.normaliser.finish(out);
        self.place = if inside { Place::Markup } else { Place::Tag };
        data
    }

    pub(super) fn end(&mut self, tx: Tx, cx: &mut Context<'_>) {
        cx.pools.text.clear();
        self.normaliser.finish(&mut cx.pools.text);
        if !cx.pools.text.is_empty() {
            cx.sink.stream(tx, Field::JsData, &cx.pools.text);
        }
    }
}
