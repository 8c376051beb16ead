//! The procedures against a simulated device whose faults are known, on a clock that is simulated too.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use ngfwd_tester::addresses::ILLEGAL_PORT;
use ngfwd_tester::results::{Results, Spread};
use ngfwd_tester::{
    Bench, Carrier, Credentials, Device, Durations, FrameSize, Meters, Mix, PLANTED, Plan, Rig,
    Setup, render,
};
use ngfwd_wire::{Burst, Frame, HeapPacket, Packet, Port, Time};

/// What the tester takes to look at a port, and for each frame.
const POLL: Duration = Duration::from_micros(5);
const SENDING: Duration = Duration::from_micros(2);
const QUEUE: u32 = 40;

#[derive(Clone, Copy, Default)]
struct Faults {
    /// The time that it takes over each frame, which limits its rate.
    service: Duration,
    delay: Duration,
    /// One of so many illegal frames gets through.
    leak: Option<u64>,
    /// It blocks so many planted matches, and then no more.
    vigilance: u64,
}

#[derive(Default)]
struct Wire {
    faults: Faults,
    is_loopback: bool,
    free_at: Time,
    illegal: u64,
    blocked: Vec<[u128; 2]>,
    /// By the side that is to receive them.
    on_the_way: [VecDeque<(Time, HeapPacket)>; 2],
}

impl Wire {
    fn allows(&mut self, frame: &[u8]) -> bool {
        let Ok(Frame::Ip(layout)) = ngfwd_wire::parse(frame) else { return false };
        let (ends, ending) = (layout.tuple.addresses, &PLANTED.as_bytes()[PLANTED.len() - 8..]);
        let is_new = frame.ends_with(ending) && !self.blocked.contains(&ends);
        if is_new && (self.blocked.len() as u64) < self.faults.vigilance {
            self.blocked.push(ends);
        }
        let is_illegal = layout.tuple.ports[1] == ILLEGAL_PORT;
        self.illegal += u64::from(is_illegal);
        !self.blocked.contains(&ends)
            && (!is_illegal || self.faults.leak.is_some_and(|it| self.illegal.is_multiple_of(it)))
    }
}

struct End(usize, Rc<RefCell<Wire>>, Rc<RefCell<Time>>);

impl End {
    fn spend(&self, time: Duration) -> Time {
        self.2.replace_with(|now| *now + time)
    }
}

impl Port for End {
    type Packet = HeapPacket;

    fn receive(&mut self, burst: &mut Burst<HeapPacket>) {
        let (now, queue) = (self.spend(POLL), &mut self.1.borrow_mut().on_the_way[self.0]);
        let due =
            queue.iter().take(burst.remaining_capacity()).take_while(|it| it.0 <= now).count();
        burst.extend(queue.drain(..due).map(|it| it.1));
    }

    fn transmit(&mut self, burst: &mut Burst<HeapPacket>) {
        for packet in burst.drain(..) {
            let (now, wire) = (self.spend(SENDING), &mut *self.1.borrow_mut());
            let has_room = wire.free_at <= now + wire.faults.service * QUEUE;
            if has_room && (wire.is_loopback || wire.allows(packet.frame())) {
                wire.free_at = wire.free_at.max(now) + wire.faults.service;
                wire.on_the_way[1 - self.0].push_back((wire.free_at + wire.faults.delay, packet));
            }
        }
    }

    fn allocate(&mut self, frame: &[u8]) -> Option<HeapPacket> {
        Some(HeapPacket::new(frame))
    }
}

struct Foreign;

impl Device for Foreign {
    fn prepare(&mut self, _: &Setup) -> anyhow::Result<bool> {
        Ok(false)
    }

    fn memory(&self) -> Option<u64> {
        None
    }
}

fn plan() -> Plan {
    Plan {
        durations: Durations {
            resolution: 0.01,
            trials: 12,
            connections: Duration::from_millis(300),
            ..Durations::QUICK
        },
        frame_sizes: Vec::new(),
        line_rate: 1e10,
        loss: 0.0,
        carriers: Vec::new(),
        rules: vec![true],
        object_sizes: vec![16],
        mix: Mix::default(),
        credentials: Credentials::generate().unwrap(),
        concurrency: 4,
        most_held: [50; 2],
        scaling: Vec::new(),
    }
}

fn measure(faults: Faults, plan: &Plan) -> Results {
    let now = Rc::new(RefCell::new(Time::from_secs(1)));
    let rig = |wire| {
        let (wire, clock) = (Rc::new(RefCell::new(wire)), now.clone());
        let ports = [0, 1].map(|side| End(side, wire.clone(), now.clone()));
        Rig::new(ports, Box::new(move || *clock.borrow()), Default::default())
    };
    let (rig, loopback) = (
        rig(Wire { faults, ..Wire::default() }),
        rig(Wire { is_loopback: true, ..Wire::default() }),
    );
    let mut results = Results::default();
    let mut bench = Bench { rig, loopback, device: Foreign, meters: Meters::default() };
    bench.run(plan, &mut results, |_| {}).unwrap();
    results
}

fn is_near(value: f64, wanted: f64, share: f64) -> bool {
    (value - wanted).abs() <= share * wanted
}

#[test]
fn a_rate_limit_a_delay_and_a_leak_are_measured_as_they_are() {
    let (service, delay) = (Duration::from_micros(20), Duration::from_millis(3));
    let plan = Plan { frame_sizes: vec![FrameSize::Bytes(64), FrameSize::InternetMix], ..plan() };
    let results = measure(Faults { service, delay, leak: Some(100), vigilance: 0 }, &plan);
    assert_eq!([results.throughput.len(), results.latency.len(), results.goodput.len()], [2, 6, 6]);
    for it in &results.throughput {
        assert!(is_near(it.packets, 50_000.0, 0.02) && !it.limited_by_tester, "{it:?}");
    }
    assert!(is_near(results.throughput[0].ip_bits, 50_000.0 * 46.0 * 8.0, 0.02));
    for it in &results.latency {
        let Spread { min_us, max_us, .. } = it.spread;
        assert!(min_us >= 3000.0 && max_us < 3080.0, "{it:?}");
    }
    for it in &results.goodput {
        assert!(is_near(it.packets, 500.0 * f64::from(it.legal_percent), 0.02), "{it:?}");
        assert!(
            is_near(it.illegal_forwarded as f64, it.illegal_sent as f64 / 100.0, 0.05),
            "{it:?}"
        );
    }
    assert_eq!(results.failures.len(), 7, "{:?}", results.failures);
    assert!(results.departures.iter().any(|it| it.contains("translates 0 of")));
}

#[test]
fn a_device_that_is_faster_than_the_tester_is_marked_so_unless_it_fills_its_line() {
    for (line_rate, is_marked) in [(1e10, true), (1e7, false)] {
        let results = measure(
            Faults::default(),
            &Plan { frame_sizes: vec![FrameSize::Bytes(64)], line_rate, ..plan() },
        );
        assert_eq!(
            (results.throughput[0].limited_by_tester, &results.failures[..]),
            (is_marked, &[][..])
        );
    }
}

#[test]
fn connections_show_the_delay_and_a_device_that_stops_blocking_under_load_fails() {
    let plan = Plan { carriers: vec![Carrier::Cleartext, Carrier::Tls], ..plan() };
    let faults =
        Faults { delay: Duration::from_millis(1), vigilance: u64::MAX, ..Faults::default() };
    let sound = measure(faults, &plan);
    let ([transfer], [rate]) = (&sound.transfers[..], &sound.connection_rates[..]) else {
        panic!("{sound:?}")
    };
    assert!(
        sound.failures.is_empty() && transfer.conditions.rules && transfer.planted > 0,
        "{sound:?}"
    );
    for spread in [rate.set_up, rate.first_byte, rate.tear_down] {
        assert!(is_near(spread.unwrap().mean_us, 2000.0, 0.1), "{rate:?}");
    }
    // Each takes three round trips.
    assert!(is_near(rate.connections, 4.0 / 0.006, 0.1) && !rate.limited_by_tester, "{rate:?}");
    assert!(
        is_near(transfer.content_bits, transfer.transactions * 8.0 * 16_800.0, 0.05),
        "{transfer:?}"
    );
    assert_eq!(sound.concurrency[0].connections, 50);
    assert!(sound.departures.iter().any(|it| it.contains("does not decrypt")));

    let tiring = measure(Faults { vigilance: 8, ..faults }, &plan);
    assert!(
        tiring.failures.iter().any(|it| it.contains("planted matches got through")),
        "{tiring:?}"
    );
}

#[test]
fn an_earlier_run_is_read_and_drawn_and_its_text_stays_text() {
    let text = r#"{"format": 1, "device": "<script>", "later": 1, "throughput": [{"frame_size": "<i>", "packets": 2e6}]}"#;
    let earlier: Results = serde_json::from_str(text).unwrap();
    let page = render(&Results::default(), Some(&earlier));
    assert!(
        page.contains("Earlier: &lt;i&gt; B, NAT off: 2 Mpps") && !page.contains("<script"),
        "{page}"
    );
}
