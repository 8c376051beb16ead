//! The addresses and ports that a device must be set up for. All are in the range that RFC 2544
//! reserves. Arrays are by side: the clients', and then the servers'.

use std::net::Ipv4Addr;

/// Each in a /24.
pub const DEVICE: [Ipv4Addr; 2] = [Ipv4Addr::new(198, 18, 0, 1), Ipv4Addr::new(198, 19, 0, 1)];
/// Each is the device's router to the /16 that it is in.
pub const TESTER: [Ipv4Addr; 2] = [Ipv4Addr::new(198, 18, 0, 2), Ipv4Addr::new(198, 19, 0, 2)];

/// Each of these four is a /20.
pub const CLIENTS: Ipv4Addr = Ipv4Addr::new(198, 18, 16, 0);
pub const TRANSLATED_CLIENTS: Ipv4Addr = Ipv4Addr::new(198, 18, 32, 0);
pub const TUNNELLED_CLIENTS: Ipv4Addr = Ipv4Addr::new(198, 18, 48, 0);
pub const SERVERS: Ipv4Addr = Ipv4Addr::new(198, 19, 16, 0);
pub(crate) const HOSTS: u32 = 4096;

/// UDP to the first is allowed, and to the second it is not.
pub const LEGAL_PORT: u16 = 7;
pub const ILLEGAL_PORT: u16 = 9;
