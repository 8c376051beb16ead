//! Panics while a slow flow's packets wait in its lane.

use ngfwd_dataplane::{Counter, Team};
use ngfwd_wire::DropReason;
use ngfwd_wire::tcp::ACK;

use super::minefield::*;
use crate::balance::ticking;
use crate::frames::*;
use crate::lab::START;

/// With a flow that has yielded, and one that has not.
fn with_a_lane() -> (Team<Field>, Connection, Connection) {
    let mut team = team(&snapshot(""), ticking::<250>());
    let [mut slow, other] = [2000, 3000].map(|it| connect(&mut team, it));
    assert_eq!(offer(&mut team, CLIENT, &[(&slow.send(CLIENT, ACK, b"hello"), None)]), 1);
    assert_eq!(team.counters.totals().get(Counter::Yields), 1);
    (team, slow, other)
}

#[test]
fn a_panic_anywhere_in_a_turn_ends_the_lanes_flow_and_no_other() {
    // By how many packets cross: the one ahead does only if it has had its turn before the panic.
    let mut ended = [0; 2];
    for fuse in 0.. {
        let (mut team, mut slow, mut other) = with_a_lane();
        let [ahead, mine, behind, late] = [(); 4].map(|()| slow.send(CLIENT, ACK, b"more"));
        let crossed =
            offer(&mut team, CLIENT, &[(&ahead, None), (&mine, Some(fuse)), (&behind, None)]);
        let Some(event) = team.events.drain().next() else {
            assert_eq!(crossed, 3);
            break;
        };
        assert!(is_planted(&event));
        if event.is_bare() {
            assert_eq!(ended, [0; 2], "no flow has answered for look {fuse}");
        } else {
            assert_eq!(event.tuple, slow.tuple);
            assert_eq!(offer(&mut team, CLIENT, &[(&late, None)]), 0);
            ended[crossed] += 1;
        }
        assert_eq!(offer(&mut team, CLIENT, &[(&other.send(CLIENT, ACK, b"an att"), None)]), 1);
        assert_eq!(offer(&mut team, CLIENT, &[(&other.send(CLIENT, ACK, b"ack"), None)]), 0);
        assert_accounted_after_one_fault(&team);
    }
    // The first shows that packets did wait, and the second that turns did panic.
    assert!(ended[0] > 0 && ended[1] > 3, "{ended:?}");
}

#[test]
fn a_packet_that_a_panic_leaves_unjudged_does_not_cross_in_place_of_a_lanes() {
    let (mut team, mut slow, mut other) = with_a_lane();
    for _ in 0..30 {
        deliver(&mut team, CLIENT, &[(&slow.send(CLIENT, ACK, b"more"), None)]);
    }
    team.workers[0].poll(START);
    assert!(port(&mut team, SERVER).outgoing.len() < 30);
    let (attack, mine) = (other.send(CLIENT, ACK, b"attack"), other.send(CLIENT, ACK, b""));
    // The second look parses it, by when the attack is staged.
    let sent = play(&mut team, CLIENT, &[(&attack, None), (&mine, Some(1))]);
    assert_eq!((sent.len(), sent.contains(&attack)), (30, false));
    assert_eq!(team.counters.totals().dropped_for(DropReason::Fault), 2);
    assert_accounted_after_one_fault(&team);
}
