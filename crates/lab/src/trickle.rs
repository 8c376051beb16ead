//! A download that goes on at a steady pace until it is told to end, so that any pause shows.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use crate::{Host, download, wait_until};

const PIECE: usize = 2048;
const PAUSE: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(40);
/// It is sent round and round.
static CONTENT: LazyLock<Vec<u8>> = LazyLock::new(|| download(4 << 20));

pub struct Trickle {
    /// As the server sees it.
    pub client: SocketAddr,
    is_over: Arc<AtomicBool>,
    received: Arc<AtomicUsize>,
    /// For the client to say more than the content.
    writer: TcpStream,
    /// A server goes on listening.
    _listener: TcpListener,
    sender: JoinHandle<io::Result<usize>>,
    receiver: JoinHandle<Result<Duration>>,
}

impl Trickle {
    pub fn start(client: &Host, server: &Host, address: IpAddr) -> Result<Self> {
        let listener = server.enter(|| TcpListener::bind((address, 0)))?;
        let target = listener.local_addr()?;
        let mut near = client.enter(|| TcpStream::connect_timeout(&target, PATIENCE))?;
        near.set_read_timeout(Some(PATIENCE))?;
        near.write_all(b"GET /trickle HTTP/1.1\r\nHost: files.example\r\n\r\n")?;
        listener.set_nonblocking(true)?;
        let mut accepted = None;
        wait_until("the server accepts", || {
            accepted = listener.accept().ok();
            accepted.is_some()
        })?;
        let (mut far, seen) = accepted.context("nobody called")?;
        far.set_write_timeout(Some(PATIENCE))?;
        far.set_read_timeout(Some(PATIENCE))?;
        ensure!(far.read(&mut [0; 100])? > 0, "no request came");
        let (is_over, received) = (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default());
        let (ends, count, writer) = (is_over.clone(), received.clone(), near.try_clone()?);
        let sender = thread::spawn(move || {
            let pieces = CONTENT.chunks(PIECE).cycle().take_while(|_| !ends.load(Relaxed));
            pieces.map(|it| far.write_all(it).map(|()| thread::sleep(PAUSE)).map(|()| PIECE)).sum()
        });
        let receiver = thread::spawn(move || {
            let (mut piece, mut last, mut longest) = ([0; PIECE], Instant::now(), Duration::ZERO);
            for expected in CONTENT.chunks(PIECE).cycle() {
                match near.read_exact(&mut piece) {
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
                    result => result?,
                }
                ensure!(piece == expected, "the download differs");
                count.fetch_add(PIECE, Relaxed);
                longest = longest.max(std::mem::replace(&mut last, Instant::now()).elapsed());
            }
            Ok(longest)
        });
        let trickle =
            Self { client: seen, is_over, received, writer, _listener: listener, sender, receiver };
        trickle.wait_for_more().map(|()| trickle)
    }

    /// For more than can have been on its way.
    pub fn wait_for_more(&self) -> Result<()> {
        let enough = self.received.load(Relaxed) + 10 * PIECE;
        wait_until("the download goes on", || {
            self.received.load(Relaxed) > enough || self.has_ended()
        })?;
        ensure!(!self.has_ended(), "the download has broken off");
        Ok(())
    }

    pub fn has_ended(&self) -> bool {
        self.receiver.is_finished()
    }

    /// From the client.
    pub fn say(&self, text: &str) -> io::Result<()> {
        (&self.writer).write_all(text.as_bytes())
    }

    /// Fails unless every byte came as it was sent. Returns the longest silence.
    pub fn finish(self) -> Result<Duration> {
        self.is_over.store(true, Relaxed);
        let silence = self.receiver.join().map_err(|_| anyhow!("the receiver panicked"))??;
        let sent = self.sender.join().map_err(|_| anyhow!("the sender panicked"))??;
        ensure!(self.received.load(Relaxed) == sent, "the download is cut short");
        Ok(silence)
    }
}
