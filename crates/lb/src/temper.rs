//! The figures by which the balancer decides. Loads and costs are shares of one core.

/// How readily buckets move.
#[derive(Clone, Copy, Debug)]
pub struct Temper {
    /// Cycles between two reviews, and those that a cost is averaged over.
    pub(crate) period: u64,
    pub(crate) memory: u64,
    /// The least that a bucket stays with a new owner, and how long makes a move a lasting one.
    pub(crate) stay: u64,
    pub(crate) lasting: u64,
    /// A worker that has not been idle for `calm` steals nothing, and after `patience` is swamped.
    pub(crate) calm: u64,
    pub(crate) patience: u64,
    /// How long a worker that has waited for others then takes no stranger's bucket.
    pub(crate) wariness: u64,
    /// A worker offers buckets if it is swamped, or has more load than this.
    pub(crate) behind: f32,
    /// A thief must end up with no more load than this.
    pub(crate) ceiling: f32,
    /// And this much below the load that the owner had.
    pub(crate) margin: f32,
    /// A bucket that costs less is not worth a move.
    pub(crate) least_cost: f32,
}

impl Temper {
    pub fn steady(cycles_per_millisecond: u64) -> Self {
        let ms = cycles_per_millisecond;
        Self {
            period: ms / 4,
            memory: 12 * ms,
            stay: 10 * ms,
            lasting: 30 * ms,
            calm: 6 * ms,
            patience: 8 * ms,
            wariness: 10 * ms,
            behind: 0.97,
            ceiling: 0.96,
            margin: 0.05,
            least_cost: 0.005,
        }
    }

    /// Measures, and moves nothing.
    pub fn fixed(cycles_per_millisecond: u64) -> Self {
        Self { behind: f32::INFINITY, patience: u64::MAX, ..Self::steady(cycles_per_millisecond) }
    }

    /// Moves buckets all the time and for no reason, to show that moving is safe.
    pub fn restless() -> Self {
        let any = f32::NEG_INFINITY;
        Self {
            stay: 1,
            behind: any,
            patience: u64::MAX,
            calm: u64::MAX,
            ceiling: f32::INFINITY,
            margin: any,
            least_cost: any,
            ..Self::steady(0)
        }
    }
}
