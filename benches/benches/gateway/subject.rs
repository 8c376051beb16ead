//! One worker that routes, filters and masquerades, and the flows that cross it.

use std::path::Path;

use fastrand::Rng;
use ngfwd_benches::{cycles, rules};
use ngfwd_config::Config;
use ngfwd_dataplane::{Snapshot, Team, Worker};
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::tcp::{ACK, SYN};
use ngfwd_wire::{Packet, Plain, Quad, Time, Tuple};

use crate::port::{Buffer, Stacks};

/// Packets between two readings of the counter.
const BATCH: usize = 256;
/// The MAC address of both ports is the one that made-up frames are sent to.
const CONFIG: &str = r#"
routes = [{ to = "0.0.0.0/0", via = "203.0.113.1" }, { to = "10.0.0.0/8", via = "192.168.0.2" }]
nat = [{ to = "outside", masquerade = true }]
policy = [
    { service = ["tcp/23", "udp/69"], action = "drop" },
    { from = "inside", to = "outside", action = "allow", inspect = false },
]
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
            protocol,
            is_offloaded,
            flows: Vec::with_capacity(flows),
            spare: (0..BATCH).map(|_| Buffer::new()).collect(),
            frame: Vec::new(),
            random: Rng::with_seed(1),
        };
        let opening: u64 = (0..flows / BATCH).map(|_| subject.open_batch()).sum();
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

    fn open_batch(&mut self) -> u64 {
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
        for (side, flags) in [(1, SYN | ACK), (0, ACK)] {
            batch.clone().for_each(|flow| self.queue(flow, side, flags));
            self.run(|_| {});
        }
        cycles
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
            worker.poll(Time::from_secs(1_700_000_000));
        }
        let cycles = cycles::now() - start;
        (0..2).for_each(|port| self.spare.append(&mut worker.port(port).unwrap().outgoing));
        assert_eq!(self.spare.len(), BATCH, "a benchmark must not measure drops");
        self.spare.iter().for_each(|buffer| sent(buffer.frame()));
        cycles
    }
}
