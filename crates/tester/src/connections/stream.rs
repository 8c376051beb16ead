//! An end's bytes, in clear or in TLS 1.3 with X25519 and AES-128-GCM. No session is resumed.

use std::io::{self, Read, Write};
use std::sync::Arc;

use anyhow::Result;
use ngfwd_tcp::{Pool, Socket};
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::crypto::aws_lc_rs::kx_group::X25519;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, ClientConnection, Connection, DigitallySignedStruct, Error, ServerConfig,
    ServerConnection, SignatureScheme,
};

use super::script::CLIENT;

const NAME: &str = "www.example.test";

/// What the tester's servers show.
pub struct Credentials {
    /// As PEM. A device that decrypts must trust it.
    pub certificate: String,
    own: CertificateDer<'static>,
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
}

impl Credentials {
    /// With a new P-256 key, which signs its own certificate.
    pub fn generate() -> Result<Self> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let certificate = CertificateParams::new([NAME.into()])?.self_signed(&key)?;
        Self::load(&certificate.pem(), &key.serialize_pem())
    }

    /// Both are PEM.
    pub fn load(certificates: &str, key: &str) -> Result<Self> {
        let (cipher_suites, kx_groups) = (vec![TLS13_AES_128_GCM_SHA256], vec![X25519]);
        let provider = Arc::new(CryptoProvider { cipher_suites, kx_groups, ..default_provider() });
        let own = CertificateDer::from_pem_slice(certificates.as_bytes())?;
        let chain =
            CertificateDer::pem_slice_iter(certificates.as_bytes()).collect::<Result<_, _>>()?;
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?;
        server.send_tls13_tickets = 0;
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Credulous))
            .with_no_client_auth();
        client.resumption = Resumption::disabled();
        Ok(Self {
            certificate: certificates.into(),
            own,
            client: client.into(),
            server: server.into(),
        })
    }
}

/// The tester's time is better spent on load. Nothing that it sends is secret.
#[derive(Debug)]
struct Credulous;

impl ServerCertVerifier for Credulous {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        default_provider().signature_verification_algorithms.supported_schemes()
    }
}

struct Raw<'a>(&'a mut Socket, &'a mut Pool);

impl Read for Raw<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = out.len().min(self.0.readable());
        self.0.peek(&mut out[..count]);
        self.0.consume(count, self.1);
        Ok(count)
    }
}

impl Write for Raw<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes, self.1);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Stream {
    pub(super) socket: Socket,
    tls: Option<Box<Connection>>,
}

impl Stream {
    pub(super) fn new(socket: Socket, side: usize, tls: Option<&Credentials>) -> Option<Self> {
        let session = |it: &Credentials| match side {
            CLIENT => ClientConnection::new(it.client.clone(), NAME.try_into().ok()?)
                .ok()
                .map(Connection::from),
            _ => ServerConnection::new(it.server.clone()).ok().map(Connection::from),
        };
        let tls = if let Some(tls) = tls { Some(Box::new(session(tls)?)) } else { None };
        Some(Self { socket, tls })
    }

    pub(super) fn is_ready(&self) -> bool {
        self.tls.as_ref().is_none_or(|tls| !tls.is_handshaking())
    }

    pub(super) fn is_decrypted(&self, credentials: &Credentials) -> bool {
        let shown = self.tls.as_ref().and_then(|tls| tls.peer_certificates()?.first());
        shown.is_some_and(|shown| *shown != credentials.own)
    }

    /// Zero if there is nothing for now.
    pub(super) fn read(&mut self, out: &mut [u8], pool: &mut Pool) -> io::Result<usize> {
        let raw = &mut Raw(&mut self.socket, pool);
        let Some(tls) = &mut self.tls else { return raw.read(out) };
        loop {
            while tls.wants_write() {
                tls.write_tls(raw)?;
            }
            match tls.reader().read(out) {
                Err(_) if raw.0.readable() > 0 => tls.read_tls(raw)?,
                result => return result.or(Ok(0)),
            };
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }

    /// At most a record's worth.
    pub(super) fn write(&mut self, bytes: &[u8], pool: &mut Pool) -> io::Result<()> {
        let raw = &mut Raw(&mut self.socket, pool);
        let Some(tls) = &mut self.tls else { return raw.write_all(bytes) };
        tls.writer().write_all(bytes)?;
        while tls.wants_write() {
            tls.write_tls(raw)?;
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, pool: &mut Pool) {
        if self.socket.is_writable() {
            self.tls.iter_mut().for_each(|tls| tls.send_close_notify());
            _ = self.write(&[], pool);
            self.socket.finish();
        }
    }
}
