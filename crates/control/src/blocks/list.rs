//! Which networks are blocked, and until when. A request is taken whole or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use ipnet::IpNet;
use ngfwd_api::Limit;
use ngfwd_api::blocks::{Block, BlockRequest, Blocks, Unblocked};
use ngfwd_config::range_text;

use crate::state::tables::{SavedBlock, end_after, seconds_until};
use crate::views::terms;

const MOST_BLOCKS: usize = 10_000;
const LONGEST_SECONDS: u64 = 30 * 86_400;
const LONGEST_NOTE: usize = 200;

#[derive(Default)]
pub(crate) struct Blocklist(BTreeMap<IpNet, Term>);

struct Term {
    until: Instant,
    note: Option<String>,
}

impl Blocklist {
    pub(super) fn add(&mut self, request: &BlockRequest, now: Instant) -> Result<Blocks> {
        let BlockRequest { addresses, seconds, note } = request;
        let networks = read(addresses)?;
        ensure!((1..=LONGEST_SECONDS).contains(seconds), "a block lasts from a second to 30 days");
        ensure!(
            note.as_ref().is_none_or(|note| note.len() <= LONGEST_NOTE),
            "a note has at most {LONGEST_NOTE} bytes"
        );
        if let Some(everything) = networks.iter().find(|it| it.prefix_len() == 0) {
            bail!("{everything} is every address; to stop all traffic, change the policy");
        }
        let total = self.0.len() + networks.iter().filter(|it| !self.0.contains_key(it)).count();
        ensure!(total <= MOST_BLOCKS, "that makes {total} blocks, and {MOST_BLOCKS} is the most");
        let until = now + Duration::from_secs(*seconds);
        self.0.extend(networks.iter().map(|&it| (it, Term { until, note: note.clone() })));
        let blocks = Vec::from_iter(networks.iter().map(|&it| self.describe(it, now)));
        Ok(Blocks { matched: blocks.len() as u64, blocks })
    }

    pub(super) fn remove(&mut self, addresses: &[String], now: Instant) -> Result<Unblocked> {
        let networks = read(addresses)?;
        if let Some(&absent) = networks.iter().find(|it| !self.0.contains_key(it)) {
            match self.covering(absent).next() {
                Some(wider) => bail!("{} is blocked only as part of {wider}", text(absent)),
                None => bail!("there is no block of {}", text(absent)),
            }
        }
        self.0.retain(|network, _| !networks.contains(network));
        let wider = BTreeSet::from_iter(networks.iter().flat_map(|&it| self.covering(it)));
        Ok(Unblocked {
            addresses: networks.into_iter().map(text).collect(),
            still_covered_by: wider.into_iter().map(|it| self.describe(it, now)).collect(),
        })
    }

    pub(super) fn has_expired(&self, now: Instant) -> bool {
        self.0.values().any(|term| term.until <= now)
    }

    pub(super) fn take_expired(&mut self, now: Instant) -> Vec<String> {
        self.0.extract_if(.., |_, term| term.until <= now).map(|(it, _)| text(it)).collect()
    }

    pub(crate) fn save(&self, now: Instant) -> Vec<SavedBlock> {
        let save = |(network, term): (&IpNet, &Term)| SavedBlock {
            address: network.addr(),
            length: network.prefix_len(),
            left: seconds_until(term.until, now),
            note: term.note.clone(),
        };
        self.0.iter().map(save).collect()
    }

    /// With those that were saved `age` seconds ago. True if other networks are now blocked.
    pub(crate) fn replace(&mut self, saved: Vec<SavedBlock>, age: u32, now: Instant) -> bool {
        let block = |SavedBlock { address, length, left, note }| {
            Some((
                IpNet::new(address, length).ok()?.trunc(),
                Term { until: end_after(left, age, now)?, note },
            ))
        };
        let old = std::mem::replace(
            &mut self.0,
            saved.into_iter().filter_map(block).take(MOST_BLOCKS).collect(),
        );
        old.keys().ne(self.0.keys())
    }

    pub(super) fn networks(&self) -> Vec<IpNet> {
        self.0.keys().copied().collect()
    }

    pub(super) fn list(&self, address: Option<IpNet>, limit: Limit, now: Instant) -> Blocks {
        let picked = self.0.keys().filter(|&&own| address.is_none_or(|it| terms::overlap(it, own)));
        let blocks = picked.clone().take(limit.get()).map(|&it| self.describe(it, now)).collect();
        Blocks { matched: picked.count() as u64, blocks }
    }

    fn covering(&self, network: IpNet) -> impl Iterator<Item = IpNet> {
        std::iter::successors(network.supernet(), IpNet::supernet)
            .filter(|it| self.0.contains_key(it))
    }

    fn describe(&self, network: IpNet, now: Instant) -> Block {
        let Term { until, note } = &self.0[&network];
        let seconds_left = seconds_until(*until, now).into();
        Block { address: text(network), seconds_left, note: note.clone() }
    }
}

fn read(addresses: &[String]) -> Result<BTreeSet<IpNet>> {
    ensure!(!addresses.is_empty(), "no address was given");
    addresses.iter().map(|text| terms::network(text)).collect()
}

fn text(network: IpNet) -> String {
    range_text(&(network.network()..=network.broadcast()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(addresses: &str, seconds: u64) -> BlockRequest {
        BlockRequest {
            addresses: addresses.split(' ').map(Into::into).collect(),
            seconds,
            note: None,
        }
    }

    #[test]
    fn a_block_ends_at_the_time_that_it_was_last_given() {
        let (mut list, now) = (Blocklist::default(), Instant::now());
        let after = |seconds| now + Duration::from_secs(seconds);
        list.add(&request("192.0.2.1 192.0.2.2", 10), now).unwrap();
        list.add(&request("192.0.2.2/32", 60), after(5)).unwrap();
        assert!(!list.has_expired(after(9)) && list.has_expired(after(10)));
        assert_eq!(list.take_expired(after(64)), ["192.0.2.1"]);
        assert_eq!(list.list(None, Limit::default(), after(64)).blocks[0].seconds_left, 1);
    }

    #[test]
    fn a_refused_request_changes_nothing() {
        let (mut list, now) = (Blocklist::default(), Instant::now());
        let many = Vec::from_iter((1..MOST_BLOCKS).map(|host| format!("2001:db8::{host}")));
        list.add(&request(&many.join(" "), 1), now).unwrap();
        for (addresses, seconds, why) in [
            ("192.0.2.1 192.0.2.2", 1, "10000 is the most"),
            ("192.0.2.1 nonsense", 1, "not a prefix"),
            ("192.0.2.1/24", 1, "host bits"),
            ("::/0", 1, "every address"),
            ("192.0.2.1", 0, "a second to 30 days"),
            ("192.0.2.1", u64::MAX, "a second to 30 days"),
        ] {
            let error = list.add(&request(addresses, seconds), now).unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
        list.remove(&["2001:db8::1".into(), "192.0.2.1".into()], now).unwrap_err();
        assert_eq!(list.networks().len(), MOST_BLOCKS - 1);
        list.add(&request("2001:db8::1 192.0.2.1", 1), now).unwrap();
    }

    #[test]
    fn unblocking_names_a_wider_block() {
        let (mut list, now) = (Blocklist::default(), Instant::now());
        list.add(&request("192.0.2.0/24 192.0.2.1", 10), now).unwrap();
        let mut unblock = || list.remove(&["192.0.2.1".into()], now);
        assert_eq!(unblock().unwrap().still_covered_by[0].address, "192.0.2.0/24");
        assert!(unblock().unwrap_err().to_string().ends_with("part of 192.0.2.0/24"));
    }
}
