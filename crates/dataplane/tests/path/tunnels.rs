//! Traffic inside tunnels, MPLS and PPPoE.

use ngfwd_dataplane::{Counter, Detail, Entry, Snapshot, Tunnel};
use ngfwd_wire::DropReason::*;
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::{ACK, SYN};
use ngfwd_wire::{Tuple, checksum};

use crate::capture::replay;
use crate::frames::*;
use crate::inspection::RULES;
use crate::lab::*;

const ANYTHING: &str = r#"{ name = "all", action = "allow" }"#;

/// Wraps a frame that this side sends.
type Wrap = fn(usize, &[u8]) -> Vec<u8>;

fn ends(side: usize, ipv6: bool) -> Tuple {
    let tuple = Tuple { addresses: [0x0a09_0001, 0xc633_6401], ipv6, ..Tuple::default() };
    if side == CLIENT { tuple } else { tuple.reverse() }
}

pub(crate) fn in_ip(tuple: Tuple, protocol: u8, parts: &[&[u8]]) -> Vec<u8> {
    let payload = parts.concat();
    let mut frame = udp(tuple, &payload[8..]);
    frame.truncate(frame.len() - payload.len());
    frame[if tuple.ipv6 { 20 } else { 23 }] = protocol;
    if !tuple.ipv6 {
        frame[24..26].fill(0);
        let sum = checksum::of(&frame[14..]);
        frame[24..26].copy_from_slice(&sum.to_be_bytes());
    }
    [frame, payload].concat()
}

fn in_udp(side: usize, port: u16, parts: &[&[u8]]) -> Vec<u8> {
    udp(Tuple { ports: [50_000 + side as u16, port], ..ends(side, false) }, &parts.concat())
}

fn vxlan(side: usize, id: u8, frame: &[u8]) -> Vec<u8> {
    in_udp(side, 4789, &[&[8, 0, 0, 0, 0, 0, id, 0], frame])
}

fn gre(side: usize, parts: &[&[u8]]) -> Vec<u8> {
    in_ip(ends(side, false), 47, parts)
}

fn ip_in_ip(side: usize, ipv6: bool, frame: &[u8]) -> Vec<u8> {
    in_ip(ends(side, ipv6), if frame[12] == 8 { 4 } else { 41 }, &[&frame[14..]])
}

fn mpls(side: usize, frame: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    [&frame[..12], &[0x88, 0x47, 0, 9, 0, 64, 1, side as u8, 1, 64], &parts.concat()].concat()
}

fn ppp(frame: &[u8]) -> Vec<u8> {
    [&[0, if frame[12] == 8 { 0x21 } else { 0x57 }], &frame[14..]].concat()
}

/// With how many IP headers each puts around a packet.
const WRAPS: &[(&str, u8, Wrap)] = &[
    ("in 4", 1, |side, frame| ip_in_ip(side, false, frame)),
    ("in 6", 1, |side, frame| ip_in_ip(side, true, frame)),
    ("GRE", 1, |side, frame| gre(side, &[&[0, 0], &frame[12..]])),
    ("GRE with a key and a sequence", 1, |side, frame| {
        gre(side, &[&[0x30, 0, 0x65, 0x58, 0, 0, 0, 7, 0, 0, 0, side as u8], &tagged(frame, &[5])])
    }),
    ("PPTP", 1, |side, frame| {
        gre(side, &[&[0x30, 0x81, 0x88, 0x0b], &[side as u8; 12], &[0xff, 3], &ppp(frame)])
    }),
    ("ERSPAN I", 1, |side, frame| gre(side, &[&[0, 0, 0x88, 0xbe], frame])),
    ("ERSPAN II", 1, |side, frame| gre(side, &[&[0x10, 0, 0x88, 0xbe], &[0x10; 12], frame])),
    ("ERSPAN III", 1, |side, frame| gre(side, &[&[0x10, 0, 0x22, 0xeb], &[0x21; 24], frame])),
    ("VXLAN", 1, |side, frame| vxlan(side, 1, &tagged(frame, &[1, 2, 3]))),
    ("GENEVE", 1, |side, frame| in_udp(side, 6081, &[&[2, 0, 0x65, 0x58], &[1; 12], frame])),
    ("MPLS", 0, |side, frame| mpls(side, frame, &[&frame[14..]])),
    ("pseudowire", 0, |side, frame| mpls(side, frame, &[&[0; 4], frame])),
    ("bare pseudowire", 0, |side, frame| mpls(side, frame, &[&[0x44], &frame[1..]])),
    ("PPPoE", 0, |_, frame| {
        let length = (frame.len() as u16 - 12).to_be_bytes();
        [&frame[..12], &[0x88, 0x64, 0x11, 0, 0, 7], &length, &ppp(frame)].concat()
    }),
    ("nested", 3, |side, frame| {
        ip_in_ip(side, true, &vxlan(side, 1, &gre(side, &[&[0, 0], &frame[12..]])))
    }),
];

#[test]
fn an_inner_flow_is_reassembled_and_dropped_while_its_tunnel_goes_on() {
    let mut lab = Lab::new(&config(ANYTHING), 3, RULES);
    for (&(name, depth, wrap), port) in WRAPS.iter().zip(5000..) {
        for tuple in outbound(TCP, port) {
            let mut tcp = Connection::new(tuple);
            for (side, frame) in tcp.script(HANDSHAKE) {
                lab.passes(side, &wrap(side, &frame));
            }
            lab.passes(0, &wrap(CLIENT, &tcp.send(CLIENT, ACK, b"an evil ")));
            let last = wrap(CLIENT, &tcp.send(CLIENT, ACK, b"thing"));
            assert_eq!(lab.offer(0, &last), [(IpsRule, 1)], "{name}");
            let tunnel = (depth > 0).then(|| Tunnel { tuple: layout(&last).tuple, depth });
            let named: Vec<_> = lab.events().iter().map(|it| (it.tuple, it.tunnel)).collect();
            assert_eq!(named, [(tuple, tunnel); 2], "{name}");
            lab.drops(1, &wrap(SERVER, &tcp.send(SERVER, ACK, b"harmless")), FlowBlocked);
            lab.passes(0, &wrap(CLIENT, &udp(tuple, b"harmless")));
            lab.events();
        }
    }
}

#[test]
fn no_cut_or_changed_byte_upsets_the_accounts() {
    let mut lab = Lab::new(&config(ANYTHING), 2, RULES);
    let mut frames = Vec::new();
    for (_, _, wrap) in WRAPS {
        let frame = wrap(CLIENT, &udp(outbound(UDP, 5000)[0], b"payload"));
        for at in 12..frame.len() {
            frames.push(frame[..at].to_vec());
            frames
                .extend([0, 0x45, 0xff].map(|it| [&frame[..at], &[it], &frame[at + 1..]].concat()));
        }
    }
    frames.iter().for_each(|frame| drop(lab.offer(0, frame)));
    let snapshot = Snapshot::permissive(engine(RULES), ALL_EVENTS);
    let (_, totals) = replay(&snapshot, 2, frames.iter().map(|it| (Entry::Known(0), it, START)));
    assert_eq!(totals.get(Counter::Received), frames.len() as u64);
}

#[test]
fn networks_do_not_mix() {
    let mut lab = Lab::new(&config(ANYTHING), 2, RULES);
    let mut tcp = Connection::new(outbound(TCP, 5000)[0]);
    for (side, frame) in tcp.script(HANDSHAKE) {
        lab.passes(side, &vxlan(side, 1, &frame));
    }
    let data = tcp.send(CLIENT, ACK, b"data");
    for other in [vxlan(CLIENT, 2, &data), gre(CLIENT, &[&[0, 0], &data[12..]]), data.clone()] {
        lab.drops(0, &other, NoFlow);
    }
    lab.passes(0, &vxlan(CLIENT, 1, &data));
}

#[test]
fn policy_must_allow_both_the_tunnel_and_what_is_in_it() {
    let syn = |port| {
        let tuple = Tuple { ports: [5000, port], ..outbound(TCP, 0)[0] };
        vxlan(CLIENT, 1, &Connection::new(tuple).send(CLIENT, SYN, b""))
    };
    let lab = |rule: &str| Lab::new(&config(&format!(r#"{{ action = "allow", {rule} }}"#)), 2, "");
    lab(r#"service = "tcp/80""#).drops(0, &syn(80), PolicyDefault);
    lab(r#"service = "udp/4789", inspect = false"#).passes(0, &syn(23));
    let mut lab = lab(r#"service = ["udp/4789", "tcp/80"]"#);
    lab.passes(0, &syn(80));
    lab.drops(0, &syn(23), PolicyDefault);
    lab.passes(0, &syn(80));
}

#[test]
fn what_is_no_packet_is_payload_and_a_broken_packet_is_refused() {
    let mut lab = Lab::new(&config(ANYTHING), 2, RULES);
    let inner = udp(outbound(UDP, 5000)[0], b"harmless");
    lab.passes(0, &in_udp(CLIENT, 4789, &[b"not a tunnel"]));
    lab.drops(0, &in_udp(CLIENT, 4789, &[b"an evil thing"]), IpsRule);
    lab.drops(0, &vxlan(CLIENT, 1, &[&inner[..], &[0; 200], b"evil thing"].concat()), IpsRule);
    lab.drops(0, &vxlan(CLIENT, 1, &inner[..40]), Truncated);
    lab.drops(0, &vxlan(CLIENT, 1, &[&inner[..49], b"!"].concat()), BadChecksum);
    lab.drops(0, &gre(CLIENT, &[&[0x80, 0, 8, 0, 1, 2, 0, 0], &inner[14..]]), BadChecksum);
    let nest = |depth| (0..depth).fold(inner.clone(), |it, _| ip_in_ip(CLIENT, false, &it));
    lab.passes(0, &nest(8));
    lab.drops(0, &nest(9), TooManyHeaders);
}

#[test]
fn fragments_within_fragments_share_one_fate() {
    for (payload, drops, sent) in
        [(b"a very good thing", &[][..], 4), (b"a very evil thing", &[(IpsRule, 4)], 0)]
    {
        let mut lab = Lab::new(&config(ANYTHING), 3, RULES);
        let inner = udp(outbound(UDP, 5000)[1], payload);
        let outers = [16..99, 0..16].map(|span| vxlan(CLIENT, 1, &fragment(&inner, 1, span)));
        let mut last = Vec::new();
        for (outer, id) in outers.iter().zip(1..) {
            assert_eq!(lab.offer(0, &fragment(outer, id, 0..24)), []);
            last = lab.offer(0, &fragment(outer, id, 24..999));
        }
        assert_eq!((&last[..], lab.sent.len(), lab.count(Counter::Held)), (drops, sent, 0));
    }
}

#[test]
fn header_rules_see_each_fragment() {
    let rules = r#"alert ip any any -> any any (msg:"a"; fragbits:M; sid:1;)
drop ip any any -> any any (msg:"b"; fragoffset:>16; sid:2;)"#;
    let mut lab = Lab::new(&config(ANYTHING), 2, rules);
    let whole = Connection::new(outbound(TCP, 5000)[0]).send(CLIENT, SYN, b"some more data");
    assert_eq!(lab.offer(0, &fragment(&whole, 1, 0..24)), []);
    let [event] = &lab.events()[..] else { panic!() };
    assert!(matches!(&event.detail, Detail::Alert { signature, .. } if signature.sid == 1));
    assert_eq!(lab.offer(0, &fragment(&whole, 1, 24..99)), [(IpsRule, 2)]);
}

#[test]
fn a_capture_may_lack_the_total_length_and_live_traffic_may_not() {
    let mut frame = udp(outbound(UDP, 5000)[0], b"evil thing");
    frame[16..18].fill(0);
    Lab::outbound().drops(0, &frame, BadIpHeader);
    let snapshot = Snapshot::permissive(engine(RULES), &[]);
    let (_, totals) = replay(&snapshot, 1, [(Entry::Known(0), &frame, START)]);
    assert!(totals.drops().eq([(IpsRule, 1)]));
}

#[test]
fn teredo_is_opened_both_ways() {
    let mut lab = Lab::new(&config(ANYTHING), 2, RULES);
    let mut tcp = Connection::new(outbound(TCP, 5000)[1]);
    let out = Tuple { ports: [4000, 3544], ..ends(CLIENT, false) };
    let indicators = [&[0, 1, 1, 2][..], &[9; 12], &[0; 8]].concat();
    let wrap = |side, frame: &[u8]| match side {
        CLIENT => udp(out, &frame[14..]),
        _ => udp(out.reverse(), &[&indicators, &frame[14..]].concat()),
    };
    for (side, frame) in tcp.script(HANDSHAKE) {
        lab.passes(side, &wrap(side, &frame));
    }
    lab.passes(1, &wrap(SERVER, &tcp.send(SERVER, ACK, b"an evil ")));
    lab.drops(1, &wrap(SERVER, &tcp.send(SERVER, ACK, b"thing")), IpsRule);
}
