//! Values as a configuration would write them.

use std::fmt;

use ipnet::IpNet;
use ngfwd_wire::Tuple;

use crate::sets::PROTOCOLS;
use crate::{AddressRange, Service};

pub fn protocol_name(number: u8) -> String {
    let known = PROTOCOLS.iter().find(|&&(_, known, _)| known == number);
    known.map_or_else(|| format!("ip/{number}"), |&(name, ..)| name.into())
}

/// From a name, or a number with or without `ip/`.
pub fn protocol_number(text: &str) -> Result<u8, String> {
    let known = PROTOCOLS.iter().find(|(name, ..)| name.eq_ignore_ascii_case(text));
    let number = text.strip_prefix("ip/").unwrap_or(text).parse().ok();
    known.map(|&(_, number, _)| number).or(number).ok_or_else(|| {
        let names = Vec::from_iter(PROTOCOLS.iter().map(|&(name, ..)| name)).join(", ");
        format!("{text:?} is not a protocol: give its number, or one of {names}")
    })
}

/// An address, a network or a range.
pub fn range_text(range: &AddressRange) -> String {
    let (first, last) = (*range.start(), *range.end());
    let host_bits = (Tuple::bits(first) ^ Tuple::bits(last)).count_ones() as u8;
    let network = IpNet::new_assert(first, IpNet::from(first).prefix_len() - host_bits);
    match host_bits {
        0 => first.to_string(),
        _ if (network.network(), network.broadcast()) == (first, last) => network.to_string(),
        _ => format!("{first}-{last}"),
    }
}

impl fmt::Display for Service {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = protocol_name(self.protocol);
        match (*self.ports.start(), *self.ports.end()) {
            (0, u16::MAX) => write!(out, "{name}"),
            (first, last) if first == last => write!(out, "{name}/{first}"),
            (first, last) => write!(out, "{name}/{first}-{last}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sets::Member;

    #[test]
    fn what_was_read_is_written_alike() {
        for text in ["10.0.0.1", "10.0.0.0/8", "0.0.0.0/0", "::/0", "10.0.0.1-10.0.0.2", "::1-::3"]
        {
            let read = AddressRange::parse(text).unwrap().unwrap();
            assert_eq!(range_text(&read), text);
        }
        for text in ["tcp", "udp/53", "tcp/1-1023", "icmp/8", "gre", "ip/115"] {
            assert_eq!(Service::parse(text).unwrap().unwrap().to_string(), text);
        }
        assert_eq!(["TCP", "6", "ip/6"].map(protocol_number), [Ok(6), Ok(6), Ok(6)]);
    }
}
