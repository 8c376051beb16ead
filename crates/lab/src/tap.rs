//! Raw frames on one of a host's interfaces.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::{mem, ptr};

use crate::Host;
use crate::host::check;

pub struct Tap(File);

impl Tap {
    pub fn open(host: &Host, interface: &CStr) -> io::Result<Self> {
        // SAFETY: the descriptor is checked and new, the name is terminated, all zeros is a valid
        // address, and each pointer comes with its value's size.
        host.enter(|| unsafe {
            let socket = libc::socket(libc::AF_PACKET, libc::SOCK_RAW | libc::SOCK_CLOEXEC, 0);
            check(socket.min(0))?;
            let tap = Self(File::from_raw_fd(socket));
            let on = ptr::from_ref(&1).cast();
            check(libc::setsockopt(socket, libc::SOL_PACKET, libc::PACKET_AUXDATA, on, 4))?;
            let room = ptr::from_ref(&(16 << 20)).cast();
            check(libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_RCVBUFFORCE, room, 4))?;
            let mut address: libc::sockaddr_ll = mem::zeroed();
            address.sll_family = libc::AF_PACKET as u16;
            address.sll_protocol = (libc::ETH_P_ALL as u16).to_be();
            address.sll_ifindex = libc::if_nametoindex(interface.as_ptr()).cast_signed();
            check(libc::bind(socket, ptr::from_ref(&address).cast(), size_of_val(&address) as _))?;
            Ok(tap)
        })
    }

    pub fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        self.0.write_all(frame)
    }

    /// A waiting frame, with the VLAN tag that Linux sets aside put back.
    pub fn receive(&mut self) -> Option<Vec<u8>> {
        #[repr(C)]
        struct Control(libc::cmsghdr, libc::tpacket_auxdata);

        let mut frame = vec![0_u8; 2048];
        let mut buffer = libc::iovec { iov_base: frame.as_mut_ptr().cast(), iov_len: frame.len() };
        // SAFETY: all zeros is valid for both structures, and each pointer comes with its size.
        let (length, Control(_, note)) = unsafe {
            let (mut message, mut control): (libc::msghdr, Control) = mem::zeroed();
            (message.msg_iov, message.msg_iovlen) = (&raw mut buffer, 1);
            message.msg_control = (&raw mut control).cast();
            message.msg_controllen = size_of::<Control>() as _;
            (libc::recvmsg(self.0.as_raw_fd(), &mut message, libc::MSG_DONTWAIT), control)
        };
        frame.truncate(length.try_into().ok()?);
        if note.tp_status & libc::TP_STATUS_VLAN_VALID != 0 {
            frame.splice(
                12..12,
                [note.tp_vlan_tpid, note.tp_vlan_tci].map(u16::to_be_bytes).concat(),
            );
        }
        Some(frame)
    }
}
