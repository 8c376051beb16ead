//! A port that costs next to nothing: packets are pointers, as a NIC's are.

use ngfwd_wire::{Burst, Packet, Port, RxChecksum};

#[repr(align(64))]
struct Memory {
    bytes: [u8; 62],
    length: u8,
    is_verified: bool,
}

pub(crate) struct Buffer(Box<Memory>);

impl Buffer {
    pub(crate) fn new() -> Self {
        Self(Box::new(Memory { bytes: [0; _], length: 0, is_verified: false }))
    }

    /// `is_verified` as by a NIC's checksum offload.
    pub(crate) fn fill(&mut self, frame: &[u8], is_verified: bool) {
        (self.0.length, self.0.is_verified) = (frame.len() as u8, is_verified);
        self.frame_mut().copy_from_slice(frame);
    }
}

impl Packet for Buffer {
    fn frame(&self) -> &[u8] {
        &self.0.bytes[..self.0.length.into()]
    }

    fn frame_mut(&mut self) -> &mut [u8] {
        &mut self.0.bytes[..self.0.length.into()]
    }

    fn resize_front(&mut self, _: isize) -> bool {
        false
    }

    fn allocate(&self, _: &[u8]) -> Option<Self> {
        None
    }

    fn rx_checksum(&self) -> RxChecksum {
        if self.0.is_verified { RxChecksum::Good } else { RxChecksum::Unknown }
    }
}

#[derive(Default)]
pub(crate) struct Stacks {
    pub(crate) incoming: Vec<Buffer>,
    pub(crate) outgoing: Vec<Buffer>,
}

impl Port for Stacks {
    type Packet = Buffer;

    fn receive(&mut self, burst: &mut Burst<Buffer>) {
        let first = self.incoming.len().saturating_sub(burst.remaining_capacity());
        burst.extend(self.incoming.drain(first..));
    }

    fn transmit(&mut self, burst: &mut Burst<Buffer>) {
        self.outgoing.extend(burst.drain(..));
    }

    /// The gateway's own announcements go nowhere.
    fn allocate(&mut self, _: &[u8]) -> Option<Buffer> {
        None
    }
}
