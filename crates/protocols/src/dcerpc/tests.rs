use crate::Field::*;
use crate::Transport::{Tcp, Udp};
use crate::testing::{DOWN, UP, any_segmentation, play, survives_mutation};

const UUID: &[u8] = b"\x33\x22\x11\x00\x55\x44\x77\x66\x88\x99\xaa\xbb\xcc\xdd\xee\xff";
pub(crate) const INTERFACE: &str = "00112233-4455-6677-8899-aabbccddeeff 1";

fn pdu(kind: u8, flags: u8, call: u8, rest: &[u8]) -> Vec<u8> {
    [&[5, 0, kind, flags, 0x10, 0, 0, 0, 16 + rest.len() as u8, 0, 0, 0, call, 0, 0, 0], rest]
        .concat()
}

/// Each context's version is its number.
pub(crate) fn bind(kind: u8, contexts: &[u8]) -> Vec<u8> {
    let item = |&id: &u8| [&[id, 0, 1, 0], UUID, &[id, 0, 9, 0], &[0; 20]].concat();
    let items: Vec<u8> = contexts.iter().flat_map(item).collect();
    pdu(kind, 3, 1, &[&[0; 8][..], &[contexts.len() as u8, 0, 0, 0], &items].concat())
}

pub(crate) fn answer(kind: u8, results: &[u8]) -> Vec<u8> {
    let items: Vec<u8> = results.iter().flat_map(|&r| [vec![r], vec![0; 23]].concat()).collect();
    let count = [results.len() as u8, 0, 0, 0];
    pdu(kind, 3, 1, &[&[0; 8][..], b"\x04\x00135\0\0\0", &count, &items].concat())
}

pub(crate) fn call(kind: u8, flags: u8, id: u8, context: u8, stub: &[u8]) -> Vec<u8> {
    pdu(kind, flags, id, &[&[0, 0, 0, 0, context, 0, 10 + id, 0], stub].concat())
}

#[test]
fn calls_name_only_interfaces_that_were_accepted() {
    let interleaved = [call(0, 1, 2, 1, b"ab"), call(0, 3, 3, 0, b"x"), call(0, 2, 2, 1, b"cd")];
    let script = [
        (UP, &bind(11, &[0, 1])[..]),
        (DOWN, &answer(12, &[2, 0])),
        (UP, &interleaved.concat()),
        (DOWN, &[call(2, 1, 2, 1, b"o"), call(2, 2, 2, 1, b"k")].concat()),
        (UP, &bind(14, &[2])),
        (DOWN, &answer(15, &[0])),
        (UP, &[call(0, 3, 4, 2, b""), call(0, 3, 5, 1, b"")].concat()),
    ];
    let seen = any_segmentation(49152, &script);
    let second = INTERFACE.replace(" 1", " 2");
    assert_eq!(seen.text(DceInterface), [INTERFACE, INTERFACE, &second, INTERFACE]);
    assert_eq!(seen.text(DceOpnum), ["12", "12", "13", "14", "15"]);
    assert_eq!(seen.text(DceStubData), ["abcd", "ok", "x"]);
    assert!(
        seen.transactions.iter().all(|tx| tx.messages[0].complete) && seen.transactions[0].ended
    );
    survives_mutation(Tcp, 135, &script);
}

#[test]
fn reads_big_endian_calls() {
    let seen = any_segmentation(
        135,
        &[(UP, b"\x05\0\0\x03\0\0\0\0\0\x19\0\0\0\0\0\x01\0\0\0\0\0\0\x01\x02!")],
    );
    assert_eq!(
        [DceOpnum, DceByteOrder, DceStubData].map(|f| seen.text(f)),
        [["258"], ["big"], ["!"]]
    );
}

#[test]
fn socks_is_something_else() {
    let client = b"\x05\x01\0\x05\x01\0\x01\xc0\0\x02\x01\0\x50";
    let server = b"\x05\0\x05\0\0\x01\xc0\0\x02\x02\0\x50";
    assert_eq!(any_segmentation(1080, &[(UP, client), (DOWN, server)]).protocols, []);
}

#[test]
fn joins_datagrams() {
    let datagram = |kind, flags, number, stub: &[u8]| {
        let call = [0, 0, 0, 0, 1, 0, 0, 0, 9, 0, 0, 0, 7, 0, 0, 0, 0, 0, 2, 0, number, 0, 0, 0];
        [&[4, kind, flags, 0, 0x10, 0, 0, 0][..], &[0; 16], UUID, &[1; 16], &call, stub].concat()
    };
    let script = [
        (UP, &datagram(0, 4, 0, b"ab")[..]),
        (UP, &datagram(0, 6, 1, b"cd")),
        (DOWN, &datagram(2, 0, 0, b"ok")),
    ];
    let seen = play(Udp, 135, &script);
    assert_eq!(seen.text(DceInterface), [INTERFACE; 2]);
    assert_eq!(seen.text(DceOpnum), ["7"; 2]);
    assert_eq!(seen.text(DceStubData), ["abcd", "ok"]);
    survives_mutation(Udp, 135, &script);
}
