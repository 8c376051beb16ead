//! Gets the bytes of a source. No error from here holds any part of a URL.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use ngfwd_config::Origin;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Error};

const MAX_BYTES: u64 = 256 << 20;
const TO_CONNECT: Duration = Duration::from_secs(30);
const TO_ANSWER: Duration = Duration::from_secs(60);
const TO_FINISH: Duration = Duration::from_secs(600);

pub fn fetch(origin: &Origin) -> Result<Vec<u8>> {
    match origin {
        Origin::File(path) => {
            let context = || format!("cannot read {}", path.display());
            let file = File::open(path).with_context(context)?;
            read(file.metadata()?.len(), file).with_context(context)
        }
        Origin::Url(url) => {
            let body = agent(url).get(url).call().map_err(explain)?.into_body();
            read(body.content_length().unwrap_or(0), body.into_reader())
                .context("the download failed")
        }
    }
}

fn read(announced: u64, reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if announced <= MAX_BYTES {
        reader.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|it| explain(it.into()))?;
    }
    let size = announced.max(bytes.len() as u64);
    ensure!(size <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
    Ok(bytes)
}

fn agent(url: &str) -> Agent {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter")]
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .root_certs(RootCerts::PlatformVerifier);
    Agent::config_builder()
        .tls_config(tls.build())
        .https_only(url.starts_with("https:"))
        .user_agent(concat!("ngfwd/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(TO_CONNECT))
        .timeout_recv_response(Some(TO_ANSWER))
        .timeout_global(Some(TO_FINISH))
        .build()
        .into()
}

/// Only the errors that are known not to quote a URL keep their own words.
fn explain(error: Error) -> anyhow::Error {
    match error {
        Error::StatusCode(code) => anyhow!("the server answered with status {code}"),
        Error::Io(cause) => anyhow!("{cause}"),
        Error::BadUri(_) | Error::Http(_) => anyhow!("the URL is not valid"),
        Error::RequireHttpsOnly(_) => anyhow!("the server redirects from https to http"),
        Error::ConnectProxyFailed(_) => anyhow!("the proxy did not make the connection"),
        Error::Timeout(_)
        | Error::HostNotFound
        | Error::ConnectionFailed
        | Error::InvalidProxyUrl
        | Error::RedirectFailed
        | Error::TooManyRedirects
        | Error::Tls(_)
        | Error::Rustls(_) => anyhow!("{error}"),
        _ => anyhow!("the server's answer is not valid HTTP"),
    }
}
