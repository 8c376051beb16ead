//! Randomness, all from the system's generator.

use std::time::Duration;

pub(crate) type Nonce = [u8; 32];

pub(crate) fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // AWS-LC aborts rather than fail here, and nothing would be safe to send if it did.
    aws_lc_rs::rand::fill(&mut bytes).expect("the system gives random bytes");
    bytes
}

/// From `low` to `high` times `span`, so that two ends seldom act at once.
pub(crate) fn share(span: Duration, low: f64, high: f64) -> Duration {
    let fraction = f64::from(u16::from_ne_bytes(bytes())) / f64::from(u16::MAX);
    span.mul_f64(low + (high - low) * fraction)
}

/// For an IKE SA. With 64 bits, no two are alike.
pub(crate) fn spi() -> u64 {
    u64::from_ne_bytes(bytes()).max(1)
}
