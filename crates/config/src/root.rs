//! The file as a whole.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::document::{Value, unsupported};
use crate::error::{Checked, Fault};
use crate::{Config, Error, ips, policy, ports, settings};

const MAX_FILE_MIB: u64 = 64;
const KEYS: &[&str] = &[
    "version",
    "dataplane",
    "ports",
    "wires",
    "flows",
    "addresses",
    "services",
    "policy",
    "ips",
    "log",
    "control",
];
const RESERVED: &[&str] = &["routes", "neighbors", "nat", "ipsec", "tls"];

impl Config {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let text = read_text(path).map_err(|source| Error::Read { path: path.into(), source })?;
        Self::parse(&text, path)
    }

    /// `path` names the text in errors, and relative paths start at its folder.
    pub fn parse(text: &str, path: &Path) -> Result<Self, Error> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut warnings = Vec::new();
        let mut config = read(text, path, &mut warnings)
            .map_err(|fault| Error::Invalid(fault.locate(path, text)))?;
        config.warnings = warnings.into_iter().map(|fault| fault.locate(path, text)).collect();
        Ok(config)
    }
}

fn read_text(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?.take(MAX_FILE_MIB << 20);
    let text = io::read_to_string(&mut file)?;
    if file.limit() == 0 {
        return Err(io::Error::other(format!("a configuration must be under {MAX_FILE_MIB} MiB")));
    }
    Ok(text)
}

fn read(text: &str, path: &Path, warnings: &mut Vec<Fault>) -> Checked<Config> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let document = DeTable::parse(text).map_err(|error| Fault {
        span: error.span().unwrap_or_default(),
        message: error.message().to_owned(),
    })?;
    let document = Spanned::new(0..0, DeValue::Table(document.into_inner()));
    let root = Value::root(&document).table(KEYS, RESERVED)?;
    if let Some(version) = root.get("version")
        && version.number(0..=u32::MAX)? != 1
    {
        return Err(version.fault(unsupported("a \"version\" other than 1")));
    }

    let mut config = Config::default();
    root.set("dataplane", &mut config.dataplane, settings::dataplane)?;
    (config.ports, config.zones) = ports::read(root.required("ports")?, &config.dataplane)?;
    root.set("wires", &mut config.wires, settings::wires)?;
    root.set("flows", &mut config.flows, settings::flows)?;
    let zones = config.zones.clone();
    let objects = policy::Objects::read(&root, &zones, text)?;
    config.policy = policy::read(&root, &objects)?;
    root.set("ips", &mut config.ips, |table| ips::read(table, &root, path, text))?;
    root.set("log", &mut config.log, |table| settings::log(table, folder))?;
    root.set("control", &mut config.control, |table| settings::control(table, folder, warnings))?;
    Ok(config)
}
