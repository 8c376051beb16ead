//! The time that the flow model takes for one flow.

use std::hint::black_box;
use std::time::Instant;

use ngfwd_apps::model::{Example, MOST_APPS, Model, PACKETS};
use ngfwd_apps::{Catalog, Identifier, Sample, Wanted};
use ngfwd_wire::protocol::UDP;
use ngfwd_wire::{Direction, Time, Tuple};

const FLOWS: usize = 4096;

fn main() {
    let mut identifier = Identifier::for_training(Catalog::built_in()).unwrap();
    let (mut random, bytes) = (fastrand::Rng::with_seed(1), [b'?'; 1400]);
    let flow = Tuple { addresses: [1, 2], ports: [40_000, 9], protocol: UDP, ipv6: false };
    let shapes = Vec::from_iter((0..FLOWS).map(|_| {
        let mut evidence = identifier.begin(&flow, true);
        for _ in 0..PACKETS {
            let direction = if random.bool() { Direction::ToServer } else { Direction::ToClient };
            let (payload, now) = (&bytes[random.usize(..bytes.len())..], Time::default());
            let sample = Sample { flow: &flow, direction, payload, offset: 0, now };
            identifier.observe(&mut evidence, &sample, Wanted::default());
        }
        evidence.shape().clone()
    }));
    for apps in [32, MOST_APPS] {
        let names = Vec::from_iter((0..apps).map(|it| &*format!("app{it}").leak()));
        let examples = shapes.iter().zip(names.iter().cycle());
        let examples =
            examples.map(|(it, app)| Example { app, features: it.features(&flow).unwrap() });
        let model = Model::train(Vec::from_iter(examples).iter()).unwrap();
        let round = |_| {
            let start = Instant::now();
            shapes.iter().for_each(|it| _ = black_box(model.predict(&it.features(&flow).unwrap())));
            start.elapsed() / FLOWS as u32
        };
        let mut times = Vec::from_iter((0..21).map(round));
        times.sort();
        println!("{apps} applications: {:.1?} a flow, features included", times[times.len() / 2]);
    }
}
