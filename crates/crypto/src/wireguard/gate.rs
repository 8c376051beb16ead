//! One interface's key, and the checks that a handshake message must pass before it is given
//! any Diffie-Hellman work.

use std::net::IpAddr;
use std::sync::Arc;

use boringtun::noise::handshake::parse_handshake_anon;
use boringtun::noise::rate_limiter::RateLimiter;
use boringtun::noise::{Packet, TunnResult};
use boringtun::x25519;
use ngfwd_wire::Time;

use super::{Load, PublicKey, Refusal, SecretKey};

/// Shared by all workers, so that each honours the others' cookies. It takes no lock.
pub struct Gate {
    pub(super) private: x25519::StaticSecret,
    public: x25519::PublicKey,
    /// The library's own measure of load takes a lock and counts a message at each look. So one
    /// of these never demands a cookie, the other always does, and [`Load`] chooses.
    pub(super) lenient: Arc<RateLimiter>,
    strict: RateLimiter,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Admitted<'a> {
    /// It names this key, but only that peer's session can tell whether it is genuine.
    Initiation(PublicKey),
    Response,
    /// The sender is to be given this cookie, and to try again with it.
    Challenge(&'a [u8]),
}

impl Gate {
    pub fn new(private: &SecretKey) -> Self {
        let private = private.scalar();
        let public = x25519::PublicKey::from(&private);
        let (lenient, strict) = (RateLimiter::new(&public, u64::MAX), RateLimiter::new(&public, 0));
        Self { private, public, lenient: Arc::new(lenient), strict }
    }

    /// Takes an initiation or a response.
    pub fn admit<'a>(
        &self,
        message: &[u8],
        source: IpAddr,
        load: &mut Load,
        now: Time,
        out: &'a mut [u8],
    ) -> Result<Admitted<'a>, Refusal> {
        let refusal = |result| match result {
            TunnResult::Err(error) => Refusal::of(error),
            _ => Refusal::Busy,
        };
        // What comes from someone who does not know our public key is not even load.
        let packet = self.lenient.verify_packet(None, message, &mut []).map_err(refusal)?;
        let proven = load.demands_cookie(now).then_some(source);
        if proven.is_some() {
            match self.strict.verify_packet(proven, message, out) {
                Ok(_) => {}
                Err(TunnResult::WriteToNetwork(cookie)) => return Ok(Admitted::Challenge(cookie)),
                Err(_) => return Err(Refusal::Busy),
            }
        }
        match packet {
            _ if !load.grant(proven) => Err(Refusal::Busy),
            Packet::HandshakeInit(it) => parse_handshake_anon(&self.private, &self.public, &it)
                .map(|half| Admitted::Initiation(PublicKey(half.peer_static_public)))
                .map_err(Refusal::of),
            Packet::HandshakeResponse(_) => Ok(Admitted::Response),
            Packet::PacketCookieReply(_) | Packet::PacketData(_) => Err(Refusal::Malformed),
        }
    }
}
