//! Learned identification, for flows that have no name in them.
//!
//! Each feature of a flow picks a row of small integers. The rows are summed, cut off at zero, and
//! weighed for each application. All of it is whole vectors of integers, which compile to SIMD.

mod file;
mod shape;
mod training;

use ngfwd_wire::Tuple;

pub use self::shape::{Features, PACKETS, Shape};
pub use self::training::Example;
use crate::{App, Catalog};

const ROWS: usize = 1 << 13;
const WIDTH: usize = 32;
pub const MOST_APPS: usize = 512;

#[derive(Clone, PartialEq)]
pub struct Model {
    rows: Box<[[i8; WIDTH]]>,
    classes: Vec<Class>,
    /// Turns a sum of products of weights into a logarithm of odds.
    scale: f32,
    /// The least probability at which it answers.
    confidence: f32,
}

#[derive(Clone, PartialEq)]
struct Class {
    name: String,
    /// Unknown if the catalog lacks it, or it is only a carrier.
    app: App,
    weights: [i8; WIDTH],
}

impl Model {
    /// Makes it answer with this catalog's applications, and only when it is so sure.
    pub fn for_use(mut self, catalog: &Catalog, confidence: f32) -> Self {
        for class in &mut self.classes {
            class.app =
                catalog.find(&class.name).filter(|&it| !catalog.is_carrier(it)).unwrap_or_default();
        }
        Self { confidence, ..self }
    }

    pub(crate) fn identify(&self, shape: &Shape, flow: &Tuple) -> Option<App> {
        let (class, probability) = self.likeliest(&shape.features(flow)?)?;
        Some(class.app).filter(|&app| app != App::UNKNOWN && probability >= self.confidence)
    }

    /// The likeliest application's name, and its probability.
    pub fn predict(&self, features: &Features) -> Option<(&str, f32)> {
        self.likeliest(features).map(|(class, probability)| (&*class.name, probability))
    }

    fn likeliest(&self, features: &Features) -> Option<(&Class, f32)> {
        let mut sums = [0_i16; WIDTH];
        for row in features.rows().map(|at| &self.rows[at]) {
            sums = std::array::from_fn(|at| sums[at] + i16::from(row[at]));
        }
        let sums = sums.map(|it| it.max(0));
        let mut scores = [0; MOST_APPS];
        let scores = &mut scores[..self.classes.len()];
        for (score, class) in scores.iter_mut().zip(&self.classes) {
            *score =
                sums.iter().zip(class.weights).map(|(&a, b)| i32::from(a) * i32::from(b)).sum();
        }
        let (best, &top) = scores.iter().enumerate().max_by_key(|it| it.1)?;
        let odds = scores.iter().map(|&score| (score - top) as f32 * self.scale);
        // The rest add nothing that matters, and an exponential is dear.
        Some((&self.classes[best], 1.0 / odds.filter(|&it| it > -12.0).map(f32::exp).sum::<f32>()))
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "a model of {} applications", self.classes.len())
    }
}
