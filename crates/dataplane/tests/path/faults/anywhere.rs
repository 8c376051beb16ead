//! A panic at any point of one packet's way costs no more than its flow, or the packets in hand.

use ngfwd_dataplane::{Counter, Tuning};
use ngfwd_wire::DropReason;
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::tcp::ACK;

use super::minefield::*;
use crate::frames::*;
use crate::lab::*;

#[test]
fn a_panic_anywhere_is_counted_and_reported_and_other_flows_go_on() {
    let (mut team, mut with_flow, mut bare) = (team(&snapshot(""), Tuning::default()), 0, 0);
    for fuse in 0.. {
        let [mut victim, mut other] =
            [2000, 3000].map(|port| Connection::new(outbound(TCP, port + fuse as u16)[0]));
        let mut opening = [other.script(HANDSHAKE), victim.script(HANDSHAKE)].concat();
        // The mine completes its handshake, so that a flow is caught between two states.
        opening.pop();
        for (side, frame) in opening {
            assert_eq!(offer(&mut team, side, &[(&frame, None)]), 1);
        }
        let (mine, harmless) =
            (victim.send(CLIENT, ACK, b"hello"), other.send(CLIENT, ACK, b"an att"));
        let crossed = offer(&mut team, CLIENT, &[(&harmless, None), (&mine, Some(fuse))]);
        let Some(event) = team.events.drain().next() else {
            assert_eq!(crossed, 2);
            break;
        };
        assert!(is_planted(&event));
        let goes_on = offer(&mut team, CLIENT, &[(&victim.send(CLIENT, ACK, b"more"), None)]) == 1;
        if event.is_bare() {
            bare += 1;
        } else {
            assert_eq!((event.tuple, crossed, goes_on), (victim.tuple, 1, false));
            with_flow += 1;
        }
        assert_eq!(offer(&mut team, CLIENT, &[(&harmless, None)]), 1);
        assert_eq!(offer(&mut team, CLIENT, &[(&other.send(CLIENT, ACK, b"ack"), None)]), 0);
        let totals = team.counters.totals();
        assert_eq!((totals.unaccounted(), totals.get(Counter::Faults)), (0, u64::from(fuse) + 1));
        assert!(totals.dropped_for(DropReason::Fault) > fuse.into());
    }
    assert!(with_flow > 3 && bare > 0, "{with_flow}, {bare}");
    while !team.workers[0].shut_down(START) {}
    let totals = team.counters.totals();
    assert_eq!([Counter::FlowsActive, Counter::FlowsHalfOpen].map(|it| totals.get(it)), [0, 0]);
}

#[test]
fn a_worker_that_does_nothing_but_panic_gives_up() {
    let mut team = team(&snapshot(""), Tuning::default());
    ngfwd_wire::fault::quieten();
    let is_beyond_help = |_: &u32| {
        deliver(&mut team, CLIENT, &[(b"", Some(0))]);
        team.events.drain().for_each(drop);
        ngfwd_wire::fault::contain(|| team.workers[0].poll(START)).is_err()
    };
    assert_eq!((1..20_000).find(is_beyond_help), Some(10_000));
}
