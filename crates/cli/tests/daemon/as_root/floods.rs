//! Real connections through SYN cookies.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use ngfwd_lab::{Tap, conversation, download};

use crate::assert_downloads;
use crate::gateway::{self, PUBLIC, REMOTE, Workers, connect, ip, with_one_and_two_workers};
use crate::support::count;

const COOKIES_SENT: &str = "syn_cookie";
const COOKIES_ACCEPTED: &str = "cookies.redeemed";

with_one_and_two_workers!(downloads_cross_through_cookies);
with_one_and_two_workers!(connections_survive_a_spoofed_flood);

fn downloads_cross_through_cookies(workers: Workers) {
    let (office, daemon, _folder) =
        gateway::office(|config| workers(config + "[floods]\nsyn_cookie_threshold = 0\n"));
    let downloads = [
        (&office.remote, "203.0.113.2:8080"),
        (&office.client, "203.0.113.2:8080"),
        (&office.client, REMOTE),
        (&office.remote, "[2001:db8:1::10]"),
        (&office.private, "[2001:db8:f::80]"),
    ];
    downloads.iter().for_each(|(client, server)| assert_downloads(client, server, 1_000_000));
    let summary = daemon.stop().unwrap();
    assert!(count(&summary, COOKIES_ACCEPTED) >= downloads.len() as u64, "{summary}");
}

fn assert_serves(mut stream: TcpStream, length: usize) {
    stream.write_all(format!("GET /{length} HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    assert!(response.ends_with(&download(length)), "the download differs");
}

fn connections_survive_a_spoofed_flood(workers: Workers) {
    const TABLE: u32 = 1024;
    const WAVE: u32 = 128;
    let (office, daemon, _folder) =
        gateway::office(|config| workers(format!("{config}[flows]\nmax = {TABLE}\n")));
    let established = [connect(&office.client, REMOTE, 80), connect(&office.remote, PUBLIC, 8080)];

    let mut tap = Tap::open(&office.provider, c"main").unwrap();
    for number in 1..=10 * TABLE {
        let forged = Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + number);
        let mut syn =
            conversation((forged, 4000).into(), (ip(PUBLIC), 8080).into(), b"", b"").remove(0);
        syn[..6].copy_from_slice(&[2, 0, 0, 0, 0xa, 2]);
        tap.send(&syn).unwrap();
        // Waiting for a real connection also keeps the flood from being lost before the firewall.
        if number % WAVE == 0 {
            assert_serves(connect(&office.remote, PUBLIC, 8080), 10_000);
        }
    }
    established.into_iter().for_each(|stream| assert_serves(stream, 1_000_000));
    let summary = daemon.stop().unwrap();
    assert!(count(&summary, COOKIES_SENT) > u64::from(8 * TABLE), "{summary}");
    assert!(count(&summary, COOKIES_ACCEPTED) > 0, "{summary}");
}
