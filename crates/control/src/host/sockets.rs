//! The TCP connections that Linux began before this process did.

use std::collections::HashSet;
use std::fs;
use std::net::{IpAddr, SocketAddr};

const LISTENING: &str = "0A";

/// Each with Linux's end first. One to a port where something listens is taken to have come in.
pub(super) fn opened() -> Vec<[SocketAddr; 2]> {
    // One is missing where IPv6 is off.
    let read =
        |name| fs::read_to_string(format!("/proc/thread-self/net/{name}")).unwrap_or_default();
    opened_in(&["tcp", "tcp6"].map(read).concat())
}

pub(crate) fn opened_in(table: &str) -> Vec<[SocketAddr; 2]> {
    let socket = |line: &str| {
        let mut words = line.split_whitespace().skip(1);
        let ends = [end(words.next()?)?, end(words.next()?)?];
        Some((ends, words.next()? == LISTENING))
    };
    let (listeners, others): (Vec<_>, Vec<_>) =
        table.lines().filter_map(socket).partition(|it| it.1);
    let served = HashSet::<u16>::from_iter(listeners.iter().map(|it| it.0[0].port()));
    others.into_iter().map(|it| it.0).filter(|[own, _]| !served.contains(&own.port())).collect()
}

/// The address is in words of 32 bits, each in the machine's order.
fn end(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let word = |at: usize| {
        Some(u32::from_str_radix(address.get(8 * at..8 * at + 8)?, 16).ok()?.to_ne_bytes())
    };
    let address = match address.len() {
        8 => IpAddr::from(word(0)?),
        _ => IpAddr::from(
            <[u8; 16]>::try_from([word(0)?, word(1)?, word(2)?, word(3)?].concat()).ok()?,
        ),
    };
    Some(SocketAddr::new(address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_linux_began_is_found_in_either_table() {
        let table = "sl local_address rem_address st
            0: 00000000000000000000000000000000:0016 00000000000000000000000000000000:0000 0A
            1: 0100000A:0016 1400000A:9C40 01
            2: 0100000A:9C41 1400000A:01BB 01
            3: 0000000000000000FFFF00000100000A:9C42 0000000000000000FFFF00001400000A:00B3 01";
        let found = opened_in(table).into_iter().map(|[own, other]| format!("{own} {other}"));
        assert!(found.eq(["10.0.0.1:40001 10.0.0.20:443", "10.0.0.1:40002 10.0.0.20:179"]));
    }
}
