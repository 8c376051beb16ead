use ngfwd_dataplane::{Counter, MAX_HELD_FRAGMENTS};
use ngfwd_wire::DropReason::*;
use ngfwd_wire::protocol::UDP;

use crate::frames::*;
use crate::lab::*;

/// 3,000 bytes of IP payload, in each IP version.
fn datagrams() -> [Vec<u8>; 2] {
    let payload: Vec<u8> = (0..2992).map(|at| (at % 251) as u8).collect();
    outbound(UDP, 5000).map(|tuple| udp(tuple, &payload))
}

#[test]
fn fragments_leave_unchanged_once_the_whole_is_accepted() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut lab = Lab::new(&config(OUTBOUND), 3, "");
    for (id, whole) in (0..40).zip(datagrams().iter().cycle()) {
        let size = 8 * random.usize(3..180);
        let cut = |start| (1, fragment(whole, id, start..start + size));
        let mut pieces: Vec<_> = (0..3000).step_by(size).map(cut).collect();
        random.shuffle(&mut pieces);
        for (index, (_, piece)) in pieces.iter().enumerate() {
            assert_eq!(lab.offer(0, piece), []);
            assert_eq!(lab.sent, if index + 1 == pieces.len() { &pieces[..] } else { &[] });
        }
        lab.passes(1, &udp(layout(whole).tuple.reverse(), b"reply"));
    }
    assert_eq!([Counter::Held, Counter::Reassembled].map(|it| lab.count(it)), [0, 40]);
}

#[test]
fn fragments_share_the_fate_of_the_whole() {
    let mut lab = Lab::outbound();
    for mut whole in datagrams() {
        lab.offer(1, &fragment(&whole, 1, 0..8));
        assert_eq!(lab.offer(1, &fragment(&whole, 1, 8..3000)), [(PolicyDefault, 2)]);
        whole[2000] ^= 1;
        lab.offer(0, &fragment(&whole, 1, 0..8));
        assert_eq!(lab.offer(0, &fragment(&whole, 1, 8..3000)), [(BadChecksum, 2)]);
    }
}

#[test]
fn an_overlap_dooms_the_datagram_and_a_duplicate_does_not() {
    let mut lab = Lab::outbound();
    for whole in datagrams() {
        lab.offer(0, &fragment(&whole, 1, 0..1000));
        lab.drops(0, &fragment(&whole, 1, 0..1000), FragmentDuplicate);
        assert_eq!(lab.offer(0, &fragment(&whole, 1, 1000..3000)), []);
        assert_eq!(lab.sent.len(), 2);

        lab.offer(0, &fragment(&whole, 2, 0..1000));
        assert_eq!(lab.offer(0, &fragment(&whole, 2, 992..2000)), [(FragmentOverlap, 2)]);
        lab.drops(0, &fragment(&whole, 2, 1000..3000), FragmentOverlap);

        let shorter = udp(layout(&whole).tuple, &[0; 992]);
        lab.offer(0, &fragment(&whole, 3, 1000..2000));
        assert_eq!(lab.offer(0, &fragment(&shorter, 3, 8..1000)), [(FragmentInvalid, 2)]);
        lab.drops(0, &fragment(&whole, 4, 0..1001), FragmentInvalid);
    }
}

#[test]
fn fragments_from_another_port_do_not_complete_a_datagram() {
    let mut lab = Lab::outbound();
    let [whole, _] = datagrams();
    lab.offer(1, &fragment(&whole, 1, 1000..3000));
    lab.offer(0, &fragment(&whole, 1, 0..1000));
    assert_eq!(lab.count(Counter::Held), 2);
    lab.wait(31);
    assert!(lab.totals().drops().eq([(FragmentTimeout, 2)]));
}

#[test]
fn what_is_held_is_bounded() {
    let mut lab = Lab::outbound();
    let [whole, _] = datagrams();
    let refusals: Vec<_> =
        (0..129).flat_map(|at| lab.offer(0, &fragment(&whole, 0, 8 * at..8 * at + 8))).collect();
    assert_eq!(refusals, [(FragmentLimit, 129)]);
    for id in 1..2000 {
        lab.offer(0, &fragment(&whole, id, 0..8));
        assert!(lab.count(Counter::Held) <= MAX_HELD_FRAGMENTS as u64);
    }
    lab.offer(0, &fragment(&whole, 5000, 0..8));
    lab.offer(0, &fragment(&whole, 5000, 8..3000));
    assert_eq!(lab.sent.len(), 2);
}
