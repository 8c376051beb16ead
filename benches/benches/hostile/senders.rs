//! Connections of about a given size, each made to be expensive in its own way.

use fastrand::Rng;
use ngfwd_benches::traffic::{self, Conversation, MSS, Packets};
use ngfwd_inspect::Field;
use ngfwd_inspect::measuring::Bait;
use ngfwd_wire::Direction;
use ngfwd_wire::tcp::ACK;

pub(crate) const GZIP: &str = "Content-Encoding: gzip\r\n";

fn random() -> Rng {
    Rng::with_seed(7)
}

fn connection() -> Conversation {
    Conversation::to_port(80, &mut random())
}

pub(crate) fn text(size: usize) -> Vec<u8> {
    traffic::text(&mut random(), size)
}

pub(crate) fn repeat(unit: &[u8], size: usize) -> Vec<u8> {
    unit.iter().copied().cycle().take(size).collect()
}

pub(crate) fn download(headers: &str, body: &[u8], segment: usize) -> Packets {
    connection().exchange([&traffic::get(b"page"), &traffic::response(headers, body)], segment)
}

pub(crate) fn request(bytes: &[u8], segment: usize) -> Packets {
    connection().exchange([bytes, b""], segment)
}

/// One request after another, each answered with `response`.
pub(crate) fn downloads(response: &[u8], size: usize) -> Packets {
    requests(&traffic::get(b"page"), response, size, connection())
}

fn requests(request: &[u8], response: &[u8], size: usize, mut tcp: Conversation) -> Packets {
    let mut packets = Vec::from(tcp.open());
    for _ in 0..size.div_ceil(request.len() + response.len()) {
        packets.extend(tcp.say(0, request, MSS));
        packets.extend(tcp.say(1, response, MSS));
    }
    packets
}

/// A download whose segments `disorder` rearranges, a receiver's window at a time.
pub(crate) fn reordered(size: usize, segment: usize, disorder: fn(&mut Packets)) -> Packets {
    const WINDOW: usize = 60_000;
    let mut tcp = connection();
    let mut packets = tcp.exchange([&traffic::get(b"page"), b""], MSS);
    for window in traffic::response("", &text(size)).chunks(WINDOW) {
        let mut flight = window.chunks(segment).map(|data| (1, tcp.send(1, ACK, data))).collect();
        disorder(&mut flight);
        packets.extend(flight);
        packets.push((0, tcp.send(0, ACK, b"")));
    }
    packets
}

pub(crate) fn shuffle(flight: &mut Packets) {
    random().shuffle(flight);
}

/// Every second segment, and then the others from last to first.
pub(crate) fn comb(flight: &mut Packets) {
    let (odd, even): (Vec<_>, Vec<_>) = flight.drain(..).enumerate().partition(|it| it.0 % 2 == 1);
    flight.extend(odd.into_iter().chain(even.into_iter().rev()).map(|(_, packet)| packet));
}

/// A buffer that the sender fills.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Raw(Direction),
    ResponseBody,
    RequestBody,
    Uri,
}

impl Place {
    pub(crate) const ALL: [(&str, Self); 5] = [
        ("raw to server", Self::Raw(Direction::ToServer)),
        ("raw to client", Self::Raw(Direction::ToClient)),
        ("response body", Self::ResponseBody),
        ("request body", Self::RequestBody),
        ("URIs", Self::Uri),
    ];

    pub(crate) fn suits(self, bait: &Bait<'_>) -> bool {
        let (field, direction) = match self {
            Self::Raw(direction) => (None, direction),
            Self::ResponseBody => (Some(Field::FileData), Direction::ToClient),
            Self::RequestBody => (Some(Field::HttpRequestBody), Direction::ToServer),
            Self::Uri => (Some(Field::HttpUri), Direction::ToServer),
        };
        bait.field == field && bait.directions[direction.index()]
    }

    /// Fills it with `unit`, over and over. An `inbound` client is outside the home network.
    pub(crate) fn fill(self, unit: &[u8], size: usize, inbound: bool) -> Packets {
        const URI: usize = 2000;
        let (mut tcp, bytes) = (connection(), repeat(unit, size));
        tcp.tuple.addresses.rotate_left(inbound.into());
        match self {
            Self::Raw(Direction::ToServer) => tcp.exchange([&bytes, b""], MSS),
            Self::Raw(Direction::ToClient) => tcp.exchange([b"", &bytes], MSS),
            Self::ResponseBody => {
                tcp.exchange([&traffic::get(b"page"), &traffic::response("", &bytes)], MSS)
            }
            Self::RequestBody => tcp.exchange([&traffic::post(&bytes), b""], MSS),
            Self::Uri => {
                let escape = |&byte: &u8| match byte {
                    b'!'..=b'~' => vec![byte],
                    _ => format!("%{byte:02x}").into_bytes(),
                };
                let path = Vec::from_iter(bytes.iter().flat_map(escape).take(URI));
                requests(&traffic::get(&path), &traffic::response("", b""), size, tcp)
            }
        }
    }
}
