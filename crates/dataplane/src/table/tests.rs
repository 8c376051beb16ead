use std::collections::BTreeMap;

use ngfwd_wire::Tuple;

use super::*;

fn key(number: u16) -> Hashed {
    SECRET.hash(FlowKey::new(&Tuple { ports: [0, number], ..Tuple::default() }, 0, [0; 3]).0)
}

impl Value for u16 {
    fn alias(&self, _: &FlowKey) -> Option<FlowKey> {
        self.is_multiple_of(3).then(|| key(self + 5000).key)
    }
}

#[test]
fn behaves_like_a_map_with_deadlines() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut table = Table::default();
    let mut model = BTreeMap::<u16, (Second, bool)>::new();
    let mut now = 1_700_000_000;
    for _ in 0..40_000 {
        let number = random.u16(..300);
        let found = table.find(&key(number));
        assert_eq!(found.map(|at| table.entry(at).value), model.get(&number).map(|_| number));
        assert_eq!(table.find(&key(number + 5000)), found.filter(|_| number.is_multiple_of(3)));
        let (deadline, evictable) = (now + random.u32(1..200), random.bool());
        match (random.u8(..20), found) {
            (0, _) => {
                now += if random.u8(..50) == 0 { 150 } else { random.u32(..4) };
                while let Some(entry) = table.expire(now, &mut { usize::MAX }) {
                    assert!(model.remove(&entry.value).unwrap().0 <= now);
                }
                assert!(model.values().all(|&(deadline, _)| deadline > now));
            }
            (1, _) => match table.evict() {
                Some(entry) => assert!(model.remove(&entry.value).unwrap().1),
                None => assert!(model.values().all(|&(_, evictable)| !evictable)),
            },
            (2..6, Some(at)) => assert!(model.remove(&table.remove(at).value).is_some()),
            (_, found) => {
                match found {
                    Some(at) => table.reschedule(at, deadline, evictable),
                    None => drop(table.insert(&key(number), number, deadline, evictable)),
                }
                model.insert(number, (deadline, evictable));
            }
        }
    }
}

#[test]
fn evicts_the_oldest_and_gives_memory_back() {
    let mut table = Table::default();
    for number in 0..1000 {
        table.insert(&key(number), number, 30 + u32::from(number / 100), true);
    }
    assert!(std::iter::from_fn(|| table.evict()).map(|entry| entry.value).eq(0..1000));
    assert!(table.entries.capacity() <= 16);
}
