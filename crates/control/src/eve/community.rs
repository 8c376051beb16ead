//! Version 1 of the Community ID, by which different tools' logs name the same flow.

use base64::prelude::{BASE64_STANDARD, Engine};
use ngfwd_wire::Tuple;
use ngfwd_wire::protocol::{self, ICMP};
use sha1::{Digest, Sha1};

const SCTP: u8 = 132;
/// The types of requests and their replies.
const ICMP_PAIRS: &[[u8; 2]] = &[[8, 0], [13, 14], [15, 16], [10, 9], [17, 18]];
const ICMPV6_PAIRS: &[[u8; 2]] =
    &[[128, 129], [130, 131], [133, 134], [135, 136], [139, 140], [144, 145]];

/// `None` where the id needs ports that are not known, as in a fragment.
pub(super) fn id(seed: u16, tuple: &Tuple, icmp: Option<[u8; 2]>) -> Option<String> {
    let (mut ports, one_way) = match icmp {
        Some([kind, code]) => {
            let pairs = if tuple.protocol == ICMP { ICMP_PAIRS } else { ICMPV6_PAIRS };
            let other = pairs.iter().find(|it| it.contains(&kind)).map(|[a, b]| a ^ b ^ kind);
            (Some([kind, other.unwrap_or(code)].map(u16::from)), other.is_none())
        }
        None if tuple.has_ports() && tuple.ports != [0; 2] => (Some(tuple.ports), false),
        None if tuple.has_ports()
            || [SCTP, protocol::icmp(tuple.ipv6)].contains(&tuple.protocol) =>
        {
            return None;
        }
        None => (None, false),
    };
    let mut addresses = tuple.addresses;
    let end = |side: usize| (addresses[side], ports.map(|ports| ports[side]));
    if !one_way && end(0) > end(1) {
        addresses.reverse();
        ports = ports.map(|[a, b]| [b, a]);
    }
    let mut hash = Sha1::new_with_prefix(seed.to_be_bytes());
    for address in addresses {
        hash.update(&address.to_be_bytes()[if tuple.ipv6 { 0 } else { 12 }..]);
    }
    hash.update([tuple.protocol, 0]);
    ports.iter().flatten().for_each(|port| hash.update(port.to_be_bytes()));
    Some(format!("1:{}", BASE64_STANDARD.encode(hash.finalize())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_those_of_the_specification_both_ways() {
        let addresses = [0x80e8_6e78, 0x4223_facc];
        let tcp = Tuple { addresses, ports: [34855, 80], protocol: 6, ipv6: false };
        for tuple in [tcp, tcp.reverse()] {
            assert_eq!(id(0, &tuple, None).unwrap(), "1:LQU9qZlK+B5F3KDmev6m5PMibrg=");
            assert_eq!(id(1, &tuple, None).unwrap(), "1:3V71V58M3Ksw/yuFALMcW0LAHvc=");
        }
        let ping = Tuple { addresses: [0xc0a8_0059, 0xc0a8_0001], protocol: 1, ..tcp };
        for (tuple, kind) in [(ping, 8), (ping.reverse(), 0)] {
            assert_eq!(id(0, &tuple, Some([kind, 0])).unwrap(), "1:X0snYXpgwiv9TZtqg64sgzUn6Dk=");
        }
    }
}
