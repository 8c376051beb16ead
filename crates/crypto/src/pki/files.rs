//! Finding certificates, lists and keys in a file of PEM or DER.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls_pki_types::{CertificateDer, CertificateRevocationListDer};
use x509_parser::asn1_rs::{Any, FromDer, Tag};
use zeroize::Zeroizing;

use super::name::SEQUENCE;
use crate::Secret;

const ENCRYPTED: &str =
    "the private key is encrypted: `openssl pkey -in OLD -out NEW` writes it without a passphrase";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Certificate,
    RevocationList,
    PrivateKey,
}

impl Content {
    fn of(label: &str) -> Option<Self> {
        match label {
            "CERTIFICATE" | "X509 CERTIFICATE" => Some(Self::Certificate),
            "X509 CRL" => Some(Self::RevocationList),
            _ => label.ends_with("PRIVATE KEY").then_some(Self::PrivateKey),
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Certificate => "certificate",
            Self::RevocationList => "revocation list",
            Self::PrivateKey => "private key",
        }
    }
}

/// At least one.
pub fn read_certificates(file: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    Ok(read(file, Content::Certificate)?.iter().map(|it| it.expose().to_vec().into()).collect())
}

pub fn read_revocation_lists(
    file: &[u8],
) -> Result<Vec<CertificateRevocationListDer<'static>>, String> {
    Ok(read(file, Content::RevocationList)?.iter().map(|it| it.expose().to_vec().into()).collect())
}

/// Its DER.
pub fn read_private_key(file: &[u8]) -> Result<Secret, String> {
    let one = <[Secret; 1]>::try_from(read(file, Content::PrivateKey)?);
    one.map(|[key]| key).map_err(|_| "expected one private key, but found several".into())
}

/// The DER of each such thing in the file; at least one. No error quotes the file.
pub(super) fn read(file: &[u8], wanted: Content) -> Result<Vec<Secret>, String> {
    let noun = wanted.noun();
    if file.starts_with(&[0xff, 0xfe]) || file.starts_with(&[0xfe, 0xff]) {
        return Err(format!("the {noun} is saved as UTF-16: save it as UTF-8"));
    }
    let text = Zeroizing::new(String::from_utf8_lossy(file).into_owned());
    if file.first() == Some(&SEQUENCE) && !text.contains("-----BEGIN ") {
        return binary(file, wanted).map(|der| vec![der]);
    }
    let (mut found, mut other) = (Vec::new(), None);
    for section in text.split("-----BEGIN ").skip(1) {
        let (label, rest) = section.split_once("-----").unwrap_or_default();
        let (body, _) = rest.split_once("-----END ").ok_or_else(|| {
            format!("the file of the {noun} is cut short: a BEGIN line has no END line")
        })?;
        let label = label.to_ascii_uppercase();
        match Content::of(&label) {
            Some(content) if content == wanted => found.push(decode(&label, body, noun)?),
            Some(content) => other = Some(content.noun()),
            None if label.ends_with("REQUEST") => other = Some("request for a certificate"),
            None if label.ends_with("PUBLIC KEY") => other = Some("public key"),
            None => {}
        }
    }
    match other {
        _ if !found.is_empty() => Ok(found),
        Some(other) => Err(format!("expected a {noun}, but found a {other}")),
        None => Err(format!("found no {noun} in PEM or DER form")),
    }
}

fn decode(label: &str, body: &str, noun: &str) -> Result<Secret, String> {
    if label.starts_with("ENCRYPTED") || body.contains(",ENCRYPTED") {
        return Err(ENCRYPTED.into());
    }
    let mut digits = Zeroizing::new(body.as_bytes().to_vec());
    digits.retain(|byte| !byte.is_ascii_whitespace());
    let der = STANDARD.decode(&*digits);
    der.map(Secret::from).map_err(|_| format!("the {noun} is damaged: its text is not base64"))
}

/// DER has no label, but its first two fields tell apart the files that are often given in error.
fn binary(file: &[u8], wanted: Content) -> Result<Secret, String> {
    let damaged = |_| format!("the {} is damaged or cut short", wanted.noun());
    let (rest, outer) = Any::from_der(file).map_err(damaged)?;
    let (after_first, first) = Any::from_der(outer.data).map_err(damaged)?;
    let (_, second) = Any::from_der(after_first).map_err(damaged)?;
    match (first.tag(), first.data, second.tag()) {
        (Tag::Integer, [3], _) => {
            Err("PKCS#12 is not read: `openssl pkcs12 -in OLD -nodes -out NEW` makes PEM of it"
                .into())
        }
        (Tag::Sequence, _, Tag::OctetString) if wanted == Content::PrivateKey => {
            Err(ENCRYPTED.into())
        }
        _ if !rest.trim_ascii().is_empty() => {
            Err(format!("more follows the {} in DER: use PEM for several", wanted.noun()))
        }
        _ => Ok(file[..file.len() - rest.len()].to_vec().into()),
    }
}
