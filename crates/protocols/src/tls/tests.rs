use crate::Field::*;
use crate::Phase;
use crate::Transport::Tcp;
use crate::testing::{DOWN, Flow, Script, UP, any_segmentation, play, survives_mutation};

fn prefixed(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes()[4 - width..], bytes].concat()
}

pub(crate) fn record(kind: u8, bytes: &[u8]) -> Vec<u8> {
    [vec![kind, 3, 1], prefixed(2, bytes)].concat()
}

fn message(kind: u8, bytes: &[u8]) -> Vec<u8> {
    [vec![kind], prefixed(3, bytes)].concat()
}

pub(crate) fn client_hello() -> Vec<u8> {
    let extensions: [&[u8]; 7] = [
        b"\x1a\x1a\0\0",
        b"\0\x2b\0\x07\x06\x2a\x2a\x03\x04\x03\x03",
        b"\0\0\0\x10\0\x0e\0\0\x0bexample.org",
        b"\0\x0a\0\x08\0\x06\x3a\x3a\0\x1d\0\x17",
        b"\0\x0b\0\x02\x01\0",
        b"\0\x0d\0\x06\0\x04\x08\x04\x04\x03",
        b"\0\x10\0\x0e\0\x0c\x02h2\x08http/1.1",
    ];
    let start = b"\x03\x03timeabcdefghijklmnopqrstuvwxyz01\0\0\x06\x0a\x0a\xc0\x2f\x13\x01\x01\0";
    message(1, &[&start[..], &prefixed(2, &extensions.concat())].concat())
}

pub(crate) fn server_hello() -> Vec<u8> {
    message(2, b"\x03\x03TIMEABCDEFGHIJKLMNOPQRSTUVWXYZ01\0\xc0\x2f\0\0\x05\xff\x01\0\x01\0")
}

/// Lengths are in a longer form than DER allows.
fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    [vec![tag, 0x82], prefixed(2, &parts.concat())].concat()
}

fn attribute(id: u8, tag: u8, value: &[u8]) -> Vec<u8> {
    der(0x30, &[&[6, 3, 0x55, 4, id], &der(tag, &[value])])
}

fn certificate(common_name: &[u8]) -> Vec<u8> {
    let country = der(0x31, &[&attribute(6, 19, b"FR")]);
    let pair = der(0x31, &[&attribute(10, 30, b"\x4e\x2d"), &attribute(97, 4, b"\xab")]);
    let names = der(0x30, &[b"\x82\x05a.org\x87\x04\xc0\0\x02\x01"]);
    let extension = der(0x30, &[b"\x06\x03\x55\x1d\x11\x01\x01\xff", &der(4, &[&names])]);
    let fields: [&[u8]; 6] = [
        b"\xa0\x03\x02\x01\x02\x02\x03\0\x81\xfe\x30\0",
        &der(0x30, &[&country, &pair]),
        &der(0x30, &[b"\x17\x0d500101000000Z\x18\x0f20600229010203Z"]),
        &der(0x30, &[&der(0x31, &[&attribute(3, 12, common_name)])]),
        b"\x30\0",
        &der(0xa3, &[&der(0x30, &[&extension])]),
    ];
    der(0x30, &[&der(0x30, &fields)])
}

fn chain(certificates: &[&[u8]]) -> Vec<u8> {
    let list: Vec<u8> = certificates.iter().flat_map(|der| prefixed(3, der)).collect();
    message(11, &prefixed(3, &list))
}

/// The client's hello, the server's flight and the client's, in records of `len` bytes.
fn handshake(len: usize) -> [Vec<u8>; 3] {
    let own = chain(&[&certificate(b"a, \"b\""), b"issuer"]);
    [
        client_hello(),
        [server_hello(), own, message(12, b"key"), message(14, b"")].concat(),
        [chain(&[&certificate(b"\xe9")]), message(16, b"key")].concat(),
    ]
    .map(|flight| flight.chunks(len).flat_map(|piece| record(22, piece)).collect())
}

#[test]
fn gives_the_handshake_across_records_and_segments() {
    for len in [1, 7, 16384] {
        let [hello, server, client] = handshake(len);
        let seen = any_segmentation(8443, &[(UP, &hello), (DOWN, &server), (UP, &client)]);
        assert_eq!((seen.transactions.len(), seen.bytes(Anomaly).len()), (1, 0));
        assert_eq!(seen.text(TlsSni), ["example.org"]);
        assert_eq!(seen.text(TlsVersion), ["1.3", "1.2"]);
        assert_eq!(seen.text(TlsAlpn), ["h2", "http/1.1"]);
        assert_eq!(seen.text(TlsRandomTime), ["time", "TIME"]);
        assert_eq!(seen.text(TlsRandomBytes)[0], "abcdefghijklmnopqrstuvwxyz01");
        assert_eq!(
            seen.text(TlsState).join(" "),
            "client_hello client_keyx server_hello server_keyx"
        );
        assert_eq!(seen.text(TlsCertSubject), ["<X509Error: Invalid X.509 name>", "CN=a, \"b\""]);
        assert_eq!(seen.text(TlsCertIssuer), ["C=FR, O=中 + OID(2.5.4.97)=AB"; 2]);
        assert_eq!(seen.text(TlsCertSerial), ["00:81:FE"; 2]);
        assert_eq!(seen.text(TlsCertNotBefore), ["-631152000"; 2]);
        assert_eq!(seen.text(TlsCertNotAfter), ["2845242123"; 2]);
        assert_eq!(seen.text(TlsSubjectAltName)[..2], ["a.org", "192.0.2.1"]);
        assert_eq!(seen.text(TlsCertChainLen), ["1", "2"]);
        assert_eq!(seen.bytes(TlsCerts)[1..], [&certificate(b"a, \"b\"")[..], b"issuer"]);
    }
}

#[test]
fn gives_fingerprints() {
    let server = record(22, &[server_hello(), chain(&[b"abc"])].concat());
    let seen = play(Tcp, 443, &[(UP, &record(22, &client_hello())), (DOWN, &server)]);
    assert_eq!(seen.text(Ja3String), ["771,49199-4865,43-0-10-11-13-16,29-23,0"]);
    assert_eq!(seen.text(Ja3Hash), ["810c02764210ce3ec6d190a6260024ca"]);
    assert_eq!(seen.text(Ja3sString), ["771,49199,65281"]);
    assert_eq!(seen.text(Ja3sHash), ["fbe78c619e7ea20046131294ad087f05"]);
    assert_eq!(seen.text(Ja4Hash), ["t13d0206h2_c1929292aa6b_1c0340dc273e"]);
    assert_eq!(
        seen.text(TlsCertFingerprint),
        ["a9:99:3e:36:47:06:81:6a:ba:3e:25:71:78:50:c2:6c:9c:d0:d8:9d"]
    );
    assert_eq!(seen.text(Anomaly), ["tls.certificate_invalid_der"]);
}

#[test]
fn only_the_server_lets_inspection_end() {
    let phase = |script: &Script<'_>| {
        let mut flow = Flow::new(Tcp, 443);
        script.iter().for_each(|&(direction, data)| flow.feed(direction, data));
        flow.session.phase()
    };
    let (hello, answer) = (record(22, &client_hello()), record(22, &server_hello()));
    let (change, data) = (record(20, &[1]), record(23, b"secret"));
    assert_eq!(phase(&[(UP, &hello), (UP, &answer), (UP, &change), (UP, &data)]), Phase::Parsing);
    assert_eq!(phase(&[(UP, &hello), (DOWN, &hello), (DOWN, &data)]), Phase::Parsing);
    assert_eq!(phase(&[(UP, &hello), (DOWN, &answer), (DOWN, &change)]), Phase::Parsing);
    assert_eq!(phase(&[(UP, &hello), (DOWN, &answer), (UP, &data)]), Phase::Encrypted);
    assert_eq!(phase(&[(UP, &hello), (DOWN, &answer), (DOWN, &data)]), Phase::Encrypted);
    assert_eq!(phase(&[(UP, &data)]), Phase::Parsing);
    assert_eq!(phase(&[(UP, &data), (DOWN, &data)]), Phase::Encrypted);
}

#[test]
fn follows_an_sslv2_hello_into_tls() {
    let hello = b"\x80\x1c\x01\x03\x01\0\x03\0\0\0\x10\0\0\x2f0123456789abcdef";
    let seen = any_segmentation(4433, &[(UP, hello), (DOWN, &handshake(100)[1])]);
    assert_eq!(seen.text(TlsVersion), ["1.0", "1.2"]);
    assert_eq!(seen.text(TlsState)[0], "client_hello");
    assert_eq!(seen.text(TlsCertSerial), ["00:81:FE"]);
}

#[test]
fn reports_what_is_irregular() {
    let hello = record(22, &client_hello());
    let seen =
        any_segmentation(443, &[(UP, &hello), (UP, &record(24, b"\x01\x40\0")), (UP, b"GET /")]);
    assert_eq!(
        seen.text(Anomaly),
        ["tls.overflow_heartbeat_message", "tls.invalid_record_type", "tls.invalid_ssl_record"]
    );

    let whole = client_hello();
    let seen = play(Tcp, 443, &[(UP, &record(22, &message(1, &whole[4..whole.len() - 3])))]);
    assert_eq!(seen.text(Anomaly), ["tls.handshake_invalid_length"]);
    assert_eq!(seen.text(TlsSni), ["example.org"]);
}

#[test]
fn survives_damage() {
    let [hello, server, client] = handshake(16384);
    survives_mutation(Tcp, 443, &[(UP, &hello), (DOWN, &server), (UP, &client)]);
}
