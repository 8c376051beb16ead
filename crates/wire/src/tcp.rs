//! The TCP header.

pub const FIN: u8 = 0x01;
pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const PSH: u8 = 0x08;
pub const ACK: u8 = 0x10;
pub const URG: u8 = 0x20;

/// A view of a header that is known to be long enough, so no accessor can fail.
#[derive(Clone, Copy, Debug)]
pub struct Header<'a> {
    fixed: &'a [u8; 20],
    options: &'a [u8],
}

impl<'a> Header<'a> {
    /// `bytes` are the header with its options, without payload.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        bytes.split_first_chunk().map(|(fixed, options)| Self { fixed, options })
    }

    #[inline]
    pub fn sequence(&self) -> u32 {
        u32::from_be_bytes([self.fixed[4], self.fixed[5], self.fixed[6], self.fixed[7]])
    }

    #[inline]
    pub fn acknowledgement(&self) -> u32 {
        u32::from_be_bytes([self.fixed[8], self.fixed[9], self.fixed[10], self.fixed[11]])
    }

    #[inline]
    pub fn flags(&self) -> u8 {
        self.fixed[13]
    }

    /// Whether any of `flags` is set.
    #[inline]
    pub fn has(&self, flags: u8) -> bool {
        self.flags() & flags != 0
    }

    #[inline]
    pub fn window(&self) -> u16 {
        u16::from_be_bytes([self.fixed[14], self.fixed[15]])
    }

    /// The sequence numbers that the segment uses up: SYN and FIN take one each.
    #[inline]
    pub fn sequence_length(&self, payload: usize) -> u32 {
        payload as u32 + u32::from(self.has(SYN)) + u32::from(self.has(FIN))
    }

    /// The shift that a SYN offers, capped at 14 as RFC 7323 asks.
    pub fn window_scale(&self) -> Option<u8> {
        options(self.options).find_map(|option| match option {
            Some([3, 3, shift]) => Some((*shift).min(14)),
            _ => None,
        })
    }
}

/// Each option of a TCP or IPv4 header with its kind and length, ending in `None` at a broken one.
pub(crate) fn options(mut rest: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    std::iter::from_fn(move || {
        let split = match *rest {
            [] | [0, ..] => return None,
            [1, ..] => rest.split_at_checked(1),
            [_, length @ 2..=255, ..] => rest.split_at_checked(length.into()),
            _ => None,
        };
        rest = split.map_or(&[], |(_, rest)| rest);
        Some(split.map(|(option, _)| option))
    })
}
