use serde_json::{Value, json};

use super::*;

type Values<'a> = &'a [(Field, &'a [u8])];

fn written(kind: RecordKind, request: Values<'_>, response: Values<'_>) -> Value {
    let mut packed = Vec::new();
    for (way, values) in (0..).zip([request, response]) {
        for &(field, value) in values {
            packed.extend(
                [&[field as u8, way][..], &(value.len() as u32).to_ne_bytes(), value].concat(),
            );
        }
    }
    Value::from(entries(&Record { kind, transaction: 4, packed }, false))[kind.name()].take()
}

#[test]
fn http_takes_each_field_from_its_own_side_and_any_bytes_become_text() {
    let request: Values =
        &[(HttpUriRaw, b"/\xff\"\n"), (HttpHostRaw, b"[::1]:81"), (HttpContentType, b"a/b")];
    let response: Values = &[(HttpStatCode, b"200"), (HttpContentType, b"text/html; charset=x")];
    let expected = json!({
        "url": "/\u{fffd}\"\n", "http_port": 81, "status": 200, "http_content_type": "text/html"
    });
    assert_eq!(written(RecordKind::Http, request, response), expected);
}

#[test]
fn a_dns_answer_lists_and_groups_its_records() {
    #[rustfmt::skip]
    let answer: Values = &[
        (DnsId, b"7"), (DnsFlags, b"33152"), (DnsQuestionName, b"a"), (DnsQuestionType, b"33"),
        (DnsAnswerName, b"a"), (DnsAnswerType, b"33"), (DnsAnswerTtl, b"60"),
        (DnsAnswerData, b"1 2 443 9"),
    ];
    let srv = json!({"priority": 1, "weight": 2, "port": 443, "name": "9"});
    let expected = json!({
        "version": 2, "type": "answer", "id": 7, "flags": "8180", "qr": true, "rd": true,
        "ra": true, "opcode": 0, "rrname": "a", "rrtype": "SRV", "rcode": "NOERROR",
        "answers": [{"rrname": "a", "rrtype": "SRV", "ttl": 60, "srv": srv}],
        "grouped": {"SRV": [srv]}
    });
    assert_eq!(written(RecordKind::Dns, &[], answer), expected);
}

#[test]
fn handshakes_are_spelt_as_suricata_spells_them() {
    let client: Values = &[(TlsVersion, b"1.3"), (TlsCertSubject, b"CN=me"), (Ja3Hash, b"ab")];
    let server: Values = &[(TlsVersion, b"1.2"), (TlsCertNotBefore, b"-1")];
    let expected =
        json!({"version": "TLS 1.2", "notbefore": "1969-12-31T23:59:59", "ja3": {"hash": "ab"}});
    assert_eq!(written(RecordKind::Tls, client, server), expected);
    let quic = written(RecordKind::Quic, &[(QuicVersion, &[0, 0, 0, 1]), (QuicSni, b"a")], &[]);
    assert_eq!(quic, json!({"version": "1", "sni": "a"}));
    let ssh = written(RecordKind::Ssh, &[], &[(SshProto, b"2.0")]);
    assert_eq!(ssh, json!({"server": {"proto_version": "2.0"}}));
}
