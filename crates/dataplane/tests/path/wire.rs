//! What crosses a wire, before any flow comes into it.

use ngfwd_wire::DropReason::*;
use ngfwd_wire::protocol::UDP;

use crate::frames::*;
use crate::lab::*;

fn link_frame(rest: &[u8]) -> Vec<u8> {
    [&[1, 0x80, 0xc2, 0, 0, 0, 2, 0, 0, 0, 0, 1], rest, &[0; 40]].concat()
}

#[test]
fn link_protocols_cross_a_wire_that_denies_everything() {
    let mut lab = Lab::new(&config(""), 1, "");
    let [arp, lacp, lldp, stp]: [&[u8]; 4] =
        [&[8, 6], &[0x88, 9], &[0x88, 0xcc], &[0, 38, 0x42, 0x42, 3]];
    for frame in [arp, lacp, lldp, stp].map(link_frame) {
        lab.passes(1, &frame);
        lab.passes(2, &tagged(&frame, &[5]));
    }
    let mut solicitation = icmp(outbound(UDP, 0)[1], 135, 0, &[0; 16]);
    lab.drops(1, &solicitation, PolicyDefault);
    solicitation[21] = 255;
    lab.passes(1, &solicitation);
}

#[test]
fn other_protocols_cross_only_when_listed() {
    let mut config = config(OUTBOUND);
    config.wires.allow_ethertypes = vec![0x888e];
    let mut lab = Lab::new(&config, 1, "");
    lab.passes(0, &link_frame(&[0x88, 0x8e]));
    lab.drops(0, &link_frame(&[0x88, 0x47]), NotIp);
    let ip_in_snap = link_frame(&[0, 48, 0xaa, 0xaa, 3, 0, 0, 0, 8, 0]);
    lab.drops(0, &ip_in_snap, NotIp);
}

#[test]
fn flows_are_apart_on_each_wire_and_vlan() {
    let mut lab = Lab::outbound();
    let [tuple, _] = outbound(UDP, 5000);
    let reply = udp(tuple.reverse(), b"answer");
    lab.passes(0, &tagged(&udp(tuple, b"question"), &[5, 6]));
    lab.passes(1, &tagged(&reply, &[5, 6]));
    for vlans in [&[][..], &[5], &[5, 7], &[6, 5]] {
        lab.drops(1, &tagged(&reply, vlans), PolicyDefault);
    }
    lab.drops(3, &tagged(&reply, &[5, 6]), PolicyDefault);
    lab.drops(1, &tagged(&reply, &[5, 6, 7]), PolicyDefault);
    lab.drops(1, &tagged(&reply, &[5, 6, 7, 8]), TooManyHeaders);
}

#[test]
fn checksums_are_verified_unless_that_is_turned_off() {
    let mut trusting = config(OUTBOUND);
    trusting.dataplane.verify_checksums = false;
    let [v4, v6] = outbound(UDP, 5000);
    let frames = [udp(v4, b"odd"), udp(v6, b"odd"), icmp(v4, 8, 1, b"x"), icmp(v6, 128, 1, b"x")];
    let ttl = [(udp(v4, b""), 22)];
    let last_bytes = frames.map(|frame| (frame.clone(), frame.len() - 1));
    for (mut frame, at) in last_bytes.into_iter().chain(ttl) {
        frame[at] ^= 1;
        Lab::outbound().drops(0, &frame, BadChecksum);
        Lab::new(&trusting, 1, "").passes(0, &frame);
    }
}

#[test]
fn extension_headers_are_stepped_over_but_source_routes_are_refused() {
    let mut lab = Lab::outbound();
    let [_, tuple] = outbound(UDP, 5000);
    let with = |kind, header: [u8; 8]| {
        let mut frame = udp(tuple, b"question");
        (frame[19], frame[20]) = (frame[19] + 8, kind);
        frame.splice(54..54, header);
        frame
    };
    lab.passes(0, &with(60, [UDP, 0, 1, 4, 0, 0, 0, 0]));
    lab.passes(1, &udp(tuple.reverse(), b"answer"));
    lab.drops(0, &with(43, [UDP, 0, 0, 1, 0, 0, 0, 0]), SourceRoute);
}
