//! Events for the local syslog daemon, one to a datagram.

use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::{io, process};

use super::log::Destination;

const INFORMATIONAL: u8 = 6;

pub(crate) struct Syslog {
    /// Never connected, so the other end may start late, or restart.
    socket: UnixDatagram,
    address: SocketAddr,
    head: String,
}

impl Syslog {
    pub(crate) fn open(settings: &ngfwd_config::Syslog) -> io::Result<Self> {
        Ok(Self {
            socket: UnixDatagram::unbound()?,
            address: SocketAddr::from_pathname(&settings.socket)?,
            head: format!("<{}>ngfwd[{}]: ", settings.facility << 3 | INFORMATIONAL, process::id()),
        })
    }
}

impl Destination for Syslog {
    fn piece_length(&self) -> usize {
        0
    }

    fn write(&mut self, line: &[u8]) -> io::Result<()> {
        let message = [self.head.as_bytes(), line.trim_ascii_end()].concat();
        self.socket.send_to_addr(&message, &self.address).map(drop)
    }
}
