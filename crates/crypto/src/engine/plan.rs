//! Which engine takes which sizes of packet.

use std::fmt;

use super::Engine;

/// The sizes at which engines are compared.
pub(super) const SIZES: [usize; 4] = [64, 256, 640, 1420];

/// Each engine's time at each size, in any one unit.
pub(super) type Times = [[f64; 2]; SIZES.len()];

/// A tie goes to ring, whose keys lie within the SA, where they can be prefetched.
const AWS_LC_HANDICAP: f64 = 1.03;
/// A key expanded twice takes twice the cache, so it must save this share at some size.
const LEAST_GAIN: f64 = 0.08;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Plan {
    small: Engine,
    large: Engine,
    large_from: u16,
}

impl Plan {
    pub(crate) fn only(engine: Engine) -> Self {
        Self { small: engine, large: engine, large_from: 0 }
    }

    pub(super) fn split(small: Engine, large: Engine, large_from: usize) -> Self {
        Self { small, large, large_from: large_from as u16 }
    }

    pub(super) fn fastest(times: Times) -> Self {
        // Relative to the best at each size, so that small packets count as much as large ones.
        let cost = |plan: Self| -> f64 {
            let at_size = |(size, [ring, aws_lc]): (usize, [f64; 2])| {
                let both = [ring, aws_lc * AWS_LC_HANDICAP];
                both[plan.engine(size) as usize] / both[0].min(both[1])
            };
            let penalty = if plan.small == plan.large { 0.0 } else { LEAST_GAIN };
            SIZES.into_iter().zip(times).map(at_size).sum::<f64>() + penalty
        };
        let splits = SIZES.windows(2).map(|pair| pair[0].midpoint(pair[1])).flat_map(|from| {
            let [ring, aws_lc] = Engine::ALL;
            [Self::split(ring, aws_lc, from), Self::split(aws_lc, ring, from)]
        });
        let plans = splits.chain([Self::only(Engine::AwsLc)]);
        plans.fold(
            Self::only(Engine::Ring),
            |best, it| if cost(it) < cost(best) { it } else { best },
        )
    }

    #[inline]
    pub(super) fn engine(self, len: usize) -> Engine {
        if len < usize::from(self.large_from) { self.small } else { self.large }
    }

    pub(super) fn uses(self, engine: Engine) -> bool {
        self.small == engine || self.large == engine
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { small, large, large_from } = self;
        if small == large {
            return small.fmt(formatter);
        }
        write!(formatter, "{small} ({large} from {large_from} B)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(ring: [u32; 4], aws_lc: [u32; 4]) -> String {
        Plan::fastest(std::array::from_fn(|at| [ring[at].into(), aws_lc[at].into()])).to_string()
    }

    #[test]
    fn an_engine_that_wins_everywhere_is_the_only_one() {
        assert_eq!(chosen([103, 140, 190, 355], [171, 230, 340, 593]), "ring");
        assert_eq!(chosen([171, 230, 340, 593], [103, 140, 190, 355]), "aws-lc-rs");
    }

    #[test]
    fn engines_share_the_sizes_where_each_wins_some() {
        let (steep, flat) = ([100, 150, 300, 600], [170, 190, 230, 300]);
        assert_eq!(chosen(steep, flat), "ring (aws-lc-rs from 448 B)");
        assert_eq!(chosen(flat, steep), "aws-lc-rs (ring from 448 B)");
    }

    #[test]
    fn a_small_gain_is_not_worth_a_second_key() {
        assert_eq!(chosen([100, 150, 300, 600], [170, 190, 300, 570]), "ring");
        assert_eq!(chosen([100, 200, 300, 600], [99, 198, 297, 594]), "ring");
    }
}
