//! What keeps a flood from using up the flow table, or the servers behind it.

mod cookie;
mod limits;

pub(crate) use cookie::{ANNOUNCED_SCALE, Cookie, Cookies, Offer};
pub(crate) use limits::{Limits, Tickets};
