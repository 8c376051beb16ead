//! What is not decrypted.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::process::Stdio;
use std::time::Duration;

use ngfwd_lab::{CLIENT, Network, SERVER, download};

use crate::gateway::connect;
use crate::secure::{LARGE, PAGE, ROOT, Secure, WWW, settings, wire};
use crate::support::events;

const BANKS: &str = "[[tls.decrypt]]\nexcept_domains = ['Bank.example.test.', 'misnamed.example.test', '*.cdn.example.test']";

/// A client that sends its hello in pieces of `size`, and leaves Nagle's algorithm on or off.
const DRIBBLE: &str = r#"
def dribble(name, ca, size, no_delay):
    raw, inward, outward = tcp(), ssl.MemoryBIO(), ssl.MemoryBIO()
    raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, no_delay)
    session = strict(ca).wrap_bio(inward, outward, server_hostname=name)
    while True:
        try: return session.do_handshake()
        except ssl.SSLWantReadError: data = outward.read()
        for at in range(0, len(data), size): raw.sendall(data[at:at + size])
        inward.write(raw.recv(65536) or sys.exit('closed'))
"#;

#[test]
fn an_exempt_site_shows_its_own_certificate_once_it_has_proven_its_name() {
    let lab = Secure::new(BANKS);
    for site in ["bank", "bank", "a.cdn"] {
        assert!(lab.get_trusting("root", &format!("{site}/large"), "").unwrap() == download(LARGE));
    }
    assert_eq!(lab.get("www", "").unwrap(), PAGE.as_bytes());
    lab.get("misnamed", "--insecure").unwrap_err();
    assert_eq!(
        lab.event("/decryption/action", "refused")["decryption"]["reason"],
        "certificate_misnamed"
    );
    lab.run_python(&format!(
        "{DRIBBLE}
for size, no_delay in [(1, 1), (1, 0), (300, 0), (300, 1)]:
    dribble('bank.example.test', 'root', size, no_delay)
    dribble('www.example.test', 'ca', size, no_delay)"
    ));
    lab.daemon.stop().unwrap();
    let stats = events(lab.sites.folder.path(), "stats").pop().unwrap();
    assert_eq!(stats["stats"]["tls"]["probes"], 3);
}

#[test]
fn a_resolvers_word_spares_the_proof_and_no_other_servers_does() {
    for (resolver, is_believed) in [(SERVER, true), (CLIENT, false)] {
        let config = format!("{}[identify]\nresolvers = '{resolver}'\n", wire());
        let lab = Secure::on(Network::new().unwrap(), &config, BANKS);
        crate::look_up(&lab.network, "misnamed.example.test", SERVER);
        assert_eq!(lab.get("misnamed", "--insecure").is_ok(), is_believed);
    }
}

#[test]
fn what_breaks_is_exempted_for_a_time_only_if_that_is_asked_for() {
    let mutual = "--cert root/bank.pem --key root/bank.key";
    let strict = Secure::new("[[tls.decrypt]]");
    for _ in 0..2 {
        strict.get_trusting("root", "www", "").unwrap_err();
        strict.get_trusting("root", "mutual", mutual).unwrap_err();
    }
    assert_eq!(strict.status()["exempted"], 0);
    drop(strict);

    let lab = Secure::new("exempt_pinning = '1h'\nexempt_client_certificates = 4\n[[tls.decrypt]]");
    for (site, flags, reason) in
        [("www", "", "client_distrusts"), ("mutual", mutual, "client_certificate")]
    {
        lab.get_trusting("root", site, flags).unwrap_err();
        assert_eq!(lab.event("/decryption/reason", reason)["decryption"]["action"], "exempted");
        assert_eq!(lab.get_trusting("root", site, flags).unwrap(), PAGE.as_bytes());
        assert!(lab.daemon.ask("show tls").unwrap().contains(&format!("{site}.example.test")));
    }
    assert_eq!(lab.get("bank", "").unwrap(), PAGE.as_bytes());
    std::thread::sleep(Duration::from_secs(6));
    assert_eq!(lab.status()["exempted"], 1);
    lab.get_trusting("root", "mutual", mutual).unwrap_err();
}

#[test]
fn other_protocols_pass_as_they_are_and_tls_cannot_hide_among_them() {
    let lab = Secure::new("[[tls.decrypt]]\nreject_quic = true");
    let listener = lab.network.server.enter(|| TcpListener::bind((SERVER, 465))).unwrap();
    // Whether each line, the client's first, arrives.
    let converse = |lines: &[&[u8]]| {
        let mut ends =
            [connect(&lab.network.client, &SERVER.to_string(), 465), listener.accept().unwrap().0];
        ends[1].set_read_timeout(Some(Duration::from_secs(3))).unwrap();
        lines.iter().enumerate().all(|(turn, line)| {
            let mut received = vec![0; line.len()];
            ends[turn % 2].write_all(line).unwrap();
            ends[1 - turn % 2].read_exact(&mut received).is_ok() && received == *line
        })
    };
    let hello: &[u8] = b"\x16\x03\x01\x00\x08\x01\x00\x00\x04\x03\x01ab";
    assert!(converse(&[b"SSH-2.0-x\r\n", b"SSH-2.0-y\r\n"]));
    assert!(converse(&[b"", b"220 mail\r\n", b"STARTTLS\r\n", b"220 go\r\n", hello]));
    assert!(converse(&[b"\x16", b"ok", b"\x00\x00\x00\x00\x00", b"ok"]));
    assert!(!converse(&[hello]));
    assert!(!converse(&[b"", b"\x16\x03\x03", hello]));
    assert!(!converse(&[&hello[..1], b"", &hello[1..]]));
    assert_eq!(lab.status()["decrypted"], 0);

    let client = lab.network.client.enter(|| UdpSocket::bind((CLIENT, 0))).unwrap();
    client.connect((SERVER, 443)).unwrap();
    client.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let initial = [&b"\xc3\0\0\0\x01\x08abcdefgh\0\0\x44\x9e"[..], &[7; 1182]].concat();
    client.send(&initial).unwrap();
    assert_eq!(client.recv(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::HostUnreachable);
    lab.event("/drop/reason", "quic_rejected");
}

#[test]
fn at_the_limit_connections_are_blocked_or_passed_as_configured() {
    for policy in ["block", "pass"] {
        let rules =
            "[[tls.decrypt]]\ndestination = '2001:db8::80'\naction = 'exempt'\n[[tls.decrypt]]";
        let lab = Secure::new(&format!("max_connections = 2\nat_limit = '{policy}'\n{rules}"));
        let mut holder = lab.python("held = [tls(), tls()]\nprint('holding')\nsys.stdin.read()");
        let mut holder = holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(holder.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        assert_eq!(lab.s_client("", "").contains(ROOT), policy == "pass");
        lab.event("/decryption/reason", "limit");
        let mut exempt =
            lab.sites.curl(&lab.network.client, "root", "2001:db8::80", "https://www.example.test");
        crate::secure::outcome(&mut exempt).unwrap();
        drop(holder.stdin.take());
        holder.wait().unwrap();
        ngfwd_lab::wait_until("there is room", || lab.get("www", "").is_ok()).unwrap();
    }
}

#[test]
fn a_client_that_cannot_be_decrypted_is_still_exempt_by_name_or_passed() {
    let lab = Secure::new("[[tls.decrypt]]\nexcept_domains = 'old.example.test'");
    let rsa_only = "--tls-max 1.2 --ciphers ECDHE-RSA-AES128-GCM-SHA256";
    let cbc_only = "--tls-max 1.2 --ciphers ECDHE-RSA-AES128-SHA";
    for flags in [rsa_only, cbc_only] {
        assert_eq!(lab.get_trusting("root", "old", flags).unwrap(), PAGE.as_bytes());
    }
    lab.get("www", cbc_only).unwrap_err();
    assert_eq!(lab.event("/decryption/reason", "unsupported")["decryption"]["sni"], WWW);
    lab.daemon.edit(&(wire() + &settings("unsupported = 'pass'\n[[tls.decrypt]]"))).unwrap();
    lab.daemon.ask("reload").unwrap();
    assert_eq!(lab.get_trusting("root", "old", rsa_only).unwrap(), PAGE.as_bytes());
    lab.s_client("-servername 192.0.2.80", "");
    assert!(!lab.daemon.log().contains("SNI"));
}
