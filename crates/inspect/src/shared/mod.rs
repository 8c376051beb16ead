//! What spans flows, and so workers. All of it is bounded, and touched only when a rule matches
//! or a flow begins.

mod announcements;
mod table;

pub(crate) use announcements::Announcements;
pub(crate) use table::{Slot, Table};

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) rates: Table,
    pub(crate) host_bits: Table,
    /// The values that `dataset:set` has added.
    pub(crate) learned: Table,
    pub(crate) announcements: Announcements,
}

impl Shared {
    pub(crate) fn new() -> Self {
        let table = || Table::new(1 << 17);
        Self {
            rates: table(),
            host_bits: table(),
            learned: table(),
            announcements: Announcements::new(),
        }
    }
}
