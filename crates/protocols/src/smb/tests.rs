use crate::Field::*;
use crate::Transport::Tcp;
use crate::dcerpc::tests::{INTERFACE, answer, bind, call};
use crate::testing::{DOWN, Flow, UP, any_segmentation, survives_mutation};

/// Zeros, but for the parts at the offsets given.
fn layout(parts: &[(usize, &[u8])]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &(at, part) in parts {
        bytes.resize(bytes.len().max(at + part.len()), 0);
        bytes[at..][..part.len()].copy_from_slice(part);
    }
    bytes
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn netbios(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_be_bytes(), message].concat()
}

fn v2(code: u8, flags: u8, parts: &[(usize, &[u8])]) -> Vec<u8> {
    layout(&[&[(0, &b"\xfeSMB"[..]), (12, &[code]), (16, &[flags]), (63, &[0])], parts].concat())
}

fn compound(commands: &[Vec<u8>]) -> Vec<u8> {
    let mut commands = commands.to_vec();
    for command in commands.iter_mut().rev().skip(1) {
        command.resize(command.len().next_multiple_of(8), 0);
        command[20] = command.len() as u8;
    }
    netbios(&commands.concat())
}

fn named(code: u8, at: usize, name: &str) -> Vec<u8> {
    v2(code, 0, &[(at, &[120, 0, 2 * name.len() as u8]), (120, &utf16(name))])
}

fn write(flags: u8, id: u8, offset: u8, data: &[u8]) -> Vec<u8> {
    v2(
        9,
        flags,
        &[(66, &[112, 0, data.len() as u8]), (72, &[offset]), (80, &[id; 16]), (112, data)],
    )
}

fn v1(code: u8, response: bool, words: usize, parts: &[(usize, &[u8])]) -> Vec<u8> {
    let flags = [u8::from(response) << 7, 0, 0x80];
    let header = [(0, &b"\xffSMB"[..]), (4, &[code]), (9, &flags), (32, &[words as u8, 0xff])];
    netbios(&layout(&[&header[..], &[(34 + 2 * words, &[0])], parts].concat()))
}

#[test]
fn follows_files_through_compounds() {
    let upload = [
        named(5, 108, "dir\\up.exe"),
        write(4, 0xff, 0, b"\x05\0\x0b\x03\x10\0 is"),
        write(4, 0xff, 9, b" no call"),
        v2(6, 4, &[(72, &[0xff; 16])]),
    ];
    let script = [
        (UP, &netbios(&named(3, 68, "\\\\host\\C$"))[..]),
        (DOWN, &netbios(&v2(3, 1, &[(66, &[1])]))),
        (UP, &compound(&upload)),
        (DOWN, &compound(&[v2(5, 1, &[(128, &[1; 16])]), v2(9, 1, &[]), v2(6, 1, &[])])),
        (UP, &netbios(&named(5, 108, "down.txt"))),
        (DOWN, &netbios(&v2(5, 1, &[(112, &[10]), (128, &[2; 16])]))),
        (UP, &netbios(&v2(8, 0, &[(80, &[2; 16])]))),
        (DOWN, &netbios(&v2(8, 1, &[(8, &[3, 1])]))),
        (DOWN, &netbios(&v2(8, 1, &[(66, &[80, 0, 10]), (80, b"0123456789padding")]))),
    ];
    let seen = any_segmentation(4450, &script);
    assert_eq!(seen.text(SmbShare), ["\\\\host\\C$"]);
    assert_eq!(seen.text(FileName), ["dir\\up.exe", "down.txt"]);
    assert_eq!(seen.text(FileData), ["\x05\0\x0b\x03\x10\0 is no call", "0123456789"]);
    assert_eq!(seen.text(FileSize), ["17", "10"]);
    assert!(seen.bytes(SmbNamedPipe).is_empty() && seen.limits.is_empty());
    survives_mutation(Tcp, 445, &script);
}

#[test]
fn carries_calls_over_pipes() {
    let (request, accepted, offer) = (call(0, 3, 2, 1, b"stub"), answer(12, &[0]), bind(11, &[1]));
    let sizes = [120, 0, 0, 0, offer.len() as u8];
    let transceive = [(68, &b"\x17\xc0\x11\0"[..]), (72, &[7; 16]), (88, &sizes), (120, &offer)];
    let output = [(96, &[112, 0, 0, 0, accepted.len() as u8][..]), (112, &accepted)];
    let script = [
        (UP, &netbios(&named(3, 68, "\\\\host\\ipc$"))[..]),
        (UP, &netbios(&v2(11, 0, &transceive))),
        (DOWN, &netbios(&v2(11, 1, &output))),
        (
            UP,
            &request
                .chunks(5)
                .flat_map(|piece| netbios(&write(0, 7, 0, piece)))
                .collect::<Vec<_>>(),
        ),
    ];
    let seen = any_segmentation(445, &script);
    assert_eq!(seen.text(SmbNamedPipe), ["\\\\host\\ipc$"]);
    assert_eq!(
        [DceInterface, DceOpnum, DceStubData].map(|f| seen.text(f)),
        [[INTERFACE], ["12"], ["stub"]]
    );
    assert!(seen.bytes(FileData).is_empty());
    survives_mutation(Tcp, 445, &script);
}

#[test]
fn follows_version_1_and_its_chains() {
    let (path, request) = (utf16("\\\\host\\C$\0"), call(0, 3, 2, 1, b"stub"));
    let connect = [(39, &[1, 0, 27][..]), (44, &path), (64, b"?????\0")];
    let create = [(33, &[0x2f, 0, 100][..]), (81, &[13]), (84, &utf16("a.exe"))];
    let chained_write = [(100, &[12, 0xff][..]), (121, &[4, 0, 128]), (128, b"data")];
    let transact = [(55, &[request.len() as u8, 0, 80][..]), (61, &[0x26, 0, 9]), (80, &request)];
    let script = [
        (UP, &[&b"\x81\0\0\x44\x20"[..], &[b'A'; 67]].concat()[..]),
        (DOWN, b"\x82\0\0\0"),
        (UP, &v1(0x75, false, 4, &connect)),
        (UP, &v1(0xa2, false, 24, &[&create[..], &chained_write].concat())),
        (DOWN, &v1(0xa2, true, 34, &[(38, &[5])])),
        (UP, &v1(0x2e, false, 10, &[(37, &[5])])),
        (DOWN, &v1(0x2e, true, 12, &[(43, &[4, 0, 60]), (60, b"back")])),
        (UP, &v1(0x04, false, 3, &[(33, &[5])])),
        (UP, &v1(0x25, false, 16, &transact)),
    ];
    let seen = any_segmentation(139, &script);
    assert_eq!(seen.text(SmbShare), ["\\host\\C$"]);
    assert_eq!(seen.text(FileName), ["a.exe"; 2]);
    assert_eq!(seen.text(FileData), ["data", "back"]);
    assert_eq!(
        [FileSize, DceStubData].map(|field| seen.text(field)),
        [&["4", "4+"][..], &["stub"]]
    );
    assert!(seen.text(SmbVersion).iter().all(|version| version == "1") && seen.limits.is_empty());
    survives_mutation(Tcp, 139, &script);
}

#[test]
fn finds_its_way_in_midstream_and_after_gaps() {
    let message = netbios(&write(0, 3, 0, b"0123456789abcdef"));
    let mut flow = Flow::new(Tcp, 445);
    flow.feed(UP, b"the end of some file\n");
    flow.feed(UP, &message[..message.len() - 6]);
    flow.gap(UP, 2);
    flow.feed(UP, b"cdef");
    flow.gap(UP, 1000);
    flow.feed(UP, &[&b"\0\0more"[..], &netbios(&v2(6, 0, &[(72, &[3; 16])]))].concat());
    let seen = flow.finish();
    assert_eq!(seen.text(FileData), ["0123456789cdef"]);
    assert!(matches!(&seen.text(FileSize)[..], [size] if size.ends_with('+')));
    assert!(seen.transactions.iter().all(|tx| tx.ended));
}
