//! The authorities that we believe, and judging a peer's certificates by them.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use rustls_pki_types::{SignatureVerificationAlgorithm, UnixTime};
use webpki::{
    EndEntityCert, Error, ExpirationPolicy, ExtendedKeyUsageValidator, KeyPurposeId,
    KeyPurposeIdIter, RevocationOptionsBuilder, VerifiedPath, anchor_from_trusted_cert,
};

use super::certificate::Certificate;
use super::files::{self, Content};
use super::revocation::RevocationList;
use super::scheme::{SCHEMES, SUPPORTED};
use super::{Identity, PeerKey, refusal};

/// Bounds the work that a stranger can ask for.
const MAX_CHAIN: usize = 8;

/// It starts by believing nobody.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trust {
    authorities: Vec<Arc<Certificate>>,
    /// Newest first, because only the first list that covers a certificate is consulted.
    lists: Vec<Arc<RevocationList>>,
}

impl Trust {
    /// From the contents of a file, PEM or DER.
    pub fn add_authorities(&mut self, file: &[u8]) -> Result<(), String> {
        for authority in Certificate::read_all(file)? {
            if !authority.may_issue {
                return Err(format!(
                    "the certificate {authority} is not that of an authority (CA)"
                ));
            }
            if !authority.key.is_supported() {
                return Err(format!("the authority {authority} does not sign with {SUPPORTED}"));
            }
            anchor_from_trusted_cert(&authority.der)
                .map_err(|error| format!("the authority {authority} cannot be used ({error:?})"))?;
            if !self.authorities.iter().any(|known| **known == authority) {
                self.authorities.push(authority.into());
            }
        }
        Ok(())
    }

    /// From the contents of a file, PEM or DER. Once there is any list, every authority in a
    /// peer's chain needs a current one.
    pub fn add_revocation_lists(&mut self, file: &[u8]) -> Result<(), String> {
        for der in files::read(file, Content::RevocationList)? {
            self.lists.push(RevocationList::parse(der.expose())?.into());
        }
        self.lists.sort_by_key(|list| Reverse(list.edition));
        Ok(())
    }

    /// The data of a CERTREQ payload, after its encoding: 20 bytes for each authority.
    pub fn request(&self) -> Vec<u8> {
        self.authorities.iter().flat_map(|authority| &authority.key_hash).copied().collect()
    }

    /// `chain` is the DER in the peer's CERT payloads, its own first, and `identity` is who it
    /// claims to be. It has proved nothing until the key that is returned verifies its AUTH.
    pub fn verify(
        &self,
        chain: &[impl AsRef<[u8]>],
        identity: &Identity,
        now: SystemTime,
    ) -> Result<PeerKey, String> {
        if chain.len() > MAX_CHAIN {
            return Err(format!("the peer sent more than {MAX_CHAIN} certificates"));
        }
        let chain = chain.iter().map(|der| Certificate::parse(der.as_ref()));
        let chain = chain.collect::<Result<Vec<_>, _>>()?;
        let (own, sent) = chain.split_first().ok_or("the peer sent no certificate")?;
        let now = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).unwrap_or_default());
        let issuers: Vec<_> = self.authorities.iter().map(Arc::as_ref).chain(sent).collect();
        self.find_path(own, &issuers, now)
            .map_err(|error| refusal::explain(&error, own, &issuers, &self.lists, now))?;
        if !own.may_sign {
            return Err(format!(
                "the key usage of the certificate {own} does not allow signatures"
            ));
        }
        if !own.key.is_supported() {
            return Err(format!("the certificate {own} does not sign with {SUPPORTED}"));
        }
        own.vouch_for(identity)?;
        Ok(own.key.clone())
    }

    /// An authority whose issuer is also ours is only a step on the way, so it can be revoked.
    fn roots(&self) -> impl Iterator<Item = &Certificate> {
        self.authorities.iter().map(Arc::as_ref).filter(|authority| {
            authority.issuer == authority.subject
                || self.authorities.iter().all(|other| other.subject != authority.issuer)
        })
    }

    fn find_path(
        &self,
        own: &Certificate,
        issuers: &[&Certificate],
        now: UnixTime,
    ) -> Result<(), Error> {
        let schemes = SCHEMES.each_ref().map(|one| one as &dyn SignatureVerificationAlgorithm);
        // webpki looks neither at a root's dates nor at an issuer's key usage.
        let roots =
            self.roots().filter(|root| root.validity.contains(&now.as_secs().cast_signed()));
        let roots: Vec<_> = roots.flat_map(|root| anchor_from_trusted_cert(&root.der)).collect();
        let may_all_issue = |path: &VerifiedPath| {
            let may_issue = |der| issuers.iter().any(|one| one.der == der && one.may_issue);
            let may_all = path.intermediate_certificates().all(|step| may_issue(step.der()));
            if may_all { Ok(()) } else { Err(Error::EndEntityUsedAsCa) }
        };
        let steps: Vec<_> = issuers.iter().map(|issuer| issuer.der[..].into()).collect();
        let lists: Vec<_> = self.lists.iter().map(|list| &list.list).collect();
        let revocation = RevocationOptionsBuilder::new(&lists)
            .ok()
            .map(|options| options.with_expiration_policy(ExpirationPolicy::Enforce).build());
        EndEntityCert::try_from(&own.der)?
            .verify_for_usage(
                &schemes,
                &roots,
                &steps,
                now,
                ForIke,
                revocation,
                Some(&may_all_issue),
            )
            .map(drop)
    }
}

/// Wider than RFC 4945, section 5.1.3.12, because gateways are often given certificates for TLS.
struct ForIke;

impl ExtendedKeyUsageValidator for ForIke {
    fn validate(&self, purposes: KeyPurposeIdIter) -> Result<(), Error> {
        const SERVER_AUTH: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 1];
        const CLIENT_AUTH: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 2];
        const IPSEC_IKE: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 17];
        const ANY: &[u8] = &[0x55, 29, 37, 0];
        let fitting = [SERVER_AUTH, CLIENT_AUTH, IPSEC_IKE, ANY].map(KeyPurposeId::new);
        let purposes = purposes.collect::<Result<Vec<_>, _>>()?;
        let fits = purposes.is_empty() || purposes.iter().any(|one| fitting.contains(one));
        if fits { Ok(()) } else { Err(refusal::WRONG_PURPOSE) }
    }
}
