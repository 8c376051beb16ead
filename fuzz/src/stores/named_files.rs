//! Files that a configuration names. What loads must load the same once it is written plainly.

use std::fs;

use ipnet::IpNet;
use ngfwd_config::{Authentication, Config, Keys};

const PORT: &str = "[ports.wan]\ninterface = 'a'\naddresses = '203.0.113.2/24'\n";
const ROUTE: &str = "[[routes]]\nto_file = 'file'\ndrop = true\n";
const TUNNEL: &str = "[[routes]]
to = '10.8.0.0/16'
tunnel = 'branch'
[ipsec.branch]
local = '203.0.113.2'
remote = '192.0.2.7'
ike = { psk_file = 'file' }
";

pub(super) fn prefixes(file: &[u8]) -> bool {
    let Some(prefixes) = read_prefixes(file) else { return false };
    let plain = Vec::from_iter(prefixes.iter().map(IpNet::to_string)).join("\n");
    assert_eq!(read_prefixes(plain.as_bytes()).as_ref(), Some(&prefixes));
    !prefixes.is_empty()
}

pub(super) fn key(file: &[u8]) -> bool {
    let Some(key) = read_key(file) else { return false };
    let digits = Vec::from_iter(key.iter().map(|byte| format!("{byte:02x}"))).concat();
    assert_eq!(read_key(format!("0x{digits}").as_bytes()), Some(key));
    true
}

fn read_prefixes(file: &[u8]) -> Option<Vec<IpNet>> {
    Some(load(ROUTE, file)?.routes.into_iter().flat_map(|route| route.to).collect())
}

fn read_key(file: &[u8]) -> Option<Vec<u8>> {
    let config = load(TUNNEL, file)?;
    let Keys::Ike(ike) = &config.tunnels.first()?.kind.ipsec()?.keys else { return None };
    let Authentication::Psk(key) = &ike.authentication else { return None };
    Some(key.expose().to_vec())
}

fn load(tables: &str, file: &[u8]) -> Option<Config> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), file).unwrap();
    Config::parse(&format!("{PORT}{tables}"), &folder.path().join("ngfwd.toml")).ok()
}
