//! A handshake whose only purpose is to have a server prove its name.

use std::net::IpAddr;

use ngfwd_tcp::{Pool, Socket};
use rustls::client::UnbufferedClientConnection;

use crate::handshake::Handshake;
use crate::sessions::Anonymous;
use crate::{ClientHello, Failure, Profile};

pub struct Probe(Handshake<UnbufferedClientConnection>);

impl Probe {
    /// Asks as the client has, which has chosen `address`.
    pub fn new(profile: &Profile, hello: &ClientHello, address: IpAddr) -> Result<Self, Failure> {
        let (config, name) = (profile.for_probes.clone(), hello.server(address));
        let end = UnbufferedClientConnection::new_with_alpn(config, name, hello.protocols.clone());
        end.map(|end| Self(Handshake::new(end))).or(Err(Failure::Server))
    }

    /// `None` until it knows. The proof is the server's signature, so it holds even if the server
    /// goes on to demand a client's certificate.
    pub fn advance(&mut self, socket: &mut Socket, pool: &mut Pool) -> Option<Result<(), Failure>> {
        let result = self.0.advance(socket, pool);
        Anonymous::was_asked();
        match result {
            _ if self.0.end.peer_certificates().is_some() => Some(Ok(())),
            Ok(_) => None,
            Err(error) => Some(Err(Failure::of_server(&error).0)),
        }
    }
}
