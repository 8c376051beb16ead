use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use fastrand::Rng;

use super::*;

const ZONES: [ZoneId; 4] = [ZoneId(0), ZoneId(1), ZoneId(2), ZoneId::LOCAL];
const PROTOCOLS: [u8; 4] = [0, 1, 6, 255];

/// Draws from few values, at both ends of each field, so that ranges touch, nest and repeat.
struct Maker {
    random: Rng,
    values: u128,
    longest: u128,
    wild_percent: u8,
}

impl Maker {
    /// Narrower fields keep the low bits.
    fn value(&mut self) -> u128 {
        let value = self.random.u128(..self.values);
        if self.random.bool() { value } else { !value }
    }

    fn bounds(&mut self, highest: u128) -> [u128; 2] {
        let first = self.value() & highest;
        [first, first.saturating_add(self.random.u128(..self.longest)).min(highest)]
    }

    fn addresses(&mut self) -> AddressRange {
        let [first, last]: [IpAddr; 2] = if self.random.bool() {
            self.bounds(u128::MAX).map(|bits| Ipv6Addr::from_bits(bits).into())
        } else {
            self.bounds(u32::MAX.into()).map(|bits| Ipv4Addr::from_bits(bits as u32).into())
        };
        first..=last
    }

    fn service(&mut self) -> Service {
        let [first, last] = self.bounds(u16::MAX.into()).map(|port| port as u16);
        Service { protocol: PROTOCOLS[self.random.usize(..4)], ports: first..=last }
    }

    fn list<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.random.usize(1..=most)).map(|_| make(self)).collect()
    }

    fn field<T>(&mut self, make: impl FnMut(&mut Self) -> T) -> Option<Vec<T>> {
        (self.random.u8(..100) >= self.wild_percent).then(|| self.list(3, make))
    }

    fn set<T>(&mut self, shared: &[Arc<[T]>], make: fn(&mut Self) -> T) -> Option<Set<T>> {
        self.field(|maker| match shared.get(maker.random.usize(..3 * shared.len())) {
            Some(part) => part.clone(),
            None => maker.list(4, make).into(),
        })
    }

    fn rules(&mut self, count: usize) -> Vec<Selector> {
        let addresses = self.list(8, |maker| maker.list(30, Self::addresses).into());
        let services = self.list(8, |maker| maker.list(30, Self::service).into());
        let rule = |_| Selector {
            from: self.field(|maker| ZONES[maker.random.usize(..3)]),
            to: self.field(|maker| ZONES[maker.random.usize(..4)]),
            source: self.set(&addresses, Self::addresses),
            destination: self.set(&addresses, Self::addresses),
            service: self.set(&services, Self::service),
        };
        (0..count).map(rule).collect()
    }

    /// Returns what the questions found.
    fn compare(&mut self, rules: &[Selector], questions: usize) -> Vec<Option<usize>> {
        let classifiers = [Classifier::new(rules), Classifier::indexed(&Vec::from_iter(rules))];
        let ask = |_| {
            let (ipv6, protocol) = (self.random.bool(), PROTOCOLS[self.random.usize(..4)]);
            let addresses = [(); 2].map(|()| self.value() & if ipv6 { !0 } else { 0xffff_ffff });
            let tuple = &Tuple { addresses, ports: [7, self.value() as u16], protocol, ipv6 };
            let icmp_type = (protocol == 1).then(|| self.value() as u8);
            let [from, to] = [3, 4].map(|zones| ZONES[self.random.usize(..zones)]);
            let question = Question { from, to, tuple, icmp_type };
            let expected = rules.iter().position(|rule| scan::matches(rule, &question));
            let found = classifiers.each_ref().map(|it| it.first(&question));
            assert_eq!(found, [expected; 2], "{from:?} {to:?} {tuple:?}");
            expected
        };
        (0..questions).map(ask).collect()
    }
}

#[test]
fn it_agrees_with_trying_each_rule_in_turn() {
    let mut answers = Vec::new();
    for seed in 0..90 {
        let mut random = Rng::with_seed(seed);
        let count = [0, 1, 2, 10, 63, 64, 65, 300, 1100][seed as usize % 9];
        let values = 1 << random.u32(2..12);
        let (longest, wild_percent) =
            (1 + (values >> random.u32(..6)), [0, 10, 40][random.usize(..3)]);
        let mut maker = Maker { random, values, longest, wild_percent };
        let rules = maker.rules(count);
        answers.extend(maker.compare(&rules, 300));
    }
    assert!(answers.iter().filter(|answer| answer.is_none()).count() > 1000);
    assert!(answers.iter().filter(|&&answer| answer >= Some(64)).count() > 500);
}

#[test]
fn order_holds_from_one_band_to_the_next() {
    let mut maker = Maker { random: Rng::with_seed(1), values: 8, longest: 3, wild_percent: 30 };
    let mut rules = vec![Selector { from: Some(vec![ZoneId(9)]), ..Selector::default() }; BAND - 5];
    rules.extend(maker.rules(40));
    let answers = maker.compare(&rules, 100);
    assert!(answers.iter().flatten().any(|&rule| rule < BAND));
    assert!(answers.iter().flatten().any(|&rule| rule >= BAND));
}
