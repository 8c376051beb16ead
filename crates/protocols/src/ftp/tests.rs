use crate::Field::*;
use crate::Protocol::{Ftp, Tls};
use crate::Transport::Tcp;
use crate::testing::{DOWN, Flow, Script, UP, any_segmentation, survives_mutation};
use crate::tls::tests::{client_hello, record};

const TRANSFERS: &Script<'_> = &[
    (DOWN, b"220 hello\r\n"),
    (UP, b"user a b\r\nPORT 192,0,2,1,4,210\r\nSTOR up.exe\r\n"),
    (DOWN, b"227 unasked (1,1,1,1,0,22)\r\n"),
    (UP, b"EPRT |2|2001:db8::1|99|\r\nPORT 1,2,3,4,5,256\r\nPASV\r\n"),
    (DOWN, b"211-status\r\n227 (1,1,1,1,0,22)\r\n211 end\r\n227 Passive (192,0,2,2,1,0).\r\n"),
    (UP, b"LIST\r\nEPSV\r\nRETR a b.txt\r\n"),
    (DOWN, b"229 Extended (|||5000|)\r\n"),
];

#[test]
fn announces_data_connections_and_then_their_files() {
    let seen = any_segmentation(2121, TRANSFERS);
    assert_eq!(seen.text(FtpCommand).join(" "), "USER PORT STOR EPRT PORT PASV LIST EPSV RETR");
    assert_eq!(seen.text(FtpCommandData)[0], "a b");
    assert_eq!(seen.text(FtpActiveAddress), ["192.0.2.1", "2001:db8::1"]);
    let expected = [
        (true, "192.0.2.1", 1234, ""),
        (true, "192.0.2.1", 1234, "stor up.exe"),
        (true, "2001:db8::1", 99, ""),
        (false, "192.0.2.2", 256, ""),
        (false, "192.0.2.2", 256, "list"),
        (false, "", 5000, "retr a b.txt"),
    ]
    .map(|(active, address, port, note)| (active, address.parse().ok(), port, note.into()));
    assert_eq!(seen.announcements, expected);
    survives_mutation(Tcp, 21, TRANSFERS);
}

#[test]
fn the_end_of_a_long_line_is_no_command() {
    let long = format!("USER {}PORT 1,1,1,1,0,22\r\nQUIT\r\n", "x".repeat(4091));
    let seen = any_segmentation(21, &[(UP, long.as_bytes())]);
    assert_eq!(seen.text(FtpCommand), ["USER", "QUIT"]);
    assert_eq!(seen.text(Anomaly), ["ftp.request_command_too_long"]);
}

#[test]
fn turns_to_tls_only_when_the_server_agrees() {
    let hello = record(22, &client_hello());
    for (reply, protocols) in [(b"234 go\r\n", &[Ftp, Tls][..]), (b"502 no\r\n", &[Ftp])] {
        let seen = any_segmentation(21, &[(UP, b"AUTH TLS\r\n"), (DOWN, reply), (UP, &hello)]);
        assert_eq!(seen.protocols, protocols);
    }
}

#[test]
fn a_data_connection_is_a_file_unless_it_is_a_listing() {
    let transfer = |note: &str| {
        let mut flow = Flow::new(Tcp, 5000);
        flow.session.announced(note.as_bytes(), &mut flow.pools, &mut flow.sink);
        flow.feed(DOWN, b"SSH-");
        flow.feed(DOWN, b"2.0");
        let seen = flow.finish();
        [FtpDataCommand, FileName, FileData, FileSize].map(|field| seen.text(field).join("+"))
    };
    assert_eq!(transfer("retr a b.txt"), ["retr+retr", "a b.txt", "SSH-2.0", "7"]);
    assert_eq!(transfer(""), ["", "", "SSH-2.0", "7"]);
    assert_eq!(transfer("list"), [""; 4]);
}
