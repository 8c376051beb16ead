//! `ngfwd ca init`, and the configuration that it prints.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::BINARY;

const WIRE: &str = "ports.a = { interface = 'a', wire = 'b', zone = 'inside' }
ports.b.interface = 'b'
policy = [{ action = 'allow' }]
";

/// All that it prints, as an error if it fails.
fn run(folder: &Path, line: &str) -> Result<String, String> {
    let output = Command::new(BINARY).args(line.split(' ')).current_dir(folder).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() { Ok(text) } else { Err(text) }
}

#[test]
fn the_key_is_private_and_never_replaced() {
    let folder = TempDir::new().unwrap();
    let key = folder.path().join("new/ca.key");
    run(folder.path(), "ca init --dir new").unwrap();
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let before = fs::read(&key).unwrap();
    assert!(run(folder.path(), "ca init --dir new").unwrap_err().contains("exists"));
    assert_eq!(fs::read(&key).unwrap(), before);
    fs::remove_file(&key).unwrap();
    run(folder.path(), "ca init --dir new").unwrap_err();
    assert!(!key.exists());
}

#[test]
fn what_it_prints_is_a_configuration_and_mistakes_in_that_are_named() {
    let folder = TempDir::new().unwrap();
    run(folder.path(), "ca init --dir other").unwrap();
    let advice = run(folder.path(), "ca init --dir own").unwrap();
    let good = format!("{WIRE}{}", &advice[advice.find("[tls]").unwrap()..]);
    let with = |config: &str, line: &str| {
        fs::write(folder.path().join("fw.toml"), config).unwrap();
        run(folder.path(), &format!("{line} --config fw.toml"))
    };
    assert!(with(&good, "trace a tcp 10.0.0.1 10.0.0.2:443").unwrap().contains("decrypts it"));
    assert!(!with(&good, "trace a tcp 10.0.0.1 10.0.0.2:80").unwrap().contains("decrypt"));
    let shadowed = format!("{good}[[tls.decrypt]]\nfrom = 'inside'\nservice = 'tcp/443'");
    assert!(with(&shadowed, "check").unwrap().contains("never matches"));
    let warned = with(&format!("{good}except_categories = ['finance', 'video']"), "check").unwrap();
    assert_eq!(warned.matches("has no domains").count(), 1, "{warned}");
    for (config, complaint) in [
        (good.replace("own/ca.key", "other/ca.key"), "not the certificate's"),
        (format!("{WIRE}[[tls.decrypt]]"), "ngfwd ca init"),
        (format!("{good}action = 'exempt'"), "this one exempts"),
        (format!("{good}except_domains = 'https://bank.example'"), "bank.example"),
        (format!("{good}except_categories = 'nonsense'"), "unknown category"),
        (format!("{good}server_certificate = 'own/ca.pem'"), "server_key"),
    ] {
        let said = with(&config, "check").unwrap_err();
        assert!(said.contains(complaint), "{said}");
    }
}
