//! The Authentication Header (RFC 4302).

use super::layout::Layout;
use super::{Icv, Opened, Refusal};
use crate::engine::MacKey;

/// Next header, length, two reserved bytes, SPI and sequence number.
const FIXED_LEN: usize = 12;
/// The most IP headers that may come before AH.
const MOST_BEFORE: usize = 256;

const AH: u8 = 51;
const HOP_BY_HOP: u8 = 0;
const ROUTING: u8 = 43;
const DESTINATION_OPTIONS: u8 = 60;

pub(super) fn len(icv_len: usize, ipv6: bool) -> usize {
    (FIXED_LEN + icv_len).next_multiple_of(if ipv6 { 8 } else { 4 })
}

/// The place of the header in `ip`, and what its length field must say.
fn header<'a>(layout: &Layout, ip: &'a mut [u8], ah_at: usize) -> Option<(&'a mut [u8], u8)> {
    let len = len(layout.icv_len(), ip.first()? >> 4 == 6);
    Some((ip.get_mut(ah_at..)?.get_mut(..len)?, (len / 4 - 2) as u8))
}

pub(super) fn sign(
    layout: &Layout,
    key: &MacKey,
    ip: &mut [u8],
    ah_at: usize,
    next_header: u8,
    sequence: u64,
) -> Option<()> {
    let (header, words) = header(layout, ip, ah_at)?;
    header.fill(0);
    header[..2].copy_from_slice(&[next_header, words]);
    header[4..8].copy_from_slice(&layout.spi);
    header[8..FIXED_LEN].copy_from_slice(&(sequence as u32).to_be_bytes());
    let icv = without_mutable_fields(ip, ah_at, |ip| key.sign(ip, layout.high(sequence)))??;
    ip[ah_at + FIXED_LEN..][..icv.len()].copy_from_slice(&icv);
    Some(())
}

pub(super) fn verify(
    layout: &Layout,
    key: &MacKey,
    ip: &mut [u8],
    ah_at: usize,
    sequence: u64,
) -> Result<Opened, Refusal> {
    let found = header(layout, ip, ah_at).filter(|(header, words)| header[1] == *words);
    let (header, _) = found.ok_or(Refusal::Malformed)?;
    let (next_header, payload_at) = (header[0], ah_at + header.len());
    let place = &mut header[FIXED_LEN..][..layout.icv_len()];
    let icv: Icv = place.iter_mut().map(std::mem::take).collect();
    let verdict =
        without_mutable_fields(ip, ah_at, |ip| key.verify(ip, layout.high(sequence), &icv));
    ip[ah_at + FIXED_LEN..][..icv.len()].copy_from_slice(&icv);
    match verdict {
        Some(true) => Ok(Opened { payload: payload_at..ip.len(), next_header }),
        Some(false) => Err(Refusal::Forged),
        None => Err(Refusal::Malformed),
    }
}

/// Shows `look` the packet with zeros for all that routers may change. None if that is not known,
/// or if the headers do not lead to AH at `ah_at`.
fn without_mutable_fields<T>(
    ip: &mut [u8],
    ah_at: usize,
    look: impl FnOnce(&[u8]) -> T,
) -> Option<T> {
    let mut saved = [0; MOST_BEFORE];
    let (saved, headers) = (saved.get_mut(..ah_at)?, ip.get_mut(..ah_at)?);
    saved.copy_from_slice(headers);
    let cleared = match headers.first()? >> 4 {
        4 => clear_ipv4(headers),
        6 => clear_ipv6(headers),
        _ => None,
    };
    let seen = cleared.map(|()| look(ip));
    ip[..ah_at].copy_from_slice(saved);
    seen
}

fn clear_ipv4(header: &mut [u8]) -> Option<()> {
    let (fixed, mut options) = header.split_first_chunk_mut::<20>()?;
    let is_fragment = u16::from_be_bytes([fixed[6], fixed[7]]) & 0x3fff != 0;
    if usize::from(fixed[0] & 15) * 4 != 20 + options.len() || fixed[9] != AH || is_fragment {
        return None;
    }
    // DSCP and ECN, flags, time to live, checksum.
    for at in [1, 6, 7, 8, 10, 11] {
        fixed[at] = 0;
    }
    loop {
        let len = match *options {
            [] | [0, ..] => return Some(()),
            [1, ..] => 1,
            [_, len @ 2..=u8::MAX, ..] => len.into(),
            _ => return None,
        };
        let (option, rest) = options.split_at_mut_checked(len)?;
        match option[0] {
            // No-operation, three kinds of security label, router alert, and directed delivery.
            1 | 130 | 133 | 134 | 148 | 149 => {}
            // A source route changes the destination too.
            131 | 137 => return None,
            _ => option.fill(0),
        }
        options = rest;
    }
}

fn clear_ipv6(headers: &mut [u8]) -> Option<()> {
    let (fixed, mut extensions) = headers.split_first_chunk_mut::<40>()?;
    // Traffic class and flow label, hop limit.
    fixed[..4].copy_from_slice(&[0x60, 0, 0, 0]);
    fixed[7] = 0;
    let mut kind = fixed[6];
    while let [next, len, ..] = *extensions {
        let (extension, rest) = extensions.split_at_mut_checked((usize::from(len) + 1) * 8)?;
        match kind {
            HOP_BY_HOP | DESTINATION_OPTIONS => clear_ipv6_options(&mut extension[2..])?,
            // With no segment left it is as the sender foresaw it.
            ROUTING if extension[3] == 0 => {}
            _ => return None,
        }
        (kind, extensions) = (next, rest);
    }
    (kind == AH && extensions.is_empty()).then_some(())
}

fn clear_ipv6_options(mut options: &mut [u8]) -> Option<()> {
    const MAY_CHANGE: u8 = 0x20;
    loop {
        let len = match *options {
            [] => return Some(()),
            [0, ..] => 1,
            [_, len, ..] => 2 + usize::from(len),
            _ => return None,
        };
        let (option, rest) = options.split_at_mut_checked(len)?;
        if option[0] & MAY_CHANGE != 0 {
            option[2..].fill(0);
        }
        options = rest;
    }
}
