//! All that is said with one peer: handshakes, packets and keepalives.
//!
//! Each call writes at most one message to `out`, and none if that is too short.

use std::net::IpAddr;
use std::time::Duration;

use boringtun::noise::{Tunn, TunnResult};
use ngfwd_wire::Time;

use super::{
    DATA_OVERHEAD, Gate, Kind, LONGEST_HANDSHAKE, PeerIndex, PublicKey, Refusal, SecretKey,
};

/// The least time from one of our handshake messages to an initiation.
const REKEY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Session {
    noise: Tunn,
    /// Both ends are known to have keys. Asking the library would read the clock.
    is_up: bool,
    /// The index that our last response gave, until the peer has used it.
    unconfirmed: Option<[u8; 4]>,
    handshake_at: Option<Time>,
    initiate_from: Time,
    sent_at: Time,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Received<'a> {
    /// An IP packet without its padding, and its source.
    Packet(&'a [u8], IpAddr),
    Keepalive,
    /// With the message that answers it.
    Handshake(&'a [u8]),
    /// Anyone who saw our handshake could have sent it, so unlike the others it does not show
    /// where the peer is.
    Cookie,
}

impl Session {
    pub fn new(
        gate: &Gate,
        peer: PublicKey,
        preshared: Option<&SecretKey>,
        index: PeerIndex,
    ) -> Self {
        let (private, limiter) = (gate.private.clone(), Some(gate.lenient.clone()));
        let preshared = preshared.map(|key| *key.0);
        Self {
            // The library's persistent keepalive starts late, and gives up on a peer that is down.
            noise: Tunn::new(private, peer.0.into(), preshared, None, index.0, limiter),
            is_up: false,
            unconfirmed: None,
            handshake_at: None,
            initiate_from: Time::default(),
            sent_at: Time::default(),
        }
    }

    /// Whether packets can be sealed.
    pub fn is_up(&self) -> bool {
        self.is_up
    }

    /// When the latest handshake was completed.
    pub fn handshake_at(&self) -> Option<Time> {
        self.handshake_at
    }

    /// `packet` is [padded](super::padded_len) already. The message is [`DATA_OVERHEAD`] longer.
    pub fn seal<'a>(&mut self, packet: &[u8], now: Time, out: &'a mut [u8]) -> Option<&'a [u8]> {
        if !self.is_up || out.len() < packet.len() + DATA_OVERHEAD {
            return None;
        }
        self.sent_at = now;
        written(self.noise.encapsulate(packet, out))
    }

    /// Starts a handshake, unless one is under way or was only just tried.
    pub fn initiate<'a>(&mut self, now: Time, out: &'a mut [u8]) -> Option<&'a [u8]> {
        if now < self.initiate_from {
            return None;
        }
        let message = written(self.noise.format_handshake_initiation(out, false))?;
        (self.initiate_from, self.sent_at) = (now + REKEY_TIMEOUT, now);
        Some(message)
    }

    /// An initiation or a response must have passed the [`Gate`].
    pub fn receive<'a>(
        &mut self,
        message: &[u8],
        now: Time,
        out: &'a mut [u8],
    ) -> Result<Received<'a>, Refusal> {
        let kind = Kind::of(message)?;
        if out.len() < message.len() {
            return Err(Refusal::Malformed);
        }
        let received = match self.noise.decapsulate(None, message, out) {
            TunnResult::WriteToTunnelV4(packet, source) => Received::Packet(packet, source.into()),
            TunnResult::WriteToTunnelV6(packet, source) => Received::Packet(packet, source.into()),
            TunnResult::WriteToNetwork(answer) => Received::Handshake(answer),
            TunnResult::Done if matches!(kind, Kind::Cookie(_)) => return Ok(Received::Cookie),
            TunnResult::Done => Received::Keepalive,
            TunnResult::Err(error) => return Err(Refusal::of(error)),
        };
        match (kind, &received) {
            (Kind::Initiation, Received::Handshake(response)) => {
                self.unconfirmed = first_index(response);
                (self.initiate_from, self.sent_at) = (now + REKEY_TIMEOUT, now);
            }
            (Kind::Response(_), _) => {
                (self.is_up, self.handshake_at, self.sent_at) = (true, Some(now), now)
            }
            _ => {
                self.is_up = true;
                if self.unconfirmed.take_if(|it| Some(*it) == first_index(message)).is_some() {
                    self.handshake_at = Some(now);
                }
            }
        }
        Ok(received)
    }

    /// Retries, rekeys, forgets old keys and answers one-sided traffic. Call it a few times a
    /// second. With `keepalive`, the peer is never left longer than that without a message.
    pub fn tick<'a>(
        &mut self,
        keepalive: Option<Duration>,
        now: Time,
        out: &'a mut [u8; LONGEST_HANDSHAKE],
    ) -> Option<&'a [u8]> {
        let due = written(self.noise.update_timers(out)).map(<[u8]>::len);
        self.is_up &= self.noise.time_since_last_handshake().is_some();
        if let Some(len) = due {
            self.sent_at = now;
            return out.get(..len);
        }
        match keepalive {
            Some(_) if !self.is_up => self.initiate(now, out),
            Some(interval) if now.since(self.sent_at) >= interval => self.seal(&[], now, out),
            _ => None,
        }
    }
}

fn written(result: TunnResult<'_>) -> Option<&[u8]> {
    if let TunnResult::WriteToNetwork(message) = result { Some(message) } else { None }
}

/// The sender's index in a response, and the receiver's in data.
fn first_index(message: &[u8]) -> Option<[u8; 4]> {
    message.get(4..)?.first_chunk().copied()
}
