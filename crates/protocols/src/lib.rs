//! Application protocols: recognised by content, parsed as the bytes arrive, and reported to a
//! [`Sink`] as the named [`Field`]s of transactions. Nothing here knows about rules.

mod anomaly;
mod buffer;
mod coding;
mod dns;
mod field;
mod file;
mod framer;
mod gather;
mod headers;
mod http;
mod http2;
mod mime;
mod parser;
mod pools;
mod protocol;
mod reader;
mod registry;
mod session;
mod sink;
mod smtp;
#[cfg(test)]
#[allow(dead_code, reason = "its callers, the parsers, are on their way")]
mod testing;
mod text;
mod tls;

pub use anomaly::ANOMALIES;
pub use buffer::{Buffer, BufferPool};
pub use field::{Field, Shape};
pub use pools::{Pools, Spares};
pub use protocol::{Protocol, Transport};
pub use session::{Phase, Session};
pub use sink::{Announcement, Limit, Sink, Tx};
