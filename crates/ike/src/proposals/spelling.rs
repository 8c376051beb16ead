//! A peer's proposals in strongSwan's spelling, including algorithms that we refuse.

use ngfwd_crypto::Proposal;

use crate::message::{Notice, Offer, Protocol, Transform};
use crate::words::{Failure, list};

const MOST_TRANSFORMS: usize = 48;

/// `what` is "IKE" or "child SA".
pub(crate) fn difference(what: &str, ours: &[Proposal], theirs: &[Offer]) -> String {
    let (ours, theirs) = (spell(ours), list(theirs.iter().map(offer)));
    format!("no {what} proposal in common: ours are {ours}; the peer's are {theirs}")
}

/// A refusal of an IKE SA does not say what the peer would have taken.
pub(crate) fn explain(notice: Notice, ours: &[Proposal]) -> Failure {
    Failure::hearsay(match notice {
        Notice::NO_PROPOSAL_CHOSEN | Notice::INVALID_KE_PAYLOAD => {
            format!("the peer accepts none of our IKE proposals: {}", spell(ours))
        }
        _ => format!("the peer refuses the IKE SA with {notice}"),
    })
}

pub(crate) fn spell(ours: &[Proposal]) -> String {
    list(super::offers(ours, &[]).iter().map(offer))
}

fn offer(offer: &Offer) -> String {
    let names = |kind| offer.of_kind(kind).map(name).collect::<Vec<_>>();
    let integrity = names(Transform::INTEGRITY);
    let mut prf = names(Transform::PRF);
    if prf.iter().map(|name| name.strip_prefix("prf")).eq(integrity.iter().map(|it| Some(&**it))) {
        prf.clear();
    }
    let mut esn = names(Transform::ESN);
    if esn == ["noesn"] {
        esn.clear();
    }
    let others = offer.transforms.iter().filter(|it| !super::KINDS.contains(&it.kind));
    let others = others.copied().map(name).collect();
    let mut all =
        [names(Transform::CIPHER), integrity, prf, names(Transform::GROUP), esn, others].concat();
    if all.len() > MOST_TRANSFORMS {
        all.truncate(MOST_TRANSFORMS);
        all.push("...".into());
    }
    all.join("-") + if offer.protocol == Protocol::AH { " (AH)" } else { "" }
}

fn name(Transform { kind, id, key_bits }: Transform) -> String {
    let sized = |family: &str, mode: &str| format!("{family}{key_bits}{mode}");
    let name = match (kind, id) {
        (Transform::CIPHER, 2) => "des",
        (Transform::CIPHER, 3) => "3des",
        (Transform::CIPHER, 7) => return sized("blowfish", ""),
        (Transform::CIPHER, 11) => "null",
        (Transform::CIPHER, 12) => return sized("aes", ""),
        (Transform::CIPHER, 13) => return sized("aes", "ctr"),
        (Transform::CIPHER, 14..=16) => return sized("aes", &format!("ccm{}", (id - 12) * 4)),
        (Transform::CIPHER, 18..=20) => return sized("aes", &format!("gcm{}", (id - 16) * 4)),
        (Transform::CIPHER, 21) => return sized("aes", "gmac"),
        (Transform::CIPHER, 23) => return sized("camellia", ""),
        (Transform::CIPHER, 24) => return sized("camellia", "ctr"),
        (Transform::CIPHER, 28) => "chacha20poly1305",
        (Transform::CIPHER, _) => return format!("cipher{id}"),
        (Transform::PRF, 1) => "prfmd5",
        (Transform::PRF, 2) => "prfsha1",
        (Transform::PRF, 4) => "prfaesxcbc",
        (Transform::PRF, 5) => "prfsha256",
        (Transform::PRF, 6) => "prfsha384",
        (Transform::PRF, 7) => "prfsha512",
        (Transform::PRF, 8) => "prfaescmac",
        (Transform::PRF, _) => return format!("prf{id}"),
        (Transform::INTEGRITY | Transform::GROUP, 0) => "none",
        (Transform::INTEGRITY, 1) => "md5",
        (Transform::INTEGRITY, 2) => "sha1",
        (Transform::INTEGRITY, 5) => "aesxcbc",
        (Transform::INTEGRITY, 8) => "aescmac",
        (Transform::INTEGRITY, 12) => "sha256",
        (Transform::INTEGRITY, 13) => "sha384",
        (Transform::INTEGRITY, 14) => "sha512",
        (Transform::INTEGRITY, _) => return format!("integrity{id}"),
        (Transform::GROUP, 1) => "modp768",
        (Transform::GROUP, 2) => "modp1024",
        (Transform::GROUP, 5) => "modp1536",
        (Transform::GROUP, 14) => "modp2048",
        (Transform::GROUP, 15) => "modp3072",
        (Transform::GROUP, 16) => "modp4096",
        (Transform::GROUP, 17) => "modp6144",
        (Transform::GROUP, 18) => "modp8192",
        (Transform::GROUP, 19) => "ecp256",
        (Transform::GROUP, 20) => "ecp384",
        (Transform::GROUP, 21) => "ecp521",
        (Transform::GROUP, 28) => "ecp256bp",
        (Transform::GROUP, 29) => "ecp384bp",
        (Transform::GROUP, 30) => "ecp512bp",
        (Transform::GROUP, 31) => "x25519",
        (Transform::GROUP, 32) => "x448",
        (Transform::GROUP, _) => return format!("group{id}"),
        (Transform::ESN, 0) => "noesn",
        (Transform::ESN, 1) => "esn",
        _ => return format!("transform{kind}_{id}"),
    };
    name.into()
}
