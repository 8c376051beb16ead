//! A certificate authority in a folder, run by the `openssl` command. Every file is PEM.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

const SETTINGS: &str = "
[ca]
default_ca = lab
[lab]
database = issued.txt
crlnumber = crl-number.txt
certificate = ca.pem
private_key = ca.key
default_md = default
default_crl_days = 7
crl_extensions = found_by_key
new_certs_dir = .
rand_serial = yes
copy_extensions = copy
policy = by_name
[by_name]
commonName = supplied
[found_by_key]
authorityKeyIdentifier = keyid:always
[req]
distinguished_name = empty
[empty]
";

#[derive(Clone, Copy, Debug)]
pub enum KeyKind {
    Rsa,
    P256,
    P384,
    Ed25519,
}

pub struct Authority(PathBuf);

impl Authority {
    /// Creates `folder`, and in it `ca.pem` and an empty `ca.crl`. `subject` is like `/O=Lab/CN=CA`.
    pub fn new(folder: &Path, subject: &str, key: KeyKind) -> Result<Self> {
        fs::create_dir_all(folder)?;
        for (name, text) in
            [("openssl.cnf", SETTINGS), ("issued.txt", ""), ("crl-number.txt", "01")]
        {
            fs::write(folder.join(name), text)?;
        }
        let authority = Self(folder.into());
        let role = "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign,cRLSign";
        authority.certify("ca", subject, key, role)?;
        authority.publish()?;
        Ok(authority)
    }

    /// Writes `NAME.pem` and `NAME.key`. `names` is like `DNS:gw.example,IP:192.0.2.1`.
    pub fn issue(&self, name: &str, subject: &str, names: &str, key: KeyKind) -> Result<()> {
        let role = format!("-CA ca.pem -CAkey ca.key -addext subjectAltName={names}");
        self.certify(name, subject, key, &role)
    }

    /// Signs an issued certificate again, for a month that is long past.
    pub fn expire(&self, name: &str) -> Result<()> {
        let copy = format!("x509 -x509toreq -in {name}.pem -key {name}.key -copy_extensions copy");
        self.run(&format!("{copy} -ext subjectAltName -out {name}.csr"), &[])?;
        let dates = "-startdate 20200101000000Z -enddate 20200201000000Z";
        self.openssl(&format!("ca -batch -notext -in {name}.csr -out {name}.pem {dates}"), &[])
    }

    /// Writes `ca.crl` again.
    pub fn revoke(&self, name: &str) -> Result<()> {
        self.openssl(&format!("ca -revoke {name}.pem"), &[])?;
        self.publish()
    }

    pub fn certificate(&self) -> PathBuf {
        self.certificate_of("ca")
    }

    pub fn revocation_list(&self) -> PathBuf {
        self.0.join("ca.crl")
    }

    pub fn certificate_of(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.pem"))
    }

    pub fn key_of(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.key"))
    }

    fn certify(&self, name: &str, subject: &str, key: KeyKind, role: &str) -> Result<()> {
        let key = match key {
            KeyKind::Rsa => "rsa:2048",
            KeyKind::P256 => "ec -pkeyopt ec_paramgen_curve:P-256",
            KeyKind::P384 => "ec -pkeyopt ec_paramgen_curve:P-384",
            KeyKind::Ed25519 => "ed25519",
        };
        let files = format!("-keyout {name}.key -out {name}.pem");
        self.openssl(&format!("req -x509 -noenc -newkey {key} {files} {role}"), &["-subj", subject])
    }

    fn publish(&self) -> Result<()> {
        self.openssl("ca -gencrl -out ca.crl", &[])
    }

    fn openssl(&self, line: &str, with_spaces: &[&str]) -> Result<()> {
        self.run(&format!("{line} -config openssl.cnf"), with_spaces)
    }

    fn run(&self, line: &str, with_spaces: &[&str]) -> Result<()> {
        let mut command = Command::new("openssl");
        command.args(line.split(' ')).args(with_spaces);
        let output = command.current_dir(&self.0).output().context("cannot run openssl")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`openssl {line}` failed: {complaint}");
        Ok(())
    }
}
