//! JA3, JA3S and JA4.

use sha2::{Digest, Sha256};

use super::hello::{ALPN, Hello, SERVER_NAME};
use crate::Transport;
use crate::text::{LOWER, Text};

/// Values that clients pick at random (RFC 8701).
fn is_grease(value: u16) -> bool {
    let [high, low] = value.to_be_bytes();
    high == low && low & 15 == 10
}

fn real(values: impl Iterator<Item = u16>) -> impl Iterator<Item = u16> {
    values.filter(|&value| !is_grease(value))
}

fn extension_types(hello: &Hello<'_>) -> impl Iterator<Item = u16> {
    real(hello.extensions().map(|(kind, _)| kind))
}

fn ja3_list(values: impl Iterator<Item = u16>, out: &mut Vec<u8>) {
    out.push(b',');
    out.join(values, b"-", Text::decimal);
}

pub(super) fn ja3s(hello: &Hello<'_>, out: &mut Vec<u8>) {
    out.decimal(hello.legacy_version);
    ja3_list(real(hello.ciphers.u16s()), out);
    ja3_list(extension_types(hello), out);
}

pub(super) fn ja3(hello: &Hello<'_>, out: &mut Vec<u8>) {
    ja3s(hello, out);
    ja3_list(real(hello.groups.u16s()), out);
    ja3_list(hello.point_formats.0.iter().map(|&format| format.into()), out);
}

pub(super) fn ja4(hello: &Hello<'_>, transport: Transport, out: &mut Vec<u8>) {
    out.push(if transport == Transport::Tcp { b't' } else { b'q' });
    // Suricata looks at all the versions offered over QUIC, but only the first over TCP.
    let offered = match transport {
        Transport::Tcp => hello.version(),
        Transport::Udp => real(hello.versions.u16s()).max().unwrap_or(0),
    };
    out.extend_from_slice(match offered.max(hello.legacy_version) {
        0x0300 => b"s3",
        0x0301 => b"10",
        0x0302 => b"11",
        0x0303 => b"12",
        0x0304 => b"13",
        _ => b"00",
    });
    out.push(if hello.server_name.is_some() { b'd' } else { b'i' });
    for count in [real(hello.ciphers.u16s()).count(), extension_types(hello).count()] {
        let count = count.min(99) as u8;
        out.extend([b'0' + count / 10, b'0' + count % 10]);
    }
    out.extend(match *hello.protocols().next().unwrap_or_default() {
        [high, low] if is_grease(u16::from_be_bytes([high, low])) => *b"00",
        [first, .., last] | [first @ last] => {
            if first.is_ascii_alphanumeric() && last.is_ascii_alphanumeric() {
                [first, last]
            } else {
                [first >> 4, last & 15].map(|digit| LOWER[usize::from(digit)])
            }
        }
        [] => *b"00",
    });
    ja4_digest(out, |out| ja4_sorted(real(hello.ciphers.u16s()), out));
    ja4_digest(out, |out| {
        ja4_sorted(extension_types(hello).filter(|&kind| kind != SERVER_NAME && kind != ALPN), out);
        out.push(b'_');
        let algorithms = real(hello.signature_algorithms.u16s());
        out.join(algorithms, b",", |out, value| out.hex(&value.to_be_bytes(), LOWER));
    });
}

/// Appends the shortened digest of what `write` writes.
fn ja4_digest(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'_');
    let start = out.len();
    write(out);
    let digest = Sha256::digest(&out[start..]);
    out.truncate(start);
    out.hex(&digest[..6], LOWER);
}

/// Hex of fixed width sorts as its numbers do, so the text is sorted where it stands.
fn ja4_sorted(values: impl Iterator<Item = u16>, out: &mut Vec<u8>) {
    let start = out.len();
    for value in values {
        out.hex(&value.to_be_bytes(), LOWER);
        out.push(b',');
    }
    out[start..].as_chunks_mut::<5>().0.sort_unstable();
    out.truncate(start.max(out.len() - 1));
}
