//! Flows of every kind that balancing treats differently.

use std::io::Write;

use fastrand::Rng;
use flate2::Compression;
use flate2::write::GzEncoder;
use ngfwd_wire::Tuple;
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::ACK;

use crate::frames::*;
use crate::tunnels::in_ip;

pub(super) const RULES: &str = r#"alert http any any -> any any (file.data; content:"curious"; sid:1;)
drop http any any -> any any (file.data; content:"evil thing"; sid:2;)
pass http any any -> any any (file.data; content:"harmless"; sid:3;)
drop tcp-pkt any any -> any any (dsize:333; sid:4;)
alert udp any any -> any any (content:"curious"; sid:5;)"#;

pub(super) fn text(random: &mut Rng, words: usize) -> String {
    (0..words).map(|_| format!("<b>{}</b> ", random.u16(..3000))).collect()
}

/// A connection that fetches each page gzipped, in segments of what `size` gives.
pub(super) fn download(
    tuple: Tuple,
    pages: &[String],
    mut size: impl FnMut() -> usize,
) -> Vec<Vec<u8>> {
    let mut tcp = Connection::new(tuple);
    let mut frames = Vec::from_iter(tcp.script(HANDSHAKE).into_iter().map(|it| it.1));
    for page in pages {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        let body = gzip.write_all(page.as_bytes()).and_then(|()| gzip.finish()).unwrap();
        let head = format!(
            "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        frames.push(tcp.send(CLIENT, ACK, b"GET / HTTP/1.1\r\nHost: example.com\r\n\r\n"));
        let mut rest = &[head.as_bytes(), &body].concat()[..];
        while !rest.is_empty() {
            let segment = rest.split_off(..size().min(rest.len())).unwrap();
            frames.push(tcp.send(SERVER, ACK, segment));
            if frames.len() % 3 == 0 {
                frames.push(tcp.send(CLIENT, ACK, b""));
            }
        }
    }
    frames
}

pub(super) fn datagrams(tuple: Tuple, count: usize) -> Vec<Vec<u8>> {
    let payload = |number| format!("{number} {}", if number % 7 == 0 { "curious" } else { "dull" });
    let way = |number| if number % 3 == 1 { tuple.reverse() } else { tuple };
    (0..count).map(|number| udp(way(number), payload(number).as_bytes())).collect()
}

fn flow(random: &mut Rng, number: u16) -> Vec<Vec<u8>> {
    let tuple = outbound(TCP, 2000 + number)[usize::from(number.is_multiple_of(5))];
    let mut frames =
        match number % 4 {
            0 => datagrams(Tuple { protocol: UDP, ports: [tuple.ports[0], 9], ..tuple }, 150),
            1 => datagrams(tuple, 100),
            _ => {
                let page = |random: &mut Rng| {
                    let word = ["evil thing", "harmless", "curious"][random.usize(..8).min(2)];
                    [text(random, 1500), word.into(), text(random, 1500)].concat()
                };
                let pages = [(); 3].map(|()| page(random));
                download(tuple, &pages, || {
                    if random.u8(..60) == 0 { 333 } else { random.usize(100..300) }
                })
            }
        };
    // Now and then a packet is repeated, or comes late.
    for _ in 0..2 {
        let at = random.usize(5..frames.len());
        frames.insert(at, frames[at - random.usize(..2)].clone());
        frames.swap(at, at - 1);
    }
    if number.is_multiple_of(3) {
        let outer = Tuple {
            addresses: [0x0a09_0000 + u128::from(number), 0xc633_6401],
            ..Tuple::default()
        };
        let kind = if tuple.ipv6 { 41 } else { 4 };
        let is_clients = |frame: &[u8]| layout(frame).tuple.ports[0] == tuple.ports[0];
        let wrap = |it: &Vec<u8>| {
            in_ip(if is_clients(it) { outer } else { outer.reverse() }, kind, &[&it[14..]])
        };
        frames = frames.iter().map(wrap).collect();
    }
    frames
}

/// A few flows at a time, in flights.
pub(super) fn mixed(seed: u64, flows: u16) -> Vec<Vec<u8>> {
    let (random, mut frames) = (&mut Rng::with_seed(seed), Vec::new());
    let mut open = Vec::from_iter((0..flows).map(|number| flow(random, number).into_iter()));
    while !open.is_empty() {
        let chosen = random.usize(..open.len().min(6));
        frames.extend(open[chosen].by_ref().take(random.usize(1..60)));
        open.retain(|flow| flow.len() > 0);
    }
    frames
}
