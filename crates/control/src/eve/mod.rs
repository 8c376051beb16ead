//! Events as EVE: one JSON object to a line, with Suricata's field names.

mod format;
mod log;
mod text;

pub use self::format::EveFormat;
pub use self::log::EveLog;
