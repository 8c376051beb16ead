//! The certificates and keys that `[tls]` names.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use ngfwd_crypto::Secret;
use ngfwd_tls::{Authority, Identity, Profile, Trust};

use crate::document::{Table, Value};
use crate::error::{Checked, Fault};
use crate::key_files::{KeyFiles, contents};

/// Where Debian and Red Hat keep their roots.
const SYSTEM_ROOTS: [&str; 2] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];
const SYSTEM: &str = "system";
const DAY: i64 = 86_400;
const WARNING_DAYS: i64 = 30;

pub(super) struct Credentials<'a> {
    files: KeyFiles<'a>,
    trust: Trust,
    outbound: Option<Arc<Profile>>,
    pub(super) ca_expires: Option<i64>,
}

impl<'a> Credentials<'a> {
    pub(super) fn read(table: &Table<'_>, whole: Value<'_>, folder: &'a Path) -> Checked<Self> {
        let mut files = KeyFiles::new(folder);
        let trust = trust(table, whole, &mut files)?;
        let mut own = Self { files, trust, outbound: None, ca_expires: None };
        if table.get("ca_certificate").or(table.get("ca_key")).is_some() {
            own.load_authority(table.required("ca_certificate")?, table.required("ca_key")?)?;
        }
        Ok(own)
    }

    fn load_authority(&mut self, certificate: Value<'_>, key: Value<'_>) -> Checked<()> {
        let (public, secret) = (self.files.public(certificate)?, self.files.secret(key)?);
        let authority = Authority::load(public.expose(), secret.expose());
        let authority = authority.map_err(|why| certificate.fault(why))?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed();
        // Not an error, or a restart would take the whole firewall down.
        let warning = match (*self.ca_expires.insert(authority.expires()) - now).div_euclid(DAY) {
            ..0 => Some("the CA has expired, so what it should decrypt is refused".into()),
            days @ ..WARNING_DAYS => Some(format!("the CA expires in {days} days")),
            _ => None,
        };
        self.files.warnings.extend(warning.map(|it| certificate.fault(it)));
        let profile = Profile::outbound(Arc::new(authority), &self.trust);
        self.outbound = Some(Arc::new(profile.map_err(|it| certificate.fault(it.to_string()))?));
        Ok(())
    }

    /// For a rule that decrypts.
    pub(super) fn profile(&mut self, rule: &Table<'_>, whole: Value<'_>) -> Checked<Arc<Profile>> {
        if rule.get("server_certificate").or(rule.get("server_key")).is_none() {
            return self.outbound.clone().ok_or_else(|| {
                whole.fault(
                    "this rule needs \"ca_certificate\" and \"ca_key\" in [tls], which `ngfwd ca \
                     init` makes, or its own \"server_certificate\" and \"server_key\"",
                )
            });
        }
        let (certificates, keys) =
            (rule.required("server_certificate")?, rule.required("server_key")?);
        if certificates.some_items()?.len() != keys.some_items()?.len() {
            return Err(keys.fault("there must be a key for each certificate, in the same order"));
        }
        let servers = certificates.items().into_iter().zip(keys.items()).map(|(public, key)| {
            let (chain, key) = (self.files.public(public)?, self.files.secret(key)?);
            Identity::load(chain.expose(), key.expose()).map_err(|why| public.fault(why))
        });
        let profile = Profile::inbound(servers.collect::<Checked<_>>()?, &self.trust);
        profile.map(Arc::new).map_err(|error| certificates.fault(error.to_string()))
    }

    pub(super) fn into_warnings(self) -> Vec<Fault> {
        self.files.warnings
    }
}

fn trust(table: &Table<'_>, whole: Value<'_>, files: &mut KeyFiles<'_>) -> Checked<Trust> {
    let mut all = Vec::new();
    for item in table.optional("trust", Value::some_items)?.unwrap_or_default() {
        all.push((item, if item.text()? == SYSTEM { system(item) } else { files.public(item) }?));
    }
    if all.is_empty() && table.get("ca_certificate").is_some() {
        all.push((whole, system(whole)?));
    }
    let roots = all.len();
    for item in table.get("revoked").map(Value::items).unwrap_or_default() {
        all.push((item, files.public(item)?));
    }
    let bytes = Vec::from_iter(all.iter().map(|(_, file)| file.expose()));
    Trust::load(&bytes[..roots], &bytes[roots..]).map_err(|(at, why)| all[at].0.fault(why))
}

fn system(asker: Value<'_>) -> Checked<Rc<Secret>> {
    let found = SYSTEM_ROOTS.iter().find_map(|path| contents(path.as_ref()).ok());
    found.map(|(bytes, _)| Rc::new(bytes)).ok_or_else(|| {
        asker.fault("this system has no roots: install ca-certificates, or name files in \"trust\"")
    })
}
