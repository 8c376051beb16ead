//! What a certificate says. Whether to believe it is for `Trust`.

use std::fmt;
use std::ops::RangeInclusive;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls_pki_types::CertificateDer;
use x509_parser::asn1_rs::{Any, FromDer};
use x509_parser::prelude::{GeneralName, ParsedExtension, X509Certificate, X509Version};

use super::files::{self, Content};
use super::identity::{self, EMAIL, FQDN, KEY_ID, NAME};
use super::{Identity, PeerKey, name};

/// How many of its names a message lists.
const NAMES_SHOWN: usize = 8;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Certificate {
    pub der: CertificateDer<'static>,
    pub subject: Vec<u8>,
    pub issuer: Vec<u8>,
    pub serial: Vec<u8>,
    /// In Unix seconds.
    pub validity: RangeInclusive<i64>,
    /// The subject first, unless it is empty.
    pub identities: Vec<Identity>,
    pub key: PeerKey,
    /// How CERTREQ names an authority (RFC 7296, section 3.7).
    pub key_hash: Vec<u8>,
    pub may_issue: bool,
    pub may_sign: bool,
}

impl Certificate {
    pub(super) fn read_all(file: &[u8]) -> Result<Vec<Self>, String> {
        files::read(file, Content::Certificate)?
            .iter()
            .map(|der| Self::parse(der.expose()))
            .collect()
    }

    pub(super) fn parse(der: &[u8]) -> Result<Self, String> {
        Self::extract(der).ok_or_else(|| "a certificate is not well-formed X.509".into())
    }

    fn extract(der: &[u8]) -> Option<Self> {
        let (_, parsed) = X509Certificate::from_der(der).ok()?;
        let (subject, issuer) = (parsed.subject().as_raw(), parsed.issuer().as_raw());
        let key_info = parsed.public_key();
        let algorithm = Any::from_der(Any::from_der(key_info.raw).ok()?.1.data).ok()?.1.data;
        let usage = parsed.key_usage().ok()?.map(|usage| usage.value);
        // Version 1 has no way to mark an authority, and old roots use it.
        let is_authority =
            parsed.is_ca() || parsed.version() == X509Version::V1 && subject == issuer;
        let validity = parsed.validity();
        Some(Self {
            der: der.to_vec().into(),
            subject: subject.to_vec(),
            issuer: issuer.to_vec(),
            serial: parsed.raw_serial().to_vec(),
            validity: validity.not_before.timestamp()..=validity.not_after.timestamp(),
            identities: identities(&parsed),
            key: PeerKey {
                algorithm: algorithm.to_vec(),
                bits: key_info.subject_public_key.data.to_vec(),
            },
            key_hash: digest(&SHA1_FOR_LEGACY_USE_ONLY, key_info.raw).as_ref().to_vec(),
            may_issue: is_authority && usage.is_none_or(|usage| usage.key_cert_sign()),
            // RFC 4945, section 5.1.3.2.
            may_sign: usage
                .is_none_or(|usage| usage.digital_signature() || usage.non_repudiation()),
        })
    }

    /// The same identity, in the certificate's own bytes. As in RFC 4945, section 3.1, a host name
    /// must be an alternative name: neither a common name nor a wildcard will do.
    pub(super) fn vouch_for(&self, identity: &Identity) -> Result<&Identity, String> {
        self.identities.iter().find(|own| *own == identity).ok_or_else(|| {
            let names = self.identities.iter().filter(|own| own.kind() != KEY_ID).take(NAMES_SHOWN);
            let names: Vec<_> = names.map(|own| format!("\"{own}\"")).collect();
            format!(
                "the identity \"{identity}\" is not the certificate's subject or one of its \
                 alternative names, which are: {}",
                names.join(", ")
            )
        })
    }
}

fn identities(parsed: &X509Certificate) -> Vec<Identity> {
    let make = |kind, data: &[u8]| Identity::from_payload(kind, data).ok();
    let (mut all, mut key_id) = (Vec::from_iter(make(NAME, parsed.subject().as_raw())), None);
    for extension in parsed.extensions() {
        match extension.parsed_extension() {
            ParsedExtension::SubjectAlternativeName(names) => {
                all.extend(names.general_names.iter().filter_map(|name| match name {
                    GeneralName::DNSName(name) => make(FQDN, name.as_bytes()),
                    GeneralName::RFC822Name(name) => make(EMAIL, name.as_bytes()),
                    GeneralName::DirectoryName(name) => make(NAME, name.as_raw()),
                    GeneralName::IPAddress(bytes) => identity::address(bytes).map(Identity::from),
                    _ => None,
                }));
            }
            ParsedExtension::SubjectKeyIdentifier(id) => key_id = make(KEY_ID, id.0),
            _ => {}
        }
    }
    all.extend(key_id);
    all
}

/// Its subject, in quotes.
impl fmt::Display for Certificate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.identities.first() {
            Some(identity) => write!(formatter, "\"{identity}\""),
            None => write!(formatter, "\"{}\"", name::display(&[])),
        }
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
