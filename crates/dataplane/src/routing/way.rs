//! The way to a tunnel's peer, remembered from burst to burst as a flow remembers its own.

use ngfwd_wire::{DropReason, Mac, Tuple};

use super::NextHop;
use crate::Snapshot;
use crate::neighbours::Adjacency;

#[derive(Clone, Copy, Default)]
pub(crate) struct Way {
    epoch: u32,
    port: u16,
    adjacency: Adjacency,
}

impl Way {
    /// The port to leave by, and the next hop's address if that is resolved.
    #[inline(always)]
    pub(crate) fn follow(
        &mut self,
        outer: &Tuple,
        snapshot: &Snapshot,
        epoch: u32,
    ) -> Result<(u16, Option<Mac>), DropReason> {
        match (self.epoch == epoch).then(|| snapshot.neighbours.mac(self.adjacency)).flatten() {
            Some(mac) => Ok((self.port, Some(mac))),
            None => self.find(outer, snapshot, epoch),
        }
    }

    #[cold]
    fn find(
        &mut self,
        outer: &Tuple,
        snapshot: &Snapshot,
        epoch: u32,
    ) -> Result<(u16, Option<Mac>), DropReason> {
        let NextHop { port, address } = snapshot.network.route_outside(outer)?;
        let found = snapshot.neighbours.find(port, address);
        *self = Self { epoch, port, adjacency: found.map(|it| it.0).unwrap_or_default() };
        Ok((port, found.map(|it| it.1)))
    }
}
