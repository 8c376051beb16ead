//! What keeps a flood from using up the flow table, or the servers behind it.

mod cookie;
mod limits;

use ngfwd_config::{Config, Scope};

pub(crate) use cookie::{ANNOUNCED_SCALE, Cookie, Cookies, Offer};
pub(crate) use limits::{Limits, Tickets};

/// Cookies must start well before spoofed SYNs have used up the table, or any zone's limit.
pub(crate) fn default_threshold(config: &Config) -> usize {
    let shared = config.limits.iter().filter(|limit| limit.per == Scope::Zone);
    let caps = shared.flat_map(|limit| [limit.connections, limit.rate]).flatten();
    caps.fold(config.flows.max, |least, cap| least.min(cap as usize)).div_ceil(4)
}
