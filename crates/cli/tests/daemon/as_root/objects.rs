//! Policy by application, domain, list and user.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use md5::{Digest, Md5};
use ngfwd_lab::{CLIENT, Daemon, SERVER, download, highest_byte_model, wait_until};
use serde_json::Value;

use crate::support::events;
use crate::{Lab, look_up, wait_for_log, with_two_workers};

/// The lab's configuration, with its first rule replaced.
fn with(rule: &str, tables: &str) -> String {
    let usual = ngfwd_lab::config(&crate::support::configs().join("rules"));
    with_two_workers(usual.replace("service = \"tcp/23\"", rule)) + tables
}

fn show(daemon: &Daemon, what: &str) -> Value {
    serde_json::from_str(&daemon.ask(&format!("show {what} --json")).unwrap()).unwrap()
}

struct Call([TcpStream; 2]);

impl Call {
    /// Whether the server gets what the client says.
    fn carries(&mut self, bytes: &[u8]) -> bool {
        let [near, far] = &mut self.0;
        near.write_all(bytes).is_ok() && far.read_exact(&mut vec![0; bytes.len()]).is_ok()
    }
}

impl Lab {
    fn call(&self, address: Ipv4Addr, port: u16) -> Option<Call> {
        let listener = self.network.server.enter(|| TcpListener::bind((address, port))).unwrap();
        let near = self.network.client.enter(|| TcpStream::connect((address, port))).ok()?;
        let far = listener.accept().unwrap().0;
        far.set_read_timeout(Some(Duration::from_secs(3))).unwrap();
        Some(Call([near, far]))
    }
}

#[test]
fn ssh_on_port_443_is_blocked_as_ssh_before_and_after_a_reload() {
    let (lab, config) = (Lab::new(), with("app = \"ssh\"", ""));
    let daemon = lab.start_with(|_| config.clone());
    for port in [443, 8443] {
        assert!(!lab.call(SERVER, port).unwrap().carries(b"SSH-2.0-OpenSSH_9.2\r\n"));
        assert!(lab.call(SERVER, port + 1).unwrap().carries(b"GET / HTTP/1.0\r\n\r\n"));
        // Another application's number must not shift the rule's.
        daemon.edit(&format!("{config}[apps.aaa{port}]\ndomains = [\"a.example\"]\n")).unwrap();
        daemon.ask("reload").unwrap();
    }
    daemon.stop().unwrap();
    let drops = events(lab.folder.path(), "drop");
    for port in [443, 8443] {
        let drop = drops.iter().find(|it| it["dest_port"] == port).unwrap();
        assert_eq!(drop["app"], "ssh", "{drop}");
    }
}

#[test]
fn a_wildcard_domain_follows_a_changed_answer() {
    let (lab, hosts) = (Lab::new(), [81, 82].map(|last| Ipv4Addr::new(192, 0, 2, last)));
    for host in hosts {
        lab.network.server.run(&format!("ip address add {host}/24 dev eth0")).unwrap();
    }
    let resolvers = format!("[identify]\nresolvers = \"{SERVER}\"\n");
    let daemon = lab.start_with(|_| with("destination = \"*.games.example\"", &resolvers));
    let reached = |port| hosts.map(|host| lab.call(host, port).is_some());
    look_up(&lab.network, "games.example.org", hosts[0]);
    assert_eq!(reached(1000), [true, true]);
    look_up(&lab.network, "eu.games.example", hosts[0]);
    assert_eq!(reached(1001), [false, true]);
    look_up(&lab.network, "eu.games.example", hosts[1]);
    daemon.ask("reload").unwrap();
    // Clients may have kept the earlier answer.
    assert_eq!(reached(1002), [false, false]);
    assert_eq!(show(&daemon, "lists")["domains"][0]["addresses"], 2);
}

#[test]
fn a_feed_cuts_a_live_flow_and_outlasts_a_bad_update() {
    let lab = Lab::new();
    let feed = lab.folder.path().join("feed.txt");
    fs::write(&feed, "198.51.100.0/24\n").unwrap();
    let list = "[lists.threats]\nsource = \"feed.txt\"\nrefresh = \"1s\"\n";
    let daemon = lab.start_with(|_| with("destination = \"threats\"", list));
    let mut call = lab.call(SERVER, 7).unwrap();
    assert!(call.carries(b"before"));
    fs::write(&feed, format!("# Today's\r\n198.51.100.0/24\r\n{SERVER} ; new\r\n")).unwrap();
    wait_for_log(&daemon, "2 ranges", 1);
    assert!(!call.carries(b"after"));

    for (text, why) in [
        ("", "is empty"),
        ("error.html", "any address"),
        ("<html>\n<p>Try later\n", "is not a list"),
    ] {
        fs::write(&feed, text).unwrap();
        wait_until(why, || show(&daemon, "lists")["lists"][0]["failure"].to_string().contains(why))
            .unwrap();
        assert!(lab.call(SERVER, 8).is_none());
    }
}

#[test]
fn a_feed_of_digests_stops_a_download() {
    let lab = Lab::new();
    let [feed, rules] = ["feed.txt", "own.rules"].map(|name| lab.folder.path().join(name));
    let rule =
        |sid, list| format!("drop tcp any any -> any any (filemd5:list:{list}; sid:{sid};)\n");
    fs::write(&rules, rule(1, "malware") + &rule(2, "malwear")).unwrap();
    fs::write(&feed, "0".repeat(64)).unwrap();
    let list = "[lists.malware]\nsource = \"feed.txt\"\nrefresh = \"1s\"\n";
    let daemon = lab.start_with(|_| with_two_workers(ngfwd_lab::config(&rules)) + list);
    assert!(daemon.log().contains("no list `malwear`"), "{}", daemon.log());
    lab.assert_downloads(&SERVER.to_string(), 9000);

    fs::write(&feed, format!("{:X}  sample.exe\n", Md5::digest(download(9000)))).unwrap();
    wait_for_log(&daemon, "1 names", 1);
    let fetch = lab.network.client.curl(3, &format!("http://{SERVER}/9000")).output().unwrap();
    assert!(!fetch.status.success() && fetch.stdout.len() < 9000);
    lab.wait_for_event(r#""signature_id":1"#);
    lab.assert_downloads(&SERVER.to_string(), 9001);
}

#[test]
fn a_browser_is_shown_why_a_url_is_blocked() {
    let lab = Lab::new();
    fs::write(lab.folder.path().join("urls"), format!("{SERVER}/77\n")).unwrap();
    let _daemon = lab.start_with(|_| with("url = \"bad\"", "[lists.bad]\nsource = \"urls\"\n"));
    let output = lab.network.client.curl(30, &format!("http://{SERVER}/77")).arg("-i").output();
    let output = output.unwrap();
    let page = String::from_utf8_lossy(&output.stdout);
    assert!(page.starts_with("HTTP/1.1 403") && page.contains("no-telnet"), "{output:?}");
    assert_eq!(lab.server.received(), "");
    lab.assert_downloads(&SERVER.to_string(), 778);
}

#[test]
fn a_reload_brings_in_a_model_that_scores_urls() {
    let lab = Lab::new();
    let daemon = lab.start_with(with_two_workers);
    fs::write(lab.folder.path().join("odd.onnx"), highest_byte_model(200.0)).unwrap();
    let score = "[scores.odd]\nmodel = \"odd.onnx\"\nof = \"url\"\ndeadline = \"10s\"\n";
    daemon.edit(&with("score = \"odd >= 61%\"", score)).unwrap();
    daemon.ask("reload").unwrap();
    lab.assert_downloads(&SERVER.to_string(), 100_000);
    let output = lab.network.client.curl(5, &format!("http://{SERVER}/z")).arg("-i").output();
    assert!(output.unwrap().stdout.starts_with(b"HTTP/1.1 403"));
    assert!(!lab.server.received().contains("/z"));
}

/// Whether the daemon acknowledges that Ann, of the group `guests`, has come (1) or gone (2).
fn account(lab: &Lab, status: u8, secret: &str) -> bool {
    let attributes =
        [b"\x01\x05Ann\x0b\x08guests\x08\x06", &CLIENT.octets()[..], &[40, 6, 0, 0, 0, status]];
    let mut message = [&[4, 1, 0, 45][..], &[0; 16], &attributes.concat()].concat();
    let proof = Md5::digest([&message, secret.as_bytes()].concat());
    message[4..20].copy_from_slice(&proof);
    let socket = lab.network.firewall.enter(|| UdpSocket::bind("127.0.0.1:0")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(3))).unwrap();
    socket.send_to(&message, "127.0.0.1:1813").unwrap();
    let mut response = [0; 20];
    let expected = Md5::digest([&[5, 1, 0, 20][..], &proof, secret.as_bytes()].concat());
    socket.recv(&mut response).is_ok_and(|_| response[4..] == expected[..])
}

#[test]
fn policy_follows_whoever_is_at_an_address() {
    let lab = Lab::new();
    let secret = lab.folder.path().join("secret");
    fs::write(&secret, "known to the access point\n").unwrap();
    fs::set_permissions(&secret, fs::Permissions::from_mode(0o600)).unwrap();
    lab.network.firewall.run("ip link set lo up").unwrap();
    let radius = "[radius]\nlisten = \"127.0.0.1:1813\"\nsecret_file = \"secret\"\n";
    let rules = "posture = \"infected\"\naction = \"reject\"\n[[policy]]\ngroup = \"Guests\"";
    let daemon = lab.start_with(|_| with(rules, radius));
    let mut port = 1000..;
    let mut wait_for_access = |is_allowed: bool| {
        wait_until("policy follows", || {
            lab.call(SERVER, port.next().unwrap()).is_some() == is_allowed
        })
        .unwrap()
    };

    assert!(!account(&lab, 1, "a guess"));
    assert_eq!(show(&daemon, "users")["matched"], 0);
    assert!(account(&lab, 1, "known to the access point"));
    wait_for_access(false);
    lab.wait_for_event(r#""user":"ann""#);
    assert!(account(&lab, 2, "known to the access point"));
    wait_for_access(true);

    let mut call = lab.call(SERVER, 7).unwrap();
    assert!(call.carries(b"before"));
    daemon.ask(&format!("bind {CLIENT} --posture infected --for 2s")).unwrap();
    assert!(!call.carries(b"after"));
    wait_for_access(true);
}
