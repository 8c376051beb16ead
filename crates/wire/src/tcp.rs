//! The TCP header.

pub const FIN: u8 = 0x01;
pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const PSH: u8 = 0x08;
pub const ACK: u8 = 0x10;
pub const URG: u8 = 0x20;
pub const ECE: u8 = 0x40;
pub const CWR: u8 = 0x80;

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

    pub fn max_segment_size(&self) -> Option<u16> {
        options(self.options).find_map(|option| match option {
            Some(&[2, 4, high, low]) => Some(u16::from_be_bytes([high, low])),
            _ => None,
        })
    }

    pub fn permits_sack(&self) -> bool {
        options(self.options).any(|option| option == Some(&[4, 2]))
    }

    /// The sender's clock, and the one that it echoes.
    pub fn timestamps(&self) -> Option<[u32; 2]> {
        self.pairs(8).next()
    }

    /// The left and right edge of each.
    pub fn sack_blocks(&self) -> impl Iterator<Item = [u32; 2]> + use<'a> {
        self.pairs(5)
    }

    fn pairs(&self, kind: u8) -> impl Iterator<Item = [u32; 2]> + use<'a> {
        let found = options(self.options).flatten().find(|option| option[0] == kind);
        let pairs = found.map_or(&[][..], |option| option[2..].as_chunks().0);
        pairs.iter().map(|&pair| u64::from_be_bytes(pair)).map(|it| [(it >> 32) as u32, it as u32])
    }
}

/// Changes a header for [`edit_tcp`](crate::rewrite::edit_tcp), which sees to the checksum.
#[derive(Debug)]
pub struct Editor<'a> {
    fixed: &'a mut [u8; 20],
    options: &'a mut [u8],
}

impl<'a> Editor<'a> {
    pub(crate) fn new(bytes: &'a mut [u8]) -> Option<Self> {
        bytes.split_first_chunk_mut().map(|(fixed, options)| Self { fixed, options })
    }

    pub fn map_sequence(&mut self, map: impl Fn(u32) -> u32) {
        map_numbers(&mut self.fixed[4..8], map);
    }

    /// The acknowledgement number, and the edges of selective acknowledgements.
    pub fn map_acknowledged(&mut self, map: impl Fn(u32) -> u32) {
        if self.fixed[13] & ACK != 0 {
            map_numbers(&mut self.fixed[8..12], &map);
            self.each_option(5, |edges| map_numbers(edges, &map));
        }
    }

    /// Shifts the window to the left, or for a negative count to the right.
    pub fn shift_window(&mut self, count: i8) {
        let window = u64::from(u16::from_be_bytes([self.fixed[14], self.fixed[15]]));
        let shifted = window << 16 >> (16 - count.clamp(-16, 16));
        self.fixed[14..16]
            .copy_from_slice(&u16::try_from(shifted).unwrap_or(u16::MAX).to_be_bytes());
    }

    pub fn clamp_max_segment_size(&mut self, most: u16) {
        self.each_option(2, |value| {
            if let Ok(size) = <&mut [u8; 2]>::try_from(value) {
                *size = u16::from_be_bytes(*size).min(most).to_be_bytes();
            }
        });
    }

    pub(crate) fn clear_urgency(&mut self) {
        self.fixed[13] &= !URG;
        self.fixed[18..20].fill(0);
    }

    /// Gives `edit` the value of each option of one kind.
    fn each_option(&mut self, kind: u8, mut edit: impl FnMut(&mut [u8])) {
        let mut at = 0;
        loop {
            let Some(Some(option)) = options(&self.options[at..]).next() else { return };
            let (found, end) = (option[0], at + option.len());
            if found == kind {
                edit(&mut self.options[at + 2..end]);
            }
            at = end;
        }
    }
}

fn map_numbers(bytes: &mut [u8], map: impl Fn(u32) -> u32) {
    for number in bytes.as_chunks_mut().0 {
        *number = map(u32::from_be_bytes(*number)).to_be_bytes();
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
