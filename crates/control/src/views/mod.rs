//! The daemon's state as the API tells it: filtered, ordered, and cut to a limit.

pub(crate) mod flows;
pub(crate) mod nat;
pub(crate) mod network;
pub(crate) mod policy;
pub(crate) mod rules;
pub(crate) mod shortlist;
pub(crate) mod terms;
pub(crate) mod tls;
pub(crate) mod tunnels;
pub(crate) mod workers;

mod flow_filter;
