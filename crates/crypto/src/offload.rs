//! What devices can do for ESP: its ciphers, asynchronously, and steering by its flow tag.

use std::any::Any;
use std::sync::Arc;

use crate::{FlowTag, Keying, Operation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Seal,
    Open,
}

/// A device's copy of an SA's keys, which it keeps until the last clone has gone.
#[derive(Clone)]
pub struct Session(pub Arc<dyn Any + Send + Sync>);

impl Session {
    pub(crate) const ENGINE: &str = "cryptodev";
}

/// The control thread's end of a crypto device.
pub trait CryptoDevice: Send + Sync {
    /// None if it cannot do the suite, or has no room. The SA then stays in software.
    fn session(&self, keying: &Keying, task: Task) -> Option<Session>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Done,
    /// The ICV is wrong.
    Forged,
    /// The device gave up, so a packet that was to be sealed may still be in clear.
    Failed,
}

/// One worker's end of a crypto device. It does the work between `prepare` and `finish`.
pub trait Accelerator<P>: Send {
    /// `esp_at` is where the SPI lies in the frame. Gives the packet back if it already holds
    /// [`MOST_IN_FLIGHT`].
    fn submit(
        &mut self,
        packet: P,
        esp_at: usize,
        operation: &Operation,
        session: &Session,
    ) -> Result<(), P>;

    /// Starts what has been submitted, and appends finished packets in the order of submission.
    /// It never waits.
    fn collect(&mut self, finished: &mut Vec<(P, Completion)>);
}

/// For each [`Accelerator`].
pub const MOST_IN_FLIGHT: usize = 1024;

/// How an inbound SA's packets look to a NIC.
#[derive(Clone, Copy)]
pub struct TaggedSa {
    pub spi: u32,
    pub is_ipv6: bool,
    /// The local port, if ESP comes in UDP.
    pub udp_port: Option<u16>,
    pub tag: FlowTag,
}

/// Has NICs deliver tagged packets to the worker of their inner flow. It only saves hand-offs, so
/// failing is harmless.
pub trait TagSteering: Send {
    /// Replaces any SA with the same SPI.
    fn add(&mut self, sa: &TaggedSa);

    fn remove(&mut self, spi: u32);
}
