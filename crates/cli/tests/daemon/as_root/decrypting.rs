//! Real clients, a real server, and what is found inside their TLS.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use ngfwd_lab::{CLIENT, Network, SERVER, SERVER6, download, wait_until};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{
    ClientConfig, ClientConnection, NamedGroup, RootCertStore, ServerConfig, ServerConnection,
};

use crate::gateway::connect;
use crate::secure::{FIREWALL, LARGE, PAGE, ROOT, Secure, WWW, outcome, settings, wire};
use crate::with_two_workers;

const ALL: &str = "[[tls.decrypt]]\nname = 'all'";
const REQUEST: &str = "GET /how HTTP/1.0\r\n\r\n";

#[test]
fn curl_openssl_python_and_chromium_load_pages() {
    let lab = Secure::on(Network::new().unwrap(), &with_two_workers(wire()), ALL);
    for (site, flags) in [
        ("www", "--http1.1"),
        ("www", "--http2"),
        ("www", "--http2 --tls-max 1.2"),
        ("www", "--tls13-ciphers TLS_CHACHA20_POLY1305_SHA256"),
        ("www", "--tls-max 1.2 --ciphers ECDHE-ECDSA-CHACHA20-POLY1305"),
        ("old", "--http1.1"),
    ] {
        assert!(lab.get(&format!("{site}/large"), flags).unwrap() == download(LARGE), "{flags}");
    }
    for (flag, version) in [("--http1.1", "1.1"), ("--http2", "2")] {
        let flags = format!("{flag} -o /dev/null -w %{{http_version}}");
        assert_eq!(lab.get("www", &flags).unwrap(), version.as_bytes());
    }
    for (address, url) in
        [(SERVER6.to_string(), WWW.into()), (SERVER.to_string(), SERVER.to_string())]
    {
        let mut curl =
            lab.sites.curl(&lab.network.client, "ca", &address, &format!("https://{url}"));
        assert_eq!(outcome(&mut curl).unwrap(), PAGE.as_bytes());
    }

    for version in ["-tls1_3", "-tls1_2"] {
        let flags = format!(
            "{version} -groups X25519:P-384:P-256 -servername {WWW} -verify_hostname {WWW} -x509_strict -ign_eof"
        );
        let first = lab.s_client(&format!("{flags} -sess_out session"), REQUEST);
        for part in [
            "New, TLS",
            "Verify return code: 0 (ok)",
            FIREWALL,
            "Temp Key: X25519",
            "key is 256 bit",
            "200 OK",
        ] {
            assert!(first.contains(part), "{part}: {first}");
        }
        assert!(
            first.contains("TLSv1.3 . X25519") || first.contains("TLSv1.3 r X25519"),
            "{first}"
        );
        let again = lab.s_client(&format!("{flags} -sess_in session"), REQUEST);
        assert!(again.contains("Reused, TLS") && again.contains("TLSv1.3 r"), "{again}");
    }
    let renewed = lab.s_client(&format!("-servername {WWW}"), "K\n");
    assert!(renewed.contains("KEYUPDATE"), "{renewed}");

    let said = lab.run_python(
        r#"
stream = tls('a.cdn.example.test')
print(stream.getpeercert()['subjectAltName'])
stream = tls()
stream.sendall(b'GET /echo HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n')
assert b' 101 ' in stream.recv(999)
for _ in range(20):
    stream.sendall(b'\x81\x85\0\0\0\0hello')
    assert stream.recv(99).endswith(b'hello')
"#,
    );
    assert!(said.contains("*.cdn.example.test"), "{said}");

    let database = format!("sql:{}", lab.sites.path(".pki/nssdb").display());
    fs::create_dir_all(lab.sites.path(".pki/nssdb")).unwrap();
    let ca = lab.sites.path("ca/ca.pem");
    let install = format!("certutil -d {database} -A -t C,, -n firewall -i {}", ca.display());
    lab.network.client.run(&install).unwrap();
    let mut browser = lab.network.client.command("timeout");
    browser.args([
        "120",
        "chromium",
        "--headless",
        "--no-sandbox",
        "--no-proxy-server",
        "--dump-dom",
    ]);
    browser.arg(format!("--host-resolver-rules=MAP {WWW} {SERVER}, MAP * ~NOTFOUND"));
    browser.arg(format!("https://{WWW}/")).env("HOME", lab.sites.folder.path());
    let page = String::from_utf8(outcome(&mut browser).unwrap()).unwrap();
    assert!(page.contains(">scripted<"), "{page}");

    wait_until("all have closed", || lab.status()["connections"] == 0).unwrap();
    let status = lab.status();
    assert_eq!(status["certificates_signed"], 2, "{status}");
    assert!(
        status["failures"].as_array().unwrap().iter().all(|it| it["reason"] == "client_left"),
        "{status}"
    );
    lab.daemon.stop().unwrap();
}

#[test]
fn a_post_quantum_client_gets_a_post_quantum_exchange_on_both_sides() {
    let lab = Secure::new(ALL);
    let certificates = |name| CertificateDer::from_pem_file(lab.sites.path(name)).unwrap();
    let key = PrivateKeyDer::from_pem_file(lab.sites.path("root/www.key")).unwrap();
    let server = ServerConfig::builder_with_provider(default_provider().into());
    let server = server.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut server = server.with_single_cert(vec![certificates("root/www.pem")], key).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificates("ca/ca.pem")).unwrap();
    let client = ClientConfig::builder_with_provider(default_provider().into());
    let client = client.with_safe_default_protocol_versions().unwrap();
    let mut client = client.with_root_certificates(roots).with_no_client_auth();
    (client.alpn_protocols, server.alpn_protocols) =
        (vec!["h2".into(), "own".into()], vec!["own".into()]);

    let listener = lab.network.server.enter(|| TcpListener::bind((SERVER, 8443))).unwrap();
    let mut near = connect(&lab.network.client, &SERVER.to_string(), 8443);
    let mut server = ServerConnection::new(server.into()).unwrap();
    let server = thread::spawn(move || {
        let mut far = listener.accept().unwrap().0;
        server.complete_io(&mut far).map(|_| (server, far)).unwrap()
    });
    let mut client = ClientConnection::new(client.into(), WWW.try_into().unwrap()).unwrap();
    client.complete_io(&mut near).unwrap();
    let groups = [
        client.negotiated_key_exchange_group(),
        server.join().unwrap().0.negotiated_key_exchange_group(),
    ];
    assert_eq!(groups.map(|it| it.unwrap().name()), [NamedGroup::X25519MLKEM768; 2]);
    assert_eq!(client.alpn_protocol(), Some(&b"own"[..]));
}

#[test]
fn an_end_that_has_closed_its_half_still_gets_its_answer() {
    let lab = Secure::new(ALL);
    let server = r#"
import socket, ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain('root/www.pem', 'root/www.key')
context.options |= ssl.OP_IGNORE_UNEXPECTED_EOF
listener = socket.create_server(('', 8443))
print('listening', flush=True)
stream = context.wrap_socket(listener.accept()[0], server_side=True)
stream.sendall(b''.join(iter(lambda: stream.recv(99), b'')) * 500000)
"#;
    let mut command = lab.network.server.command("/usr/bin/python3");
    command.args(["-c", server]).current_dir(lab.sites.folder.path()).stdout(Stdio::piped());
    let mut server = command.spawn().unwrap();
    BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    lab.run_python(&format!(
        "stream = strict('ca').wrap_socket(tcp(8443), server_hostname='{WWW}')
stream.sendall(b'word')
socket.socket.shutdown(stream, socket.SHUT_WR)
assert rest(stream) == b'word' * 500000"
    ));
    assert!(server.wait().unwrap().success());
}

#[test]
fn rules_drop_what_exists_only_inside() {
    let lab = Secure::new(ALL);
    for version in ["--http1.1", "--http2"] {
        assert_eq!(lab.get("www", version).unwrap(), PAGE.as_bytes());
        // The server would have said 404.
        assert!(!lab.get("www/exploit", version).unwrap_err().contains("404"));
        for coding in ["", "--compressed"] {
            lab.get("www/bad.html", &format!("{version} {coding} -o received")).unwrap_err();
            let received = fs::read(lab.sites.path("received")).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&received).contains("malicious payload"));
        }
    }
    assert!(!fs::read_to_string(lab.sites.path("nginx-443.log")).unwrap().contains("exploit"));
    let said = lab.run_python(
        r#"
stream = tls()
for part in [b'GET /who HTTP/1.0\r\nA: forbid', b'den ', b'words\r\n\r\n']:
    stream.sendall(part)
try: print(rest(stream))
except ConnectionResetError: print('reset')
"#,
    );
    assert!(!said.contains("200"), "{said}");
    lab.get("shady", "").unwrap_err();
    for sid in 1..=4 {
        assert_eq!(lab.event("/alert/signature_id", sid)["alert"]["action"], "blocked");
    }
    let alert = lab.event("/alert/signature_id", 1);
    assert_eq!([&alert["decrypted"], &alert["dest_port"]], [&true.into(), &serde_json::json!(443)]);
    assert_eq!(lab.event("/decryption/action", "cut")["decryption"]["sni"], WWW);
    let why = lab.daemon.ask(&format!("why {CLIENT}")).unwrap();
    assert!(why.contains("inspection, ips_rule") && why.contains("\"Response\""), "{why}");
}

#[test]
fn policy_judges_each_request_and_a_reload_or_a_kill_ends_a_live_connection() {
    let lab = Secure::new(ALL);
    fs::write(lab.sites.path("banned.txt"), format!("{WWW}/large\nfronted.test\n")).unwrap();
    let listing = wire().replace("service = \"tcp/23\"", "url = 'banned'")
        + "[lists.banned]\nsource = 'banned.txt'\n";
    lab.daemon.edit(&(listing + &settings(ALL))).unwrap();
    lab.daemon.ask("reload").unwrap();
    for version in ["--http1.1", "--http2"] {
        assert_eq!(lab.get("www", version).unwrap(), PAGE.as_bytes());
        lab.get("www/large", version).unwrap_err();
        lab.get("www", &format!("{version} -H Host:fronted.test")).unwrap_err();
    }
    let page = lab.get("www/large", "--http1.1 --no-fail").unwrap();
    assert!(String::from_utf8(page).unwrap().contains("<b>no-telnet</b>"));

    let refusing = wire().replace("tcp/23", "tcp/443") + &settings(ALL);
    for order in ["kill --all", "reload"] {
        let script = r#"
stream = tls()
def ask():
    stream.sendall(b'HEAD / HTTP/1.1\r\nHost: a\r\n\r\n')
    print(stream.recv(999)[9:12].decode())
ask()
sys.stdin.readline()
ask()
try: stream.recv(1)
except (ConnectionResetError, ssl.SSLError): pass
print('ended')
"#;
        let mut client =
            lab.python(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(client.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "200");
        // It outlives the rule that had it decrypted.
        lab.daemon.edit(&wire()).unwrap();
        lab.daemon.ask("reload").unwrap();
        drop(client.stdin.take());
        assert_eq!(lines.next().unwrap(), "200");
        assert!(lab.daemon.ask("show flows").unwrap().contains("inspect,decrypted"));
        lab.daemon.edit(&refusing).unwrap();
        lab.daemon.ask(order).unwrap();
        assert_eq!(lines.next().unwrap(), "ended");
        client.wait().unwrap();
        lab.daemon.edit(&(wire() + &settings(ALL))).unwrap();
        lab.daemon.ask("reload").unwrap();
    }
}

#[test]
fn a_bad_server_certificate_never_becomes_a_good_one() {
    let lab = Secure::new(ALL);
    for (site, reason, alert) in [
        ("expired", "certificate_expired", "certificate expired"),
        ("misnamed", "certificate_misnamed", "bad certificate"),
        ("revoked", "certificate_revoked", "certificate revoked"),
        ("untrusted", "certificate_untrusted", "unknown ca"),
        ("selfsigned", "certificate_untrusted", "unknown ca"),
    ] {
        lab.get(site, "--insecure").unwrap_err();
        let complaint = lab.s_client(&format!("-servername {site}.example.test"), "");
        assert!(complaint.contains(&format!("alert {alert}")), "{site}: {complaint}");
        let event = lab.event("/decryption/sni", format!("{site}.example.test"));
        assert_eq!(event["decryption"]["reason"], reason);
    }
    // Without a name, the address must be the certificate's.
    let mut curl = lab.sites.curl(
        &lab.network.client,
        "ca",
        &SERVER6.to_string(),
        &format!("https://[{SERVER6}]"),
    );
    outcome(curl.arg("--insecure")).unwrap_err();
    assert_eq!(lab.status()["certificates_signed"], 0);
    assert!(lab.daemon.ask(&format!("why {CLIENT}")).unwrap().contains("certificate_revoked"));
}

#[test]
fn an_own_server_is_protected_under_its_own_certificate() {
    let rule = "[[tls.decrypt]]\nserver_certificate = ['root/www.pem', 'root/old.pem']\n\
                server_key = ['root/www.key', 'root/old.key']";
    let lab = Secure::new(rule);
    for site in ["www", "old"] {
        assert!(lab.get_trusting("root", &format!("{site}/large"), "").unwrap() == download(LARGE));
        assert!(
            !lab.get_trusting("root", &format!("{site}/exploit"), "").unwrap_err().contains("404")
        );
    }
    assert!(lab.s_client(&format!("-servername {WWW}"), "").contains(ROOT));
    lab.get_trusting("root", "bank", "").unwrap_err();
    assert_eq!(lab.event("/alert/signature_id", 1)["decrypted"], true);
}

#[test]
fn a_slow_reader_gets_200_megabytes_whole_and_costs_no_memory() {
    let (lab, whole) = (Secure::new(ALL), download(200_000_000));
    fs::write(lab.sites.path("pages/huge"), &whole).unwrap();
    let url = format!("https://{WWW}/huge");
    let mut curl = lab.sites.curl(&lab.network.client, "ca", &SERVER.to_string(), &url);
    let mut curl = curl.args(["--max-time", "600"]).stdout(Stdio::piped()).spawn().unwrap();
    let (mut pipe, mut part, mut sizes) =
        (curl.stdout.take().unwrap(), vec![0; 10_000_000], Vec::new());
    for expected in whole.chunks(part.len()) {
        pipe.read_exact(&mut part).unwrap();
        assert!(part == expected);
        thread::sleep(Duration::from_millis(300));
        assert!(lab.status()["buffer_bytes"].as_u64().unwrap() < 12 << 20);
        sizes.push(resident_kib(&lab) >> 10);
    }
    assert!(curl.wait().unwrap().success());
    assert!(sizes[sizes.len() - 1] < sizes[1] + 16, "in MiB: {sizes:?}");
}

#[test]
fn an_idle_connection_takes_less_than_32_kib() {
    const BATCH: u64 = 400;
    let lab = Secure::new(ALL);
    let script = format!(
        r"context, held = strict('ca'), []
for _ in range({BATCH}):
    held.append(context.wrap_socket(tcp(), server_hostname='{WWW}'))
    held[-1].sendall(b'GET / HTTP/1.1\r\nHost: a\r\n\r\n')
    assert b'200' in held[-1].recv(999)
print('holding')
sys.stdin.read()"
    );
    // The first batch pays for what a worker needs once.
    let batches = [(); 3].map(|()| {
        let mut client =
            lab.python(&script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(client.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        (resident_kib(&lab), client)
    });
    assert_eq!(lab.status()["connections"], 3 * BATCH);
    let each = (batches[2].0 - batches[0].0) as f64 / (2 * BATCH) as f64;
    println!("{each:.1} KiB for each idle connection");
    assert!(each < 32.0);
    batches.into_iter().for_each(|(_, mut client)| assert!(client.wait().unwrap().success()));
}

fn resident_kib(lab: &Secure) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", lab.daemon.id())).unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    size.trim_end_matches("kB").trim().parse().unwrap()
}
