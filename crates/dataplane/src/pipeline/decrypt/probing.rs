//! Opens a probe's flow. It has its client's addresses and another port, so that it takes the same
//! routes and translations, and lies in the same bucket.

use ngfwd_tls::{Failure, Probe};
use ngfwd_wire::{FlowKey, Packet, Time, Tuple, rss};

use super::Allocate;
use crate::Counter;
use crate::decryption::{Cause, Claim, Prober, Proof, Proxy, Role};
use crate::pipeline::{Bucket, Lookup, Pipeline};

/// Below those that Linux and Windows choose for themselves.
const PORTS: std::ops::Range<u16> = 10_000..32_768;

pub(super) fn is_owed(proxy: &Proxy) -> bool {
    let is_unasked = |claim: &Claim| claim.proof.is_none();
    matches!(&proxy.role, Role::Watch(watch) if watch.claim.as_deref().is_some_and(is_unasked))
}

impl<P: Packet> Pipeline<P> {
    /// For the flow `at`, which may lie elsewhere in its table afterwards.
    pub(super) fn open_probe(
        &mut self,
        number: usize,
        at: usize,
        now: Time,
        buffers: Allocate<'_, P>,
    ) -> Option<()> {
        let lookup = self.free_port(number, at, now);
        let entry = self.buckets.get(number).ok()?.flows.entry(at);
        let (near, real, ingress, rule) =
            (entry.near(), entry.real(), entry.value.ingress, entry.value.rule);
        let Proxy { looks, role: Role::Watch(watch), .. } = entry.value.proxy_mut()? else {
            return None;
        };
        let (segment_size, claim) = (watch.segment_size()?, watch.claim.as_mut()?);
        let prepared = self.out.snapshot.decryption.take_seat().zip(lookup).ok_or(Failure::Limit);
        let prepared = prepared.and_then(|(seat, (lookup, port))| {
            let probe = Probe::new(&claim.profile, &claim.hello, near.destination())?;
            Ok(((probe, seat), lookup, port))
        });
        let (probe, lookup, port) = match prepared {
            Ok(prepared) => prepared,
            Err(failure) => {
                claim.proof = Some(Proof::new(Err(failure).into()));
                return None;
            }
        };
        let first = self.hasher.digest((lookup.key.key(), now)) as u32;
        let (prober, proof) = Prober::new(probe, first, segment_size, now);
        claim.proof = Some(proof.clone());
        let proxy = Proxy::new(looks.clone(), Role::Probe(prober));
        let [near, real] = [near, real].map(|it| Tuple { ports: [port, it.ports[1]], ..it });
        match self.open_own([near, real], (ingress, rule), proxy, (&lookup, buffers), now) {
            Some(at) => self.wake(number, at, Cause::Timer, [now; 2]),
            None => _ = proof.set(Err(Failure::Limit)),
        }
        self.out.tally[Counter::TlsProbes] += 1;
        Some(())
    }

    fn free_port(&mut self, number: usize, at: usize, now: Time) -> Option<(Lookup, u16)> {
        let (Bucket { flows, .. }, snapshot) = (self.buckets.get(number).ok()?, &self.out.snapshot);
        let entry = flows.entry(at);
        let (near, vlans) = (entry.near(), entry.key.vlans());
        let wire = snapshot.port(entry.value.ingress[0]).wire;
        let start = self.hasher.digest((entry.key, now)) as usize % PORTS.len();
        PORTS.cycle().skip(start).take(PORTS.len()).find_map(|port| {
            let tuple = Tuple { ports: [port, near.ports[1]], ..near };
            (snapshot.buckets.bucket(rss::hash(&tuple)) == number).then_some(())?;
            let (key, reversed) = FlowKey::new(&tuple, wire, vlans);
            let key = self.hasher.hash(key);
            // Any earlier probe's flow may give way.
            let is_free = flows.find(&key).is_none_or(|at| {
                let proxy = flows.entry(at).value.proxy();
                proxy.is_some_and(|it| matches!(it.role, Role::Probe(_)) && it.role.is_over())
            });
            is_free.then_some((Lookup { key, reversed, bucket: number }, port))
        })
    }
}
