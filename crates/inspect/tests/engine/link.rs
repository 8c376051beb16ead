//! A client and a server with the engine between them.

use std::net::Ipv4Addr;
use std::sync::Arc;

use ngfwd_inspect::*;
use ngfwd_wire::{Direction, Time};

pub(crate) const SYN: u8 = 0x02;
pub(crate) const ACK: u8 = 0x10;
pub(crate) const FIN: u8 = 0x01;

const CLIENT: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 2);
const START: u64 = 1000;

pub(crate) fn load_files(files: &[(&str, &[u8])]) -> RuleSet {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    RuleSet::load(&RuleOptions { paths: vec![folder.path().into()], ..RuleOptions::default() })
        .unwrap()
}

pub(crate) fn load(rules: &str) -> RuleSet {
    load_files(&[("test.rules", rules.as_bytes())])
}

pub(crate) fn compile(rules: RuleSet, settings: Settings) -> Arc<Engine> {
    assert!(rules.rejected().is_empty(), "{:?}", rules.rejected());
    Engine::compile(rules, settings).unwrap()
}

pub(crate) fn engine(rules: &str) -> Arc<Engine> {
    compile(load(rules), Settings::default())
}

#[derive(Default)]
pub(crate) struct Sids(pub(crate) Vec<u32>);

impl Report for Sids {
    fn alert(&mut self, alert: Alert<'_>) {
        self.0.push(alert.signature.sid);
    }
}

#[derive(Clone)]
pub(crate) struct Packet {
    now: Time,
    client: Ipv4Addr,
    port: u16,
    is_tcp: bool,
    pub(crate) direction: Direction,
    /// Its own, and the one that it acknowledges. Sequence numbers wrap soon after the start.
    pub(crate) offsets: [u32; 2],
    pub(crate) flags: u8,
    pub(crate) payload: Vec<u8>,
}

impl Packet {
    pub(crate) fn new(direction: Direction, offsets: [u32; 2], flags: u8, payload: &[u8]) -> Self {
        let (now, payload) = (Time::from_secs(START), payload.to_vec());
        Self { now, client: CLIENT, port: 80, is_tcp: true, direction, offsets, flags, payload }
    }

    pub(crate) fn with<R>(&self, take: impl FnOnce(&Input<'_>) -> R) -> R {
        let &Self { now, direction, flags, .. } = self;
        let mut ends = [(self.client, 40000), (Ipv4Addr::new(198, 51, 100, 7), self.port)];
        ends.rotate_left(direction.index());
        let protocol = if self.is_tcp { 6 } else { 17 };
        let network = [
            &[0x45, 0, 0, 0, 0x12, 0x34, 0x40, 0, 64, protocol, 0, 0][..],
            &ends[0].0.octets(),
            &ends[1].0.octets(),
        ];
        let [seq, ack] = self.offsets.map(|n| n.wrapping_sub(9).to_be_bytes());
        let ports = ends.map(|end| end.1.to_be_bytes()).concat();
        let transport = [&ports[..], &seq, &ack, &[0x50, flags, 0xff, 0xff, 0, 0, 0, 0]].concat();
        take(&Input {
            now,
            direction,
            established: flags & SYN == 0,
            reassembled: false,
            source: ends[0].0.into(),
            destination: ends[1].0.into(),
            ports: ends.map(|end| end.1),
            protocol,
            network: &network.concat(),
            transport: &transport[..if self.is_tcp { 20 } else { 8 }],
            payload: &self.payload,
        })
    }
}

pub(crate) struct Link {
    pub(crate) inspector: Inspector,
    pub(crate) flow: FlowState,
    pub(crate) alerts: Sids,
    pub(crate) client: Ipv4Addr,
    pub(crate) port: u16,
    pub(crate) now: Time,
    is_tcp: bool,
    sent: [u32; 2],
}

impl Link {
    pub(crate) fn udp(engine: &Arc<Engine>) -> Self {
        Self {
            inspector: Inspector::new(engine.clone()).unwrap(),
            flow: FlowState::default(),
            alerts: Sids::default(),
            client: CLIENT,
            port: 53,
            now: Time::from_secs(START),
            is_tcp: false,
            sent: [0; 2],
        }
    }

    pub(crate) fn tcp(engine: &Arc<Engine>) -> Self {
        Self::tcp_to(engine, 80)
    }

    pub(crate) fn tcp_to(engine: &Arc<Engine>, port: u16) -> Self {
        let mut link = Self { is_tcp: true, port, ..Self::udp(engine) };
        link.reconnect();
        link
    }

    /// Ends the flow and, for TCP, shakes hands on a new one.
    pub(crate) fn reconnect(&mut self) {
        self.inspector.end(&mut self.flow, self.now, &mut self.alerts);
        (self.flow, self.sent) = (FlowState::default(), [0; 2]);
        if self.is_tcp {
            self.packet(Direction::ToServer, u32::MAX, SYN, b"");
            self.packet(Direction::ToClient, u32::MAX, SYN | ACK, b"");
            self.packet(Direction::ToServer, 0, ACK, b"");
        }
    }

    pub(crate) fn ask(&mut self, bytes: impl AsRef<[u8]>) -> Verdict {
        self.send(Direction::ToServer, bytes.as_ref())
    }

    pub(crate) fn answer(&mut self, bytes: impl AsRef<[u8]>) -> Verdict {
        self.send(Direction::ToClient, bytes.as_ref())
    }

    pub(crate) fn send(&mut self, direction: Direction, bytes: &[u8]) -> Verdict {
        let verdict = self.packet(direction, self.sent[direction.index()], ACK, bytes);
        self.sent[direction.index()] += bytes.len() as u32;
        verdict
    }

    pub(crate) fn count_fin(&mut self, direction: Direction) {
        self.sent[direction.index()] += 1;
    }

    /// One packet at `offset` of its stream.
    pub(crate) fn packet(
        &mut self,
        direction: Direction,
        offset: u32,
        flags: u8,
        payload: &[u8],
    ) -> Verdict {
        let acknowledged = self.sent[direction.reverse().index()];
        let packet = Packet {
            now: self.now,
            client: self.client,
            port: self.port,
            is_tcp: self.is_tcp,
            ..Packet::new(direction, [offset, acknowledged], flags, payload)
        };
        packet.with(|input| self.inspector.inspect(&mut self.flow, input, &mut self.alerts))
    }

    pub(crate) fn take_alerts(&mut self) -> Vec<u32> {
        self.alerts.0.sort_unstable();
        std::mem::take(&mut self.alerts.0)
    }

    pub(crate) fn counter(&self, name: &str) -> u64 {
        self.inspector.counters().find(|(known, _)| *known == name).unwrap().1
    }
}

pub(crate) fn dns_query(name: &str) -> Vec<u8> {
    let labels =
        name.split('.').flat_map(|label| [label.len() as u8].into_iter().chain(label.bytes()));
    [0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0].into_iter().chain(labels).chain([0, 0, 1, 0, 1]).collect()
}

pub(crate) fn client_hello(name: &str) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let server_name =
        [&[0, 0][..], &sized(&sized(&[&[0][..], &sized(name.as_bytes())].concat()))].concat();
    let hello = [&[3, 3][..], &[7; 32], &[0, 0, 2, 0x13, 1, 1, 0], &sized(&server_name)].concat();
    [&[22, 3, 1][..], &sized(&[&[1, 0][..], &sized(&hello)].concat())].concat()
}

pub(crate) fn response(headers: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 200 OK\r\n{headers}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body]
        .concat()
}
