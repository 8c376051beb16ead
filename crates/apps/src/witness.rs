//! What DNS has said lately about the names of applications.

use std::net::IpAddr;

use ngfwd_protocols::Lookup;
use ngfwd_wire::{Time, Tuple};

use crate::{App, Catalog, Sightings};

const FACTS: usize = 1 << 17;
const QUERY_SECONDS: u32 = 10;
/// Clients go on using an address for a while after its time is up, and answers may say zero.
const GRACE_SECONDS: u32 = 120;
const LONGEST_TTL: u32 = 86_400;
const MOST_ADDRESSES: usize = 64;

#[derive(Hash)]
enum Key<'a> {
    Asked(([u128; 2], [u16; 2]), u16, &'a [u8]),
    /// A server, for the client that asked. Without a client, a configured resolver has said it.
    Server(Option<IpAddr>, IpAddr),
    /// A configured resolver has given this address for this name.
    Vouched(&'a [u8], IpAddr),
}

#[derive(Debug)]
pub struct Witness(Sightings);

impl Default for Witness {
    fn default() -> Self {
        Self(Sightings::new(FACTS))
    }
}

impl Witness {
    /// `flow` is as the client sends it.
    pub fn note_query(&self, flow: &Tuple, query: &Lookup<'_>, now: Time) {
        self.0.note(
            Key::Asked((flow.addresses, flow.ports), query.id, query.name()),
            QUERY_SECONDS,
            now,
        );
    }

    pub fn was_asked(&self, flow: &Tuple, answer: &Lookup<'_>, now: Time) -> bool {
        self.0.has(Key::Asked((flow.addresses, flow.ports), answer.id, answer.name()), now)
    }

    /// An answer's addresses, each with the seconds for which to believe it.
    pub fn addresses<'a>(answer: &Lookup<'a>) -> impl Iterator<Item = (IpAddr, u32)> + use<'a> {
        let lasting =
            |(address, ttl): (IpAddr, u32)| (address, ttl.min(LONGEST_TTL) + GRACE_SECONDS);
        answer.addresses().take(MOST_ADDRESSES).map(lasting)
    }

    pub fn cares_for(catalog: &Catalog, name: &[u8]) -> bool {
        catalog.of_name(name).is_some()
    }

    /// `client` is who asked, unless a configured resolver has answered. What any other server says
    /// is believed only of that client's flows, and vouches for nothing.
    pub fn note_answer(
        &self,
        catalog: &Catalog,
        answer: &Lookup<'_>,
        client: Option<IpAddr>,
        now: Time,
    ) {
        let Some(app) = catalog.of_name(answer.name()) else { return };
        for (address, seconds) in Self::addresses(answer) {
            self.0.put(Key::Server(client, address), app.0, seconds, now);
            if client.is_none() {
                self.vouch(answer.name(), address, seconds, now);
            }
        }
    }

    /// Whose server a flow leads to, and whether a configured resolver has said so.
    pub(crate) fn recall(&self, flow: &Tuple, now: Time) -> Option<(App, bool)> {
        let seen = |client| {
            Some((App(self.0.get(Key::Server(client, flow.destination()), now)?), client.is_none()))
        };
        seen(None).or_else(|| seen(Some(flow.source())))
    }

    /// A configured resolver has given `address` for `name`.
    pub fn vouch(&self, name: &[u8], address: IpAddr, seconds: u32, now: Time) {
        self.0.note(Key::Vouched(name, address), seconds, now);
    }

    pub fn vouches(&self, name: &[u8], server: IpAddr, now: Time) -> bool {
        self.0.has(Key::Vouched(name, server), now)
    }
}
