//! A suite in cryptodev's terms.

use ngfwd_crypto::{Cipher, Integrity, Keying};
use ngfwd_dpdk_sys as sys;

/// None for AH, and for a key that does not fit its suite.
pub(super) fn of(keying: &Keying) -> Option<sys::ngfwd_transform> {
    let suite = keying.suite;
    if keying.key.expose().len() != suite.key_len() {
        return None;
    }
    let sizes = sys::ngfwd_transform {
        key_len: keying.cipher_key().len() as u16,
        auth_key_len: keying.integrity_key().len() as u16,
        icv_len: suite.icv_len() as u16,
        ..Default::default()
    };
    let aad_len = if keying.is_extended { 12 } else { 8 };
    let aead = |aead| sys::ngfwd_transform { aead, iv_len: 12, aad_len, ..sizes };
    let chain = |cipher, it| sys::ngfwd_transform { cipher, auth: hmac(it), iv_len: 16, ..sizes };
    Some(match (suite.cipher?, suite.integrity) {
        (Cipher::AesGcm(_), None) => aead(sys::RTE_CRYPTO_AEAD_AES_GCM),
        (Cipher::ChaCha20Poly1305, None) => aead(sys::RTE_CRYPTO_AEAD_CHACHA20_POLY1305),
        (Cipher::AesCbc(_), Some(integrity)) => chain(sys::RTE_CRYPTO_CIPHER_AES_CBC, integrity),
        (Cipher::AesCtr(_), Some(integrity)) => chain(sys::RTE_CRYPTO_CIPHER_AES_CTR, integrity),
        _ => return None,
    })
}

fn hmac(integrity: Integrity) -> sys::rte_crypto_auth_algorithm {
    match integrity {
        Integrity::Sha1 => sys::RTE_CRYPTO_AUTH_SHA1_HMAC,
        Integrity::Sha256 => sys::RTE_CRYPTO_AUTH_SHA256_HMAC,
        Integrity::Sha384 => sys::RTE_CRYPTO_AUTH_SHA384_HMAC,
        Integrity::Sha512 => sys::RTE_CRYPTO_AUTH_SHA512_HMAC,
    }
}
