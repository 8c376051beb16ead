//! Users, lists and domains, as tables.

use ngfwd_api::objects::{Binding, Lists, Users};

use super::cells::{duration, listing, or_dash};
use crate::terminal::{self, number};

pub(super) fn users(Users { matched, bindings }: &Users) -> String {
    table(*matched, bindings)
}

pub(crate) fn table(matched: u64, bindings: &[Binding]) -> String {
    let words = |all: &[String]| or_dash((!all.is_empty()).then(|| all.join(",")));
    let rows = bindings.iter().map(|it| {
        let [user_ends, posture_ends] =
            [it.user_seconds_left, it.posture_seconds_left].map(|it| or_dash(it.map(duration)));
        [
            it.address.clone(),
            or_dash(it.user.as_ref()),
            words(&it.groups),
            user_ends,
            words(&it.posture),
            posture_ends,
        ]
    });
    listing("users", matched, ["ADDRESS", "USER", "GROUPS", "ENDS IN", "POSTURE", "ENDS IN"], rows)
}

pub(super) fn lists(Lists { lists, domains }: &Lists) -> String {
    let rows = lists.iter().map(|it| {
        let [ranges, names, skipped] =
            [it.address_ranges, it.names, it.skipped_lines].map(|it| number(it as u64));
        [it.name.clone(), ranges, names, skipped, or_dash(it.fetched_seconds.map(duration))]
    });
    let failures =
        lists.iter().filter_map(|it| Some(format!("{}: {}", it.name, it.failure.as_ref()?)));
    let sizes = domains.iter().map(|it| [it.name.clone(), number(it.addresses as u64)]);
    listing("lists", lists.len() as u64, ["LIST", "RANGES", "NAMES", "SKIPPED LINES", "AGE"], rows)
        + &terminal::lines(failures)
        + "\n"
        + &listing("domains", domains.len() as u64, ["DOMAIN", "ADDRESSES"], sizes)
}
