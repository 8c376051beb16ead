//! Certificate revocation lists.

use std::fmt;

use webpki::{CertRevocationList, Error, OwnedCertRevocationList};
use x509_parser::asn1_rs::FromDer;
use x509_parser::revocation_list::CertificateRevocationList;

use super::certificate::Certificate;
use super::name;

pub(super) struct RevocationList {
    der: Vec<u8>,
    pub issuer: Vec<u8>,
    /// When it was issued and its number, which together order an issuer's lists.
    pub edition: (i64, u64),
    pub next_update: i64,
    pub list: CertRevocationList<'static>,
}

impl RevocationList {
    pub(super) fn parse(der: &[u8]) -> Result<Self, String> {
        let (_, parsed) = CertificateRevocationList::from_der(der)
            .map_err(|_| "a revocation list is not well-formed X.509")?;
        let issuer = parsed.issuer().as_raw().to_vec();
        let complain =
            |fault: &str| format!("the revocation list of \"{}\" {fault}", name::display(&issuer));
        let next_update =
            parsed.next_update().ok_or_else(|| complain("has no date of next update"))?;
        if parsed.extensions().is_empty() {
            return Err(complain(
                "has no number, which RFC 5280 requires: for `openssl ca`, set `crlnumber`",
            ));
        }
        let list = OwnedCertRevocationList::from_der(der).map_err(|error| match error {
            Error::UnsupportedDeltaCrl => complain("is a delta: give the full list"),
            Error::UnsupportedIndirectCrl => complain("is indirect, which is not supported"),
            other => complain(&format!("cannot be used ({other:?})")),
        })?;
        let number = parsed.crl_number().and_then(|number| number.try_into().ok()).unwrap_or(0);
        Ok(Self {
            der: der.to_vec(),
            issuer,
            edition: (parsed.last_update().timestamp(), number),
            next_update: next_update.timestamp(),
            list: list.into(),
        })
    }

    pub(super) fn revokes(&self, certificate: &Certificate) -> bool {
        self.issuer == certificate.issuer
            && matches!(self.list.find_serial(&certificate.serial), Ok(Some(_)))
    }
}

impl PartialEq for RevocationList {
    fn eq(&self, other: &Self) -> bool {
        self.der == other.der
    }
}

impl Eq for RevocationList {}

impl fmt::Debug for RevocationList {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\"{}\"", name::display(&self.issuer))
    }
}
