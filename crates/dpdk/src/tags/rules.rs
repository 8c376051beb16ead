//! Which rules send an SA's tagged packets to the first owners of their buckets.

use ngfwd_crypto::{FlowTag, TaggedSa};
use ngfwd_dpdk_sys as sys;
use ngfwd_wire::rss::BucketCount;

use crate::rss::first_queue;

/// The queue for each value of a hash's low bits, with as few bits as tell the queues apart. That
/// is one rule for each worker if their number is a power of two, and else one for each bucket.
pub(super) fn queues(buckets: BucketCount, workers: usize, receivers: &[usize]) -> Vec<u16> {
    let queue = |bucket| first_queue(bucket, workers, receivers) as u16;
    let mut queues = Vec::from_iter((0..buckets.get()).map(queue));
    while let (low, high) = queues.split_at(queues.len() / 2)
        && low == high
    {
        queues.truncate(low.len());
    }
    queues
}

pub(super) fn of(sa: &TaggedSa, queues: &[u16]) -> impl Iterator<Item = sys::ngfwd_esp_rule> {
    let mask = queues.len() as u16 - 1;
    queues.iter().zip(0..).map(move |(&queue, hash)| sys::ngfwd_esp_rule {
        is_ipv6: sa.is_ipv6,
        udp_port: sa.udp_port.unwrap_or(0),
        spi: sa.spi.to_be_bytes(),
        tag_at: FlowTag::OFFSET as u8,
        tag: (sa.tag.of(hash) & mask).to_be_bytes(),
        tag_mask: mask.to_be_bytes(),
        queue,
    })
}
