//! A real nginx behind a daemon that decrypts, and clients that have installed its CA.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::thread;

use ngfwd_lab::{Authority, Daemon, Host, KeyKind, Network, SERVER, Service, download, wait_until};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::BINARY;

pub(crate) const WWW: &str = "www.example.test";
pub(crate) const PAGE: &str = "<p id=a>static</p><script src=/code.js></script>";
pub(crate) const LARGE: usize = 3_000_000;
/// Who signs what a client is shown.
pub(crate) const FIREWALL: &str = "ngfwd inspection CA";
pub(crate) const ROOT: &str = "Public root";

const RULES: &str = r#"
drop http any any -> any any (msg:"Request"; http.uri; content:"/exploit"; sid:1;)
drop http any any -> any any (msg:"Response"; file.data; content:"malicious payload"; sid:2;)
drop tcp any any -> any any (msg:"Stream"; content:"forbidden words"; sid:3;)
drop tls any any -> any any (msg:"Certificate"; tls.cert_subject; content:"CN=shady"; sid:4;)
"#;

/// Each is `NAME.example.test`, with its own certificate and these settings.
const SITES: [(&str, &str); 10] = [
    ("www", ""),
    ("bank", ""),
    ("old", "ssl_conf_command MaxProtocol TLSv1.2;"),
    ("mutual", "ssl_client_certificate root/ca.pem; ssl_verify_client on;"),
    ("shady", ""),
    ("expired", ""),
    ("misnamed", ""),
    ("revoked", ""),
    ("untrusted", ""),
    ("selfsigned", ""),
];

/// The servers' certificates and pages, and the firewall's CA.
pub(crate) struct Sites {
    pub(crate) folder: TempDir,
    _nginx: Service,
}

impl Sites {
    pub(crate) fn on(server: &Host) -> Self {
        let folder = TempDir::new().unwrap();
        let path = |name: &str| folder.path().join(name);
        let made = Command::new(BINARY).args(["ca", "init", "--dir"]).arg(path("ca")).output();
        assert!(made.unwrap().status.success());
        let [root, other] =
            [("root", ROOT), ("other", "selfsigned.example.test")].map(|(at, name)| {
                Authority::new(&path(at), &format!("/CN={name}"), KeyKind::P256).unwrap()
            });
        let mut http =
            "ssl_protocols TLSv1.2 TLSv1.3; ssl_session_cache shared:all:1m; root pages; \
                        gzip on; gzip_min_length 1; client_max_body_size 0;"
                .to_owned();
        for (site, settings) in SITES {
            let issuer = if matches!(site, "untrusted" | "selfsigned") { &other } else { &root };
            let name = format!("{site}.example.test");
            let names = match site {
                "www" => format!("DNS:{name},DNS:*.cdn.example.test,IP:{SERVER}"),
                "misnamed" => "DNS:elsewhere.example.test".into(),
                _ => format!("DNS:{name}"),
            };
            let key = if site == "old" { KeyKind::Rsa } else { KeyKind::P256 };
            issuer.issue(site, &format!("/CN={name}"), &names, key).unwrap();
            let file = if site == "selfsigned" { "ca" } else { site };
            http += &format!(
                "server {{ listen 443 ssl http2; listen [::]:443 ssl http2; server_name {name};
                 ssl_certificate {:?}; ssl_certificate_key {:?}; {settings}
                 location = /who {{ return 200 $remote_addr; }}
                 location = /how {{ return 200 '$ssl_protocol $ssl_session_reused $ssl_curve'; }}
                 location = /echo {{ proxy_pass http://127.0.0.1:9000; proxy_http_version 1.1;
                   proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; }} }}",
                issuer.certificate_of(file),
                issuer.key_of(file),
            );
        }
        root.expire("expired").unwrap();
        root.revoke("revoked").unwrap();
        fs::create_dir(path("pages")).unwrap();
        for (name, bytes) in [
            ("pages/index.html", PAGE.into()),
            ("pages/code.js", "a.textContent = 'scripted'".into()),
            ("pages/large", download(LARGE)),
            ("pages/bad.html", [&download(40_000)[..], b"malicious payload, and more"].concat()),
            ("local.rules", RULES.into()),
        ] {
            fs::write(path(name), bytes).unwrap();
        }
        echo_after_upgrade(server);
        Self { _nginx: Service::nginx(server, folder.path(), &http, 443).unwrap(), folder }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `tls` has keys of `[tls]`, and then its rules.
    pub(crate) fn start(&self, firewall: &Host, config: &str, tls: &str) -> Daemon {
        let config = format!("{config}{}", settings(tls));
        Daemon::start(firewall, Path::new(BINARY), self.folder.path(), &config).unwrap()
    }

    /// It trusts only the CA in the folder `ca`, and finds every name at `address`.
    pub(crate) fn curl(&self, client: &Host, ca: &str, address: &str, url: &str) -> Command {
        let mut curl = client.curl(60, url);
        curl.arg("--cacert").arg(self.path(ca).join("ca.pem")).args(["--capath", "/nowhere"]);
        curl.args([
            "--fail",
            "--connect-to",
            &format!("::{}:", crate::gateway::bracketed(address)),
        ]);
        curl
    }
}

pub(crate) fn settings(tls: &str) -> String {
    format!(
        "\n[tls]\nca_certificate = 'ca/ca.pem'\nca_key = 'ca/ca.key'\ntrust = 'root/ca.pem'\n\
         revoked = 'root/ca.crl'\n{tls}\n"
    )
}

fn echo_after_upgrade(server: &Host) {
    let listener = server.enter(|| TcpListener::bind("127.0.0.1:9000")).unwrap();
    thread::spawn(move || -> io::Result<()> {
        loop {
            let mut stream = listener.accept()?.0;
            _ = stream.read(&mut [0; 4096])?;
            stream.write_all(
                b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n",
            )?;
            thread::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    });
}

/// The daemon on a wire.
pub(crate) struct Secure {
    pub(crate) daemon: Daemon,
    pub(crate) sites: Sites,
    pub(crate) network: Network,
}

pub(crate) fn wire() -> String {
    ngfwd_lab::config(Path::new("local.rules"))
}

impl Secure {
    pub(crate) fn new(tls: &str) -> Self {
        Self::on(Network::new().expect("run `cargo xtask test`, which asks for root"), &wire(), tls)
    }

    pub(crate) fn on(network: Network, config: &str, tls: &str) -> Self {
        let sites = Sites::on(&network.server);
        Self { daemon: sites.start(&network.firewall, config, tls), sites, network }
    }

    /// Of a client that trusts the firewall's CA alone. `url` is like `www/large`.
    pub(crate) fn get(&self, url: &str, flags: &str) -> Result<Vec<u8>, String> {
        self.get_trusting("ca", url, flags)
    }

    pub(crate) fn get_trusting(&self, ca: &str, url: &str, flags: &str) -> Result<Vec<u8>, String> {
        let (site, path) = url.split_once('/').unwrap_or((url, ""));
        let url = format!("https://{site}.example.test/{path}");
        let mut curl = self.sites.curl(&self.network.client, ca, &SERVER.to_string(), &url);
        outcome(curl.args(flags.split_whitespace()).current_dir(self.sites.folder.path()))
    }

    /// What `openssl s_client` prints, whether or not it connects.
    pub(crate) fn s_client(&self, flags: &str, input: &str) -> String {
        let mut command = self.network.client.command("timeout");
        command.args(["60", "openssl", "s_client", "-connect", &format!("{SERVER}:443")]);
        command.args(["-CAfile", "ca/ca.pem"]).args(flags.split_whitespace());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.current_dir(self.sites.folder.path()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let Output { stdout, stderr, .. } = child.wait_with_output().unwrap();
        String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned()
    }

    /// The script has `strict(ca)`, a context; `tcp()`, a socket; and `tls(name, ca)`, both in one.
    pub(crate) fn python(&self, script: &str) -> Command {
        let prelude = format!(
            "import socket, ssl, sys, time
def strict(ca):
    context = ssl.create_default_context(cafile=ca + '/ca.pem')
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.hostname_checks_common_name = False
    return context
def tcp(port=443): return socket.create_connection(('{SERVER}', port), 30)
def tls(name='{WWW}', ca='ca'): return strict(ca).wrap_socket(tcp(), server_hostname=name)
def rest(stream): return b''.join(iter(lambda: stream.recv(65536), b''))
"
        );
        let mut command = self.network.client.command("/usr/bin/python3");
        command.args(["-u", "-c", &(prelude + script)]).current_dir(self.sites.folder.path());
        command
    }

    pub(crate) fn run_python(&self, script: &str) -> String {
        String::from_utf8(outcome(&mut self.python(script)).unwrap_or_else(|it| panic!("{it}")))
            .unwrap()
    }

    pub(crate) fn status(&self) -> Value {
        serde_json::from_str(&self.daemon.ask("show tls --json").unwrap()).unwrap()
    }

    /// Waits for the first event in which the value at `pointer` is `wanted`.
    pub(crate) fn event(&self, pointer: &str, wanted: impl Into<Value>) -> Value {
        let (wanted, mut found) = (wanted.into(), None);
        wait_until(&format!("{pointer} is {wanted}"), || {
            let text = fs::read_to_string(self.sites.path("eve.json")).unwrap_or_default();
            let mut all = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            found = all.find(|event| event.pointer(pointer) == Some(&wanted));
            found.is_some()
        })
        .unwrap();
        found.unwrap()
    }
}

pub(crate) fn outcome(command: &mut Command) -> Result<Vec<u8>, String> {
    let Output { status, stdout, stderr } = command.output().unwrap();
    if status.success() { Ok(stdout) } else { Err(String::from_utf8_lossy(&stderr).into_owned()) }
}
