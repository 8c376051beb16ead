//! Swaps one prefix for another of its length.

use ipnet::IpNet;
use ngfwd_wire::{DropReason, Tuple};

#[derive(Clone, Copy, Debug)]
pub(super) struct Swap {
    to: u128,
    hosts: u128,
    length: u8,
    /// What NPTv6 adds to one word of the address, so that its one's complement sum stays.
    adjustment: Option<u16>,
}

impl Swap {
    pub(super) fn new(from: IpNet, to: IpNet, is_neutral: bool) -> Self {
        let [old, new] = [from, to].map(|net| Tuple::bits(net.network()));
        Self {
            to: new,
            hosts: Tuple::bits(to.hostmask()),
            length: to.prefix_len(),
            adjustment: is_neutral.then(|| add(sum(old), !sum(new))),
        }
    }

    /// RFC 6296 has no mapping for an address whose word to adjust is all ones.
    pub(super) fn apply(&self, address: u128) -> Result<u128, DropReason> {
        let swapped = self.to | address & self.hosts;
        let Some(adjustment) = self.adjustment else { return Ok(swapped) };
        let shifts: &[u32] = if self.length <= 48 { &[64] } else { &[48, 32, 16, 0] };
        let word = |shift: u32| (swapped >> shift) as u16;
        let &shift = shifts.iter().find(|&&it| word(it) != u16::MAX).ok_or(DropReason::Martian)?;
        let adjusted = add(word(shift), adjustment) % u16::MAX;
        Ok(swapped & !(0xffff << shift) | u128::from(adjusted) << shift)
    }
}

fn add(a: u16, b: u16) -> u16 {
    let (sum, carry) = a.overflowing_add(b);
    sum + u16::from(carry)
}

fn sum(address: u128) -> u16 {
    (0..8).fold(0, |sum, word| add(sum, (address >> (16 * word)) as u16))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both_ways(inside: &str, outside: &str) -> [Swap; 2] {
        let [inside, outside] = [inside, outside].map(|net| net.parse().unwrap());
        [Swap::new(inside, outside, true), Swap::new(outside, inside, true)]
    }

    #[test]
    fn gives_the_example_of_rfc_6296() {
        let [out, back] = both_ways("fd01:203:405::/48", "2001:db8:1::/48");
        let [inside, outside] = ["fd01:203:405:1::1234", "2001:db8:1:d550::1234"]
            .map(|address| Tuple::bits(address.parse().unwrap()));
        assert_eq!((out.apply(inside), back.apply(outside)), (Ok(outside), Ok(inside)));
        assert_eq!(out.apply(inside | 0xffff << 64), Err(DropReason::Martian));
    }

    #[test]
    fn a_long_prefix_keeps_the_sum_and_comes_back() {
        let [out, back] = both_ways("fd00:1:2:300::/56", "2001:db8:5:600::/56");
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..5000 {
            let inside = back.to | random.u128(..) & back.hosts | (round % 2 * 0xffff) << 48;
            let outside = out.apply(inside).unwrap();
            assert_eq!(outside >> 64, (out.to | inside & out.hosts) >> 64);
            assert_eq!((sum(outside), back.apply(outside)), (sum(inside), Ok(inside)));
        }
    }
}
