//! Cuts an IP packet into fragments.

use crate::rewrite::set_length;
use crate::tcp::options;

/// Calls `emit` with each frame, which is `link` and an IP packet of at most `mtu` bytes.
/// `headers` is the length of IPv4's header, or of IPv6's up to the end of its fragment header.
pub fn split(
    (packet, headers): (&[u8], usize),
    link: &[u8],
    mtu: usize,
    out: &mut Vec<u8>,
    mut emit: impl FnMut(&[u8]),
) {
    let Some((header, data)) = packet.split_at_checked(headers).filter(|_| headers >= 20) else {
        return;
    };
    let (ipv6, step) = (header[0] >> 4 == 6, (mtu.saturating_sub(headers) & !7).max(8));
    for (offset, piece) in (0..).step_by(step).zip(data.chunks(step)) {
        let more = u16::from(offset + piece.len() < data.len());
        out.clear();
        [link, header, piece].into_iter().for_each(|part| out.extend(part));
        let own = &mut out[link.len()..][..headers];
        if ipv6 {
            own[headers - 6..][..2].copy_from_slice(&(offset as u16 | more).to_be_bytes());
        } else {
            let dont_fragment = u16::from(header[6] & 0x40) << 8;
            let place = dont_fragment | more << 13 | offset as u16 >> 3;
            own[6..8].copy_from_slice(&place.to_be_bytes());
            if offset != 0 {
                blank_uncopied(&header[20..], &mut own[20..]);
            }
        }
        set_length(own, headers + piece.len(), ipv6);
        emit(out);
    }
}

/// Only the first fragment has the options whose "copied" bit is clear (RFC 791).
fn blank_uncopied(original: &[u8], copy: &mut [u8]) {
    const NO_OPERATION: u8 = 1;
    let mut at = 0;
    for option in options(original).flatten() {
        if option[0] & 0x80 == 0 {
            copy[at..at + option.len()].fill(NO_OPERATION);
        }
        at += option.len();
    }
}
