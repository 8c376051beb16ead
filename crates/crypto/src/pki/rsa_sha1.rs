//! The only RSA signature that every peer without RFC 7427 can verify (RFC 7296, section 3.8).
//! AWS-LC makes it, but its safe wrapper does not.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::RsaKeyPair;
use aws_lc_sys as lc;

pub(super) fn sign(key: &RsaKeyPair, octets: &[u8]) -> Option<Vec<u8>> {
    let (pkcs8, hash) = (key.as_der().ok()?, digest(&SHA1_FOR_LEGACY_USE_ONLY, octets));
    let (pkcs8, hash): (&[u8], &[u8]) = (pkcs8.as_ref(), hash.as_ref());
    let mut input = lc::CBS { data: pkcs8.as_ptr(), len: pkcs8.len() };
    let (mut signature, mut len) = (vec![0; key.public_modulus_len()], 0);
    // SAFETY: `input` and `hash` are read within their lengths. The copy is of the same RSA key,
    // so `signature` is as long as its modulus. The copy outlives `rsa`, and is freed once.
    let is_signed = unsafe {
        let copy = NonNull::new(lc::EVP_parse_private_key(&mut input))?.as_ptr();
        let (rsa, out) = (lc::EVP_PKEY_get0_RSA(copy), signature.as_mut_ptr());
        let is_signed = !rsa.is_null()
            && lc::RSA_sign(lc::NID_sha1, hash.as_ptr(), hash.len(), out, &mut len, rsa) == 1;
        lc::EVP_PKEY_free(copy);
        is_signed
    };
    is_signed.then_some(signature)
}
