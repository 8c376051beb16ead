//! A second, read-only view of the driver's packet sockets. Their layout is the kernel's
//! TPACKET_V2, in the geometry that we ask the driver for.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};
use std::time::Duration;
use std::{fmt, fs, io, ptr};

use super::netdev::set_option;
use super::restore::Checksum;
use crate::error::{Error, Result, os_error};

/// The largest slot that fits an mbuf and packs into whole pages, as the driver assumes slots do.
/// It holds the largest frame that Linux's TCP builds.
const SLOT: usize = 511 * 128;

#[derive(Clone, Copy)]
pub(super) struct Geometry {
    slots: usize,
    slots_per_block: usize,
}

impl Geometry {
    pub(super) fn new(queues: usize) -> Self {
        // SAFETY: takes no pointers.
        let slots_per_block = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize / 128;
        Self { slots: (512 / queues).max(128).next_multiple_of(slots_per_block), slots_per_block }
    }

    /// The receive ring, then the transmit ring.
    fn mapping(self) -> usize {
        2 * self.slots * SLOT
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "framesz={SLOT},blocksz={},framecnt={}",
            SLOT * self.slots_per_block,
            self.slots
        )
    }
}

/// Copies of the packet sockets that `probe` leaves open, in the order that it opened them.
/// No other thread may close descriptors meanwhile.
pub(super) fn sockets_opened_by(probe: impl FnOnce() -> Result<()>) -> Result<Vec<OwnedFd>> {
    let before = packet_sockets()?;
    probe()?;
    let new = packet_sockets()?.into_iter().filter(|socket| !before.contains(socket));
    // SAFETY: the driver keeps these open until the device stops.
    let copies = new.map(|socket| unsafe { BorrowedFd::borrow_raw(socket) }.try_clone_to_owned());
    copies.collect::<io::Result<_>>().map_err(os_error("share a packet socket"))
}

fn packet_sockets() -> Result<Vec<RawFd>> {
    let mut sockets: Vec<RawFd> = fs::read_dir("/proc/self/fd")
        .map_err(os_error("list /proc/self/fd"))?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|&fd| option(fd, libc::SOL_SOCKET, libc::SO_DOMAIN) == Some([libc::AF_PACKET]))
        .collect();
    sockets.sort_unstable();
    Ok(sockets)
}

fn option<const N: usize>(socket: RawFd, level: c_int, name: c_int) -> Option<[c_int; N]> {
    let mut value = [0; N];
    let mut size = size_of_val(&value) as libc::socklen_t;
    // SAFETY: the kernel writes at most `size` bytes, and any bytes make valid integers.
    let result =
        unsafe { libc::getsockopt(socket, level, name, value.as_mut_ptr().cast(), &mut size) };
    (result == 0).then_some(value)
}

/// What the kernel says about a received frame.
pub(super) struct Note {
    pub(super) checksum: Checksum,
    pub(super) tag: Option<[u8; 4]>,
    pub(super) is_truncated: bool,
}

pub(super) struct Ring {
    socket: OwnedFd,
    map: *mut c_void,
    geometry: Geometry,
}

// SAFETY: the mapping is only read, and belongs to no thread.
unsafe impl Send for Ring {}
// SAFETY: as above.
unsafe impl Sync for Ring {}

impl Ring {
    pub(super) fn new(socket: OwnedFd, geometry: Geometry) -> Result<Self> {
        let fd = socket.as_raw_fd();
        let version = libc::tpacket_versions::TPACKET_V2 as c_int;
        if option(fd, libc::SOL_PACKET, libc::PACKET_VERSION) != Some([version]) {
            return Err(Error("this DPDK's af_packet driver has an unknown ring format".into()));
        }
        let (size, shared) = (geometry.mapping(), libc::MAP_SHARED);
        // SAFETY: a new mapping aliases no Rust object. The kernel refuses any size but the rings'.
        let map = unsafe { libc::mmap(ptr::null_mut(), size, libc::PROT_READ, shared, fd, 0) };
        if map == libc::MAP_FAILED {
            return Err(os_error("map a packet ring")(io::Error::last_os_error()));
        }
        let ring = Self { socket, map, geometry };
        ring.ignore_outgoing()?;
        // With less than the ring holds, frames would wait for the next burst and the driver block.
        let room = (geometry.slots * SLOT) as c_int;
        ring.set("size a packet socket", libc::SOL_SOCKET, libc::SO_SNDBUFFORCE, &room)?;
        Ok(ring)
    }

    /// Puts a netfilter mark on all that is sent.
    pub(super) fn mark(&self, mark: u32) -> Result<()> {
        self.set("mark a packet socket", libc::SOL_SOCKET, libc::SO_MARK, &mark)
    }

    /// What this host itself sends on the interface must not cross the wire as if it had arrived.
    /// This takes a filter, because the driver's fan-out group disregards `PACKET_IGNORE_OUTGOING`.
    fn ignore_outgoing(&self) -> Result<()> {
        let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let packet_type = (libc::SKF_AD_OFF + libc::SKF_AD_PKTTYPE) as u32;
        let mut steps = [
            step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, packet_type, 0),
            step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::PACKET_OUTGOING.into(), 1),
            step(libc::BPF_RET | libc::BPF_K, 0, 0),
            step(libc::BPF_RET | libc::BPF_K, u32::MAX, 0),
        ];
        let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        self.set("filter a packet socket", libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, &program)
    }

    fn set<T>(&self, doing: &str, level: c_int, name: c_int, value: &T) -> Result<()> {
        set_option(&self.socket, doing, level, name, value)
    }

    pub(super) fn slots(&self) -> usize {
        self.geometry.slots
    }

    /// The note on the queue's `frame`th frame, if that is the next one and has arrived.
    pub(super) fn peek(&self, frame: usize) -> Option<Note> {
        let slot = self.map.wrapping_byte_add(frame % self.geometry.slots * SLOT);
        let header = slot.cast::<libc::tpacket2_hdr>();
        // SAFETY: every slot starts with a header. Once its status says so, the kernel leaves the
        // slot alone until the driver, on this same thread, gives it back.
        let header = unsafe {
            if (&raw const (*header).tp_status).read_volatile() & libc::TP_STATUS_USER == 0 {
                return None;
            }
            fence(Ordering::Acquire);
            header.read_volatile()
        };
        let has = |status| header.tp_status & status != 0;
        let tag = u32::from(header.tp_vlan_tpid) << 16 | u32::from(header.tp_vlan_tci);
        Some(Note {
            checksum: match (has(libc::TP_STATUS_CSUMNOTREADY), has(libc::TP_STATUS_CSUM_VALID)) {
                (true, _) => Checksum::Unfinished,
                (_, true) => Checksum::Verified,
                _ => Checksum::AsSent,
            },
            tag: has(libc::TP_STATUS_VLAN_VALID).then(|| tag.to_be_bytes()),
            is_truncated: header.tp_snaplen < header.tp_len,
        })
    }

    /// Frames lost to a full ring since the last call.
    pub(super) fn take_missed(&self) -> u64 {
        let statistics = option(self.socket.as_raw_fd(), libc::SOL_PACKET, libc::PACKET_STATISTICS);
        statistics.map_or(0, |[_received, missed]| missed.cast_unsigned().into())
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is our own mapping, and nothing borrows from it.
        unsafe { libc::munmap(self.map, self.geometry.mapping()) };
    }
}

/// Lets an idle worker sleep until a frame reaches one of its interface ports.
#[derive(Default)]
pub struct Doorbell {
    rings: Vec<Arc<Ring>>,
    polls: Vec<libc::pollfd>,
}

impl Doorbell {
    pub(super) fn watch(&mut self, ring: Arc<Ring>) {
        self.polls.push(libc::pollfd {
            fd: ring.socket.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        });
        self.rings.push(ring);
    }

    /// Other kinds of port cannot ring, so `longest` is how late their packets may be.
    pub fn wait(&mut self, longest: Duration) {
        let timeout =
            libc::timespec { tv_sec: longest.as_secs() as _, tv_nsec: longest.subsec_nanos() as _ };
        // SAFETY: the array and its length belong together, and `rings` keeps the sockets open.
        unsafe {
            libc::ppoll(self.polls.as_mut_ptr(), self.polls.len() as _, &timeout, ptr::null())
        };
        for poll in self.polls.iter().filter(|poll| poll.revents & libc::POLLERR != 0) {
            // An interface that goes down leaves an error, which ends every wait until it is read.
            option::<1>(poll.fd, libc::SOL_SOCKET, libc::SO_ERROR);
        }
    }
}
