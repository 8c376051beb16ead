//! The signatures that we verify, on certificates, on revocation lists and in AUTH alike.

use aws_lc_rs::signature::{self as lc, UnparsedPublicKey, VerificationAlgorithm};
use rustls_pki_types::alg_id::{self, AlgorithmIdentifier};
use rustls_pki_types::{InvalidSignature, SignatureVerificationAlgorithm};

pub(super) const SUPPORTED: &str =
    "RSA of 2048 to 8192 bits or ECDSA on P-256, P-384 or P-521 with SHA-2, or Ed25519";

#[derive(Debug)]
pub(super) struct Scheme {
    pub key: AlgorithmIdentifier,
    pub signature: AlgorithmIdentifier,
    pub algorithm: &'static dyn VerificationAlgorithm,
}

const fn scheme(
    key: AlgorithmIdentifier,
    signature: AlgorithmIdentifier,
    algorithm: &'static dyn VerificationAlgorithm,
) -> Scheme {
    Scheme { key, signature, algorithm }
}

pub(super) static SCHEMES: [Scheme; 16] = [
    scheme(alg_id::RSA_ENCRYPTION, alg_id::RSA_PKCS1_SHA256, &lc::RSA_PKCS1_2048_8192_SHA256),
    scheme(alg_id::RSA_ENCRYPTION, alg_id::RSA_PKCS1_SHA384, &lc::RSA_PKCS1_2048_8192_SHA384),
    scheme(alg_id::RSA_ENCRYPTION, alg_id::RSA_PKCS1_SHA512, &lc::RSA_PKCS1_2048_8192_SHA512),
    scheme(alg_id::RSA_ENCRYPTION, alg_id::RSA_PSS_SHA256, &lc::RSA_PSS_2048_8192_SHA256),
    scheme(alg_id::RSA_ENCRYPTION, alg_id::RSA_PSS_SHA384, &lc::RSA_PSS_2048_8192_SHA384),
    scheme(alg_id::RSA_ENCRYPTION, alg_id::RSA_PSS_SHA512, &lc::RSA_PSS_2048_8192_SHA512),
    scheme(alg_id::ECDSA_P256, alg_id::ECDSA_SHA256, &lc::ECDSA_P256_SHA256_ASN1),
    scheme(alg_id::ECDSA_P256, alg_id::ECDSA_SHA384, &lc::ECDSA_P256_SHA384_ASN1),
    scheme(alg_id::ECDSA_P256, alg_id::ECDSA_SHA512, &lc::ECDSA_P256_SHA512_ASN1),
    scheme(alg_id::ECDSA_P384, alg_id::ECDSA_SHA256, &lc::ECDSA_P384_SHA256_ASN1),
    scheme(alg_id::ECDSA_P384, alg_id::ECDSA_SHA384, &lc::ECDSA_P384_SHA384_ASN1),
    scheme(alg_id::ECDSA_P384, alg_id::ECDSA_SHA512, &lc::ECDSA_P384_SHA512_ASN1),
    scheme(alg_id::ECDSA_P521, alg_id::ECDSA_SHA256, &lc::ECDSA_P521_SHA256_ASN1),
    scheme(alg_id::ECDSA_P521, alg_id::ECDSA_SHA384, &lc::ECDSA_P521_SHA384_ASN1),
    scheme(alg_id::ECDSA_P521, alg_id::ECDSA_SHA512, &lc::ECDSA_P521_SHA512_ASN1),
    scheme(alg_id::ED25519, alg_id::ED25519, &lc::ED25519),
];

impl SignatureVerificationAlgorithm for Scheme {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let key = UnparsedPublicKey::new(self.algorithm, key);
        key.verify(message, signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.key
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.signature
    }
}
