//! A Linux interface's settings.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_short, c_ulong};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{mem, ptr};

use ngfwd_wire::Mac;

use crate::error::{Error, Result, check_os};

const ETHTOOL_GGRO: u32 = 0x2b;
const ETHTOOL_SGRO: u32 = 0x2c;

type Argument = libc::__c_anonymous_ifr_ifru;

pub(super) struct Netdev {
    name: String,
    mac: Mac,
    /// Bound to nothing, so it receives nothing.
    socket: OwnedFd,
}

pub(super) fn raw_socket(doing: &str, domain: c_int, protocol: c_int) -> Result<OwnedFd> {
    // SAFETY: takes no pointers.
    let socket = unsafe { libc::socket(domain, libc::SOCK_RAW | libc::SOCK_CLOEXEC, protocol) };
    check_os(doing, socket)?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(socket) })
}

pub(super) fn set_option<T>(
    socket: &OwnedFd,
    doing: &str,
    level: c_int,
    name: c_int,
    value: &T,
) -> Result<()> {
    let (fd, size) = (socket.as_raw_fd(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel only reads `value`, and what it points to is live.
    check_os(doing, unsafe { libc::setsockopt(fd, level, name, ptr::from_ref(value).cast(), size) })
}

impl Netdev {
    pub(super) fn open(name: &str) -> Result<Self> {
        let socket = raw_socket("open a packet socket", libc::AF_PACKET, 0)
            .map_err(|error| error.hint("an interface port needs root"))?;
        let netdev = Self { name: name.to_owned(), mac: Mac::default(), socket };
        // SAFETY: this request fills in this member.
        let address = unsafe { netdev.ask("find", libc::SIOCGIFHWADDR, |_| {})?.ifru_hwaddr };
        if address.sa_family != libc::ARPHRD_ETHER {
            return Err(Error(format!("{name:?} is not an Ethernet interface")));
        }
        let byte = |index: usize| address.sa_data[index].to_ne_bytes()[0];
        Ok(Self { mac: Mac(std::array::from_fn(byte)), ..netdev })
    }

    pub(super) fn mac(&self) -> Mac {
        self.mac
    }

    /// Widens what the interface receives. Unlike its flags and its address, a membership ends
    /// with the process, however that ends.
    pub(super) fn join(&self, kind: c_int, mac: Option<Mac>) -> Result<()> {
        let mut request = libc::packet_mreq {
            mr_ifindex: self.index()?,
            mr_type: kind as u16,
            mr_alen: if mac.is_some() { 6 } else { 0 },
            mr_address: [0; 8],
        };
        request.mr_address[..6].copy_from_slice(&mac.unwrap_or_default().0);
        let doing = format!("set the receive filter of interface {:?}", self.name);
        set_option(&self.socket, &doing, libc::SOL_PACKET, libc::PACKET_ADD_MEMBERSHIP, &request)
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    fn index(&self) -> Result<i32> {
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
