use ngfwd_wire::Tuple;
use ngfwd_wire::build::{self, Transport};

use super::*;

fn frame(ipv6: bool, transport: Transport, payload: &[u8]) -> Vec<u8> {
    let protocol = if matches!(transport, Transport::Udp) { UDP } else { TCP };
    let tuple = Tuple { addresses: [1, 2], ports: [1000, 80], protocol, ipv6 };
    let mut frame = Vec::new();
    build::frame(&mut frame, &build::ethernet(ipv6), &tuple, transport, payload);
    frame
}

fn segment(sequence: u32, flags: u8) -> Transport<'static> {
    Transport::Tcp { sequence, acknowledgement: 7, flags, window: 99, options: &[1; 12] }
}

fn restore(frame: &[u8], checksum: Checksum) -> Option<Vec<Vec<u8>>> {
    let mut frames = Vec::new();
    Restorer::new(1500, 1500)
        .restore(frame, checksum, &mut |frame, _| frames.push(frame.to_vec()))?;
    Some(frames)
}

fn payload(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8).collect()
}

#[test]
fn a_merged_frame_becomes_the_segments_that_a_nic_would_send() {
    let (data, start, size) = (payload(3000), u32::MAX - 2000, 1428);
    let mut merged = frame(true, segment(start, tcp::ACK | CWR | tcp::PSH | tcp::FIN), &data);
    put(&mut merged, 14 + 40 + 16, 0xbad);
    let flags = [tcp::ACK | CWR, tcp::ACK, tcp::ACK | tcp::PSH | tcp::FIN];
    let expected = data.chunks(size).zip(flags).zip(0..).map(|((piece, flags), index)| {
        frame(true, segment(start.wrapping_add(index * size as u32), flags), piece)
    });
    assert_eq!(restore(&merged, Checksum::Unfinished), Some(expected.collect()));
}

#[test]
fn ipv4_segments_get_their_own_ids_and_checksums() {
    let merged = frame(false, segment(1, tcp::ACK), &payload(2 * 1448));
    let frames = restore(&merged, Checksum::Verified).unwrap();
    assert_eq!(frames.len(), 2);
    for (frame, id) in frames.iter().zip(0..) {
        let Ok(Frame::Ip(layout)) = &parse(frame) else { panic!("not IP") };
        let datagram = Datagram { frame, layout };
        assert_eq!((datagram.payload().len(), datagram.network()[5]), (1448, id));
        assert!(datagram.ip_checksum_is_valid() && datagram.transport_checksum_is_valid());
    }
}

#[test]
fn a_udp_checksum_is_finished_only_if_it_is_the_unfinished_one() {
    let whole = frame(false, Transport::Udp, b"query");
    let mut sent = whole.clone();
    put(&mut sent, 40, 1 + 2 + 17 + 13);
    assert_eq!(restore(&sent, Checksum::Unfinished), Some(vec![whole]));
    put(&mut sent, 40, 0);
    assert_eq!(restore(&sent, Checksum::Unfinished), None);
}

#[test]
fn a_udp_batch_is_refused_because_its_boundaries_are_unknown() {
    assert_eq!(restore(&frame(false, Transport::Udp, &payload(2400)), Checksum::Unfinished), None);
}

#[test]
fn a_reassembled_datagram_is_fragmented_again() {
    let whole = frame(false, Transport::Udp, &payload(4000));
    let mut joined = Vec::new();
    for frame in &restore(&whole, Checksum::AsSent).unwrap() {
        let Ok(Frame::Fragment(layout, place)) = &parse(frame) else { panic!("not a fragment") };
        let piece = Datagram { frame, layout };
        assert!(frame.len() <= 1514 && piece.ip_checksum_is_valid());
        assert_eq!(usize::from(place.offset), joined.len());
        joined.extend_from_slice(piece.payload());
        assert_eq!(place.more, joined.len() < 4008);
    }
    assert_eq!(joined, whole[34..]);
}

#[test]
fn damage_is_never_mended() {
    for (at, checksum) in [(50, Checksum::AsSent), (24, Checksum::Unfinished)] {
        let mut damaged = frame(false, segment(1, tcp::ACK), b"data");
        damaged[at] ^= 1;
        assert_eq!(restore(&damaged, checksum), Some(vec![damaged.clone()]));
    }
}
