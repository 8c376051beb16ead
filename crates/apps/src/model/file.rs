//! A model as a file: a line that names the format, the scale, the rows, each application's name and
//! weights, and a digest of all that.

use super::shape::digest;
use super::{Class, MOST_APPS, Model, ROWS, WIDTH};
use crate::App;

const HEADER: &[u8] = b"ngfwd flow model, format ";
const FORMAT: &[u8] = b"1\n";

impl Model {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [HEADER, FORMAT, &self.scale.to_le_bytes()].concat();
        bytes.extend(self.rows.iter().flat_map(|row| row.map(i8::cast_unsigned)));
        for Class { name, weights, .. } in &self.classes {
            bytes.push(name.len() as u8);
            bytes.extend(name.bytes().chain(weights.map(i8::cast_unsigned)));
        }
        bytes.extend(digest(&bytes).to_le_bytes());
        bytes
    }

    /// The error continues a sentence that starts with the file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, &'static str> {
        let rest = bytes.strip_prefix(HEADER).ok_or("is not a model that `ngfwd train` wrote")?;
        let rest = rest.strip_prefix(FORMAT).ok_or("is from a later version of ngfwd")?;
        let is_intact =
            |(_, sum): &(_, &[u8; 4])| digest(&bytes[..bytes.len() - 4]).to_le_bytes() == **sum;
        rest.split_last_chunk().filter(is_intact).and_then(|it| read(it.0)).ok_or("is damaged")
    }
}

fn read(bytes: &[u8]) -> Option<Model> {
    let (scale, rest) = bytes.split_first_chunk()?;
    let (rows, mut rest) = rest.split_at_checked(ROWS * WIDTH)?;
    let mut classes = Vec::new();
    while let Some((&len, after)) = rest.split_first() {
        let (name, after) = after.split_at_checked(len.into())?;
        let (weights, after) = after.split_first_chunk()?;
        let (name, weights) = (str::from_utf8(name).ok()?.into(), weights.map(u8::cast_signed));
        classes.push(Class { name, app: App::UNKNOWN, weights });
        rest = after;
    }
    let rows = rows.as_chunks().0.iter().map(|row| row.map(u8::cast_signed)).collect();
    let scale = f32::from_le_bytes(*scale);
    (classes.len() <= MOST_APPS).then_some(Model { rows, classes, scale, confidence: 1.0 })
}
