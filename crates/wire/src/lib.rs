//! The vocabulary that every other crate shares: what a packet is and what can happen to it.

pub mod build;
pub mod checksum;
mod datagram;
mod direction;
mod drop_reason;
pub mod ether_type;
mod flow_key;
mod heap;
pub mod icmp;
mod loss;
mod mac;
pub mod normalise;
mod parse;
mod port;
mod prefetch;
pub mod protocol;
pub mod rss;
pub mod tcp;
mod time;
pub mod tunnel;
mod tuple;

pub use datagram::{Datagram, Layout};
pub use direction::Direction;
pub use drop_reason::DropReason;
pub use flow_key::{FlowKey, Vlans};
pub use heap::{HeapPacket, MemoryPort};
pub use loss::{Loss, Losses};
pub use mac::Mac;
pub use parse::{Fragment, Frame, parse};
pub use port::{BURST, Burst, Link, Packet, Port, RxChecksum};
pub use prefetch::{prefetch, prefetch_all, prefetch_bytes};
pub use time::Time;
pub use tuple::Tuple;
