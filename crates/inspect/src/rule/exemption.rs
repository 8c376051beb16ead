use std::sync::Arc;

use super::RangeSet;

/// Addresses whose matches of a rule raise no alert.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Exemption {
    /// Source first.
    pub(crate) addresses: [Arc<RangeSet>; 2],
    pub(crate) either_way: bool,
    /// True for `suppress`, under which a rule still drops.
    pub(crate) keeps_action: bool,
}

impl Exemption {
    pub(crate) fn covers(&self, [source, destination]: [u128; 2]) -> bool {
        let one_way = |from, to| self.addresses[0].contains(from) && self.addresses[1].contains(to);
        one_way(source, destination) || self.either_way && one_way(destination, source)
    }
}
