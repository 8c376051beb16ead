//! A panic ends a flow, with an event, and not the worker.

mod anywhere;
mod lanes;
mod minefield;
mod proxies;
