//! What an IKE peer calls itself (RFC 7296, section 3.5).

use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::str::FromStr;

use super::name::{self, Attribute};

const IPV4: u8 = 1;
pub(super) const FQDN: u8 = 2;
pub(super) const EMAIL: u8 = 3;
const IPV6: u8 = 5;
pub(super) const NAME: u8 = 9;
pub(super) const KEY_ID: u8 = 11;

/// Bounds what a stranger can make us compare and log.
const MAX_LEN: usize = 1024;

/// Equal to another if both name the same peer: letter case in names does not count, nor do the
/// string types in a distinguished name. It keeps its own bytes, which AUTH signs.
#[derive(Clone)]
pub struct Identity {
    kind: u8,
    data: Vec<u8>,
    essence: Essence,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Essence {
    Address(IpAddr),
    Bytes(Vec<u8>),
    Name(Vec<Attribute>),
}

impl Identity {
    /// From an ID payload's type and identification data.
    pub fn from_payload(kind: u8, data: &[u8]) -> Result<Self, String> {
        let len = data.len();
        if !(1..=MAX_LEN).contains(&len) {
            return Err(format!("an identity must have 1 to {MAX_LEN} bytes, not {len}"));
        }
        let essence = match kind {
            IPV4 | IPV6 => address(data)
                .filter(|address| address.is_ipv4() == (kind == IPV4))
                .map(Essence::Address)
                .ok_or_else(|| format!("the identity is an address of the wrong length ({len})"))?,
            FQDN | EMAIL => Essence::Bytes(data.to_ascii_lowercase()),
            NAME => Essence::Name(
                name::folded(data).ok_or("the identity is a malformed distinguished name")?,
            ),
            KEY_ID => Essence::Bytes(data.to_vec()),
            _ => return Err(format!("identities of type {kind} are not supported")),
        };
        Ok(Self { kind, data: data.to_vec(), essence })
    }

    /// The ID payload's type.
    pub fn kind(&self) -> u8 {
        self.kind
    }

    /// The ID payload's identification data.
    pub fn data(&self) -> &[u8] {
        &self.data
    }
}

pub(super) fn address(bytes: &[u8]) -> Option<IpAddr> {
    let ipv4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    ipv4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

impl From<IpAddr> for Identity {
    fn from(address: IpAddr) -> Self {
        let (kind, data) = match address {
            IpAddr::V4(address) => (IPV4, address.octets().to_vec()),
            IpAddr::V6(address) => (IPV6, address.octets().to_vec()),
        };
        Self { kind, data, essence: Essence::Address(address) }
    }
}

/// The type that strongSwan gives to this text, and the text without what marks the type.
fn classify(text: &str) -> (u8, &str) {
    if let Some((prefix, rest)) = text.split_once(':') {
        match prefix.to_ascii_lowercase().as_str() {
            "ipv4" => return (IPV4, rest),
            "ipv6" => return (IPV6, rest),
            "fqdn" | "dns" => return (FQDN, rest),
            "email" | "rfc822" | "userfqdn" => return (EMAIL, rest),
            "asn1dn" => return (NAME, rest),
            "keyid" => return (KEY_ID, rest),
            _ => {}
        }
    }
    match (text.strip_prefix('@'), text.parse()) {
        _ if text.contains('=') => (NAME, text),
        (Some(rest), _) if rest.starts_with('#') => (KEY_ID, rest),
        (Some(rest), _) => rest.strip_prefix('@').map_or((FQDN, rest), |rest| (EMAIL, rest)),
        _ if text.contains('@') => (EMAIL, text),
        (_, Ok(IpAddr::V4(_))) => (IPV4, text),
        (_, Ok(IpAddr::V6(_))) => (IPV6, text),
        _ if text.contains(':') => (KEY_ID, text),
        _ => (FQDN, text),
    }
}

impl FromStr for Identity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, value) = classify(text.trim());
        if let Some(digits) = value.strip_prefix('#') {
            let data = hex::decode(digits.replace(':', ""))
                .map_err(|_| "after `#`, an identity is pairs of hexadecimal digits")?;
            return Self::from_payload(kind, &data);
        }
        if kind != KEY_ID && (value.starts_with('%') || value.contains('*')) {
            return Err("an identity names one peer: `%any` and `*` are not supported".into());
        }
        match (kind, value.parse::<IpAddr>()) {
            (IPV4, Ok(address @ IpAddr::V4(_))) | (IPV6, Ok(address @ IpAddr::V6(_))) => {
                Ok(address.into())
            }
            (IPV4 | IPV6, _) => Err(format!("{value:?} is not an address of that family")),
            (NAME, _) => Self::from_payload(kind, &name::encode(value)?),
            _ => Self::from_payload(kind, value.as_bytes()),
        }
    }
}

/// Shows the type where the text alone would suggest another, so that two identities that differ
/// do not look alike in a message.
impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match &self.essence {
            Essence::Address(address) => return address.fmt(formatter),
            Essence::Name(_) => return formatter.pad(&name::display(&self.data)),
            Essence::Bytes(_) => self.data.escape_ascii().to_string(),
        };
        let is_plain =
            text.len() == self.data.len() && !text.starts_with('#') && text.trim() == text;
        formatter.pad(&match self.kind {
            KEY_ID if is_plain => format!("keyid:{text}"),
            KEY_ID => format!("keyid:#{}", hex::encode(&self.data)),
            kind if classify(&text) == (kind, &text) => text,
            FQDN => format!("fqdn:{text}"),
            _ => format!("email:{text}"),
        })
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Identity({self})")
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.essence == other.essence
    }
}

impl Eq for Identity {}

impl Hash for Identity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.kind, &self.essence).hash(state);
    }
}
