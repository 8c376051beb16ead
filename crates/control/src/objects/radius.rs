//! Learns users' addresses from RADIUS accounting (RFC 2866).

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use md5::{Digest, Md5};
use ngfwd_dataplane::User;
use tokio::net::UdpSocket;
use tracing::warn;

use super::bindings::{Session, word};
use crate::Daemon;
use crate::daemon::lock;

const REQUEST: u8 = 4;
const RESPONSE: u8 = 5;
const HEADER: usize = 20;
const USER_NAME: u8 = 1;
/// NAS-IP-Address, NAS-Identifier and NAS-IPv6-Address.
const SERVER_NAMES: [u8; 3] = [4, 32, 95];
const FRAMED_IP_ADDRESS: u8 = 8;
const FILTER_ID: u8 = 11;
const CLASS: u8 = 25;
const PROXY_STATE: u8 = 33;
const STATUS_TYPE: u8 = 40;
const SESSION_ID: u8 = 44;
const FRAMED_IPV6_ADDRESS: u8 = 168;
const START: u8 = 1;
const STOP: u8 = 2;
const INTERIM_UPDATE: u8 = 3;
const ACCOUNTING_ON: u8 = 7;
const ACCOUNTING_OFF: u8 = 8;

pub struct RadiusPort(UdpSocket);

impl RadiusPort {
    /// Call it within a runtime.
    pub(crate) fn bind(address: SocketAddr) -> Result<Self> {
        let socket = std::net::UdpSocket::bind(address).and_then(|socket| {
            socket.set_nonblocking(true)?;
            UdpSocket::from_std(socket)
        });
        socket.map(Self).with_context(|| format!("cannot listen for RADIUS on {address}"))
    }

    pub(crate) async fn serve(self, daemon: Arc<Daemon>) {
        let (mut buffer, mut has_warned) = ([0; 4096], false);
        loop {
            let Ok((len, from)) = self.0.recv_from(&mut buffer).await else { continue };
            match answer(&daemon, &buffer[..len]) {
                // A client that hears nothing asks again.
                Ok(response) => _ = self.0.try_send_to(&response, from),
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    warn!(
                        "RADIUS from {from} is ignored, and no more such will be logged: {error:#}"
                    );
                }
                Err(_) => {}
            }
        }
    }
}

fn answer(daemon: &Daemon, datagram: &[u8]) -> Result<Vec<u8>> {
    let config = daemon.running().config.clone();
    let radius = config.radius.as_ref().context("[radius] has been removed")?;
    let request = Request::read(datagram, radius.secret.expose())
        .context("it is no accounting request, or was made with another secret")?;
    let text = |value| {
        str::from_utf8(value)
            .ok()
            .filter(|it| !it.trim().is_empty() && !it.contains(char::is_control))
    };
    let groups = Vec::from_iter(
        [FILTER_ID, CLASS]
            .into_iter()
            .flat_map(|it| request.all(it))
            .filter_map(text)
            .map(String::from),
    );
    let (name, now) = (request.all(USER_NAME).find_map(text), Instant::now());
    let session = Session {
        server: SERVER_NAMES
            .into_iter()
            .find_map(|it| request.all(it).next())
            .unwrap_or_default()
            .into(),
        id: request.all(SESSION_ID).next().unwrap_or_default().into(),
    };
    let mut bindings = lock(&daemon.bindings);
    match (request.all(STATUS_TYPE).next(), name) {
        (Some([0, 0, 0, START | INTERIM_UPDATE]), Some(name)) => {
            for address in request.addresses() {
                bindings.log_in(address, (name, &groups), (&session, radius.timeout), now)?;
            }
        }
        (Some([0, 0, 0, STOP]), _) => {
            let name = name.map(word).transpose()?;
            let is_over = |it: &Session, user: &User| {
                *it == session && (name.is_none() && !it.id.is_empty() || name == user.name)
            };
            match request.addresses().next() {
                Some(_) => {
                    request.addresses().for_each(|it| bindings.log_out(Some(it), is_over, now))
                }
                None => bindings.log_out(None, is_over, now),
            }
        }
        (Some([0, 0, 0, ACCOUNTING_ON | ACCOUNTING_OFF]), _) if !session.server.is_empty() => {
            bindings.log_out(None, |it, _| it.server == session.server, now)
        }
        _ => {}
    }
    Ok(request.response(radius.secret.expose()))
}

/// One that is authentic.
struct Request<'a>(&'a [u8]);

fn authenticator(message: &[u8], in_its_place: &[u8], secret: &[u8]) -> [u8; 16] {
    Md5::digest([&message[..4], in_its_place, &message[HEADER..], secret].concat()).into()
}

impl<'a> Request<'a> {
    fn read(datagram: &'a [u8], secret: &[u8]) -> Option<Self> {
        let &[REQUEST, _, high, low, ..] = datagram else { return None };
        let message = datagram.get(..u16::from_be_bytes([high, low]).into())?;
        let given = message.get(4..HEADER)?;
        verify_slices_are_equal(given, &authenticator(message, &[0; 16], secret)).ok()?;
        Some(Self(message))
    }

    fn all(&self, kind: u8) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let mut rest = &self.0[HEADER..];
        let attributes = std::iter::from_fn(move || {
            let attribute = rest.split_off(..usize::from(*rest.get(1)?))?;
            Some((*attribute.first()?, attribute.get(2..)?))
        });
        attributes.filter(move |it| it.0 == kind).map(|it| it.1)
    }

    fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let ipv4 = self.all(FRAMED_IP_ADDRESS).filter_map(|it| <[u8; 4]>::try_from(it).ok());
        let ipv6 = self.all(FRAMED_IPV6_ADDRESS).filter_map(|it| <[u8; 16]>::try_from(it).ok());
        // The highest two mean that none has been chosen yet.
        let ipv4 = ipv4.filter(|it| it[0] != 255).map(IpAddr::from);
        ipv4.chain(ipv6.map(IpAddr::from)).filter(|it| !it.is_unspecified())
    }

    fn response(&self, secret: &[u8]) -> Vec<u8> {
        let mut message = [&[RESPONSE], &self.0[1..HEADER]].concat();
        for state in self.all(PROXY_STATE) {
            message.extend([PROXY_STATE, state.len() as u8 + 2].iter().chain(state));
        }
        let length = message.len() as u16;
        message[2..4].copy_from_slice(&length.to_be_bytes());
        let proof = authenticator(&message, &self.0[4..HEADER], secret);
        message[4..HEADER].copy_from_slice(&proof);
        message
    }
}
