//! The names of algorithms, and why some are refused.

use std::fmt;

use crate::{Cipher, Group, Integrity, KeySize, Suite};

pub(super) enum Word {
    Cipher(Cipher),
    Integrity(Integrity),
    Prf(Integrity),
    Group(Option<Group>),
    Extended(bool),
}

const CIPHERS: &str = "aes256gcm16, chacha20poly1305, aes256 or aes256ctr";
const HASHES: &str = "sha256, sha384 or sha512";
const PRFS: &str = "prfsha256, prfsha384 or prfsha512";
const GROUPS: &str = "x25519, ecp256, ecp384 or modp2048";

pub(super) fn read(written: &str) -> Result<Word, String> {
    let name = written.to_ascii_lowercase();
    if let Some(word) = supported(&name) {
        return Ok(word);
    }
    Err(match refused(&name) {
        Some((why, instead)) => format!("{written:?} {why}; use {instead}"),
        None if name.is_empty() => "a proposal has a \"-\" with no algorithm beside it".into(),
        None => format!(
            "{written:?} is not the name of an algorithm; proposals look like \"aes256gcm16\" or \
             \"aes128-sha256-x25519\""
        ),
    })
}

fn supported(name: &str) -> Option<Word> {
    Some(match name {
        "chacha20poly1305" => Word::Cipher(Cipher::ChaCha20Poly1305),
        "x25519" | "curve25519" => Word::Group(Some(Group::X25519)),
        "ecp256" => Word::Group(Some(Group::P256)),
        "ecp384" => Word::Group(Some(Group::P384)),
        "modp2048" => Word::Group(Some(Group::Modp2048)),
        "none" | "modpnone" => Word::Group(None),
        "esn" => Word::Extended(true),
        "noesn" => Word::Extended(false),
        _ => match (aes(name), name.strip_prefix("prf")) {
            (Some((size, "")), _) => Word::Cipher(Cipher::AesCbc(size)),
            (Some((size, "ctr")), _) => Word::Cipher(Cipher::AesCtr(size)),
            (Some((size, "gcm" | "gcm16" | "gcm128")), _) => Word::Cipher(Cipher::AesGcm(size)),
            (_, Some(name)) => Word::Prf(hash(name)?),
            (_, None) => Word::Integrity(hash(name)?),
        },
    })
}

/// The key's size, and the mode that follows it.
fn aes(name: &str) -> Option<(KeySize, &str)> {
    let rest = name.strip_prefix("aes")?;
    Some(match rest.split_at_checked(3) {
        Some(("128", mode)) => (KeySize::Bits128, mode),
        Some(("192", mode)) => (KeySize::Bits192, mode),
        Some(("256", mode)) => (KeySize::Bits256, mode),
        _ => (KeySize::Bits128, rest),
    })
}

fn hash(name: &str) -> Option<Integrity> {
    match name {
        "sha" | "sha1" => Some(Integrity::Sha1),
        "sha256" | "sha2_256" => Some(Integrity::Sha256),
        "sha384" | "sha2_384" => Some(Integrity::Sha384),
        "sha512" | "sha2_512" => Some(Integrity::Sha512),
        _ => None,
    }
}

/// What is wrong with a real algorithm, and what to use in its place.
fn refused(name: &str) -> Option<(&'static str, &'static str)> {
    const UNSUPPORTED: &str = "is not supported";
    let family = name.trim_end_matches(|it: char| it.is_ascii_digit());
    let is_one_of = |list: &str, name: &str| list.split(' ').any(|it| it == name);
    let other_groups = "modp3072 modp4096 modp6144 modp8192 ecp192 ecp224 ecp521 ecp224bp ecp256bp \
                        ecp384bp ecp512bp x448 curve448 mlkem512 mlkem768 mlkem1024";
    let other_modes = "gcm8 gcm12 gcm64 gcm96 ccm ccm8 ccm12 ccm16 ccm64 ccm96 ccm128 gmac";
    Some(match name {
        "des" | "des_iv32" | "des_iv64" => {
            ("is forbidden by RFC 8221: a 56-bit key can be found by search", CIPHERS)
        }
        _ if family == "blowfish" || name == "3idea" => {
            ("is forbidden by RFC 8221: its 64-bit blocks soon repeat", CIPHERS)
        }
        "3des" => {
            ("is discouraged by RFC 8221 and refused: its 64-bit blocks soon repeat", CIPHERS)
        }
        "md5" | "md5_128" | "kpdk_md5" => ("is forbidden by RFC 8221: MD5 is broken", HASHES),
        "desmac" | "des_mac" => ("is forbidden by RFC 8221: DES is broken", HASHES),
        "prfmd5" => ("is forbidden by RFC 8247: MD5 is broken", PRFS),
        "modp768" | "modp1024s160" => ("is forbidden by RFC 8247: the group is too small", GROUPS),
        "modp1024" | "modp1536" => {
            ("is discouraged by RFC 8247 and refused: the group is too small", GROUPS)
        }
        "modp2048s224" | "modp2048s256" => {
            ("is discouraged by RFC 8247 and refused: the group has small subgroups", GROUPS)
        }
        "modpnull" => ("is refused: it exchanges no secret", GROUPS),
        "null" => ("is not supported: ESP always encrypts here", "a cipher, or AH"),
        "aesxcbc" | "aescmac" | "camelliaxcbc" | "sha1_160" | "sha256_96" | "sha2_256_96" => {
            (UNSUPPORTED, HASHES)
        }
        "prfaesxcbc" | "prfaescmac" | "prfcamelliaxcbc" => (UNSUPPORTED, PRFS),
        _ if is_one_of(other_groups, name) => (UNSUPPORTED, GROUPS),
        _ if aes(name).is_some_and(|(_, mode)| is_one_of(other_modes, mode))
            || is_one_of("cast serpent twofish idea rc", family)
            || name.starts_with("camellia") =>
        {
            (UNSUPPORTED, CIPHERS)
        }
        _ => return None,
    })
}

impl fmt::Display for Cipher {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, mode) = match *self {
            Self::AesGcm(size) => (size, "gcm16"),
            Self::AesCbc(size) => (size, ""),
            Self::AesCtr(size) => (size, "ctr"),
            Self::ChaCha20Poly1305 => return formatter.write_str("chacha20poly1305"),
        };
        write!(formatter, "aes{}{mode}", size as usize * 8)
    }
}

impl fmt::Display for Integrity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Sha1 => "sha1",
            Self::Sha256 => "sha256",
            Self::Sha384 => "sha384",
            Self::Sha512 => "sha512",
        })
    }
}

impl fmt::Display for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Modp2048 => "modp2048",
            Self::P256 => "ecp256",
            Self::P384 => "ecp384",
            Self::X25519 => "x25519",
        })
    }
}

impl fmt::Display for Suite {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.cipher, self.integrity) {
            (Some(cipher), Some(integrity)) => write!(formatter, "{cipher}-{integrity}"),
            (Some(cipher), None) => cipher.fmt(formatter),
            (None, Some(integrity)) => integrity.fmt(formatter),
            (None, None) => Ok(()),
        }
    }
}
