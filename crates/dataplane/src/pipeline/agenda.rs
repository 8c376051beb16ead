//! Orders a vector's inspected packets so that like follows like.
//!
//! A request runs through other code and other tables than a download does, and each pushes the
//! other's out of the cache. Taken together, all but the first of a kind find theirs warm.

use arrayvec::ArrayVec;
use ngfwd_wire::Tuple;

/// The most packets that are judged before any of them is sent. Only a backlog fills it.
pub const VECTOR: usize = 256;
const PAIRS: usize = 4096;

const _: () = assert!(VECTOR <= 1 << u8::BITS, "a place is one byte");

/// In the order in which they are taken, which is that of a connection's own packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Empty,
    Datagram,
    Request,
    /// The first data after the client last spoke.
    Answer,
    Download,
}

const KINDS: usize = Kind::Download as usize + 1;

pub(super) struct Agenda {
    /// Places in the vector, by kind.
    lists: [ArrayVec<u8, VECTOR>; KINDS],
    /// By a hash of two hosts: the latest kind among their packets. Those keep their order,
    /// across connections too, since one may announce another. A collision only groups less well.
    latest: Box<[Option<Kind>; PAIRS]>,
    is_empty: bool,
}

impl Agenda {
    pub(super) fn new() -> Self {
        Self { lists: Default::default(), latest: Box::new([None; PAIRS]), is_empty: true }
    }

    /// Puts off the packet at `place` if it has a kind, or must follow one that has. If not, it
    /// is to be judged at once.
    #[inline]
    pub(super) fn defers(&mut self, place: usize, tuple: &Tuple, kind: Option<Kind>) -> bool {
        if kind.is_none() && self.is_empty {
            return false;
        }
        let latest = &mut self.latest[pair(tuple)];
        *latest = kind.max(*latest);
        let Some(kind) = *latest else { return false };
        self.lists[kind as usize].push(place as u8);
        self.is_empty = false;
        true
    }

    /// The places of all that were put off, in the order in which to judge them.
    #[inline]
    pub(super) fn take(&mut self) -> ArrayVec<u8, VECTOR> {
        if std::mem::replace(&mut self.is_empty, true) {
            return ArrayVec::new();
        }
        self.latest.fill(None);
        self.lists.iter_mut().flat_map(|list| list.drain(..)).collect()
    }
}

#[inline]
fn pair(tuple: &Tuple) -> usize {
    let both = tuple.addresses[0] ^ tuple.addresses[1];
    let folded = both as u64 ^ (both >> 64) as u64;
    (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - PAIRS.ilog2())) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(client: u128, reply: bool) -> Tuple {
        let tuple = Tuple { addresses: [client, 1000], ..Tuple::default() };
        if reply { tuple.reverse() } else { tuple }
    }

    #[test]
    fn kinds_come_together_where_hosts_allow() {
        let mut agenda = Agenda::new();
        let packets = [
            (1, Some(Kind::Download)),
            (2, Some(Kind::Request)),
            (3, None),
            (4, Some(Kind::Download)),
            (1, Some(Kind::Request)),
            (5, Some(Kind::Request)),
            (2, None),
        ];
        for (place, (client, kind)) in packets.into_iter().enumerate() {
            assert_eq!(agenda.defers(place, &between(client, place > 3), kind), client != 3);
        }
        assert_eq!(agenda.take()[..], [1, 5, 6, 0, 3, 4]);
        assert!(!agenda.defers(0, &between(1, false), None));
    }

    #[test]
    fn two_hosts_packets_keep_their_order() {
        use Kind::*;
        let (mut random, mut agenda) = (fastrand::Rng::with_seed(1), Agenda::new());
        for _ in 0..100 {
            let clients = Vec::from_iter((0..VECTOR).map(|_| random.u128(..40)));
            let mut order = Vec::from_iter((0..VECTOR).filter(|&place| {
                let kind =
                    [Empty, Datagram, Request, Answer, Download].get(random.usize(..7)).copied();
                !agenda.defers(place, &between(clients[place], random.bool()), kind)
            }));
            order.extend(agenda.take().into_iter().map(usize::from));
            order.sort_by_key(|&place| clients[place]);
            let mut expected = Vec::from_iter(0..VECTOR);
            expected.sort_by_key(|&place| clients[place]);
            assert_eq!(order, expected);
        }
    }
}
