//! Linux's tap devices.

#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

fn check(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Makes it if need be, and returns its index too. It outlasts the process, and so do its addresses
/// and the sockets that are bound to them.
pub(super) fn open(name: &str) -> io::Result<(File, u32)> {
    let file = OpenOptions::new()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NONBLOCK)
        .open("/dev/net/tun")?;
    let ifr_ifru =
        libc::__c_anonymous_ifr_ifru { ifru_flags: (libc::IFF_TAP | libc::IFF_NO_PI) as _ };
    let mut request = libc::ifreq { ifr_name: [0; libc::IFNAMSIZ], ifr_ifru };
    let letters = request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut();
    letters.zip(name.bytes()).for_each(|(to, from)| *to = from as _);
    let name = CString::new(name)?;
    // SAFETY: both pointers are to terminated names that outlive the calls, and the second ioctl
    // takes a number.
    let index = unsafe {
        check(libc::ioctl(file.as_raw_fd(), libc::TUNSETIFF, &raw mut request))?;
        check(libc::ioctl(file.as_raw_fd(), libc::TUNSETPERSIST, 1_usize))?;
        libc::if_nametoindex(name.as_ptr())
    };
    check(if index == 0 { -1 } else { 0 }).map(|()| (file, index))
}

/// Waits up to a millisecond, and says which have frames.
pub(super) fn wait<'a>(taps: impl Iterator<Item = &'a File>) -> Vec<bool> {
    let watch = |tap: &File| libc::pollfd { fd: tap.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let mut watched = Vec::from_iter(taps.map(watch));
    // SAFETY: the pointer and the length are the vector's. After a failure none is marked.
    unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as _, 1) };
    if watched.iter().any(|it| it.revents & libc::POLLERR != 0) {
        // Somebody has deleted one, so poll no longer waits.
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    watched.iter().map(|it| it.revents & libc::POLLIN != 0).collect()
}
