//! Fits a model by gradient descent in floating point, and then rounds it to small integers.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Class, Features, MOST_APPS, Model, ROWS, WIDTH};
use crate::App;

/// For each application, so that a rare one counts as much as a common one.
const STEPS: usize = 1500;
const RATE: f32 = 0.02;
/// The share of features that each step leaves out, so that no single one is relied on.
const DROPOUT: f32 = 0.3;
/// Steps on random features, which must be answered with even odds. Without them a model is sure
/// of flows that are like nothing that it has seen.
const NOISE: f32 = 0.2;

type Vector = [f32; WIDTH];

pub struct Example {
    pub app: &'static str,
    pub features: Features,
}

struct Network {
    rows: Vec<Vector>,
    classes: Vec<Vector>,
}

impl Model {
    /// The same examples always give the same model. `None` unless they are of 2 to
    /// [`MOST_APPS`] applications.
    pub fn train<'a>(examples: impl Iterator<Item = &'a Example>) -> Option<Self> {
        let mut by_app = BTreeMap::<_, Vec<_>>::new();
        examples.for_each(|it| by_app.entry(it.app).or_default().push(&it.features));
        let (names, groups): (Vec<_>, Vec<_>) = by_app.into_iter().unzip();
        let count = Some(names.len()).filter(|count| (2..=MOST_APPS).contains(count))?;
        let mut random = Rng::with_seed(1);
        let mut vectors = |count, size: f32| {
            Vec::from_iter((0..count).map(|_| std::array::from_fn(|_| size * (random.f32() - 0.5))))
        };
        let mut network = Network { rows: vectors(ROWS, 0.05), classes: vectors(count, 0.5) };
        let (steps, mut rows) = (STEPS * count, Vec::new());
        for step in 0..steps {
            let (class, is_noise) = (step % count, random.f32() < NOISE);
            rows.clear();
            rows.extend(
                groups[class][random.usize(..groups[class].len())]
                    .rows()
                    .filter(|_| random.f32() >= DROPOUT),
            );
            if is_noise {
                rows.iter_mut().skip(1).for_each(|row| {
                    let other = &groups[random.usize(..count)];
                    *row = other[random.usize(..other.len())]
                        .rows()
                        .nth(random.usize(..48))
                        .unwrap_or(random.usize(..ROWS));
                });
            }
            network.learn(
                &rows,
                (!is_noise).then_some(class),
                RATE * (1.0 - step as f32 / steps as f32),
            );
        }
        let ((rows, row_unit), (classes, class_unit)) =
            (round(&network.rows), round(&network.classes));
        let class =
            |(name, weights): (&str, _)| Class { name: name.into(), app: App::UNKNOWN, weights };
        Some(Self {
            rows: rows.into(),
            classes: names.into_iter().zip(classes).map(class).collect(),
            scale: row_unit * class_unit * (1.0 - DROPOUT),
            confidence: 1.0,
        })
    }
}

impl Network {
    fn learn(&mut self, rows: &[usize], right: Option<usize>, rate: f32) {
        let mut sums = [0.0; WIDTH];
        rows.iter().for_each(|&row| add(&mut sums, 1.0, &self.rows[row]));
        let sums = sums.map(|it| it.max(0.0));
        let score = |weights: &Vector| sums.iter().zip(weights).map(|(a, b)| a * b).sum::<f32>();
        let mut odds = Vec::from_iter(self.classes.iter().map(score));
        let top = odds.iter().copied().fold(f32::MIN, f32::max);
        odds.iter_mut().for_each(|it| *it = (*it - top).exp());
        let (total, even, mut blame) =
            (odds.iter().sum::<f32>(), 1.0 / odds.len() as f32, [0.0; WIDTH]);
        for (class, (weights, odds)) in self.classes.iter_mut().zip(odds).enumerate() {
            let error = odds / total - right.map_or(even, |right| f32::from(right == class));
            add(&mut blame, error, weights);
            add(weights, -rate * error, &sums);
        }
        let blame = std::array::from_fn(|at| if sums[at] > 0.0 { blame[at] } else { 0.0 });
        rows.iter().for_each(|&row| add(&mut self.rows[row], -rate, &blame));
    }
}

fn add(to: &mut Vector, factor: f32, from: &Vector) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to += factor * from);
}

/// With what one is worth.
fn round(vectors: &[Vector]) -> (Vec<[i8; WIDTH]>, f32) {
    let unit = vectors.as_flattened().iter().fold(f32::MIN_POSITIVE, |most, it| it.abs().max(most))
        / 127.0;
    (vectors.iter().map(|vector| vector.map(|it| (it / unit).round() as i8)).collect(), unit)
}
