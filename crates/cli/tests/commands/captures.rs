//! The forms that a capture can take.

use std::fs::File;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use ngfwd_lab::{CLIENT6, SERVER6, conversation, pcap};

use crate::support::count;
use crate::{Desk, HARMLESS, outbound};

pub(crate) fn frames_of(pcap: &[u8]) -> Vec<Vec<u8>> {
    let (mut rest, mut frames) = (&pcap[24..], Vec::new());
    while let Some((header, after)) = rest.split_first_chunk::<16>() {
        let length = u32::from_le_bytes(header[8..12].try_into().unwrap());
        let frame;
        (frame, rest) = after.split_at(length as usize);
        frames.push(frame.to_vec());
    }
    frames
}

/// With the same times as `pcap` gives, counted in nanoseconds.
pub(crate) fn pcapng(interface: &str, frames: &[Vec<u8>]) -> Vec<u8> {
    let words =
        |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let padded = |bytes: &[u8]| [bytes, &[0; 3][..bytes.len().wrapping_neg() % 4]].concat();
    let block = |kind, body: Vec<u8>| {
        let length = body.len() as u32 + 12;
        [words(&[kind, length]), body, words(&[length])].concat()
    };
    let name_option = 2 | (interface.len() as u32) << 16;
    let description =
        [words(&[1, 0, name_option]), padded(interface.as_bytes()), words(&[0x1_0009, 9, 0])];
    let mut file = block(0x0a0d_0d0a, words(&[0x1a2b_3c4d, 1, u32::MAX, u32::MAX]));
    file.extend(block(1, description.concat()));
    for (frame, millisecond) in frames.iter().zip(1_767_225_600_000_u64..) {
        let (time, length) = (millisecond * 1_000_000, frame.len() as u32);
        let header = words(&[0, (time >> 32) as u32, time as u32, length, length]);
        file.extend(block(6, [header, padded(frame)].concat()));
    }
    file
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_form_gives_the_same_frames_at_the_same_times() {
    let mut frames = outbound(1000, HARMLESS);
    // Long enough to need several reads.
    frames.extend(conversation((CLIENT6, 1).into(), (SERVER6, 2).into(), b"", &vec![7; 600_000]));
    let relinked = |kind, header: fn(&[u8]) -> Vec<u8>| {
        let relink = |frame: &Vec<u8>| [&header(&frame[12..14])[..], &frame[14..]].concat();
        pcap(kind, &frames.iter().map(relink).collect::<Vec<_>>())
    };
    let plain = pcap(1, &frames);
    let forms = [
        ("pcapng", pcapng("eth0", &frames)),
        ("gzip", gzip(&plain)),
        ("gzip in two members", [gzip(&plain[..9]), gzip(&plain[9..])].concat()),
        ("raw", relinked(101, |_| vec![])),
        ("loopback", relinked(0, |_| vec![2, 0, 0, 0])),
        ("cooked", relinked(113, |kind| [&[0; 14], kind].concat())),
        ("cooked 2", relinked(276, |kind| [kind, &[0; 18]].concat())),
    ];
    let desk = Desk::new();
    for (form, bytes) in forms {
        desk.write("in", bytes);
        assert_eq!(desk.succeed("replay in --write out.pcap").stderr, "", "{form}");
        assert!(desk.read("out.pcap")[24..] == plain[24..], "{form}");
    }
}

#[test]
fn standard_input_is_read() {
    let desk = Desk::new();
    desk.write("in.pcap", pcap(1, &outbound(1000, HARMLESS)));
    let input = File::open(desk.0.path().join("in.pcap")).unwrap();
    let output = desk.command("replay -").stdin(input).output().unwrap();
    assert_eq!(count(&String::from_utf8_lossy(&output.stdout), "packets.sent"), 10);
}

#[test]
fn an_empty_capture_still_creates_the_event_file() {
    for empty in [pcap(1, &[]), pcapng("eth0", &[]), Vec::new()] {
        let desk = Desk::new();
        desk.write("in", empty);
        assert!(desk.succeed("replay in --eve eve.json").stdout.contains("0 received"));
        assert_eq!(desk.read("eve.json"), b"");
    }
}

#[test]
fn a_truncated_capture_is_read_for_what_it_holds() {
    let (desk, frames) = (Desk::new(), outbound(1000, HARMLESS));
    let plain = pcap(1, &frames);
    for (whole, cut, left) in
        [(pcapng("eth0", &frames), 9, 9), (gzip(&plain), 4, 10), (plain, 60, 9)]
    {
        desk.write("in", &whole[..whole.len() - cut]);
        let run = desk.succeed("replay in");
        assert_eq!(
            run.stderr,
            format!("warning: in: the file is truncated after {left} whole frames\n")
        );
        assert_eq!(count(&run.stdout, "packets.sent"), left);
    }
}

#[test]
fn damage_is_an_error_after_what_came_before_it() {
    let desk = Desk::new();
    desk.write("in", [pcap(1, &outbound(1000, HARMLESS)), vec![0xff; 100]].concat());
    desk.fail("replay in --eve eve.json", "the record after frame 10 is damaged");
    assert_eq!(desk.events("flow").len(), 1);
}

#[test]
fn another_link_type_is_refused() {
    let desk = Desk::new();
    desk.write("in", pcap(127, &[vec![0; 60]]));
    desk.fail("replay in", "is not Ethernet, raw IP, Linux cooked or loopback");
}
