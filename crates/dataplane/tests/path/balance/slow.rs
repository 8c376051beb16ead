//! A flow's neighbours do not wait for it.

use fastrand::Rng;
use ngfwd_config::Balance;
use ngfwd_dataplane::{Counter, Detail};
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::{DropReason, Tuple};

use super::rig::*;
use super::traffic::{datagrams, download, text};
use crate::frames::*;
use crate::lab::START;

/// Each of its packets expands to many times its size.
fn slow_flow(pages: usize) -> Vec<Vec<u8>> {
    let random = &mut Rng::with_seed(1);
    let page: String = (0..60).map(|_| text(random, 20).repeat(25)).collect();
    download(outbound(TCP, 5000)[0], &vec![page; pages], || 1400)
}

/// Between two other hosts, since one host's packets keep their order within a vector.
fn light_flow() -> Tuple {
    tuple(UDP, "10.0.0.7:4000", "192.0.2.53:4001")
}

#[test]
fn a_light_packet_overtakes_a_flow_that_is_over_its_budget() {
    let (slow, light) = (slow_flow(4), datagrams(light_flow(), 1));
    for balance in [Balance::Steal, Balance::Static] {
        let mut rig = Rig::new(&one_port(balance), 1, ticking::<250>(), false);
        rig.play(&slow[..3]);
        rig.play(&[&slow[3..], &light].concat());
        let place = rig.nic().sent.iter().position(|it| *it == light[0]).unwrap();
        assert!(if balance == Balance::Steal { place < 7 } else { place == slow.len() }, "{place}");
        rig.finish().0.assert_eq(&Rig::alone(&[&slow[..], &light].concat()).0);
    }
}

/// With the slow flow in a lane, and its next packet received.
fn about_to_inspect(slow: &[Vec<u8>]) -> Rig {
    let mut rig = Rig::new(&one_port(Balance::Steal), 1, ticking::<250>(), false);
    rig.play(&slow[..3]);
    rig.play(&slow[3..7]);
    rig.nic().sent.clear();
    let has_payload = |it: &&Vec<u8>| layout(it).payload_len() == 1400;
    assert!(has_payload(&&slow[7]) && rig.count(Counter::Yields) == 1);
    rig.deliver(&slow[7..8]);
    rig
}

#[test]
fn a_packet_that_comes_during_a_slow_one_leaves_before_it() {
    let (slow, light) = (slow_flow(1), datagrams(light_flow(), 1).remove(0));
    let mut rig = about_to_inspect(&slow);
    rig.nic().delayed = Some((2, light.clone()));
    rig.turn();
    assert!(rig.nic().sent == [light, slow[7].clone()]);
}

#[test]
fn a_flow_that_times_out_in_its_lane_has_its_packets_dropped() {
    let slow = slow_flow(2);
    let mut rig = about_to_inspect(&slow);
    rig.deliver(&slow[8..]);
    rig.turn();
    while rig.team.workers[0].poll(START + std::time::Duration::from_secs(1 << 20)) {}
    let totals = rig.finish().1;
    assert!(totals.drops().map(|it| it.0).eq([DropReason::NoFlow]));
}

#[test]
fn a_flood_of_slow_packets_is_what_is_dropped() {
    let (mut rig, light) = (
        Rig::new(&one_port(Balance::Steal), 1, ticking::<250>(), false),
        datagrams(light_flow(), 40),
    );
    let heavy = datagrams(outbound(UDP, 5000)[0], 4000);
    rig.play(&heavy[..30]);
    for (flight, packet) in heavy[30..].chunks(100).zip(light.chunks(1)) {
        rig.deliver(&[flight, packet].concat());
        rig.turn();
    }
    assert_eq!(rig.nic().waiting(), 0);
    rig.play(&[]);
    assert!(light.iter().all(|frame| rig.nic().sent.contains(frame)));
    let totals = rig.finish().1;
    let explained = rig
        .events
        .iter()
        .filter(|it| matches!(it.detail, Detail::Drop { .. }) && it.flow.is_some());
    assert!(totals.drops().eq([(DropReason::BacklogFull, explained.count() as u64)]));
}
