//! Group 14 of RFC 3526, which AWS-LC has and its safe wrapper leaves out.

#![allow(unsafe_code)]

use std::ptr::{NonNull, null_mut};

use aws_lc_sys as lc;

/// Values are padded to the length of the prime (RFC 7296, sections 2.14 and 3.4).
const LEN: usize = 256;
const GENERATOR: u8 = 2;
/// RFC 3526 asks for 220 to 320. An exponent as long as the prime would cost six times as much.
const EXPONENT_BITS: u32 = 320;

pub(super) struct Modp2048(NonNull<lc::DH>);

// SAFETY: the key is owned, and tied to no thread.
unsafe impl Send for Modp2048 {}
// SAFETY: once a key is made, AWS-LC changes it only under the key's own lock.
unsafe impl Sync for Modp2048 {}

impl Modp2048 {
    /// With its public value.
    pub(super) fn generate() -> Option<(Self, Vec<u8>)> {
        aws_lc_rs::init();
        // SAFETY: takes no arguments.
        let key = Self(NonNull::new(unsafe { lc::DH_new() })?);
        let dh = key.0.as_ptr();
        // SAFETY: `dh` is live. It takes the two numbers on success; otherwise they are still
        // ours, and freeing a null one does nothing.
        unsafe {
            let prime = lc::BN_get_rfc3526_prime_2048(null_mut());
            let generator = lc::BN_bin2bn(&GENERATOR, 1, null_mut());
            if lc::DH_set0_pqg(dh, prime, null_mut(), generator) != 1 {
                lc::BN_free(prime);
                lc::BN_free(generator);
                return None;
            }
        }
        let mut public = vec![0; LEN];
        // SAFETY: `dh` is live, and has a public value once generated. `public` has `LEN` bytes.
        let is_made = unsafe {
            lc::DH_set_length(dh, EXPONENT_BITS) == 1
                && lc::DH_generate_key(dh) == 1
                && lc::BN_bn2bin_padded(public.as_mut_ptr(), LEN, lc::DH_get0_pub_key(dh)) == 1
        };
        is_made.then_some((key, public))
    }

    pub(super) fn agree(&self, peer: &[u8]) -> Option<Vec<u8>> {
        let mut shared = vec![0; LEN];
        // SAFETY: `peer` is read within its length, `shared` is as long as the prime, and the
        // number is checked for null and freed once.
        let written = unsafe {
            let peer = NonNull::new(lc::BN_bin2bn(peer.as_ptr(), peer.len(), null_mut()))?.as_ptr();
            let written = lc::DH_compute_key_padded(shared.as_mut_ptr(), peer, self.0.as_ptr());
            lc::BN_free(peer);
            written
        };
        (usize::try_from(written) == Ok(LEN)).then_some(shared)
    }
}

impl Drop for Modp2048 {
    fn drop(&mut self) {
        // SAFETY: the key is owned, and not used again. Freeing wipes it.
        unsafe { lc::DH_free(self.0.as_ptr()) }
    }
}
