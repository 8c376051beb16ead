//! How long frames are.

use std::fmt;
use std::str::FromStr;

use crate::rig::ETHERNET;

const FCS: usize = 4;
/// The preamble, and the gap between frames.
const BETWEEN_FRAMES: f64 = 20.0;
/// 56% of 64 bytes, 20% of 594 and 24% of 1518, spread evenly.
const MIX: [u16; 25] = [
    64, 1518, 64, 594, 64, 1518, 64, 64, 594, 64, 1518, 64, 594, 64, 1518, 64, 64, 594, 64, 1518,
    64, 594, 64, 1518, 64,
];

/// With the frame check sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameSize {
    Bytes(u16),
    InternetMix,
}

impl FrameSize {
    pub const STANDARD: [Self; 8] = [
        Self::Bytes(64),
        Self::Bytes(128),
        Self::Bytes(256),
        Self::Bytes(512),
        Self::Bytes(1024),
        Self::Bytes(1280),
        Self::Bytes(1518),
        Self::InternetMix,
    ];

    /// Of a side's frame of this number, as a port takes it.
    #[inline]
    pub(super) fn length(self, number: u64) -> usize {
        let bytes = if let Self::Bytes(it) = self { it } else { MIX[number as usize % MIX.len()] };
        usize::from(bytes) - FCS
    }

    fn mean_length(self) -> f64 {
        (0..MIX.len()).map(|it| self.length(it as u64) as f64).sum::<f64>() / MIX.len() as f64
    }

    pub(crate) fn ip_bits(self) -> f64 {
        8.0 * (self.mean_length() - ETHERNET as f64)
    }

    /// Frames a second that fill both directions of a link.
    pub(crate) fn line_rate(self, bits_per_second: f64) -> f64 {
        2.0 * bits_per_second / (8.0 * (self.mean_length() + FCS as f64 + BETWEEN_FRAMES))
    }
}

impl fmt::Display for FrameSize {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Bytes(bytes) = self { bytes.fmt(out) } else { out.write_str("IMIX") }
    }
}

impl FromStr for FrameSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse() {
            Ok(bytes @ 64..=1518) => Ok(Self::Bytes(bytes)),
            _ if text.trim().eq_ignore_ascii_case("imix") => Ok(Self::InternetMix),
            _ => Err("expected 64 to 1518, or imix"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mix_and_line_rates_are_the_standard_ones() {
        let share = |bytes| 4 * MIX.iter().filter(|&&it| it == bytes).count();
        assert_eq!([64, 594, 1518].map(share), [56, 20, 24]);
        let one_way = |bytes| (FrameSize::Bytes(bytes).line_rate(1e10) / 2.0) as u64;
        assert_eq!([64, 1518].map(one_way), [14_880_952, 812_743]);
    }
}
