//! The records of an established connection (RFC 8446, 5; RFC 5288; RFC 7905). rustls would
//! allocate for each, so it hands its keys over, as it does for Linux's own TLS.

use ngfwd_crypto::AeadKey;
use ngfwd_tcp::{Pool, Socket};
use rustls::client::{ClientConnectionData, UnbufferedClientConnection};
use rustls::kernel::KernelConnection;
use rustls::server::{ServerConnectionData, UnbufferedServerConnection};
use rustls::{ConnectionTrafficSecrets as Secrets, ExtractedSecrets, ProtocolVersion};

use crate::Failure::{self, BadRecord};
use crate::{Ciphers, Desk};

pub(crate) const HEADER: usize = 5;
pub(crate) const LONGEST_PLAINTEXT: usize = 16 << 10;
const LONGEST_RECORD: usize = HEADER + LONGEST_PLAINTEXT + 256;
const TAG: usize = 16;
/// What AES-GCM sends of its nonce in TLS 1.2.
const EXPLICIT_NONCE: usize = 8;
/// Where plaintext lies on a slate.
const BODY: usize = 64;

pub(crate) const ALERT: u8 = 21;
pub(crate) const HANDSHAKE: u8 = 22;
const DATA: u8 = 23;

const NEW_SESSION_TICKET: u8 = 4;
const KEY_UPDATE: u8 = 24;
/// A ticket is kept with its server's certificates, so this bounds what sessions take.
const LONGEST_KEPT: usize = 16 << 10;

const WARNING: u8 = 1;
pub(crate) const FATAL: u8 = 2;
pub(crate) const CLOSE_NOTIFY: [u8; 2] = [WARNING, 0];
const USER_CANCELED: u8 = 90;
const NO_RENEGOTIATION: [u8; 2] = [WARNING, 100];

/// What one key may seal: 2^24 full records (RFC 8446, 5.5).
const KEY_LIFE: u64 = 1 << 38;

/// Room for one record, which is opened, read and sealed again without being moved.
#[repr(align(64))]
pub(crate) struct Slate([u8; BODY + LONGEST_RECORD]);

impl Default for Slate {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Slate {
    pub(crate) fn text(&self, length: usize) -> &[u8] {
        &self.0[BODY..BODY + length]
    }

    /// `text` fits a record. Returns its length.
    pub(crate) fn put(&mut self, text: &[u8]) -> usize {
        self.0[BODY..BODY + text.len()].copy_from_slice(text);
        text.len()
    }
}

/// The next record's header, and its length with that, once all of it has arrived.
pub(crate) fn whole_record(socket: &Socket) -> Result<Option<([u8; HEADER], usize)>, Failure> {
    let mut header = [0; HEADER];
    if !socket.peek(&mut header) {
        return Ok(None);
    }
    match HEADER + usize::from(u16::from_be_bytes([header[3], header[4]])) {
        length if length > LONGEST_RECORD => Err(BadRecord),
        length => Ok((length <= socket.readable()).then_some((header, length))),
    }
}

pub(crate) enum Record {
    /// So many bytes are on the slate.
    Data(usize),
    Closed,
    Fatal(u8),
    /// The peer wants a new handshake, and has been told no.
    Renegotiation,
    /// It has been dealt with.
    Other,
}

struct Way {
    key: AeadKey,
    iv: [u8; 12],
    sequence: u64,
    sealed: u64,
}

impl Way {
    fn new((sequence, secrets): (u64, Secrets), ciphers: &Ciphers) -> Option<Self> {
        let (cipher, key, iv) = match &secrets {
            Secrets::Aes128Gcm { key, iv } => (ciphers.aes128, key, iv),
            Secrets::Aes256Gcm { key, iv } => (ciphers.aes256, key, iv),
            Secrets::Chacha20Poly1305 { key, iv } => (ciphers.chacha, key, iv),
            _ => return None,
        };
        let (key, iv) = (cipher.key(key.as_ref())?, iv.as_ref().try_into().ok()?);
        Some(Self { key, iv, sequence, sealed: 0 })
    }

    /// The next record's nonce, and its associated data in TLS 1.2.
    fn advance(&mut self, kind: u8, length: usize) -> ([u8; 12], [u8; 13]) {
        let (number, mut nonce, mut associated) = (self.sequence.to_be_bytes(), self.iv, [0; 13]);
        nonce[4..].iter_mut().zip(number).for_each(|(byte, mask)| *byte ^= mask);
        associated[..8].copy_from_slice(&number);
        associated[8..].copy_from_slice(&header(kind, length));
        self.sequence += 1;
        (nonce, associated)
    }
}

pub(crate) fn header(kind: u8, length: usize) -> [u8; HEADER] {
    let [high, low] = (length as u16).to_be_bytes();
    [kind, 3, 3, high, low]
}

/// It derives later keys, and keeps tickets.
enum Schedule {
    Client(KernelConnection<ClientConnectionData>),
    Server(KernelConnection<ServerConnectionData>),
    Tls12,
}

/// The records to and from one peer.
pub(crate) struct Channel {
    schedule: Schedule,
    explicit: usize,
    inward: Way,
    outward: Way,
    /// The start of a handshake message.
    unfinished: Vec<u8>,
    keeps_tickets: bool,
    /// However often the peer asks, it gets one new key, before the next record.
    owes_update: bool,
    has_refused: bool,
}

impl Channel {
    pub(crate) fn to_server(end: UnbufferedClientConnection, ciphers: &Ciphers) -> Option<Self> {
        let chain: usize = end.peer_certificates()?.iter().map(|it| it.len()).sum();
        let (secrets, kernel) = end.dangerous_into_kernel_connection().ok()?;
        let channel =
            Self::new(kernel.protocol_version(), Schedule::Client(kernel), secrets, ciphers);
        Some(Self { keeps_tickets: chain <= LONGEST_KEPT, ..channel? })
    }

    pub(crate) fn to_client(end: UnbufferedServerConnection, ciphers: &Ciphers) -> Option<Self> {
        let (secrets, kernel) = end.dangerous_into_kernel_connection().ok()?;
        Self::new(kernel.protocol_version(), Schedule::Server(kernel), secrets, ciphers)
    }

    fn new(
        version: ProtocolVersion,
        schedule: Schedule,
        ExtractedSecrets { tx, rx }: ExtractedSecrets,
        ciphers: &Ciphers,
    ) -> Option<Self> {
        let is_old = version == ProtocolVersion::TLSv1_2;
        let is_gcm = !matches!(tx.1, Secrets::Chacha20Poly1305 { .. });
        Some(Self {
            schedule: if is_old { Schedule::Tls12 } else { schedule },
            explicit: if is_old && is_gcm { EXPLICIT_NONCE } else { 0 },
            inward: Way::new(rx, ciphers)?,
            outward: Way::new(tx, ciphers)?,
            unfinished: Vec::new(),
            keeps_tickets: false,
            owes_update: false,
            has_refused: false,
        })
    }

    fn is_tls12(&self) -> bool {
        matches!(self.schedule, Schedule::Tls12)
    }

    /// `None` until a whole record has arrived.
    pub(crate) fn read(
        &mut self,
        socket: &mut Socket,
        desk: &mut Desk,
    ) -> Result<Option<Record>, Failure> {
        let Some((header, whole)) = whole_record(socket)? else { return Ok(None) };
        let start = BODY - HEADER - self.explicit;
        socket.peek(&mut desk.slate.0[start..start + whole]);
        socket.consume(whole, &mut desk.pool);
        let length = whole.checked_sub(HEADER + self.explicit + TAG).ok_or(BadRecord)?;
        let (kind, length) = self.open(header, length, &mut desk.slate).ok_or(BadRecord)?;
        Ok(Some(match (kind, desk.slate.text(length)) {
            (HANDSHAKE, _) if self.is_tls12() && !self.has_refused => {
                self.has_refused = true;
                self.alert(NO_RENEGOTIATION, socket, desk);
                Record::Renegotiation
            }
            (HANDSHAKE, part @ [_, ..]) if !self.is_tls12() => {
                self.follow(part, &desk.ciphers).ok_or(BadRecord)?;
                Record::Other
            }
            _ if !self.unfinished.is_empty() => return Err(BadRecord),
            (DATA, []) => Record::Other,
            (DATA, _) => Record::Data(length),
            (ALERT, [_, 0]) => Record::Closed,
            (ALERT, &[WARNING, code]) if self.is_tls12() || code == USER_CANCELED => Record::Other,
            (ALERT, &[_, code]) => Record::Fatal(code),
            _ => return Err(BadRecord),
        }))
    }

    /// Returns the kind and the length of its plaintext.
    fn open(&mut self, header: [u8; 5], length: usize, slate: &mut Slate) -> Option<(u8, usize)> {
        let (before, rest) = slate.0.split_at_mut(BODY);
        let (text, rest) = rest.split_at_mut(length);
        let (mut nonce, associated) = self.inward.advance(header[0], length);
        nonce[12 - self.explicit..].copy_from_slice(&before[BODY - self.explicit..]);
        let associated: &[u8] = if self.is_tls12() { &associated } else { &header };
        self.inward.key.open(nonce, associated, text, *rest.first_chunk()?).then_some(())?;
        let found = match header[0] {
            kind if self.is_tls12() => Some((kind, length)),
            DATA => text.iter().rposition(|&byte| byte != 0).map(|end| (text[end], end)),
            _ => None,
        };
        found.filter(|&(_, length)| length <= LONGEST_PLAINTEXT)
    }

    /// Takes the messages that TLS 1.3 has after its handshake.
    fn follow(&mut self, part: &[u8], ciphers: &Ciphers) -> Option<()> {
        let mut bytes = std::mem::take(&mut self.unfinished);
        bytes.extend_from_slice(part);
        let mut rest = &bytes[..];
        while let Some((&[kind, top, high, low], after)) = rest.split_first_chunk() {
            (top == 0).then_some(())?;
            let length = u16::from_be_bytes([high, low]).into();
            let Some((body, after)) = after.split_at_checked(length) else { break };
            rest = after;
            let secrets = match (kind, body, &mut self.schedule) {
                (NEW_SESSION_TICKET, _, Schedule::Client(kernel)) => {
                    if self.keeps_tickets && length <= LONGEST_KEPT {
                        kernel.handle_new_session_ticket(body).ok()?;
                    }
                    continue;
                }
                _ if !rest.is_empty() => return None,
                (KEY_UPDATE, [0 | 1], Schedule::Client(kernel)) => kernel.update_rx_secret(),
                (KEY_UPDATE, [0 | 1], Schedule::Server(kernel)) => kernel.update_rx_secret(),
                _ => return None,
            };
            self.inward = Way::new(secrets.ok()?, ciphers)?;
            self.owes_update |= body == [1];
        }
        bytes.drain(..bytes.len() - rest.len());
        self.unfinished = if bytes.is_empty() { Vec::new() } else { bytes };
        Some(())
    }

    /// Sends the plaintext on the slate.
    pub(crate) fn write(
        &mut self,
        length: usize,
        socket: &mut Socket,
        desk: &mut Desk,
    ) -> Result<(), Failure> {
        if self.owes_update || self.outward.sealed >= KEY_LIFE {
            self.update_key(socket, desk).ok_or(BadRecord)?;
        }
        self.seal(DATA, &mut desk.slate.0, length, socket, &mut desk.pool).ok_or(BadRecord)
    }

    pub(crate) fn alert(&mut self, alert: [u8; 2], socket: &mut Socket, desk: &mut Desk) {
        self.send_short(ALERT, &alert, socket, &mut desk.pool);
    }

    fn update_key(&mut self, socket: &mut Socket, desk: &mut Desk) -> Option<()> {
        let secrets = match &mut self.schedule {
            Schedule::Client(kernel) => kernel.update_tx_secret(),
            Schedule::Server(kernel) => kernel.update_tx_secret(),
            Schedule::Tls12 => return (self.explicit == 0).then_some(()),
        };
        self.send_short(HANDSHAKE, &[KEY_UPDATE, 0, 0, 1, 0], socket, &mut desk.pool)?;
        (self.outward, self.owes_update) = (Way::new(secrets.ok()?, &desk.ciphers)?, false);
        Some(())
    }

    /// Leaves the slate alone.
    fn send_short(
        &mut self,
        kind: u8,
        text: &[u8],
        to: &mut Socket,
        pool: &mut Pool,
    ) -> Option<()> {
        let mut room = [0; 2 * BODY];
        room[BODY..BODY + text.len()].copy_from_slice(text);
        self.seal(kind, &mut room, text.len(), to, pool)
    }

    fn seal(
        &mut self,
        kind: u8,
        room: &mut [u8],
        length: usize,
        socket: &mut Socket,
        pool: &mut Pool,
    ) -> Option<()> {
        let (nonce, associated) = self.outward.advance(kind, length);
        room[BODY + length] = kind;
        let (outer, length) = if self.is_tls12() { (kind, length) } else { (DATA, length + 1) };
        let header = header(outer, self.explicit + length + TAG);
        let associated: &[u8] = if self.is_tls12() { &associated } else { &header };
        let (start, end) = (BODY - self.explicit - HEADER, BODY + length);
        let tag = self.outward.key.seal(nonce, associated, &mut room[BODY..end])?;
        room[start..start + HEADER].copy_from_slice(&header);
        room[start + HEADER..BODY].copy_from_slice(&nonce[12 - self.explicit..]);
        room[end..end + TAG].copy_from_slice(&tag);
        socket.write(&room[start..end + TAG], pool);
        self.outward.sealed += (length + TAG) as u64;
        Some(())
    }
}
