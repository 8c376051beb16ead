//! A web server that remembers every byte that reaches it.

use std::io::{self, Read, Write};
use std::net::{Ipv6Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use crate::Host;

/// What `GET /LENGTH` returns. It never repeats, so a misplaced segment shows.
pub fn download(length: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(length + 8);
    for index in 0..length.div_ceil(8) as u64 {
        bytes.extend_from_slice(&index.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes());
    }
    bytes.truncate(length);
    bytes
}

/// Listens on port 80, for IPv4 and IPv6, until the process ends.
pub struct Server(Arc<Mutex<Vec<u8>>>);

impl Server {
    pub fn start(host: &Host) -> io::Result<Self> {
        let listener = host.enter(|| TcpListener::bind((Ipv6Addr::UNSPECIFIED, 80)))?;
        let received = Arc::<Mutex<Vec<u8>>>::default();
        let server = Self(received.clone());
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let received = received.clone();
                thread::spawn(move || serve(stream, &received));
            }
        });
        Ok(server)
    }

    /// From all connections, in order of arrival.
    pub fn received(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap_or_else(PoisonError::into_inner)).into_owned()
    }
}

fn serve(mut stream: TcpStream, received: &Mutex<Vec<u8>>) -> io::Result<()> {
    let (mut request, mut buffer) = (Vec::new(), [0; 4096]);
    while !request.ends_with(b"\r\n\r\n") {
        let count = stream.read(&mut buffer)?;
        if count == 0 {
            return Ok(());
        }
        request.extend_from_slice(&buffer[..count]);
        received.lock().unwrap_or_else(PoisonError::into_inner).extend_from_slice(&buffer[..count]);
    }
    let request = String::from_utf8_lossy(&request);
    let length = request.split([' ', '/']).nth(2).and_then(|path| path.parse().ok()).unwrap_or(0);
    write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n")?;
    stream.write_all(&download(length))
}
