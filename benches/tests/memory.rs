//! The count is the whole process's, so this file must stay at one test.

use fastrand::Rng;
use ngfwd_benches::memory::Idle;
use ngfwd_benches::rules;

#[test]
fn idle_flows_stay_within_their_memory() {
    let engine = rules::compile(&rules::mixed(&mut Rng::with_seed(1), 60));
    // Over a doubling, so that tables are seen just after they have grown.
    let tracked = Vec::from_iter((16_000..=34_000).step_by(500));
    for (kind, counts) in [
        (Idle::Tracked, &tracked[..]),
        (Idle::Http, &[2000]),
        (Idle::Tls, &[2000]),
        (Idle::UnknownShort, &[2000]),
    ] {
        let sizes = kind.bytes_per_flow(&engine, counts);
        // No flow is smaller than its addresses: the count must be seeing them.
        assert!(sizes.iter().all(|size| (32..=kind.target()).contains(size)), "{kind:?} {sizes:?}");
    }
}
