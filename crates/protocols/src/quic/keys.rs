//! The protection of Initial packets (RFC 9001, 5; RFC 9369, 3.3).

use std::ops::Range;

use ngfwd_wire::Direction;
use ring::aead::{self, Aad, LessSafeKey, Nonce, quic};
use ring::hkdf::{HKDF_SHA256, KeyType, Prk, Salt};

pub(super) struct Version {
    salt: &'static [u8; 20],
    label_prefix: &'static [u8],
    /// The other types of long header follow this one, modulo four.
    pub(super) initial_type: u8,
}

const V1: Version = Version {
    salt: b"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a",
    label_prefix: b"quic",
    initial_type: 0,
};
const V2: Version = Version {
    salt: b"\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9",
    label_prefix: b"quicv2",
    initial_type: 1,
};
const DRAFT_29: Version = Version {
    salt: b"\xaf\xbf\xec\x28\x99\x93\xd2\x4c\x9e\x97\x86\xf1\x9c\x61\x11\xe0\x43\x90\xa8\x99",
    ..V1
};
const DRAFT_23: Version = Version {
    salt: b"\xc3\xee\xf7\x12\xc7\x2e\xbb\x5a\x11\xa7\xd2\x43\x2b\xb4\x63\x65\xbe\xf9\xf5\x02",
    ..V1
};

impl Version {
    pub(super) fn find(number: u32) -> Option<&'static Self> {
        match number {
            1 | 0xff00_0021..=0xff00_0022 => Some(&V1),
            0x6b33_43cf => Some(&V2),
            0xff00_001d..=0xff00_0020 => Some(&DRAFT_29),
            0xff00_0017..=0xff00_001c | 0xface_b002 => Some(&DRAFT_23),
            _ => None,
        }
    }
}

pub(super) struct Keys {
    pub(super) header: quic::HeaderProtectionKey,
    pub(super) payload: LessSafeKey,
    iv: [u8; aead::NONCE_LEN],
}

impl Keys {
    pub(super) fn derive(version: &Version, id: &[u8], direction: Direction) -> Option<Self> {
        let initial = Salt::new(HKDF_SHA256, version.salt).extract(id);
        let sender = [b"client", b"server"][direction.index()];
        let secret = Prk::new_less_safe(HKDF_SHA256, &expand::<32>(&initial, sender, b" in")?);
        let prefix = version.label_prefix;
        let header = expand::<16>(&secret, prefix, b" hp")?;
        let payload = expand::<16>(&secret, prefix, b" key")?;
        Some(Self {
            header: quic::HeaderProtectionKey::new(&quic::AES_128, &header).ok()?,
            payload: LessSafeKey::new(aead::UnboundKey::new(&aead::AES_128_GCM, &payload).ok()?),
            iv: expand(&secret, prefix, b" iv")?,
        })
    }

    /// Initial packets are too few for their numbers to have been shortened.
    pub(super) fn nonce(&self, number: &[u8]) -> Nonce {
        let mut nonce = self.iv;
        nonce.iter_mut().rev().zip(number.iter().rev()).for_each(|(byte, digit)| *byte ^= digit);
        Nonce::assume_unique_for_key(nonce)
    }

    /// Decrypts in place, and returns where the frames are.
    pub(super) fn open(&self, packet: &mut [u8], number_offset: usize) -> Option<Range<usize>> {
        let mask = self.header.new_mask(packet.get(number_offset + 4..number_offset + 20)?).ok()?;
        packet[0] ^= mask[0] & 15;
        let header_len = number_offset + 1 + usize::from(packet[0] & 3);
        let (header, payload) = packet.split_at_mut(header_len);
        header[number_offset..].iter_mut().zip(&mask[1..]).for_each(|(byte, mask)| *byte ^= mask);
        let nonce = self.nonce(&header[number_offset..]);
        let frames = self.payload.open_in_place(nonce, Aad::from(header), payload).ok()?;
        Some(header_len..header_len + frames.len())
    }
}

/// HKDF-Expand-Label (RFC 8446, 7.1) with no context.
fn expand<const N: usize>(secret: &Prk, prefix: &[u8], suffix: &[u8]) -> Option<[u8; N]> {
    struct Len(usize);
    impl KeyType for Len {
        fn len(&self) -> usize {
            self.0
        }
    }
    let lengths = [0, N as u8, (6 + prefix.len() + suffix.len()) as u8];
    let mut output = [0; N];
    let info = [&lengths[..], b"tls13 ", prefix, suffix, &[0]];
    secret.expand(&info, Len(N)).ok()?.fill(&mut output).ok()?;
    Some(output)
}
