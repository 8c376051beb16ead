//! Replay, above all of the imperfect captures that come without a config.

use std::sync::Arc;
use std::time::Duration;

use ngfwd_dataplane::{Counter, Entry, Event, FlowPhase, Replay, Sink, Snapshot, Totals};
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::{ACK, RST, SYN};
use ngfwd_wire::{DropReason, HeapPacket, Packet, Time};

use crate::frames::*;
use crate::lab::*;

#[derive(Default)]
pub(crate) struct Results {
    pub(crate) frames: Vec<(usize, Vec<u8>)>,
    pub(crate) events: Vec<Event>,
}

impl Sink for Results {
    fn frame(&mut self, port: usize, packet: &HeapPacket) {
        self.frames.push((port, packet.frame().to_vec()));
    }

    fn event(&mut self, event: Event) {
        self.events.push(event);
    }
}

pub(crate) fn replay<'a>(
    snapshot: &Arc<Snapshot>,
    workers: usize,
    capture: impl IntoIterator<Item = (Entry, &'a Vec<u8>, Time)>,
) -> (Results, Totals) {
    let (mut replay, mut results) = (Replay::new(snapshot, workers).unwrap(), Results::default());
    for (entry, frame, time) in capture {
        replay.feed(entry, HeapPacket::new(frame), time, &mut results);
    }
    let totals = replay.finish(&mut results);
    assert_accounted(&totals);
    (results, totals)
}

/// Checks that every frame is sent, in order, and returns the flows' events.
#[track_caller]
fn tolerated(capture: &[(usize, Vec<u8>)]) -> Vec<Event> {
    let snapshot = Snapshot::permissive(engine(""), ALL_EVENTS);
    let frames = capture.iter().map(|(_, frame)| frame);
    let (results, _) = replay(&snapshot, 1, frames.clone().map(|it| (Entry::Known(0), it, START)));
    assert!(results.frames.iter().map(|(_, frame)| frame).eq(frames));
    results.events
}

#[test]
fn any_part_of_a_connection_makes_one_flow_the_right_way_round() {
    let mut tcp = Connection::new(outbound(TCP, 5000)[0]);
    let mut whole = tcp.script(HANDSHAKE);
    whole.extend([CLIENT, SERVER, CLIENT, SERVER].map(|side| (side, tcp.send(side, ACK, b"data"))));
    let one_side = |side| whole.iter().filter(|it| it.0 == side).cloned().collect();
    let late_starts = (0..whole.len()).map(|start| whole[start..].to_vec());
    for capture in late_starts.chain([one_side(CLIENT), one_side(SERVER)]) {
        let [event] = &tolerated(&capture)[..] else { panic!("{capture:?}") };
        assert_eq!((event.tuple, event.flow.unwrap().phase), (tcp.tuple, FlowPhase::Established));
    }
}

#[test]
fn reused_ports_make_new_flows_even_from_one_side() {
    let mut tcp = Connection::new(outbound(TCP, 5000)[0]);
    let reset = [(CLIENT, RST)];
    let capture = tcp.script(&[HANDSHAKE, CLOSE, HANDSHAKE, &reset, HANDSHAKE, HANDSHAKE].concat());
    for sides in [&[CLIENT, SERVER][..], &[CLIENT], &[SERVER]] {
        let seen: Vec<_> = capture.iter().filter(|it| sides.contains(&it.0)).cloned().collect();
        assert_eq!(tolerated(&seen).len(), 4, "{sides:?}");
    }
}

#[test]
fn what_a_firewall_would_refuse_is_let_through() {
    let [tuple, _] = outbound(UDP, 5000);
    let mut tcp = Connection::new(tuple);
    let mut bad_checksum = udp(tuple, b"abc");
    bad_checksum[42] ^= 1;
    let frames = [
        icmp_error(&bad_checksum),
        bad_checksum,
        icmp(tuple, 0, 1, b"unasked"),
        [&[2; 12][..], &[0x88, 0x47], &[0; 50]].concat(),
        tcp.forge(CLIENT, 0, 0, b""),
        tcp.send(CLIENT, SYN, b"fast open"),
        tcp.forge(CLIENT, ACK, 1 << 30, b"far ahead"),
        tcp.send(SERVER, RST, b"reason"),
    ];
    assert!(!tolerated(&frames.map(|frame| (0, frame))).is_empty());
    assert_eq!(tolerated(&[]), []);
}

#[test]
fn timers_follow_the_capture_but_never_backwards() {
    let snapshot = Snapshot::permissive(engine(""), ALL_EVENTS);
    let frame = udp(outbound(UDP, 5000)[0], b"");
    let at = |seconds| START + Duration::from_secs(seconds);
    let times = [at(0), at(20), at(100), Time::default(), at(101), Time::from_nanos(u64::MAX)];
    let (results, _) = replay(&snapshot, 1, times.map(|time| (Entry::Known(0), &frame, time)));
    assert!(results.events.iter().map(|event| event.flow.unwrap().packets[0]).eq([2, 3, 1]));
}

#[test]
fn only_a_known_port_can_be_the_wrong_one() {
    let snapshot = Snapshot::new(&config(OUTBOUND), engine(""), &[]);
    let [tuple, _] = outbound(UDP, 5000);
    let frames = [udp(tuple, b""), udp(tuple.reverse(), b"")];
    let run = |entry| replay(&snapshot, 1, frames.iter().map(|frame| (entry, frame, START)));
    assert!(run(Entry::Known(0)).1.drops().eq([(DropReason::WrongPort, 1)]));
    assert!(run(Entry::Known(4)).1.drops().eq([(DropReason::NoRoute, 2)]));
    let (results, _) = run(Entry::Guessed(0));
    assert_eq!((results.frames.len(), results.events.len()), (2, 0));
}

#[test]
fn an_ftp_data_connection_is_known_for_one_with_any_number_of_workers() {
    let mut frames = Vec::new();
    for number in 0..20 {
        let to = |port| {
            Connection::new(tuple(
                TCP,
                &format!("10.0.0.1:{}", 5000 + number),
                &format!("192.0.2.1:{port}"),
            ))
        };
        let (mut control, mut data) = (to(21), to(1024 + number));
        let passive = format!("227 Entering Passive Mode (192,0,2,1,4,{number})\r\n");
        frames.extend(control.script(HANDSHAKE).into_iter().map(|it| it.1));
        let talk = [
            (SERVER, "220 ready\r\n"),
            (CLIENT, "PASV\r\n"),
            (SERVER, &passive),
            (CLIENT, "RETR a\r\n"),
        ];
        frames.extend(talk.map(|(side, line)| control.send(side, ACK, line.as_bytes())));
        frames.extend(data.script(HANDSHAKE).into_iter().map(|it| it.1));
        frames.push(data.send(SERVER, ACK, b"content"));
    }
    for workers in [1, 2, 5] {
        let rule = "alert ftp-data any any -> any any (file.name; content:\"a\"; sid:1;)";
        let capture = frames.iter().map(|frame| (Entry::Known(0), frame, START));
        let (_, totals) = replay(&Snapshot::permissive(engine(rule), ALL_EVENTS), workers, capture);
        assert_eq!(totals.get(Counter::Alerts), 20, "{workers}");
    }
}
