/// Frames that a port lost for one reason, before or after the pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    pub reason: &'static str,
    pub frames: u64,
    /// What happened, and what the operator can do.
    pub advice: &'static str,
}

/// What a port has not lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Carried {
    pub rx_packets: u64,
    pub rx_bytes: u64,
    pub tx_packets: u64,
    pub tx_bytes: u64,
}

/// A port's own counts. Reading them may be slow, so it belongs on the control thread.
pub trait Losses {
    /// Every reason, always in the same order.
    fn losses(&mut self) -> Vec<Loss>;

    fn carried(&mut self) -> Carried;
}
