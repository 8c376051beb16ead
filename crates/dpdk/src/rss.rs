//! The NIC's redirection table, filled so that a packet arrives where its bucket starts out.

use ngfwd_dpdk_sys as sys;
use ngfwd_lb::first_owner;
use ngfwd_wire::rss;

const GROUP: usize = sys::RTE_ETH_RETA_GROUP_SIZE as usize;

/// When a bucket's owner does not receive from this port,
/// its buckets are spread over those that do, which hand the packets over.
pub(crate) fn redirection_table(
    entries: usize,
    workers: usize,
    receivers: &[usize],
) -> Vec<sys::rte_eth_rss_reta_entry64> {
    let queue = |entry: usize| {
        let bucket = rss::BucketCount::LEAST.bucket(entry as u32);
        let own = receivers.iter().position(|&worker| worker == first_owner(bucket, workers));
        own.unwrap_or(bucket / workers % receivers.len()) as u16
    };
    (0..entries.div_ceil(GROUP))
        .map(|group| sys::rte_eth_rss_reta_entry64 {
            mask: u64::MAX,
            reta: std::array::from_fn(|index| queue(group * GROUP + index)),
        })
        .collect()
}

#[cfg(test)]
#[allow(unsafe_code)]
mod tests {
    use ngfwd_wire::Tuple;
    use ngfwd_wire::protocol::{ICMP, TCP, UDP};

    use super::*;

    /// The hash that DPDK says a NIC computes.
    fn nic_hash(tuple: &Tuple) -> u32 {
        let words_each = if tuple.ipv6 { 4 } else { 1 };
        let words =
            |address: u128| (0..words_each).rev().map(move |n| (address >> (32 * n)) as u32);
        let mut input: Vec<u32> = tuple.addresses.into_iter().flat_map(words).collect();
        if tuple.has_ports() {
            input.push(u32::from(tuple.ports[0]) << 16 | u32::from(tuple.ports[1]));
        }
        let key: Vec<u32> =
            rss::KEY.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect();
        // SAFETY: the key is word-aligned, and longer than the input by more than a word.
        unsafe { sys::ngfwd_softrss(input.as_mut_ptr(), input.len() as u32, key.as_ptr().cast()) }
    }

    fn tuples() -> impl Iterator<Item = Tuple> {
        (1..3000_u128).map(|n| {
            let bits = n.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
            let ipv6 = n % 2 == 0;
            Tuple {
                addresses: [bits, bits.wrapping_mul(bits)].map(|a| if ipv6 { a } else { a >> 96 }),
                ports: [(bits >> 40) as u16, (bits >> 70) as u16],
                protocol: [TCP, UDP, ICMP][n as usize % 3],
                ipv6,
            }
        })
    }

    #[test]
    fn the_software_hash_is_the_nics_in_both_directions() {
        for tuple in tuples() {
            assert_eq!(rss::hash(&tuple), nic_hash(&tuple), "{tuple:?}");
            assert_eq!(rss::hash(&tuple), nic_hash(&tuple.reverse()), "{tuple:?}");
        }
    }

    #[test]
    fn a_packet_arrives_at_its_buckets_worker_if_that_one_receives() {
        for (entries, receivers) in [(128, &[0, 1, 2][..]), (512, &[2, 0]), (2048, &[1])] {
            let table = redirection_table(entries, 3, receivers);
            for tuple in tuples() {
                let entry = nic_hash(&tuple) as usize % entries;
                let arrives = receivers[usize::from(table[entry / GROUP].reta[entry % GROUP])];
                let owner = first_owner(rss::BucketCount::LEAST.bucket(rss::hash(&tuple)), 3);
                assert_eq!(arrives == owner, receivers.contains(&owner));
            }
        }
    }
}
