//! Signatures in IKE's AUTH payload: RFC 7427, and the methods before it.

use aws_lc_rs::signature::{self as lc, UnparsedPublicKey, VerificationAlgorithm};
use rustls_pki_types::{AlgorithmIdentifier, alg_id};
use x509_parser::asn1_rs::FromDer;
use x509_parser::oid_registry::{OID_NIST_HASH_SHA256, OID_NIST_HASH_SHA384, OID_NIST_HASH_SHA512};
use x509_parser::public_key::RSAPublicKey;
use x509_parser::signature_algorithm::SignatureAlgorithm;
use x509_parser::x509;

use super::name::{SEQUENCE, element};
use super::scheme::{SCHEMES, SUPPORTED};

pub(super) mod method {
    pub(crate) const RSA: u8 = 1;
    pub(crate) const P256: u8 = 9;
    pub(crate) const P384: u8 = 10;
    pub(crate) const P521: u8 = 11;
    /// The data names its own algorithm.
    pub(crate) const NAMED: u8 = 14;
}

pub(super) const SHA256: u16 = 2;
pub(super) const SHA384: u16 = 3;
pub(super) const SHA512: u16 = 4;
/// No hash, which is how Ed25519 is offered (RFC 8420).
pub(super) const IDENTITY: u16 = 5;

/// The data of our SIGNATURE_HASH_ALGORITHMS notification.
pub const SIGNATURE_HASHES: &[u8] =
    [SHA256.to_be_bytes(), SHA384.to_be_bytes(), SHA512.to_be_bytes(), IDENTITY.to_be_bytes()]
        .as_flattened();

/// The two fields of an AUTH payload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub method: u8,
    pub data: Vec<u8>,
}

impl Signature {
    pub(super) fn named(algorithm: AlgorithmIdentifier, value: &[u8]) -> Self {
        let name = element(SEQUENCE, &algorithm);
        Self { method: method::NAMED, data: [&[name.len() as u8], &name[..], value].concat() }
    }
}

/// The public key in a certificate. Only `Trust::verify` gives one out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerKey {
    pub(super) algorithm: Vec<u8>,
    pub(super) bits: Vec<u8>,
}

impl PeerKey {
    /// Checks an AUTH payload's method and data against the octets that the peer should have signed.
    pub fn verify(&self, octets: &[u8], method: u8, data: &[u8]) -> Result<(), String> {
        let (key, algorithms): (_, &[&'static dyn VerificationAlgorithm]) = match method {
            method::NAMED => return self.verify_named(octets, data),
            // The method leaves the hash open. Most peers use SHA-1, and some that of the PRF.
            method::RSA => (
                alg_id::RSA_ENCRYPTION,
                &[
                    &lc::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
                    &lc::RSA_PKCS1_2048_8192_SHA256,
                    &lc::RSA_PKCS1_2048_8192_SHA384,
                    &lc::RSA_PKCS1_2048_8192_SHA512,
                ],
            ),
            method::P256 => (alg_id::ECDSA_P256, &[&lc::ECDSA_P256_SHA256_FIXED]),
            method::P384 => (alg_id::ECDSA_P384, &[&lc::ECDSA_P384_SHA384_FIXED]),
            method::P521 => (alg_id::ECDSA_P521, &[&lc::ECDSA_P521_SHA512_FIXED]),
            _ => {
                return Err(format!("authentication method {method} is not a supported signature"));
            }
        };
        if *key != self.algorithm {
            return Err(format!(
                "authentication method {method} does not suit the certificate's key"
            ));
        }
        self.check(algorithms, octets, data)
    }

    fn verify_named(&self, octets: &[u8], data: &[u8]) -> Result<(), String> {
        let parts = data.split_first().and_then(|(&len, rest)| rest.split_at_checked(len.into()));
        let (name, value) = parts.ok_or("the signature is cut short")?;
        let Ok(([], name)) = x509::AlgorithmIdentifier::from_der(name) else {
            return Err("the signature's algorithm is malformed".into());
        };
        let id = usual_spelling(&name);
        let scheme =
            SCHEMES.iter().find(|one| Some(one.signature) == id && *one.key == self.algorithm);
        let scheme = scheme.ok_or_else(|| {
            format!(
                "the signature's algorithm ({}) does not suit the certificate's key, or is not \
                 {SUPPORTED}; with PSS, the salt must be as long as the hash",
                name.algorithm.to_id_string()
            )
        })?;
        self.check(&[scheme.algorithm], octets, value)
    }

    fn check(
        &self,
        algorithms: &[&'static dyn VerificationAlgorithm],
        octets: &[u8],
        value: &[u8],
    ) -> Result<(), String> {
        let mut keys = algorithms.iter().map(|&one| UnparsedPublicKey::new(one, &self.bits));
        if keys.any(|key| key.verify(octets, value).is_ok()) {
            return Ok(());
        }
        Err("the signature was not made with the certificate's key, or not over this exchange"
            .into())
    }

    pub(super) fn is_supported(&self) -> bool {
        if *alg_id::RSA_ENCRYPTION == self.algorithm {
            let digits =
                |key: RSAPublicKey| key.modulus.iter().skip_while(|&&byte| byte == 0).count();
            return RSAPublicKey::from_der(&self.bits)
                .is_ok_and(|(_, key)| (2048..=8192).contains(&(8 * digits(key))));
        }
        SCHEMES.iter().any(|scheme| *scheme.key == self.algorithm)
    }
}

/// Peers differ in whether they write out null and default parameters (RFC 7427, appendix A.4).
fn usual_spelling(name: &x509::AlgorithmIdentifier) -> Option<AlgorithmIdentifier> {
    if let Ok(SignatureAlgorithm::RSASSA_PSS(pss)) = SignatureAlgorithm::try_from(name) {
        let hash = pss.hash_algorithm_oid();
        let id = match pss.salt_length() {
            32 if *hash == OID_NIST_HASH_SHA256 => alg_id::RSA_PSS_SHA256,
            48 if *hash == OID_NIST_HASH_SHA384 => alg_id::RSA_PSS_SHA384,
            64 if *hash == OID_NIST_HASH_SHA512 => alg_id::RSA_PSS_SHA512,
            _ => return None,
        };
        return (pss.mask_gen_algorithm().ok()?.hash == *hash).then_some(id);
    }
    let oid = element(0x06, name.algorithm.as_bytes());
    let is_bare = |id: &AlgorithmIdentifier| matches!(id.strip_prefix(&oid[..]), Some([] | [5, 0]));
    SCHEMES.iter().map(|scheme| scheme.signature).find(is_bare)
}
