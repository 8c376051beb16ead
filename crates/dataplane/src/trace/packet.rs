//! The type of packet for which the pipeline takes notes.

use std::any::Any;
use std::sync::Arc;

use ngfwd_wire::{HeapPacket, Packet, RxChecksum, Time};

use super::Notebook;

pub(super) struct Traced(pub(super) HeapPacket, pub(super) Arc<Notebook>);

impl Packet for Traced {
    fn frame(&self) -> &[u8] {
        self.0.frame()
    }

    fn frame_mut(&mut self) -> &mut [u8] {
        self.0.frame_mut()
    }

    fn resize_front(&mut self, count: isize) -> bool {
        self.0.resize_front(count)
    }

    fn allocate(&self, frame: &[u8]) -> Option<Self> {
        Some(Self(self.0.allocate(frame)?, self.1.clone()))
    }

    fn rx_checksum(&self) -> RxChecksum {
        self.0.rx_checksum()
    }

    fn timestamp(&self) -> Option<Time> {
        self.0.timestamp()
    }

    fn notebook(&self) -> Option<&dyn Any> {
        Some(&*self.1)
    }
}
