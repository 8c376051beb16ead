//! Application protocols: recognised by content, parsed as the bytes arrive, and reported to a
//! [`Sink`] as the named [`Field`]s of transactions. Nothing here knows about rules.

mod anomaly;
mod buffer;
mod field;
mod parser;
mod pools;
mod protocol;
mod registry;
mod session;
mod sink;

pub use anomaly::ANOMALIES;
pub use buffer::{Buffer, BufferPool};
pub use field::{Field, Shape};
pub use pools::{Pools, Spares};
pub use protocol::{Protocol, Transport};
pub use session::{Phase, Session};
pub use sink::{Announcement, Limit, Sink, Tx};
