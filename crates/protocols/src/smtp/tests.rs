use crate::Field::*;
use crate::testing::{DOWN, Script, UP, any_segmentation, play, survives_mutation};
use crate::{Protocol, Transport};

const MAIL: &[u8] = b"Subject: s\r\nContent-Type: multipart/mixed;\r\n\tboundary=\"out\"\r\n\r\n\
    --out\r\nContent-Type: multipart/alternative; boundary=out1\r\n\r\n\
    --out1\r\n\r\nnot a file\r\n\
    --out1\r\nContent-Type: text/plain; name=q.txt\r\n\
    Content-Transfer-Encoding: Quoted-Printable\r\n\r\na=3Db=\r\nc=zz\r\n..dot\r\n\
    --out\r\nContent-Type: message/rfc822\r\n\r\n\
    Content-Disposition: attachment; filename*0*=UTF-8''b.; filename*1=bin\r\n\
    Content-Transfer-Encoding: base64\r\n\r\naGVsbG8g\r\nd29yb GQ=\r\n\
    --out--\r\nepilogue\r\n.\r\n";

#[test]
fn finds_envelopes_and_attachments() {
    let script: &Script<'_> = &[
        (DOWN, b"220-mail ESMTP\r\n220 ready\r\n"),
        (UP, b"EHLO client\r\n"),
        (DOWN, b"250-mail\r\n250 PIPELINING\r\n"),
        (UP, b"MAIL FROM:<a@x> SIZE=9\r\nRCPT TO: <b@x>\r\nrcpt to:<c@x>\r\nDATA\r\n"),
        (DOWN, b"250 ok\r\n550 no\r\n250 ok\r\n354 go\r\n"),
        (UP, MAIL),
        (UP, b"MAIL FROM:<d@x>\r\nBDAT 37\r\nContent-Disposition: attachment\r\n\r\n.\n"),
        (UP, b"BDAT 3 LAST\r\nendQUIT\r\n"),
    ];
    let seen = any_segmentation(2525, script);
    assert_eq!(seen.text(SmtpHelo), ["client"; 2]);
    assert_eq!(seen.text(SmtpMailFrom), ["<a@x>", "<d@x>"]);
    assert_eq!(seen.text(SmtpRcptTo), ["<b@x>", "<c@x>"]);
    assert_eq!(seen.text(FileName), ["q.txt", "b.bin"]);
    assert_eq!(seen.text(FileData), ["a=bc=zz\r\n.dot", "hello world", ".\nend"]);
    assert_eq!(seen.text(FileSize), ["13", "11", "5"]);
    assert!(seen.text(Anomaly).is_empty());
    survives_mutation(Transport::Tcp, 25, script);
}

#[test]
fn commands_follow_a_refusal_and_tls_an_agreement() {
    let seen = any_segmentation(
        2121,
        &[
            (DOWN, b"220 ready\r\n"),
            (UP, b"HELO c\r\nDATA\r\n"),
            (DOWN, b"250 hi\r\n503 no\r\n"),
            (UP, b"MAIL FROM:<a@x>\r\nSTARTTLS\r\n"),
            (DOWN, b"250 ok\r\n220 go\r\n"),
        ],
    );
    assert_eq!(seen.text(Anomaly), ["smtp.data_command_rejected"]);
    assert_eq!(seen.text(SmtpMailFrom), ["<a@x>"]);
    assert_eq!(seen.protocols, [Protocol::Smtp, Protocol::Tls]);
}

#[test]
fn is_not_taken_for_ftp() {
    let seen = play(Transport::Tcp, 2525, &[(DOWN, b"220 ready\r\n"), (UP, b"USER a\r\n")]);
    assert!(!seen.protocols.contains(&Protocol::Smtp));
}

#[test]
fn a_client_alone_starts_tls_only_if_the_server_is_not_heard() {
    let eager = (UP, &b"EHLO c\r\nSTARTTLS\r\n\x16\r\n"[..]);
    let refusal = (DOWN, &b"250 hi\r\n502 no\r\n500 what\r\n"[..]);
    let script = [(DOWN, &b"220 ESMTP\r\n"[..]), eager, refusal, (UP, b"MAIL FROM:<a@x>\r\n")];
    assert_eq!(any_segmentation(25, &script).text(SmtpMailFrom), ["<a@x>"]);
    assert_eq!(play(Transport::Tcp, 25, &[eager]).protocols, [Protocol::Smtp, Protocol::Tls]);
}
