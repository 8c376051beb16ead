use std::rc::Rc;
use std::slice;

use ngfwd_crypto::{
    Cipher, EngineChoice, Engines, KeySize, Keying, Opener, Sealer, Sealing, Suite,
};
use ngfwd_lb::first_owner;

use super::*;
use crate::eal::Eal;
use crate::ethdev::Request;
use crate::mbuf::{ANY_SOCKET, Pool, PoolSize};

fn sa(spi: u32, is_ipv6: bool, udp_port: Option<u16>) -> (Sealer, TaggedSa) {
    let suite = Suite { cipher: Some(Cipher::AesGcm(KeySize::Bits128)), integrity: None };
    let keying = Keying { spi, suite, is_extended: false, key: vec![spi as u8; 20].into() };
    let engines = Engines::new(EngineChoice::Ring);
    let tag = Opener::new(&keying, &engines, true).visible_tag().unwrap();
    let sealer = Sealer::new(&keying, &engines, Sealing { is_tagged: true, iv_offset: 0 });
    (sealer, TaggedSa { spi, is_ipv6, udp_port, tag })
}

fn frame((sealer, sa): &(Sealer, TaggedSa), flow_hash: u16) -> Vec<u8> {
    let (length, protocol_at) = if sa.is_ipv6 { (54, 20) } else { (34, 23) };
    let mut frame = vec![0xa5; length];
    frame[protocol_at] = if sa.udp_port.is_some() { 17 } else { 50 };
    if let Some(port) = sa.udp_port {
        frame.extend([40_000, port, 0, 0].map(u16::to_be_bytes).as_flattened());
    }
    let mut esp = vec![0; sealer.front() + sealer.back(0)];
    assert!(sealer.seal(&mut esp, 0, 59, 1, flow_hash));
    [frame, esp].concat()
}

/// Reads the very items that a device is given, as rte_flow defines them.
fn matches(rule: &sys::ngfwd_esp_rule, frame: &[u8]) -> bool {
    let (mut room, mut at) = (sys::ngfwd_pattern::default(), 0);
    // SAFETY: the items end with END, and point to headers and patterns of their types' sizes.
    unsafe {
        let first = sys::ngfwd_flow_pattern(&mut room, rule);
        let items = (0..).map(|index| *first.add(index));
        items.take_while(|item| item.type_ != sys::RTE_FLOW_ITEM_TYPE_END).all(|item| {
            let mut pair = [item.spec, item.mask].map(|it| it.cast::<u8>());
            let size = match item.type_ {
                sys::RTE_FLOW_ITEM_TYPE_ETH => 14,
                sys::RTE_FLOW_ITEM_TYPE_IPV4 if !rule.is_ipv6 => 20,
                sys::RTE_FLOW_ITEM_TYPE_IPV6 if rule.is_ipv6 => 40,
                sys::RTE_FLOW_ITEM_TYPE_UDP => 8,
                kind => {
                    let raw = [item.spec, item.mask].map(|it| *it.cast::<sys::rte_flow_item_raw>());
                    assert_eq!((kind, raw[0].relative()), (sys::RTE_FLOW_ITEM_TYPE_RAW, 1));
                    (at, pair) = (at + raw[0].offset as usize, raw.map(|it| it.pattern));
                    raw[0].length.into()
                }
            };
            at += size;
            item.spec.is_null() || {
                let [spec, mask] = pair.map(|it| slice::from_raw_parts(it, size));
                (0..size).all(|byte| (frame[at - size + byte] ^ spec[byte]) & mask[byte] == 0)
            }
        })
    }
}

#[test]
fn exactly_one_rule_sends_a_packet_to_its_buckets_first_owner() {
    for (workers, count) in [(2, 2), (3, 128), (8, 8), (24, 512)] {
        let (buckets, receivers) =
            (BucketCount::new(workers, None), Vec::from_iter((0..workers).rev()));
        let queues = rules::queues(buckets, workers, &receivers);
        assert_eq!(queues.len(), count);
        for (is_ipv6, udp_port) in
            [(false, None), (true, None), (false, Some(4500)), (true, Some(4500))]
        {
            let own = sa(0x1234_5678, is_ipv6, udp_port);
            let rules = Vec::from_iter(rules::of(&own.1, &queues));
            let takers = |frame: Vec<u8>| {
                let taking = rules.iter().filter(|rule| matches(rule, &frame));
                Vec::from_iter(taking.map(|rule| receivers[usize::from(rule.queue)]))
            };
            for hash in (0..=u16::MAX).step_by(523) {
                let owner = first_owner(buckets.bucket(hash.into()), workers);
                assert_eq!(takers(frame(&own, hash)), [owner]);
            }
            assert_eq!(takers(frame(&sa(0x1334_5678, is_ipv6, udp_port), 0)), []);
            assert_eq!(takers(frame(&sa(0x1234_5678, is_ipv6, Some(4501)), 0)), []);
        }
    }
}

/// It has room for so many rules, each of which holds a clone.
impl Filter for Rc<usize> {
    type Rule = Self;

    fn create(&self, _: &sys::ngfwd_esp_rule) -> Result<Self> {
        (Rc::strong_count(self) <= **self).then(|| self.clone()).ok_or(Error("full".into()))
    }
}

fn add(table: &mut Table<impl Filter>, spi: u32) -> Option<String> {
    table.add(&sa(spi, false, None).1).map(|error| error.to_string())
}

#[test]
fn an_sa_has_all_of_its_rules_or_none_and_takes_them_with_it() {
    let mut table = Table::new("wan", Rc::new(10), vec![0, 1, 2, 3]);
    let rules = |table: &Table<Rc<usize>>| Rc::strong_count(&table.filter) - 1;
    assert_eq!([1, 2, 2].map(|spi| add(&mut table, spi)), [None, None, None]);
    assert_eq!(add(&mut table, 3).unwrap(), "port \"wan\": full");
    assert_eq!((add(&mut table, 4), rules(&table)), (None, 8));
    table.remove(1);
    assert_eq!(rules(&table), 4);
    assert_eq!((add(&mut table, 3), rules(&table)), (None, 8));
}

#[test]
fn a_port_has_a_bounded_number_of_rules() {
    let mut table = Table::new("wan", Rc::new(usize::MAX), vec![0; 512]);
    let news = Vec::from_iter((1..20).filter_map(|spi| add(&mut table, spi)));
    assert_eq!(news, ["port \"wan\": cannot steer ESP with more than 4096 rules"]);
    assert_eq!(Rc::strong_count(&table.filter) - 1, MOST_RULES);
}

#[test]
fn a_device_without_rte_flow_refuses_and_that_is_said_once() {
    let eal = Eal::for_tests();
    let size = PoolSize { buffers: 64, frame: 2048, cache: 0 };
    eal.add_vdev("net_null_tags").unwrap();
    let request = Request {
        workers: 2,
        receivers: &[0, 1],
        pool: Pool::new(eal, "tags", size, ANY_SOCKET).unwrap(),
        mtu: None,
        strip_vlan: false,
        is_hardware: false,
    };
    let (device, ..) = Ethdev::find(eal, "net_null_tags").unwrap().start(&request).unwrap();
    let mut table = Table::new("wan", device, vec![0, 1]);
    let news = add(&mut table, 1).unwrap();
    assert_eq!(news, "port \"wan\": cannot steer ESP with rte_flow: Function not implemented");
    assert_eq!(add(&mut table, 2), None);
    assert!(table.by_spi.is_empty());
}
