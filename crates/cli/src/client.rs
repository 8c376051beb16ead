//! Reaches the running daemon. Commands use nothing that the API does not offer to everyone.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HOST};
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use ngfwd_api::Problem;
use ngfwd_config::{Config, Control};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;
use tokio::runtime::{self, Runtime};

/// Where the package puts it.
pub(crate) const INSTALLED_CONFIG: &str = "/etc/ngfwd/ngfwd.toml";

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The daemon's configuration, which names its socket [default: /etc/ngfwd/ngfwd.toml]
    #[arg(long, short, value_name = "FILE", global = true)]
    pub(crate) config: Option<PathBuf>,
    /// The daemon's socket, in place of the configuration's
    #[arg(long, short, value_name = "PATH", global = true)]
    socket: Option<PathBuf>,
}

impl Target {
    pub(crate) fn client(&self) -> Result<Client> {
        let named_in =
            |file: &Path| anyhow::Ok(Control::parse(&Config::read(file)?, file)?.socket().into());
        let socket = match (&self.socket, &self.config) {
            (Some(socket), _) => socket.clone(),
            (None, Some(file)) => named_in(file)?,
            // The socket's group need not be allowed to read it.
            (None, None) => named_in(Path::new(INSTALLED_CONFIG))
                .unwrap_or_else(|_| Control::DEFAULT_SOCKET.into()),
        };
        Ok(Client { socket, runtime: runtime::Builder::new_current_thread().enable_all().build()? })
    }
}

pub(crate) struct Client {
    socket: PathBuf,
    runtime: Runtime,
}

impl Client {
    /// `query` is a struct, or `&()`.
    pub(crate) fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        let path = format!("{path}?{}", serde_urlencoded::to_string(query)?);
        self.runtime
            .block_on(async { read(self.send(Method::GET, &path, Vec::new()).await?).await })
    }

    pub(crate) fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body)?;
        self.runtime.block_on(async { read(self.send(Method::POST, path, body).await?).await })
    }

    /// For an answer that goes on arriving.
    pub(crate) fn download(self, path: &str, query: &impl Serialize) -> Result<Download> {
        let path = format!("{path}?{}", serde_urlencoded::to_string(query)?);
        let body = self.runtime.block_on(self.send(Method::GET, &path, Vec::new()))?;
        Ok(Download { body, runtime: self.runtime })
    }

    /// Returns the body of a success.
    async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Incoming> {
        let stream = UnixStream::connect(&self.socket).await.map_err(|error| {
            let hint = match error.kind() {
                io::ErrorKind::PermissionDenied => "the socket is for its owner and group",
                _ => "is it running? --config or --socket say where to look",
            };
            anyhow!("cannot reach the daemon at {}: {error}; {hint}", self.socket.display())
        })?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request = Request::builder().method(method).uri(path).header(HOST, "ngfwd");
        let request = request.header(CONTENT_TYPE, "application/json");
        let response = sender.send_request(request.body(Full::new(Bytes::from(body)))?).await;
        let (head, body) = response.context("the daemon did not answer")?.into_parts();
        if !head.status.is_success() {
            bail!(read::<Problem>(body).await?.error);
        }
        Ok(body)
    }
}

pub(crate) struct Download {
    body: Incoming,
    runtime: Runtime,
}

impl Iterator for Download {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        let frame = self.runtime.block_on(self.body.frame())?.ok();
        Some(frame.map(|it| it.into_data().unwrap_or_default()).context("the daemon has stopped"))
    }
}

async fn read<T: DeserializeOwned>(body: Incoming) -> Result<T> {
    let bytes = body.collect().await.context("the daemon's answer was cut short")?.to_bytes();
    serde_json::from_slice(&bytes).context("cannot understand the daemon; is it another version?")
}
