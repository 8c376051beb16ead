//! Measures the engines on this host.

use std::hint::black_box;
use std::time::Instant;

use super::plan::{SIZES, Times};
use super::{Algorithm, BareCipher, Engine, MacKey, Plan};

const ROUNDS: usize = 12;
const PACKETS: usize = 16;

pub(super) fn run(algorithm: Algorithm) -> Times {
    match algorithm {
        Algorithm::Aead(cipher) => {
            let keys = Engine::ALL.map(|engine| BareCipher::new(engine, cipher));
            best_times(|engine, data| {
                black_box(keys[engine].as_ref().map(|key| key.seal(data)));
            })
        }
        Algorithm::Hmac(integrity) => {
            let key = vec![0; integrity.key_len()];
            let keys = Engine::ALL.map(|engine| MacKey::new(integrity, &key, Plan::only(engine)));
            best_times(|engine, data| {
                black_box(keys[engine].sign(data, None));
            })
        }
    }
}

/// The engines take turns and the best round counts, so that an interruption or a change of clock
/// speed favours neither.
fn best_times(work: impl Fn(usize, &mut [u8])) -> Times {
    let mut data = [0; SIZES[SIZES.len() - 1]];
    let mut times = [[f64::MAX; 2]; SIZES.len()];
    for _ in 0..ROUNDS {
        for (size, times) in SIZES.into_iter().zip(&mut times) {
            for (engine, best) in times.iter_mut().enumerate() {
                let start = Instant::now();
                (0..PACKETS).for_each(|_| work(engine, black_box(&mut data[..size])));
                *best = best.min(start.elapsed().as_secs_f64());
            }
        }
    }
    times
}
