use std::collections::HashSet;
use std::sync::Barrier;

use ngfwd_crypto::Window;

#[test]
fn zero_and_repeats_are_refused_even_within_a_burst() {
    let window = Window::new(false);
    assert_eq!((window.guess(0), window.accept(&[0]), window.accept(&[])), (None, 0, 0));
    assert!(window.is_empty());
    assert_eq!(window.accept(&[1, 40, 1, 0, 2, 40]), 0b010011);
    assert_eq!(window.accept(&[2, 3, 40]), 0b010);
    assert!(!window.is_empty());
    assert_eq!(window.accept(&Vec::from_iter(100..140)), u32::MAX);
    assert_eq!(window.accept(&[131, 132]), 0b10);
}

#[test]
fn a_packet_may_be_late_by_the_size_of_the_window() {
    for newest in 100_000..100_040 {
        let window = Window::new(false);
        window.accept(&[newest]);
        let (late, too_late) = (newest - Window::SIZE, newest - Window::SIZE - 32);
        assert_eq!((window.guess(late as u32), window.guess(too_late as u32)), (Some(late), None));
        assert_eq!(window.accept(&[late, too_late]), 0b01);
    }
}

#[test]
fn the_high_half_is_inferred_on_both_sides_of_a_wrap() {
    let window = Window::new(true);
    assert_eq!((window.guess(0), window.guess(u32::MAX)), (None, Some(u32::MAX.into())));
    window.accept(&[(5 << 32) - 10]);
    assert_eq!(window.guess(0), Some(5 << 32));
    assert_eq!(window.guess(u32::MAX - 100), Some((5 << 32) - 101));
    window.accept(&[(5 << 32) + 10]);
    assert_eq!(window.guess(u32::MAX - 100), Some((5 << 32) - 101));
    assert_eq!(window.guess(3), Some((5 << 32) + 3));
    assert_eq!(window.guess(u32::MAX - 20_000), Some((6 << 32) - 20_001));
    assert_eq!(window.accept(&[u64::MAX, u64::MAX]), 1);
    assert_eq!((window.guess(u32::MAX - 1), window.guess(3)), (Some(u64::MAX - 1), None));
}

#[test]
fn it_agrees_with_a_set_of_every_number_seen() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (window, mut seen, mut newest) = (Window::new(true), HashSet::new(), 0u64);
        for _ in 0..500 {
            let jump = [0, 0, 0, 50, 8192, 1 << 31, 1 << 40][random.usize(..7) * random.usize(..2)];
            let (around, spread) = (newest + jump + 20, [40, 300, 10_000][random.usize(..3)]);
            let number = |_| around.saturating_sub(random.u64(..spread));
            let burst: Vec<_> = (0..1 + seed * 31 / 19).map(number).collect();
            let accepted = window.accept(&burst);
            let (before, after) = (newest, burst.iter().fold(newest, |a, &b| a.max(b)));
            for (at, &sequence) in burst.iter().enumerate() {
                if accepted >> at & 1 == 1 {
                    assert!(sequence != 0 && seen.insert(sequence), "{sequence} came twice");
                    assert!(sequence + Window::SIZE + 32 > before);
                } else {
                    let is_old = sequence == 0 || sequence + Window::SIZE < after;
                    assert!(is_old || seen.contains(&sequence), "{sequence} was new");
                }
                if sequence != 0 && sequence + Window::SIZE >= after {
                    assert_eq!(window.guess(sequence as u32), Some(sequence));
                }
            }
            newest = after;
        }
    }
}

/// Every thread offers every number, and they wait for each other after each `stride`.
fn accepted_by_threads(count: u64, stride: usize) -> Vec<u64> {
    let (window, barrier) = (Window::new(true), Barrier::new(4));
    let offer = |seed| {
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(seed), Vec::new());
        for numbers in Vec::from_iter(1..=count).chunks_mut(stride) {
            numbers.chunks_mut(100).for_each(|near| random.shuffle(near));
            barrier.wait();
            for burst in numbers.chunks(1 + seed as usize * 10) {
                let new = window.accept(burst);
                accepted
                    .extend((0..burst.len()).filter(|at| new >> at & 1 == 1).map(|at| burst[at]));
            }
        }
        accepted
    };
    let mut all: Vec<_> = std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|seed| scope.spawn(move || offer(seed)));
        threads.into_iter().flat_map(|it| it.join().unwrap()).collect()
    });
    all.sort_unstable();
    all
}

#[test]
fn threads_accept_each_number_once_whether_they_keep_together_or_fall_laps_behind() {
    for stride in [4000, 100_000] {
        assert!(accepted_by_threads(100_000, stride).into_iter().eq(1..=100_000));
    }
}
