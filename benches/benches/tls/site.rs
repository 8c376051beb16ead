//! The origin server, and nginx as the proxy to compare with.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ngfwd_lab::{Authority, Host, KeyKind, SERVER, Service, download};
use ngfwd_tester::html::Author;
use tempfile::TempDir;

/// Names a folder whose files, joined and cut up, are served in place of made-up pages.
const VARIABLE: &str = "NGFWD_BENCH_PAGES";
pub(crate) const OBJECT: usize = 64 << 10;
const MOST_OBJECTS: usize = 256;

/// No session is resumed, so that every handshake is a whole one.
const TLS: &str = "ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
    ssl_ecdh_curve X25519; ssl_session_tickets off; ssl_certificate root/site.pem; ssl_certificate_key root/site.key;
    keepalive_requests 1000000000;";

pub(crate) struct Site {
    folder: TempDir,
    pub(crate) objects: usize,
}

impl Site {
    pub(crate) fn new() -> Result<Self> {
        let folder = TempDir::new()?;
        let path = |name: &str| folder.path().join(name);
        Authority::new(&path("ca"), "/CN=Firewall", KeyKind::P256)?;
        let names = format!("IP:{SERVER},DNS:site.test");
        Authority::new(&path("root"), "/CN=Root", KeyKind::P256)?.issue(
            "site",
            "/CN=site.test",
            &names,
            KeyKind::P256,
        )?;
        let content = content()?;
        let objects = content.as_chunks::<OBJECT>().0.iter().take(MOST_OBJECTS);
        ensure!(objects.len() > 0, "{VARIABLE} has less than one object's worth");
        fs::create_dir(path("pages"))?;
        for (number, object) in objects.clone().enumerate() {
            fs::write(path(&format!("pages/{number}.html")), object)?;
        }
        fs::write(path("pages/large"), download(200_000_000))?;
        Ok(Self { objects: objects.len(), folder })
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn serve(&self, host: &Host) -> Result<Service> {
        let http = format!(
            "{TLS} server {{ listen 443 ssl; root pages;
             location = /once {{ keepalive_timeout 0; return 200 ok; }} }}"
        );
        Service::nginx(host, self.folder(), &http, 443)
    }

    /// On port 8443. It verifies the origin, and keeps an object in memory.
    pub(crate) fn proxy(&self, host: &Host) -> Result<Service> {
        let http = format!(
            "{TLS} upstream origin {{ server {SERVER}:443; keepalive 256; keepalive_requests 1000000000; }}
             server {{ listen 8443 ssl; proxy_http_version 1.1; proxy_set_header Connection '';
             proxy_ssl_conf_command Groups X25519;
             proxy_ssl_protocols TLSv1.3; proxy_ssl_verify on; proxy_ssl_name site.test;
             proxy_ssl_trusted_certificate root/ca.pem; proxy_ssl_session_reuse off;
             proxy_buffer_size 64k; proxy_buffers 8 64k; proxy_max_temp_file_size 0;
             location / {{ proxy_pass https://origin; }}
             location = /once {{ keepalive_timeout 0; proxy_pass https://origin; }} }}"
        );
        Service::nginx(host, self.folder(), &http, 8443)
    }
}

fn content() -> Result<Vec<u8>> {
    let Some(folder) = std::env::var_os(VARIABLE) else {
        println!("pages: made up (set {VARIABLE} to the absolute path of a folder of real ones)");
        return Ok(Author::new(fastrand::Rng::with_seed(1)).blocks(MOST_OBJECTS * OBJECT).into());
    };
    let mut files = Vec::from_iter(fs::read_dir(&folder)?.flatten().map(|entry| entry.path()));
    files.sort();
    println!("pages: {} files from {}", files.len(), folder.display());
    Ok(files.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?.concat())
}
