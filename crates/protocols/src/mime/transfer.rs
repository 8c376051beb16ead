//! The transfer encodings of mail, decoded in any pieces and as leniently as mail readers do.

use crate::gather::number;
use crate::headers::{Headers, Known};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Transfer {
    #[default]
    Plain,
    /// With the bits that do not make a byte yet.
    Base64 {
        bits: u32,
        count: u8,
    },
    QuotedPrintable(Escape),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Escape {
    None,
    Equals,
    Second(u8),
}

const NOT_BASE64: u8 = 0xff;
const BASE64: [u8; 256] = {
    let alphabet = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let (mut table, mut value) = ([NOT_BASE64; 256], 0);
    while value < 64 {
        table[alphabet[value] as usize] = value as u8;
        value += 1;
    }
    table
};

impl Transfer {
    pub(super) fn declared(headers: &Headers) -> Self {
        if headers.begins(Known::ContentTransferEncoding, "base64") {
            Self::Base64 { bits: 0, count: 0 }
        } else if headers.begins(Known::ContentTransferEncoding, "quoted-printable") {
            Self::QuotedPrintable(Escape::None)
        } else {
            Self::Plain
        }
    }

    /// `out` has room for two bytes more than `input`.
    pub(super) fn decode<'a>(&mut self, input: &'a [u8], out: &'a mut [u8]) -> &'a [u8] {
        let mut len = 0;
        let mut put = |byte| {
            out[len] = byte;
            len += 1;
        };
        match self {
            Self::Plain => return input,
            Self::Base64 { bits, count } => {
                for &byte in input {
                    match BASE64[usize::from(byte)] {
                        NOT_BASE64 if byte == b'=' => *count = 0,
                        NOT_BASE64 => {}
                        value => (*bits, *count) = (*bits << 6 | u32::from(value), *count + 6),
                    }
                    if *count >= 8 {
                        *count -= 8;
                        put((*bits >> *count) as u8);
                    }
                }
            }
            Self::QuotedPrintable(escape) => {
                for &byte in input {
                    *escape = match (*escape, byte) {
                        (Escape::None, b'=') | (Escape::Equals, b'\r' | b' ' | b'\t') => {
                            Escape::Equals
                        }
                        (Escape::Equals, b'\n') => Escape::None,
                        (Escape::Equals, _) => Escape::Second(byte),
                        (Escape::None, _) => {
                            put(byte);
                            Escape::None
                        }
                        (Escape::Second(first), _) => {
                            match number(&[first, byte], 16) {
                                Some(value) => put(value as u8),
                                None => [b'=', first, byte].into_iter().for_each(&mut put),
                            }
                            Escape::None
                        }
                    };
                }
            }
        }
        &out[..len]
    }
}
