//! Checks the quick ways of this crate against slow, obvious ones and published values.

use fastrand::Rng;
use ngfwd_wire::DropReason::{BadIpHeader, BadTransportHeader, TooManyHeaders, Truncated};
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::{Datagram, FlowKey, Frame, Tuple, checksum, parse, rss};

fn random_tuple(random: &mut Rng, protocol: u8) -> Tuple {
    let ipv6 = random.bool();
    let addresses = [0; 2].map(|_| random.u128(..) >> if ipv6 { 0 } else { 96 });
    Tuple { addresses, ports: [random.u16(..), random.u16(..)], protocol, ipv6 }
}

/// The addresses as they lie in the header.
fn address_bytes(tuple: &Tuple) -> Vec<u8> {
    let skipped = if tuple.ipv6 { 0 } else { 12 };
    tuple.addresses.iter().flat_map(|it| it.to_be_bytes().into_iter().skip(skipped)).collect()
}

fn frame(tuple: &Tuple, payload: &[u8]) -> Vec<u8> {
    let options = &[2, 4, 5, 180, 1, 3, 3, 15];
    let tcp = Transport::Tcp { sequence: 1, acknowledgement: 2, flags: 0x12, window: 3, options };
    let transport = if tuple.protocol == TCP { tcp } else { Transport::Udp };
    let mut out = Vec::new();
    build::frame(&mut out, &build::ethernet(tuple.ipv6), tuple, transport, payload);
    out
}

#[test]
fn checksums_match_the_word_by_word_sum() {
    // The example of RFC 1071, section 3.
    assert_eq!(checksum::of(&[0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7]), !0xddf2);
    let random = &mut Rng::with_seed(1);
    for length in 0..300u16 {
        let tuple = random_tuple(random, UDP);
        let message: Vec<u8> = (0..length).map(|_| random.u8(200..)).collect();
        let all = [&address_bytes(&tuple)[..], &[0, UDP], &length.to_be_bytes(), &message, &[0]];
        let all = all.concat();
        let words = all.as_chunks().0.iter().map(|word| u32::from(u16::from_be_bytes(*word)));
        let sum = words.fold(0, |sum, word| (sum + word) % 0x10000 + (sum + word) / 0x10000);
        assert_eq!(checksum::of_transport(&tuple, &message), !(sum as u16));
    }
}

#[test]
fn the_hash_is_toeplitz_and_the_key_is_symmetric() {
    let random = &mut Rng::with_seed(2);
    let mut used = [false; rss::BucketCount::LEAST.get()];
    for _ in 0..2000 {
        let tuple = random_tuple(random, TCP);
        let input = [address_bytes(&tuple), tuple.ports.map(u16::to_be_bytes).concat()].concat();
        let set_bits = (0..8 * input.len()).filter(|bit| input[bit / 8] << (bit % 8) >= 0x80);
        let window = |bit: usize| {
            (u64::from_be_bytes(*rss::KEY[bit / 8..].first_chunk().unwrap()) << (bit % 8) >> 32)
                as u32
        };
        let expected = set_bits.fold(0, |hash, bit| hash ^ window(bit));
        assert_eq!([rss::hash(&tuple), rss::hash(&tuple.reverse())], [expected; 2]);
        used[rss::BucketCount::LEAST.bucket(expected)] = true;

        let (key, reversed) = FlowKey::new(&tuple, 3, [4, 5, 4095]);
        assert_eq!(FlowKey::new(&tuple.reverse(), 3, [4, 5, 4095]), (key, !reversed));
        assert_eq!((key.tuple(reversed), key.vlans()), (tuple, [4, 5, 4095]));
    }
    assert_eq!(used, [true; rss::BucketCount::LEAST.get()]);
}

#[test]
fn views_leave_out_padding_and_any_cut_is_noticed() {
    let random = &mut Rng::with_seed(3);
    for protocol in [TCP, UDP].repeat(8) {
        let tuple = random_tuple(random, protocol);
        let exact = frame(&tuple, b"payload");
        (0..exact.len()).for_each(|cut| assert_eq!(parse(&exact[..cut]), Err(Truncated)));
        let padded = [&exact[..], b"padding"].concat();
        let Ok(Frame::Ip(layout)) = parse(&padded) else { panic!() };
        let datagram = Datagram { frame: &padded, layout: &layout };
        assert_eq!((layout.tuple, datagram.payload()), (tuple, &b"payload"[..]));
        assert!(datagram.ip_checksum_is_valid() && datagram.transport_checksum_is_valid());
        let fields = datagram.tcp().map(|it| (it.sequence(), it.window(), it.window_scale()));
        assert_eq!(fields, (protocol == TCP).then_some((1, 3, Some(14))));
    }
}

#[test]
fn broken_headers_are_named() {
    let cases = [
        (TCP, 14, 0x44, BadIpHeader),
        (TCP, 14, 0x65, BadIpHeader),
        (TCP, 17, 19, BadIpHeader),
        (TCP, 46, 0x40, BadTransportHeader),
        (TCP, 46, 0xf0, BadTransportHeader),
        (UDP, 39, 7, BadTransportHeader),
        (UDP, 39, 9, BadTransportHeader),
    ];
    for (protocol, at, value, reason) in cases {
        let mut frame = frame(&Tuple { protocol, ..Tuple::default() }, b"");
        frame[at] = value;
        assert_eq!(parse(&frame), Err(reason), "byte {at}");
    }
    let mut chain = frame(&Tuple { protocol: UDP, ipv6: true, ..Tuple::default() }, b"");
    chain[20] = 60;
    chain.splice(54..54, [60, 0, 0, 0, 0, 0, 0, 0].repeat(9));
    assert_eq!(parse(&chain), Err(TooManyHeaders));
}

#[test]
fn ipv4_options_are_checked_and_source_routes_found() {
    let with = |options: [u8; 4]| {
        let mut frame = frame(&Tuple { protocol: UDP, ..Tuple::default() }, b"");
        (frame[14], frame[17]) = (0x46, frame[17] + 4);
        frame.splice(34..34, options);
        parse(&frame).map(|frame| matches!(frame, Frame::Ip(layout) if layout.source_routed))
    };
    assert_eq!(with([148, 4, 0, 0]), Ok(false));
    assert_eq!(with([1, 131, 3, 4]), Ok(true));
    assert_eq!(with([7, 5, 0, 0]), Err(BadIpHeader));
    assert_eq!(with([7, 0, 0, 0]), Err(BadIpHeader));
}

#[test]
fn an_icmp_header_takes_in_the_fields_of_its_type() {
    let tuple = Tuple { protocol: UDP, ..Tuple::default() };
    for (kind, routers, length) in [(8, 1, 8), (13, 0, 20), (18, 0, 12), (9, 2, 24), (9, 3, 8)] {
        let mut bytes = frame(&tuple, &[0; 20]);
        (bytes[23], bytes[34], bytes[38], bytes[39]) = (1, kind, routers, 2);
        let Ok(Frame::Ip(layout)) = parse(&bytes) else { panic!("type {kind}") };
        let datagram = Datagram { frame: &bytes, layout: &layout };
        assert_eq!(datagram.transport().len(), length, "type {kind}");
    }
}

#[test]
fn a_plain_packet_is_read_as_any_other_is() {
    use ngfwd_wire::{FlowKey, Plain, Quad, Scope, build, protocol, rss};
    let (mut random, mut plains) = (fastrand::Rng::with_seed(9), 0);
    for _ in 0..20_000 {
        let (is_tcp, vlan) = (random.bool(), random.u16(..2) * random.u16(..4096));
        let tuple = ngfwd_wire::Tuple {
            addresses: [(); 2].map(|()| random.u128(..2) << random.u32(..32)),
            ports: [(); 2].map(|()| random.u16(..)),
            protocol: if is_tcp { protocol::TCP } else { protocol::UDP },
            ipv6: false,
        };
        let tcp = build::Transport::Tcp {
            sequence: 1,
            acknowledgement: 2,
            flags: 16,
            window: 3,
            options: &[1; 8],
        };
        let (link, mut frame) = (build::link(Default::default(), vlan, 0x0800), Vec::new());
        build::frame(
            &mut frame,
            &link,
            &tuple,
            if is_tcp { tcp } else { build::Transport::Udp },
            &[7; 9],
        );
        let at = random.usize(..frame.len());
        frame[at] = random.u8(..);
        frame.resize(frame.len() + 2 - random.usize(..4), 0);

        let Ok(plain) = Plain::parse(&frame) else { continue };
        let Ok(ngfwd_wire::Frame::Ip(layout)) = ngfwd_wire::parse(&frame) else {
            panic!("{frame:x?}")
        };
        let (key, reversed) = FlowKey::new(&layout.tuple, 5, layout.vlans);
        let scope = Scope::new(plain.protocol, 5, plain.vlan);
        assert_eq!(
            (plain.quad, plain.payload_length.into()),
            (Quad::of(&layout.tuple), layout.payload_len())
        );
        assert_eq!((FlowKey::plain(plain.quad, scope), key.quad(reversed)), (key, plain.quad));
        assert!(key.is_in(scope) && !key.within(1).is_in(scope));
        assert_eq!(rss::hash_plain(plain.quad), rss::hash(&layout.tuple));
        plains += 1;
    }
    assert!(plains > 10_000);
}
