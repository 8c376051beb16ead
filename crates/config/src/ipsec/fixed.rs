//! `static`: keys that are never renewed.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use ngfwd_crypto::{Cipher, Integrity, Keying, Proposal, Suite};

use crate::document::{Table, Value};
use crate::error::Checked;
use crate::key_files::{self, KeyFiles};
use crate::{Keys, Peer};

pub(super) const KEYS: &[&str] = &["out_spi", "out_key_file", "in_spi", "in_key_file"];

/// RFC 4303 reserves the lower ones.
const FIRST_SPI: u32 = 256;

/// What earlier tunnels have taken, each with its tunnel's name.
#[derive(Default)]
pub(super) struct Seen<'a> {
    spis: HashMap<u32, &'a str>,
    /// By digest, so that no copy of a key is left unwiped.
    keys: HashMap<u64, (&'a str, &'a str)>,
    digests: RandomState,
}

impl<'a> Seen<'a> {
    pub(super) fn read(
        &mut self,
        name: &'a str,
        tunnel: &Table<'a>,
        table: &Table<'a>,
        remote: &Peer,
        proposal: Proposal,
        files: &mut KeyFiles<'_>,
    ) -> Checked<Keys> {
        if *remote == Peer::Any {
            return Err(tunnel.required("remote")?.fault(r#"remote = "any" needs "ike""#));
        }
        let mut keying = |spi: &str, file: &str| {
            let spi = table.required(spi)?.number(FIRST_SPI..=u32::MAX)?;
            self.keying(name, spi, table.required(file)?, proposal, files)
        };
        let (outbound, inbound) =
            (keying("out_spi", "out_key_file")?, keying("in_spi", "in_key_file")?);
        if let Some(other) = self.spis.insert(inbound.spi, name) {
            let why = format!("the tunnel {other:?} already receives with this SPI");
            return Err(table.required("in_spi")?.fault(why));
        }
        Ok(Keys::Static { outbound, inbound })
    }

    fn keying(
        &mut self,
        name: &'a str,
        spi: u32,
        file: Value<'a>,
        Proposal { suite, is_extended, .. }: Proposal,
        files: &mut KeyFiles<'_>,
    ) -> Checked<Keying> {
        let key = files.secret_text(file, |text| match key_files::hex(text)? {
            key if key.expose().len() == suite.key_len() => Ok(key),
            key => Err(format!("has {} hex digits, {}", key.expose().len() * 2, needs(suite))),
        })?;
        let keying = Keying { spi, suite, is_extended, key };
        let digest = self.digests.hash_one(keying.main_key());
        if let Some((tunnel, key)) = self.keys.insert(digest, (name, file.key)) {
            return Err(file.fault(format!(
                "this key is also the {key:?} of the tunnel {tunnel:?}; each direction of each \
                 tunnel needs its own"
            )));
        }
        Ok(keying)
    }
}

fn needs(suite: Suite) -> String {
    let cipher = suite.cipher.map(|cipher| match cipher {
        Cipher::AesCbc(_) => format!("{} of key", cipher.key_len() * 2),
        _ => format!("{} of key, then 8 of salt", cipher.key_len() * 2 - 8),
    });
    let integrity = suite.integrity.map(Integrity::key_len);
    let integrity = integrity.map(|length| format!("{} of HMAC key", length * 2));
    let parts = Vec::from_iter(cipher.into_iter().chain(integrity)).join(", then ");
    format!("and needs {}: {parts}", suite.key_len() * 2)
}
