//! Decrypted connections over routes, translations and bad links, against Linux's TCP.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use ngfwd_lab::{Impairment, Network, Office, download};

use crate::gateway::{PUBLIC, REMOTE};
use crate::secure::{LARGE, Secure, Sites, WWW, outcome, wire};
use crate::with_balance;

const RULE: &str = "[[tls.decrypt]]\nexcept_domains = 'bank.example.test'";

/// Has the server send back what it is sent, both at once.
const ECHO: &str = r#"
import os, select
stream = tls()
stream.sendall(b'GET /echo HTTP/1.1\r\nHost: a\r\nUpgrade: bytes\r\nConnection: upgrade\r\n\r\n')
assert b' 101 ' in stream.recv(999)
stream.setblocking(False)
data, sent, received = os.urandom(1500000), 0, b''
while len(received) < len(data):
    assert any(select.select([stream], [stream] * (sent < len(data)), [], 60))
    try: sent += stream.send(data[sent:sent + 16384]) if sent < len(data) else 0
    except ssl.SSLWantWriteError: pass
    try: received += stream.recv(65536) or sys.exit('closed')
    except ssl.SSLWantReadError: pass
assert received == data
"#;

#[test]
fn bytes_arrive_whole_through_loss_and_reordering_whatever_the_ends_support() {
    let link = Impairment { delay: Duration::from_millis(3), loss: 0.02, reordering: 0.02 };
    let lab = Secure::on(Network::impaired([Some(link); 2]).unwrap(), &wire(), RULE);
    for lacking in ["", "tcp_timestamps", "tcp_window_scaling", "tcp_sack"] {
        if !lacking.is_empty() {
            lab.network.client.tune(&format!("ipv4/{lacking}"), "0").unwrap();
        }
        lab.run_python(ECHO);
        lab.get_trusting("root", "bank", "").unwrap();
    }
    assert_eq!(lab.status()["failures"], serde_json::json!([]));
}

#[test]
fn it_works_through_nat_in_both_families_and_down_a_narrow_path() {
    let office = Office::new().unwrap();
    let sites = Sites::on(&office.remote);
    let config = include_str!("../office.toml").replace("tcp/5201-5209", "tcp/443");
    let daemon = sites.start(&office.firewall, &config, RULE);
    // The narrow path is the way to the server, so the client has much to say.
    fs::write(sites.path("headers"), format!("A: {}\n", "a".repeat(6000))).unwrap();
    for (client, address, seen) in [
        (&office.client, REMOTE, PUBLIC),
        (&office.client, "192.0.2.81", PUBLIC),
        (&office.client, "2001:db8:f::80", "2001:db8:1::20"),
        (&office.private, "2001:db8:f::81", "2001:db8:2:"),
    ] {
        for (ca, name) in [("ca", WWW), ("root", "bank.example.test")] {
            let get = |path: &str| {
                let mut curl = sites.curl(client, ca, address, &format!("https://{name}/{path}"));
                curl.args(["--http1.1", "-H", "@headers"]).current_dir(sites.folder.path());
                outcome(&mut curl).unwrap_or_else(|why| panic!("{name} at {address}: {why}"))
            };
            assert!(String::from_utf8(get("who")).unwrap().starts_with(seen));
            assert!(get("large") == download(LARGE));
        }
    }
    daemon.stop().unwrap();
}

#[test]
fn it_works_after_a_syn_cookie_and_under_each_way_of_balancing() {
    for balance in ["steal", "eventdev"] {
        let config = with_balance(balance)(wire()) + "[floods]\nsyn_cookie_threshold = 0\n";
        let lab = Secure::on(Network::new().unwrap(), &config, RULE);
        lab.run_python(ECHO);
        assert!(lab.get("www/large", "").unwrap() == download(LARGE));
        assert!(lab.get_trusting("root", "bank/large", "").unwrap() == download(LARGE));
        assert!(lab.daemon.ask("show drops").unwrap().contains("syn_cookie"));
        lab.daemon.stop().unwrap();
    }
}

#[test]
fn keep_alives_are_answered_only_while_the_far_end_answers() {
    let lab = Secure::new(RULE);
    let script = "stream = tls()
stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
for option, value in [(socket.TCP_KEEPIDLE, 1), (socket.TCP_KEEPINTVL, 1), (socket.TCP_KEEPCNT, 2)]:
    stream.setsockopt(socket.IPPROTO_TCP, option, value)
def fault(): return stream.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
time.sleep(5)
print(fault())
assert any(time.sleep(1) or fault() for _ in range(20))";
    let mut client = lab.python(script).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(client.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "0");
    lab.network.server.run("ip address flush dev eth0").unwrap();
    assert!(client.wait().unwrap().success());
}
