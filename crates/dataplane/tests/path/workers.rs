//! Rings and queues that fill up, and stopping.

use ngfwd_dataplane::{Counter, HANDOFF_PACKETS};
use ngfwd_wire::DropReason::*;
use ngfwd_wire::protocol::UDP;
use ngfwd_wire::{BURST, HeapPacket};

use crate::frames::*;
use crate::lab::*;

fn queue(lab: &mut Lab, port: usize, frames: impl Iterator<Item = Vec<u8>>) {
    lab.port(0, port).incoming.extend(frames.map(|frame| HeapPacket::new(&frame)));
}

#[test]
fn packets_wait_at_the_port_for_a_busy_worker_but_not_for_a_stopped_one() {
    let mut tuples = (1..).map(|port| outbound(UDP, port)[0]);
    let for_second = tuples.find(|tuple| first_worker(tuple, 2) == 1).unwrap();
    let frames = (0..2 * HANDOFF_PACKETS).map(|number| udp(for_second, &number.to_be_bytes()));
    for is_stopped in [false, true] {
        let mut lab = Lab::new(&config(OUTBOUND), 2, "");
        queue(&mut lab, 0, frames.clone());
        for delay in [0, u64::from(is_stopped)] {
            lab.now = lab.now + std::time::Duration::from_secs(delay);
            while lab.team.workers[0].poll(lab.now) {}
        }
        assert_eq!(lab.port(0, 0).incoming.is_empty(), is_stopped);
        lab.settle();
        let lost = lab.totals().dropped();
        assert!(lab.totals().drops().eq(is_stopped.then_some((HandoffFull, lost))));
        assert_accounted(&lab.totals());
        let kept = frames.clone().take(frames.len() - lost as usize);
        assert!(lab.sent.drain(..).map(|(_, frame)| frame).eq(kept));
        let flows = lab.team.counters.by_worker().map(|totals| totals.get(Counter::FlowsActive));
        assert!(flows.eq([0, 1]));
    }
}

#[test]
fn what_a_port_refuses_waits_for_a_burst_and_is_then_dropped() {
    let mut lab = Lab::outbound();
    let frames = (0..100).map(|number| udp(outbound(UDP, 5000)[0], &[number]));
    queue(&mut lab, 0, frames.clone());
    lab.port(0, 1).room = 40;
    lab.settle();
    let mut sent = lab.sent.clone();
    lab.wait(1);
    sent.append(&mut lab.sent);
    assert!(sent.into_iter().map(|(_, frame)| frame).eq(frames.take(40 + BURST)));
    assert!(lab.totals().drops().eq([(TransmitFull, 60 - BURST as u64)]));
    assert_accounted(&lab.totals());
}

#[test]
fn a_full_event_ring_loses_counted_events_and_no_packet() {
    let mut lab = Lab::outbound();
    let [tuple, _] = outbound(UDP, 5000);
    queue(&mut lab, 1, std::iter::repeat_n(udp(tuple.reverse(), b""), 10_000));
    lab.settle();
    lab.passes(0, &udp(tuple, b""));
    let lost = lab.count(Counter::EventsLost);
    assert!(lost > 0);
    assert_eq!(lab.events().len() as u64 + lost, 10_000);
}

#[test]
fn shutting_down_reports_every_flow() {
    let mut lab = Lab::outbound();
    let [tuple, _] = outbound(UDP, 0);
    let from_port = |port| udp(ngfwd_wire::Tuple { ports: [port, 53], ..tuple }, &[0; 16]);
    queue(&mut lab, 0, (0..10_000).map(from_port).chain([fragment(&from_port(1), 1, 0..8)]));
    lab.settle();
    let mut ended = 0;
    while !lab.team.workers[0].shut_down(lab.now) {
        ended += lab.endings().len();
    }
    assert_eq!(ended + lab.endings().len(), 10_000);
    assert!(lab.totals().drops().eq([(Shutdown, 1)]));
    assert_eq!([Counter::FlowsActive, Counter::Held].map(|it| lab.count(it)), [0, 0]);
}
