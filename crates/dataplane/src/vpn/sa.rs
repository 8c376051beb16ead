//! Security associations, each shared by all workers and the control thread.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use ngfwd_config::IpsecMode;
use ngfwd_crypto::{Opener, Sealer, Window};
use ngfwd_wire::protocol::{AH, ESP, UDP};
use ngfwd_wire::{Tuple, prefetch};

use super::Selectors;
use super::selectors::Filter;

/// What an SA's packets look like from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    /// Of one family. Their ports count only with UDP.
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub is_udp: bool,
    pub mode: IpsecMode,
}

impl Path {
    pub(super) fn outward(&self, is_ah: bool) -> Tuple {
        let ends = [self.local, self.remote];
        let (protocol, ports) = match (is_ah, self.is_udp) {
            (true, _) => (AH, [0; 2]),
            (_, true) => (UDP, ends.map(|end| end.port())),
            _ => (ESP, [0; 2]),
        };
        let addresses = ends.map(|end| Tuple::bits(end.ip()));
        Tuple { addresses, ports, protocol, ipv6: self.local.is_ipv6() }
    }
}

/// Of the packets inside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub packets: u64,
    pub bytes: u64,
}

/// All that changes in an outbound SA, on a cache line apart from its keys.
#[repr(align(64))]
pub(super) struct Progress {
    /// No two packets get the same number, and so none get the same nonce.
    next: AtomicU64,
    last: AtomicU64,
    /// Every packet before this one has been given to its device, or has been given up on.
    pub(super) sent: AtomicU64,
    bytes: AtomicU64,
    most_bytes: AtomicU64,
}

/// What stays when a peer moves.
pub(crate) struct Sending {
    pub(super) progress: Progress,
    pub(super) filter: Filter,
    pub(super) sealer: Sealer,
    first: u64,
}

impl Sending {
    /// The first of `packets` numbers, unless the SA is spent.
    #[inline]
    pub(super) fn reserve(&self, packets: u64, bytes: u64) -> Option<u64> {
        let Progress { next, last, bytes: used, most_bytes, .. } = &self.progress;
        if used.load(Relaxed) >= most_bytes.load(Relaxed) {
            return None;
        }
        let room =
            |next: u64| next.checked_add(packets).filter(|end| end - 1 <= last.load(Acquire));
        #[allow(deprecated, reason = "Rust 1.94 lacks its new name")]
        let first = next.fetch_update(AcqRel, Acquire, room).ok()?;
        used.fetch_add(bytes, Relaxed);
        Some(first)
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch(&self.progress);
        ngfwd_wire::prefetch_all(&self.filter);
        self.sealer.prefetch();
    }
}

pub struct Outbound {
    pub(super) sending: Arc<Sending>,
    pub(super) path: Path,
}

impl Outbound {
    /// No number from `first_sequence` on may have been used with the sealer's key.
    pub fn new(sealer: Sealer, path: Path, selectors: Selectors, first_sequence: u64) -> Self {
        let first = first_sequence.max(1);
        let progress = Progress {
            next: first.into(),
            last: sealer.last_sequence().into(),
            sent: first.into(),
            bytes: 0.into(),
            most_bytes: u64::MAX.into(),
        };
        let filter = Filter::new([&selectors.local, &selectors.remote], path.mode);
        Self { sending: Arc::new(Sending { progress, filter, sealer, first }), path }
    }

    /// The same SA, with the same counter, on another path.
    pub fn moved(&self, path: Path) -> Self {
        Self { sending: self.sending.clone(), path }
    }

    /// A burst that would go beyond this number is dropped.
    pub fn allow_until(&self, last_sequence: u64) {
        let last = last_sequence.min(self.sending.sealer.last_sequence());
        self.sending.progress.last.store(last, Release);
    }

    /// Workers stop within a burst of it.
    pub fn limit_bytes(&self, most: u64) {
        self.sending.progress.most_bytes.store(most, Relaxed);
    }

    pub fn next_sequence(&self) -> u64 {
        self.sending.progress.next.load(Acquire)
    }

    pub fn usage(&self) -> Usage {
        let bytes = self.sending.progress.bytes.load(Relaxed);
        Usage { packets: self.next_sequence() - self.sending.first, bytes }
    }

    pub fn sealer(&self) -> &Sealer {
        &self.sending.sealer
    }

    pub fn path(&self) -> Path {
        self.path
    }
}

#[derive(Default)]
#[repr(align(64))]
struct Received {
    packets: AtomicU64,
    bytes: AtomicU64,
    refused: AtomicU64,
    most_bytes: AtomicU64,
}

pub struct Inbound {
    received: Received,
    pub(super) port: u16,
    pub(super) path: Path,
    pub(super) filter: Filter,
    pub(super) opener: Opener,
    pub(super) window: Window,
}

impl Inbound {
    /// Its packets enter by `port`, a tunnel's.
    pub fn new(port: usize, opener: Opener, path: Path, selectors: Selectors) -> Self {
        Self {
            received: Received { most_bytes: u64::MAX.into(), ..Received::default() },
            port: port as u16,
            path,
            filter: Filter::new([&selectors.remote, &selectors.local], path.mode),
            window: Window::new(opener.is_extended()),
            opener,
        }
    }

    pub fn spi(&self) -> u32 {
        self.opener.spi()
    }

    /// Workers stop within a burst of it.
    pub fn limit_bytes(&self, most: u64) {
        self.received.most_bytes.store(most, Relaxed);
    }

    /// Of the packets that were authentic and new.
    pub fn usage(&self) -> Usage {
        let Received { packets, bytes, .. } = &self.received;
        Usage { packets: packets.load(Relaxed), bytes: bytes.load(Relaxed) }
    }

    /// Packets with its SPI that were dropped before they could be admitted.
    pub fn refused(&self) -> u64 {
        self.received.refused.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_spent(&self) -> bool {
        self.received.bytes.load(Relaxed) >= self.received.most_bytes.load(Relaxed)
    }

    #[inline]
    pub(super) fn count(&self, Usage { packets, bytes }: Usage, refused: u64) {
        self.received.packets.fetch_add(packets, Relaxed);
        self.received.bytes.fetch_add(bytes, Relaxed);
        if refused != 0 {
            self.received.refused.fetch_add(refused, Relaxed);
        }
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch(&self.received);
        prefetch(&self.path);
        ngfwd_wire::prefetch_all(&self.filter);
        self.opener.prefetch();
    }
}
