//! Drives one rustls handshake over a socket. It is given one record at a time, so that it takes
//! none of what follows the handshake.

use ngfwd_tcp::{Pool, Socket, State};
use rustls::client::{ClientConnectionData, UnbufferedClientConnection};
use rustls::server::{ServerConnectionData, UnbufferedServerConnection};
use rustls::unbuffered::{ConnectionState, EncodeError, UnbufferedStatus};
use rustls::{AlertDescription, CommonState, Error};

use crate::record::whole_record;

pub(crate) trait End {
    type Data;

    fn common(&self) -> &CommonState;

    fn process<'c, 'i>(&'c mut self, bytes: &'i mut [u8]) -> UnbufferedStatus<'c, 'i, Self::Data>;
}

macro_rules! end {
    ($connection:ty, $data:ty) => {
        impl End for $connection {
            type Data = $data;

            fn common(&self) -> &CommonState {
                self
            }

            fn process<'c, 'i>(
                &'c mut self,
                bytes: &'i mut [u8],
            ) -> UnbufferedStatus<'c, 'i, $data> {
                self.process_tls_records(bytes)
            }
        }
    };
}

end!(UnbufferedClientConnection, ClientConnectionData);
end!(UnbufferedServerConnection, ServerConnectionData);

const LEFT: Error = Error::AlertReceived(AlertDescription::CloseNotify);

pub(crate) struct Handshake<E> {
    pub(crate) end: E,
    /// Records that hold part of a message. rustls bounds those.
    inbox: Vec<u8>,
    outbox: Vec<u8>,
}

impl<E: End> Handshake<E> {
    pub(crate) fn new(end: E) -> Self {
        Self { end, inbox: Vec::new(), outbox: Vec::new() }
    }

    /// True once it is complete. A peer that has gone counts as one that sent `close_notify`.
    pub(crate) fn advance(&mut self, socket: &mut Socket, pool: &mut Pool) -> Result<bool, Error> {
        loop {
            match self.step(socket, pool) {
                Ok(true) => continue,
                Ok(false) if !self.end.common().is_handshaking() => return Ok(true),
                Ok(false) => {}
                Err(error) => {
                    // Its alert.
                    while self.end.common().wants_write() && self.step(socket, pool).is_ok() {}
                    return Err(error);
                }
            }
            let Some((_, length)) = whole_record(socket).or(Err(Error::PeerSentOversizedRecord))?
            else {
                let has_left = socket.has_fin() || socket.state() != State::Open;
                return if has_left { Err(LEFT) } else { Ok(false) };
            };
            let start = self.inbox.len();
            self.inbox.resize(start + length, 0);
            socket.peek(&mut self.inbox[start..]);
            socket.consume(length, pool);
        }
    }

    /// False when it needs another record.
    fn step(&mut self, socket: &mut Socket, pool: &mut Pool) -> Result<bool, Error> {
        let UnbufferedStatus { discard, state } = self.end.process(&mut self.inbox);
        let goes_on = state.and_then(|state| match state {
            ConnectionState::EncodeTlsData(mut data) => {
                let mut length = data.encode(&mut self.outbox);
                if let Err(EncodeError::InsufficientSize(short)) = length {
                    self.outbox.resize(short.required_size, 0);
                    length = data.encode(&mut self.outbox);
                }
                socket.write(&self.outbox[..length.or(Err(Error::EncryptError))?], pool);
                Ok(true)
            }
            ConnectionState::TransmitTlsData(data) => {
                data.done();
                Ok(true)
            }
            ConnectionState::BlockedHandshake | ConnectionState::WriteTraffic(_) => Ok(false),
            _ => Err(LEFT),
        });
        self.inbox.drain(..discard);
        goes_on
    }
}
