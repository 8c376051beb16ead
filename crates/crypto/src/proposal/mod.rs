//! Proposals, spelled as strongSwan spells them.

mod names;

use std::fmt;

use names::Word;

use crate::{Cipher, Group, Integrity, Suite};

/// IKE numbers its proposals in one byte.
const MOST: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Ike,
    Esp,
    Ah,
}

/// One algorithm of each type that is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Proposal {
    pub suite: Suite,
    /// Always for IKE, and only for it.
    pub prf: Option<Integrity>,
    /// Always for IKE. For ESP and AH it asks for perfect forward secrecy.
    pub group: Option<Group>,
    /// Sequence numbers have 64 bits.
    pub is_extended: bool,
}

impl fmt::Display for Proposal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.suite)?;
        if let Some(prf) = self.prf.filter(|&prf| Some(prf) != self.suite.integrity) {
            write!(formatter, "-prf{prf}")?;
        }
        if let Some(group) = self.group {
            write!(formatter, "-{group}")?;
        }
        formatter.write_str(if self.is_extended { "-esn" } else { "" })
    }
}

/// Reads a list such as `aes256gcm16-x25519, aes128-aes256-sha256`, and gives every combination
/// that it allows, the most preferred first.
pub fn proposals(text: &str, purpose: Purpose) -> Result<Vec<Proposal>, String> {
    let mut all = Vec::new();
    for one in text.split(',').map(str::trim).filter(|it| !it.is_empty()) {
        let offer = Offer::read(one)?;
        offer.check(purpose).map_err(|fault| format!("{one:?} {fault}"))?;
        offer.combinations(purpose).into_iter().for_each(|it| add(&mut all, it));
        if all.len() > MOST {
            return Err(format!("these proposals make more than {MOST} combinations"));
        }
    }
    if all.is_empty() {
        let example = match purpose {
            Purpose::Ike => "aes256gcm16-prfsha256-x25519",
            Purpose::Esp => "aes256gcm16",
            Purpose::Ah => "sha256",
        };
        return Err(format!("no proposal is given; an example is {example:?}"));
    }
    Ok(all)
}

fn add<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

/// The algorithms between two commas.
#[derive(Default)]
struct Offer {
    ciphers: Vec<Cipher>,
    integrities: Vec<Integrity>,
    prfs: Vec<Integrity>,
    groups: Vec<Option<Group>>,
    extended: Vec<bool>,
}

impl Offer {
    fn read(text: &str) -> Result<Self, String> {
        let mut offer = Self::default();
        for name in text.split('-').map(str::trim) {
            match names::read(name)? {
                Word::Cipher(it) => add(&mut offer.ciphers, it),
                Word::Integrity(it) => add(&mut offer.integrities, it),
                Word::Prf(it) => add(&mut offer.prfs, it),
                Word::Group(it) => add(&mut offer.groups, it),
                Word::Extended(it) => add(&mut offer.extended, it),
            }
        }
        Ok(offer)
    }

    fn check(&self, purpose: Purpose) -> Result<(), &'static str> {
        let lacks_integrity = self.integrities.is_empty();
        Err(match purpose {
            Purpose::Ah if !self.ciphers.is_empty() => "has a cipher, but AH does not encrypt",
            Purpose::Ah if lacks_integrity => "needs an integrity algorithm, such as sha256",
            Purpose::Ah => return Ok(()),
            _ if self.ciphers.is_empty() => "needs a cipher, such as aes256gcm16",
            _ if lacks_integrity && !self.ciphers.iter().all(|it| it.is_aead()) => {
                "encrypts without integrity, which RFC 8221 and RFC 8247 forbid: add one such as sha256"
            }
            Purpose::Esp => return Ok(()),
            _ if lacks_integrity && self.prfs.is_empty() => "needs a PRF, such as prfsha256",
            _ if self.groups.is_empty() || self.groups.contains(&None) => {
                "needs a Diffie-Hellman group, such as x25519"
            }
            _ if self.extended.contains(&true) => "has esn, which is for ESP and AH",
            Purpose::Ike => return Ok(()),
        })
    }

    /// As in strongSwan, IKE's integrity algorithm is also its PRF unless one is named, and
    /// neither is kept where it has no use.
    fn combinations(&self, purpose: Purpose) -> Vec<Proposal> {
        let some = |list: &[Integrity]| list.iter().copied().map(Some).collect::<Vec<_>>();
        let ciphers: Vec<_> = self.ciphers.iter().copied().map(Some).collect();
        let mut all = Vec::new();
        for &cipher in or(&ciphers, &[None]) {
            for &hash in or(&some(&self.integrities), &[None]) {
                let integrity = hash.filter(|_| !cipher.is_some_and(Cipher::is_aead));
                let suite = Suite { cipher, integrity };
                for &prf in or(&some(&self.prfs), &[hash]) {
                    let prf = prf.filter(|_| purpose == Purpose::Ike);
                    for &group in or(&self.groups, &[None]) {
                        let finish = |&is_extended| Proposal { suite, prf, group, is_extended };
                        all.extend(or(&self.extended, &[false]).iter().map(finish));
                    }
                }
            }
        }
        all
    }
}

fn or<'a, T>(named: &'a [T], default: &'a [T]) -> &'a [T] {
    if named.is_empty() { default } else { named }
}
