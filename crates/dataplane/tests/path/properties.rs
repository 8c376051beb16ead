//! Seeded traffic, sound and damaged.

use std::time::Duration;

use fastrand::Rng;
use ngfwd_dataplane::{Counter, Entry, Snapshot};
use ngfwd_wire::protocol::UDP;
use ngfwd_wire::tcp::ACK;
use ngfwd_wire::{DropReason, HeapPacket};

use crate::capture::replay;
use crate::frames::*;
use crate::inspection::RULES;
use crate::lab::*;

fn conversation(random: &mut Rng, number: u16) -> Vec<(usize, Vec<u8>)> {
    let tuple = outbound(UDP, 2000 + number)[random.usize(..2)];
    let payload = |random: &mut Rng| -> &[u8] {
        [&b"nothing to see here"[..], b"a curious thing", b"an evil thing"][random.usize(..30) / 14]
    };
    if random.u8(..40) == 0 {
        let whole = udp(tuple, &payload(random).repeat(9));
        let pieces = [64..999, 0..64].map(|span| (CLIENT, fragment(&whole, number, span)));
        let answers = [udp(tuple.reverse(), b"reply"), icmp_error(&whole)].map(|it| (SERVER, it));
        return [pieces, answers].concat();
    }
    let mut tcp = Connection::new(tuple);
    let mut frames = tcp.script(HANDSHAKE);
    for _ in 0..random.usize(..24) {
        let side = random.usize(..2);
        frames.push((side, tcp.send(side, ACK, payload(random))));
    }
    frames.extend(tcp.script(&CLOSE[..random.usize(..=3)]));
    frames
}

/// Interleaved conversations, with one frame in `damage` altered.
fn traffic(seed: u64, conversations: u16, damage: u32) -> Vec<(usize, Vec<u8>)> {
    let random = &mut Rng::with_seed(seed);
    let mut waiting =
        (0..conversations).map(|it| conversation(random, it).into_iter()).collect::<Vec<_>>();
    let mut frames = Vec::new();
    while !waiting.is_empty() {
        let chosen = random.usize(waiting.len().saturating_sub(30)..waiting.len());
        let Some((side, mut frame)) = waiting[chosen].next() else {
            waiting.remove(chosen);
            continue;
        };
        let at = random.usize(12..frame.len().min(74));
        match (random.u32(..damage), random.u8(..8)) {
            (0, 0) => frame.truncate(random.usize(..frame.len())),
            (0, 1) => frame[at..].fill_with(|| random.u8(..)),
            (0, 2) => frame[at] = [0, 1, 6, 17, 43, 44, 51, 58, 60, 255][random.usize(..10)],
            (0, 3) => frames.push((1 - side, frame.clone())),
            (0, _) => frame[at] ^= 1 << random.u8(..8),
            _ => {}
        }
        frames.push((side, frame));
    }
    frames
}

#[test]
fn damaged_frames_never_panic_and_are_all_accounted_for() {
    let mut config = config(&format!(r#"{OUTBOUND}, {{ name = "no", action = "reject" }}"#));
    (config.dataplane.verify_checksums, config.flows.max) = (false, 50);
    for seed in 0..6 {
        config.flows.midstream = seed % 2 == 0;
        let mut lab = Lab::new(&config, 1 + seed as usize % 3, RULES);
        let frames = traffic(seed, 400, 3);
        for burst in frames.chunks(50) {
            for (side, frame) in burst {
                lab.port(0, *side).incoming.push_back(HeapPacket::new(frame));
            }
            lab.wait(1);
            assert_accounted(&lab.totals());
        }
        assert_eq!(lab.count(Counter::Received), frames.len() as u64);
        assert!(lab.totals().drops().count() > 8, "the damage should be varied");
        lab.wait(8000);
        assert_eq!([Counter::FlowsActive, Counter::Held].map(|it| lab.count(it)), [0, 0]);
    }
}

#[test]
fn any_number_of_workers_replays_alike() {
    let frames = traffic(7, 1000, 20);
    let strict = Snapshot::new(&config(OUTBOUND), engine(RULES), ALL_EVENTS);
    for (snapshot, ports) in [(strict, 2), (Snapshot::permissive(engine(RULES), ALL_EVENTS), 1)] {
        let run = |workers| {
            let capture = frames.iter().zip(0..).map(|((side, frame), number)| {
                let jitter = number % 7 * 400;
                (
                    Entry::Known(side % ports),
                    frame,
                    START + Duration::from_millis(number * 50 + jitter),
                )
            });
            let (mut results, totals) = replay(&snapshot, workers, capture);
            assert_eq!(totals.get(Counter::HandedOff) > 0, workers > 1);
            let mut events: Vec<_> = results.events.iter().map(|it| format!("{it:?}")).collect();
            events.sort();
            results.frames.sort();
            (results.frames, events, totals.drops().collect::<Vec<_>>())
        };
        let (one, four) = (run(1), run(4));
        assert!(one.0.len() > 5000 && one.1.len() > 900);
        assert_eq!(one.2, four.2);
        assert!(one.0 == four.0);
        assert_eq!(one.1.iter().zip(&four.1).find(|(one, four)| one != four), None);
        assert_eq!(one.1.len(), four.1.len());
    }
}

#[test]
fn every_drop_reason_is_documented() {
    let page = include_str!("../../../../docs/drops.md");
    for reason in DropReason::ALL {
        let row = format!("| `{}` | {} |", reason.name(), reason.description());
        assert!(page.contains(&row), "docs/drops.md lacks: {row}");
    }
    for failure in ngfwd_dataplane::Failure::ALL {
        let row = format!("| `{}` | {} |", failure.name(), failure.description());
        assert!(include_str!("../../../../docs/tls.md").contains(&row), "docs/tls.md lacks: {row}");
    }
}
