//! HMAC, cut to the length of an ICV.

use arrayvec::ArrayVec;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac as aws_lc;
use ring::hmac as ring;

use super::{Engine, Plan};
use crate::{Icv, Integrity};

/// Expanded only for the engines in its plan.
pub(crate) struct MacKey {
    pub(crate) plan: Plan,
    icv_len: usize,
    aws_lc: Option<aws_lc::Key>,
    ring: Option<ring::Key>,
}

impl MacKey {
    pub(crate) fn new(integrity: Integrity, key: &[u8], plan: Plan) -> Self {
        let (in_ring, in_aws_lc) = match integrity {
            Integrity::Sha1 => {
                (ring::HMAC_SHA1_FOR_LEGACY_USE_ONLY, aws_lc::HMAC_SHA1_FOR_LEGACY_USE_ONLY)
            }
            Integrity::Sha256 => (ring::HMAC_SHA256, aws_lc::HMAC_SHA256),
            Integrity::Sha384 => (ring::HMAC_SHA384, aws_lc::HMAC_SHA384),
            Integrity::Sha512 => (ring::HMAC_SHA512, aws_lc::HMAC_SHA512),
        };
        Self {
            plan,
            icv_len: integrity.icv_len(),
            aws_lc: plan.uses(Engine::AwsLc).then(|| aws_lc::Key::new(in_aws_lc, key)),
            ring: plan.uses(Engine::Ring).then(|| ring::Key::new(in_ring, key)),
        }
    }

    /// Only ring takes a `suffix`: aws-lc-rs allocates to sign anything in pieces.
    pub(crate) fn sign(&self, data: &[u8], suffix: Option<[u8; 4]>) -> Option<Icv> {
        let cut = |whole: &[u8]| ArrayVec::try_from(whole.get(..self.icv_len)?).ok();
        if suffix.is_none() && self.plan.engine(data.len()) == Engine::AwsLc {
            return cut(aws_lc::sign(self.aws_lc.as_ref()?, data).as_ref());
        }
        let mut context = ring::Context::with_key(self.ring.as_ref()?);
        context.update(data);
        if let Some(suffix) = suffix {
            context.update(&suffix);
        }
        cut(context.sign().as_ref())
    }

    pub(crate) fn verify(&self, data: &[u8], suffix: Option<[u8; 4]>, icv: &[u8]) -> bool {
        self.sign(data, suffix).is_some_and(|ours| verify_slices_are_equal(&ours, icv).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first case of RFC 2202, and of RFC 4868, 2.7.2.
    #[test]
    fn both_engines_give_the_published_values() {
        for (integrity, icv) in [
            (Integrity::Sha1, "b617318655057264e28bc0b6"),
            (Integrity::Sha256, "198a607eb44bfbc69903a0f1cf2bbdc5"),
            (Integrity::Sha384, "b6a8d5636f5c6a7224f9977dcf7ee6c7fb6d0c48cbdee973"),
            (Integrity::Sha512, "637edc6e01dce7e6742a99451aae82df23da3e92439e590e43e761b33e910fb8"),
        ] {
            let bytes = vec![0x0b; integrity.key_len()];
            let [ring, aws_lc] =
                Engine::ALL.map(|it| MacKey::new(integrity, &bytes, Plan::only(it)));
            assert_eq!(hex::encode(aws_lc.sign(b"Hi There", None).unwrap()), icv);
            assert_eq!(hex::encode(ring.sign(b"Hi There", None).unwrap()), icv);
            assert_eq!(hex::encode(ring.sign(b"Hi T", Some(*b"here")).unwrap()), icv);
        }
    }
}
