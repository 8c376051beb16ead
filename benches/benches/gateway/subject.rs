//! One worker that routes, filters and masquerades, and the flows that cross it.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use ngfwd_benches::{cycles, rules};
use ngfwd_config::Config;
use ngfwd_dataplane::{Counter, Counters, Snapshot, Team, Worker};
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::tcp::{ACK, SYN};
use ngfwd_wire::{Packet, Plain, Quad, Time, Tuple};

use crate::port::{Buffer, Stacks};

/// Packets between two readings of the counter.
const BATCH: usize = 256;
/// In the steady state, a flow lasts ten ticks of the clock, and this many batches open in each.
const BATCHES_A_TICK: usize = 40;
pub(crate) const STEADY_FLOWS: usize = 10 * BATCHES_A_TICK * BATCH;
/// The MAC address of both ports is the one that made-up frames are sent to.
const CONFIG: &str = r#"
routes = [{ to = "0.0.0.0/0", via = "203.0.113.1" }, { to = "10.0.0.0/8", via = "192.168.0.2" }]
nat = [{ to = "outside", masquerade = true }]
policy = [
    { service = ["tcp/23", "udp/69"], action = "drop" },
    { from = "inside", to = "outside", action = "allow", inspect = false },
]
flows.timeouts = { tcp_established = "9s", udp_established = "9s" }
[neighbors]
"203.0.113.1" = "02:00:00:00:01:01"
"192.168.0.2" = "02:00:00:00:01:02"
[ports]
inside = { interface = "a", addresses = "192.168.0.1/24", mac = "02:00:00:00:00:02" }
outside = { interface = "b", addresses = "203.0.113.2/24", mac = "02:00:00:00:00:02" }
"#;

#[derive(Clone, Copy)]
struct Ends {
    /// What the client sends, and what the server does.
    quads: [Quad; 2],
    /// Sequence numbers used up. Both sides start at the flow's number.
    sent: [u32; 2],
}

pub(crate) struct Subject {
    worker: Worker<Stacks>,
    counters: Counters,
    now: Time,
    protocol: u8,
    is_offloaded: bool,
    flows: Vec<Ends>,
    spare: Vec<Buffer>,
    frame: Vec<u8>,
    random: Rng,
}

impl Subject {
    /// Also gives the cycles that each flow's first packet took.
    pub(crate) fn new(protocol: u8, flows: usize, is_offloaded: bool) -> (Self, f64) {
        let mut config = Config::parse(CONFIG, Path::new("bench.toml")).unwrap();
        config.flows.max = config.flows.max.max(flows);
        let ports = vec![vec![Stacks::default(), Stacks::default()]];
        let mut team = Team::new(&Snapshot::new(&config, rules::none(), &[]), ports).unwrap();
        let mut subject = Self {
            worker: team.workers.remove(0),
            counters: team.counters,
            now: Time::from_secs(1_700_000_000),
            protocol,
            is_offloaded,
            flows: Vec::with_capacity(flows),
            spare: (0..BATCH).map(|_| Buffer::new()).collect(),
            frame: Vec::new(),
            random: Rng::with_seed(1),
        };
        let opening: u64 = (0..flows / BATCH).map(|_| subject.open_batch()[0]).sum();
        let each = opening as f64 / subject.flows.len() as f64;
        (subject, each)
    }

    /// The cycles a packet for flows in random order: UDP from the clients, TCP from both sides.
    pub(crate) fn round(&mut self, batches: usize) -> f64 {
        let batch = |_| {
            for number in 0..BATCH {
                let flow = self.random.usize(..self.flows.len());
                self.queue(flow, if self.protocol == TCP { number % 2 } else { 0 }, ACK);
            }
            self.run(|_| {})
        };
        (0..batches).map(batch).sum::<u64>() as f64 / (batches * BATCH) as f64
    }

    /// Keeps the table level for one lifetime of its flows. Gives the cycles for each flow's first
    /// packet, its next two, and its expiry.
    pub(crate) fn churn(&mut self) -> [f64; 3] {
        let mut cycles = [0; 3];
        for _ in 0..STEADY_FLOWS / BATCH / BATCHES_A_TICK {
            self.now = self.now + Duration::from_secs(1);
            let start = cycles::now();
            while self.worker.poll(self.now) {}
            cycles[2] += cycles::now() - start;
            self.flows.clear();
            for _ in 0..BATCHES_A_TICK {
                let [first, next] = self.open_batch();
                (cycles[0], cycles[1]) = (cycles[0] + first, cycles[1] + next);
            }
        }
        self.worker.poll(self.now);
        assert_eq!(self.counters.totals().get(Counter::FlowsActive), STEADY_FLOWS as u64);
        cycles.map(|sum| sum as f64 / STEADY_FLOWS as f64)
    }

    /// The cycles for the first packets, and for the rest of the handshakes.
    fn open_batch(&mut self) -> [u64; 2] {
        let batch = self.flows.len()..self.flows.len() + BATCH;
        for flow in batch.clone() {
            let addresses = [10 << 24 | flow as u32, 0xc612_0000 | self.random.u32(..1 << 17)];
            let (addresses, ports) = (addresses.map(u128::from), [self.random.u16(1024..), 4000]);
            let quad = Quad::of(&Tuple { addresses, ports, ..Tuple::default() });
            self.flows.push(Ends { quads: [quad; 2], sent: [0; 2] });
            self.queue(flow, 0, SYN);
        }
        // A first packet carries its flow's number where TCP has its sequence number.
        let (mut replies, at) = (Vec::new(), 38 + if self.protocol == TCP { 0 } else { 4 });
        let cycles = self.run(|frame| {
            let flow = u32::from_be_bytes(*frame[at..].first_chunk().unwrap());
            replies.push((flow as usize, Plain::parse(frame).unwrap().quad.reverse()));
        });
        replies.into_iter().for_each(|(flow, quad)| self.flows[flow].quads[1] = quad);
        let handshake = [(1, SYN | ACK), (0, ACK)].map(|(side, flags)| {
            batch.clone().for_each(|flow| self.queue(flow, side, flags));
            self.run(|_| {})
        });
        [cycles, handshake.iter().sum()]
    }

    /// A frame of 64 bytes with its FCS, or less for a SYN.
    fn queue(&mut self, flow: usize, side: usize, flags: u8) {
        let Ends { quads, sent } = &mut self.flows[flow];
        // What is in flight, in the same batch, cannot be acknowledged yet.
        let heard = sent[1 - side].saturating_sub(100).max(1);
        let ([sequence, acknowledgement], mut payload) =
            ([sent[side], heard].map(|it| flow as u32 + it), [0x55; 18]);
        payload[..4].copy_from_slice(&sequence.to_be_bytes());
        let tcp =
            Transport::Tcp { sequence, acknowledgement, flags, window: u16::MAX, options: &[] };
        let (transport, payload) = match self.protocol {
            TCP => (tcp, &payload[..if flags & SYN == 0 { 6 } else { 0 }]),
            _ => (Transport::Udp, &payload[..]),
        };
        sent[side] += payload.len().max(1) as u32;
        let tuple = quads[side].tuple(self.protocol);
        build::frame(&mut self.frame, &build::ethernet(false), &tuple, transport, payload);
        let mut buffer = self.spare.pop().unwrap();
        buffer.fill(&self.frame, self.is_offloaded);
        self.worker.port(side).unwrap().incoming.insert(0, buffer);
    }

    fn run(&mut self, mut sent: impl FnMut(&[u8])) -> u64 {
        let (worker, start) = (&mut self.worker, cycles::now());
        while (0..2).any(|port| !worker.port(port).unwrap().incoming.is_empty()) {
            worker.poll(self.now);
        }
        let cycles = cycles::now() - start;
        (0..2).for_each(|port| self.spare.append(&mut worker.port(port).unwrap().outgoing));
        assert_eq!(self.spare.len(), BATCH, "a benchmark must not measure drops");
        self.spare.iter().for_each(|buffer| sent(buffer.frame()));
        cycles
    }
}
