//! What can be told about a message without a key.

use boringtun::noise::errors::WireGuardError;
use boringtun::noise::{Packet, Tunn};
use ring::rand::{self, SystemRandom};

/// The header and the tag around a packet.
pub const DATA_OVERHEAD: usize = 32;
/// An initiation. Every other message without a packet in it is shorter.
pub const LONGEST_HANDSHAKE: usize = 148;
/// No sender may count this far, and the library's replay window would overflow beyond it.
const REJECT_AFTER_MESSAGES: u64 = u64::MAX - (1 << 13);

/// The first 24 bits of the receiver index in every message that is for one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PeerIndex(pub(super) u32);

impl PeerIndex {
    pub fn random() -> Self {
        let bytes = rand::generate(&SystemRandom::new()).expect("the system has randomness");
        Self::of(u32::from_le_bytes(bytes.expose()))
    }

    fn of(receiver: u32) -> Self {
        Self(receiver >> 8)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Whom it is from is encrypted.
    Initiation,
    Response(PeerIndex),
    Cookie(PeerIndex),
    Data(PeerIndex),
}

impl Kind {
    pub fn of(message: &[u8]) -> Result<Self, Refusal> {
        Ok(match Tunn::parse_incoming_packet(message).map_err(Refusal::of)? {
            Packet::HandshakeInit(_) => Self::Initiation,
            Packet::HandshakeResponse(it) => Self::Response(PeerIndex::of(it.receiver_idx)),
            Packet::PacketCookieReply(it) => Self::Cookie(PeerIndex::of(it.receiver_idx)),
            Packet::PacketData(it) => {
                let counter = message[8..].first_chunk().copied().map(u64::from_le_bytes);
                counter.filter(|&it| it < REJECT_AFTER_MESSAGES).ok_or(Refusal::Malformed)?;
                Self::Data(PeerIndex::of(it.receiver_idx))
            }
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Its type or length is none of the protocol's, or what it carries is not an IP packet.
    Malformed,
    /// It names a session or a handshake that does not exist.
    Unknown,
    Forged,
    Replayed,
    /// Too many handshakes have been asked for.
    Busy,
}

impl Refusal {
    pub(super) fn of(error: WireGuardError) -> Self {
        use WireGuardError::*;
        match error {
            InvalidMac | InvalidAeadTag | WrongKey => Self::Forged,
            InvalidCounter | DuplicateCounter | WrongTai64nTimestamp => Self::Replayed,
            UnexpectedPacket | WrongIndex | NoCurrentSession | ConnectionExpired => Self::Unknown,
            UnderLoad | LockFailed => Self::Busy,
            DestinationBufferTooSmall | IncorrectPacketLength | WrongPacketType => Self::Malformed,
            InvalidTai64nTimestamp | InvalidPacket => Self::Malformed,
        }
    }
}

/// Zeros fill a packet up to a multiple of 16 bytes, as far as the MTU allows.
pub fn padded_len(packet: usize, mtu: usize) -> usize {
    packet.next_multiple_of(16).min(mtu).max(packet)
}
