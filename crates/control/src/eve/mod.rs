//! Events as EVE: one JSON object to a line, with Suricata's field names.

mod community;
mod dns;
mod format;
mod log;
mod object;
mod records;
mod text;

pub use self::format::EveFormat;
pub(crate) use self::log::EveLog;
