//! Opens the TLS links between nodes. Nothing is sent or believed until both have proven who they are.

use std::net::{IpAddr, SocketAddr, TcpStream};
use std::time::Instant;

use anyhow::{Result, ensure};
use ngfwd_config::Ha;
use ngfwd_tls::Peering;
use rustls::{ClientConnection, ConnectionCommon, ServerConnection, StreamOwned};
use socket2::{Domain, Socket, Type};

use super::messages::PATIENCE;

pub(super) type Outbound = StreamOwned<ClientConnection, TcpStream>;
pub(super) type Inbound = StreamOwned<ServerConnection, TcpStream>;

/// The answerer's only word. In TLS 1.3 a caller would not otherwise learn that it was accepted.
const WELCOME: &[u8] = b"+";

pub(super) fn call(ha: &Ha, peer: SocketAddr) -> Result<Outbound> {
    let socket = Socket::new(Domain::for_address(peer), Type::STREAM, None)?;
    // The peer knows this node by its address.
    socket.bind(&SocketAddr::new(ha.listen.ip(), 0).into())?;
    socket.connect_timeout(&peer.into(), PATIENCE)?;
    let (mut socket, mut connection) = (TcpStream::from(socket), ha.peering.call(peer.ip())?);
    shake_hands(&mut connection, &mut socket)?;
    let mut link = StreamOwned::new(connection, socket);
    std::io::Read::read_exact(&mut link, &mut [0; WELCOME.len()])?;
    Ok(link)
}

pub(super) fn answer(ha: &Ha, mut socket: TcpStream, peer: IpAddr) -> Result<Inbound> {
    let mut connection = ha.peering.answer()?;
    shake_hands(&mut connection, &mut socket)?;
    ensure!(
        Peering::is_from(&connection, peer),
        "its certificate is not for {peer}, or it is no ngfwd"
    );
    let mut link = StreamOwned::new(connection, socket);
    std::io::Write::write_all(&mut link, WELCOME)?;
    Ok(link)
}

/// By a deadline, however slowly the other end drips.
fn shake_hands<T>(connection: &mut ConnectionCommon<T>, socket: &mut TcpStream) -> Result<()> {
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE / 2))?;
    let (start, mut outcome) = (Instant::now(), Ok(()));
    loop {
        // After a failure, this sends the alert.
        while connection.wants_write() {
            connection.write_tls(socket)?;
        }
        if outcome.is_err() || !connection.is_handshaking() {
            return Ok(outcome?);
        }
        ensure!(start.elapsed() < PATIENCE, "its handshake takes too long");
        ensure!(connection.read_tls(socket)? > 0, "it has closed the link");
        outcome = connection.process_new_packets().map(drop);
    }
}
