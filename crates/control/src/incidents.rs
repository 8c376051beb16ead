//! Recent drops and alerts, in bounded memory.
//!
//! Each is charged to its sender, so a noisy host pushes out only its own. Senders are grouped by
//! port and by kind of incident, and the largest group gives way, so a flood from forged addresses
//! erases neither the hosts of other ports nor the alerts.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;

use ipnet::IpNet;
use lru::LruCache;
use ngfwd_dataplane::{Detail, Event, Failure, Undecrypted};
use ngfwd_inspect::Signature;
use ngfwd_wire::{Cap, Direction, DropReason, Time, Tuple};

/// Full, that is about 25 MB.
const SENDERS: usize = 4096;
const BY_SENDER: usize = 32;
const BLOCKED_FLOWS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    Drop(DropReason),
    Alert { blocked: bool },
    Undecryptable(Failure),
}

#[derive(Clone, Debug)]
pub(crate) struct Incident {
    pub(crate) first: Time,
    pub(crate) last: Time,
    pub(crate) count: u64,
    pub(crate) cause: Cause,
    pub(crate) port: usize,
    pub(crate) tuple: Tuple,
    translated: Option<Tuple>,
    pub(crate) policy: Option<Arc<str>>,
    pub(crate) signature: Option<Arc<Signature>>,
}

/// A port, and whether these are alerts.
type Group = (usize, bool);

pub(crate) struct Incidents {
    /// None is empty. Each sender's latest is last.
    groups: HashMap<Group, LruCache<IpAddr, Vec<Incident>>>,
    senders: usize,
    /// The rule that last dropped a packet, by flow id, since a drop's own event does not say.
    blockers: LruCache<u64, Arc<Signature>>,
}

impl Default for Incidents {
    fn default() -> Self {
        Self { groups: HashMap::new(), senders: 0, blockers: LruCache::new(BLOCKED_FLOWS) }
    }
}

impl Incidents {
    /// Ignores other events than drops, alerts and connections that decrypting has ended.
    pub(crate) fn note(&mut self, event: &Event) {
        let Some((cause, signature)) = self.cause(event) else { return };
        let Event { time, port, tuple, translated, .. } = *event;
        let server = usize::from(event.direction != Some(Direction::ToClient));
        let aim =
            |it: &Tuple| (it.addresses[1], it.protocol, it.has_ports().then_some(it.ports[server]));
        let own = self.of_sender((port, matches!(cause, Cause::Alert { .. })), tuple.source());
        let repeated = own.iter().rposition(|it| {
            (it.cause, aim(&it.tuple)) == (cause, aim(&tuple))
                && (&it.policy, &it.signature) == (&event.policy, &signature)
        });
        let (first, last, count) = match repeated.map(|at| own.remove(at)) {
            Some(earlier) => (earlier.first.min(time), earlier.last.max(time), earlier.count + 1),
            None => (time, time, 1),
        };
        if Cap::WhyIncidents.hit_if(own.len() == BY_SENDER) {
            own.remove(0);
        }
        let policy = event.policy.clone();
        own.push(Incident {
            first,
            last,
            count,
            cause,
            port,
            tuple,
            translated,
            policy,
            signature,
        });
    }

    /// In order of time, and how many earlier ones there are.
    pub(crate) fn latest(&self, hosts: IpNet, most: usize) -> (Vec<Incident>, usize) {
        // An alert comes before the drop that it causes.
        let order = |it: &&Incident| (it.last, matches!(it.cause, Cause::Drop(_)));
        let mut found = Vec::from_iter(self.about(hosts));
        let omitted = found.len().saturating_sub(most);
        if omitted > 0 {
            found.select_nth_unstable_by_key(omitted - 1, order);
        }
        found[omitted..].sort_by_key(order);
        (found[omitted..].iter().copied().cloned().collect(), omitted)
    }

    fn about(&self, hosts: IpNet) -> impl Iterator<Item = &Incident> {
        let all = self.groups.values().flatten().flat_map(|(_, incidents)| incidents);
        all.filter(move |incident| {
            let mut tuples = [&incident.tuple].into_iter().chain(&incident.translated);
            tuples.any(|it| hosts.contains(&it.source()) || hosts.contains(&it.destination()))
        })
    }

    fn cause(&mut self, event: &Event) -> Option<(Cause, Option<Arc<Signature>>)> {
        let flow = event.flow.map(|flow| flow.id);
        match event.detail {
            Detail::Alert { ref signature, blocked } => {
                if let Some(flow) = flow.filter(|_| blocked) {
                    let gone = self.blockers.push(flow, signature.clone());
                    Cap::WhyBlockedFlows.hit_if(gone.is_some_and(|(other, _)| other != flow));
                }
                Some((Cause::Alert { blocked }, Some(signature.clone())))
            }
            Detail::Decryption {
                outcome: Undecrypted::Refused(failure) | Undecrypted::Exempted(failure),
                ..
            } => Some((Cause::Undecryptable(failure), None)),
            Detail::Drop { reason, .. }
            | Detail::Decryption { outcome: Undecrypted::Cut(reason), .. } => {
                let by_rule = matches!(reason, DropReason::IpsRule | DropReason::FlowBlocked);
                let blocker = flow.filter(|_| by_rule).and_then(|flow| self.blockers.get(&flow));
                Some((Cause::Drop(reason), blocker.cloned()))
            }
            _ => None,
        }
    }

    fn of_sender(&mut self, group: Group, sender: IpAddr) -> &mut Vec<Incident> {
        if !self.groups.get(&group).is_some_and(|senders| senders.contains(&sender)) {
            match self.senders {
                SENDERS => self.forget_a_sender(group),
                _ => self.senders += 1,
            }
        }
        let senders = self.groups.entry(group).or_insert_with(LruCache::unbounded);
        senders.get_or_insert_mut(sender, Vec::new)
    }

    fn forget_a_sender(&mut self, growing: Group) {
        // A flood's own group has more than its share, so a flood causes no search.
        let share = SENDERS / self.groups.len();
        let own = self.groups.get(&growing).filter(|it| it.len() >= share).map(|_| growing);
        let largest = || self.groups.iter().max_by_key(|(_, it)| it.len()).map(|(&key, _)| key);
        let Some(group) = own.or_else(largest) else { return };
        let senders = self.groups.get_mut(&group).expect("it was just found");
        senders.pop_lru();
        Cap::WhySenders.hit();
        if senders.is_empty() {
            self.groups.remove(&group);
        }
    }
}

#[cfg(test)]
mod tests {
    use ngfwd_dataplane::PacketSummary;

    use super::*;

    const NOISY: u32 = 0x0a00_0001;
    const QUIET: u32 = 0x0a00_0002;
    const SERVER: u32 = 0xc000_0250;

    fn drop(port: usize, source: u32, ports: [u16; 2], second: u64) -> Event {
        let addresses = [source.into(), SERVER.into()];
        let packet = PacketSummary { length: 40, ttl: 64, tcp: None };
        let detail = Detail::Drop { reason: DropReason::PolicyDefault, packet };
        let tuple = Tuple { addresses, ports, protocol: 6, ipv6: false };
        Event { port, tuple, ..Event::bare(Time::from_secs(second), detail) }
    }

    fn about(incidents: &Incidents, host: u32) -> Vec<&Incident> {
        incidents.about(IpAddr::V4(host.into()).into()).collect()
    }

    #[test]
    fn repeats_from_any_client_port_are_one_incident_found_by_either_end() {
        let mut incidents = Incidents::default();
        (1..=500).for_each(|n| incidents.note(&drop(0, NOISY, [n, 23], n.into())));
        for host in [NOISY, SERVER] {
            let [found] = about(&incidents, host)[..] else { panic!("not folded") };
            let Incident { first, last, count, tuple, .. } = found;
            assert_eq!((first.secs(), last.secs(), *count, tuple.ports), (1, 500, 500, [500, 23]));
        }
        assert!(about(&incidents, QUIET).is_empty());
    }

    #[test]
    fn a_translated_host_is_found_by_both_its_addresses() {
        let (mut incidents, mut event) = (Incidents::default(), drop(0, QUIET, [9, 80], 1));
        event.translated = Some(Tuple { addresses: [7, SERVER.into()], ..event.tuple });
        incidents.note(&event);
        assert_eq!([7, QUIET].map(|host| about(&incidents, host).len()), [1, 1]);
    }

    #[test]
    fn a_scan_pushes_out_only_the_scanners_history() {
        let mut incidents = Incidents::default();
        incidents.note(&drop(0, QUIET, [9, 23], 1));
        (1..=u16::MAX).for_each(|port| incidents.note(&drop(0, NOISY, [9, port], 2)));
        let kept = [QUIET, NOISY, SERVER].map(|host| about(&incidents, host).len());
        assert_eq!(kept, [1, BY_SENDER, BY_SENDER + 1]);
        incidents.note(&drop(0, QUIET, [9, 25], 4));
        incidents.note(&drop(0, QUIET, [9, 24], 3));
        let (latest, omitted) = incidents.latest(IpNet::default(), 2);
        let ports = Vec::from_iter(latest.iter().map(|it| it.tuple.ports[1]));
        assert_eq!((ports, omitted), (vec![24, 25], BY_SENDER + 1));
    }

    #[test]
    fn forged_senders_erase_neither_other_ports_nor_alerts_and_then_give_way() {
        let mut incidents = Incidents::default();
        let (message, category) = ("".into(), "".into());
        let signature = Signature { gid: 1, sid: 1, rev: 1, message, category, severity: 1 };
        let detail = Detail::Alert { signature: signature.into(), blocked: false };
        incidents.note(&Event { detail, ..drop(1, NOISY, [9, 80], 1) });
        incidents.note(&drop(0, QUIET, [9, 23], 1));
        (0..20_000).for_each(|forged| incidents.note(&drop(1, forged, [9, 80], 2)));
        (0..100).for_each(|host| incidents.note(&drop(2, 1 << 30 | host, [9, 80], 3)));
        let kept = [QUIET, NOISY, 1 << 30, SERVER].map(|host| about(&incidents, host).len());
        assert_eq!(kept, [1, 1, 1, SENDERS]);
    }
}
