//! Saying why a chain was refused. webpki tells the fault, but not which certificate has it.

use std::iter::successors;
use std::sync::Arc;

use rustls_pki_types::UnixTime;
use webpki::Error;
use x509_parser::time::ASN1Time;

use super::certificate::Certificate;
use super::name;
use super::revocation::RevocationList;
use super::scheme::SUPPORTED;

/// Stands for a list of purposes that has none of ours.
pub(super) const WRONG_PURPOSE: Error = Error::EmptyEkuExtension;

pub(super) fn explain(
    error: &Error,
    own: &Certificate,
    issuers: &[&Certificate],
    lists: &[Arc<RevocationList>],
    now: UnixTime,
) -> String {
    let issuer_of = |below: &&Certificate| {
        let issuer = issuers.iter().find(|issuer| issuer.subject == below.issuer);
        issuer.copied().filter(|_| below.issuer != below.subject)
    };
    // Names can form a loop.
    let path: Vec<_> = successors(Some(own), issuer_of).take(issuers.len() + 1).collect();
    culprit(error, &path, lists, now.as_secs().cast_signed())
        .unwrap_or_else(|| format!("the certificate {own}, or one above it, {}", fault(error)))
}

fn culprit(
    error: &Error,
    path: &[&Certificate],
    lists: &[Arc<RevocationList>],
    now: i64,
) -> Option<String> {
    let issuer = |one: &Certificate| name::display(&one.issuer);
    let list_for = |one: &Certificate| lists.iter().find(|list| list.issuer == one.issuer);
    let out_of_date = || {
        let one = path.iter().find(|one| !one.validity.contains(&now))?;
        Some(if now < *one.validity.start() {
            format!("the certificate {one} is not valid until {}", date(*one.validity.start()))
        } else {
            format!("the certificate {one} expired on {}", date(*one.validity.end()))
        })
    };
    match error {
        Error::CertExpired { .. } | Error::CertNotValidYet { .. } => out_of_date(),
        Error::UnknownIssuer | Error::MaximumPathDepthExceeded => out_of_date().or_else(|| {
            let (own, top) = (path.first()?, issuer(path.last()?));
            Some(format!(
                "the certificate {own} comes from \"{top}\", which is not a trusted authority"
            ))
        }),
        Error::CertRevoked => {
            let one = path.iter().find(|one| lists.iter().any(|list| list.revokes(one)))?;
            Some(format!("the certificate {one} (serial {}) is revoked", hex::encode(&one.serial)))
        }
        Error::UnknownRevocationStatus => {
            let one = path.iter().find(|one| list_for(one).is_none())?;
            Some(format!(
                "there is no revocation list from \"{}\", so the certificate {one} is refused",
                issuer(one)
            ))
        }
        Error::CrlExpired { .. } => path.iter().find_map(|one| {
            let list = list_for(one).filter(|list| list.next_update <= now)?;
            Some(format!(
                "the revocation list of {list:?} has been stale since {}, so the certificate {one} \
                 is refused",
                date(list.next_update)
            ))
        }),
        _ => None,
    }
}

fn fault(error: &Error) -> String {
    let fault = match error {
        Error::InvalidSignatureForPublicKey => {
            "was not signed by the trusted authority that has its issuer's name"
        }
        Error::InvalidCrlSignatureForPublicKey | Error::IssuerNotCrlSigner => {
            "has a revocation list that its issuer did not sign, or may not sign"
        }
        Error::UnknownRevocationStatus => "is covered by none of the revocation lists",
        Error::CrlExpired { .. } => "has a stale revocation list",
        Error::CaUsedAsEndEntity => "is marked as an authority (CA), but is used as a peer's own",
        Error::EndEntityUsedAsCa | Error::PathLenConstraintViolated => {
            "was issued by one that may not issue it"
        }
        Error::NameConstraintViolation => "has a name that its authority may not vouch for",
        Error::UnsupportedCertVersion => "is not of version 3: issue it with an alternative name",
        Error::UnsupportedCriticalExtension => "has a critical extension that is not supported",
        _ if *error == WRONG_PURPOSE => {
            "has an extended key usage without ipsecIKE, serverAuth or clientAuth"
        }
        Error::UnsupportedSignatureAlgorithmContext(_)
        | Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
            return format!("is not signed with {SUPPORTED}");
        }
        Error::UnsupportedCrlSignatureAlgorithmContext(_)
        | Error::UnsupportedCrlSignatureAlgorithmForPublicKeyContext(_) => {
            return format!("has a revocation list that is not signed with {SUPPORTED}");
        }
        other => return format!("cannot be used ({other:?})"),
    };
    fault.to_owned()
}

fn date(seconds: i64) -> String {
    let Ok(time) = ASN1Time::from_timestamp(seconds).map(|time| time.to_datetime()) else {
        return format!("second {seconds} of Unix time");
    };
    format!("{} {:02}:{:02} UTC", time.date(), time.hour(), time.minute())
}
