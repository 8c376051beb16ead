//! The highest rate at which a device loses no more than it may (RFC 2544, 26.1).

use anyhow::Result;

use super::Outcome;

/// A tester that offers less of what was asked for has fallen behind.
const KEEPING_UP: f64 = 0.9;

#[derive(Clone, Copy)]
pub(crate) struct Search {
    pub(crate) ceiling: f64,
    pub(crate) loss: f64,
    /// It ends when its bounds are within this share of each other, or after so many trials.
    pub(crate) resolution: f64,
    pub(crate) trials: usize,
}

/// Rates are those that were really offered.
#[derive(Default)]
pub(crate) struct Found {
    /// Zero if every trial lost too much.
    pub(crate) throughput: f64,
    /// At any load, whatever was lost.
    pub(crate) most_forwarded: f64,
    /// No trial lost too much, or the best was the most that the tester could offer.
    pub(crate) is_unbeaten: bool,
}

pub(crate) fn search(
    terms: Search,
    mut trial: impl FnMut(f64) -> Result<Outcome>,
) -> Result<Found> {
    let (mut found, mut low, mut high, mut rate) =
        (Found::default(), 0.0, terms.ceiling, terms.ceiling);
    for _ in 0..terms.trials {
        let outcome = trial(rate)?;
        found.most_forwarded = found.most_forwarded.max(outcome.forwarded_rate());
        if outcome.loss() > terms.loss {
            high = rate.min(outcome.offered_rate());
        } else {
            found.throughput = found.throughput.max(outcome.offered_rate());
            found.is_unbeaten = rate == terms.ceiling || outcome.offered_rate() < KEEPING_UP * rate;
            low = rate;
        }
        if high - low <= terms.resolution * high {
            break;
        }
        // What got through an overload bounds the answer better than that load does. A device may
        // do better when it is not overloaded, so the bound is generous.
        if rate == terms.ceiling {
            high = high.min(2.0 * found.most_forwarded);
        }
        rate = low.midpoint(high);
    }
    Ok(found)
}
