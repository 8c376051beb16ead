//! A Linux interface's settings.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_short, c_ulong};
use std::mem;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use crate::error::{Error, Result, check_os};

const ETHTOOL_GGRO: u32 = 0x2b;
const ETHTOOL_SGRO: u32 = 0x2c;

type Argument = libc::__c_anonymous_ifr_ifru;

pub(super) struct Netdev {
    name: String,
    /// Bound to nothing, so it receives nothing.
    socket: OwnedFd,
}

impl Netdev {
    pub(super) fn open(name: &str) -> Result<Self> {
        // SAFETY: takes no pointers.
        let socket =
            unsafe { libc::socket(libc::AF_PACKET, libc::SOCK_RAW | libc::SOCK_CLOEXEC, 0) };
        check_os("open a packet socket", socket)
            .map_err(|error| error.hint("an interface port needs root"))?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let socket = unsafe { OwnedFd::from_raw_fd(socket) };
        let netdev = Self { name: name.to_owned(), socket };
        let address = netdev.ask("find", libc::SIOCGIFHWADDR, |_| {})?;
        // SAFETY: this request fills in this member.
        if unsafe { address.ifru_hwaddr.sa_family } != libc::ARPHRD_ETHER {
            return Err(Error(format!("{name:?} is not an Ethernet interface")));
        }
        Ok(netdev)
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn index(&self) -> Result<i32> {
        // SAFETY: this request fills in this member.
        Ok(unsafe { self.ask("find", libc::SIOCGIFINDEX, |_| {})?.ifru_ifindex })
    }

    pub(super) fn mtu(&self) -> Result<i32> {
        // SAFETY: this request fills in this member.
        Ok(unsafe { self.ask("read the MTU of", libc::SIOCGIFMTU, |_| {})?.ifru_mtu })
    }

    pub(super) fn set_mtu(&self, mtu: u16) -> Result<()> {
        self.ask("set the MTU of", libc::SIOCSIFMTU, |request| request.ifru_mtu = mtu.into())?;
        Ok(())
    }

    pub(super) fn is_running(&self) -> bool {
        self.flags().is_ok_and(|flags| flags & libc::IFF_RUNNING as c_short != 0)
    }

    pub(super) fn set_up(&self, up: bool) -> Result<()> {
        let (flags, bit) = (self.flags()?, libc::IFF_UP as c_short);
        if (flags & bit != 0) != up {
            self.ask("change", libc::SIOCSIFFLAGS, |request| request.ifru_flags = flags ^ bit)?;
        }
        Ok(())
    }

    pub(super) fn gro(&self) -> Result<bool> {
        Ok(self.ethtool(ETHTOOL_GGRO, 0)? != 0)
    }

    pub(super) fn set_gro(&self, on: bool) -> Result<()> {
        self.ethtool(ETHTOOL_SGRO, on.into()).map(drop)
    }

    fn flags(&self) -> Result<c_short> {
        // SAFETY: this request fills in this member.
        Ok(unsafe { self.ask("find", libc::SIOCGIFFLAGS, |_| {})?.ifru_flags })
    }

    fn ethtool(&self, command: u32, value: u32) -> Result<u32> {
        let mut message = [command, value];
        let data = message.as_mut_ptr().cast();
        self.ask("set the offloads of", libc::SIOCETHTOOL, |request| request.ifru_data = data)?;
        Ok(message[1])
    }

    fn ask(
        &self,
        verb: &str,
        command: c_ulong,
        fill: impl FnOnce(&mut Argument),
    ) -> Result<Argument> {
        // SAFETY: all zeros is a valid request.
        let mut request: libc::ifreq = unsafe { mem::zeroed() };
        for (to, from) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(self.name.bytes()) {
            *to = from as c_char;
        }
        fill(&mut request.ifr_ifru);
        let doing = format!("{verb} interface {:?}", self.name);
        // SAFETY: every command in this file takes an `ifreq`, and any pointer in it is live.
        check_os(&doing, unsafe {
            libc::ioctl(self.socket.as_raw_fd(), command as _, &mut request)
        })?;
        Ok(request.ifr_ifru)
    }
}
