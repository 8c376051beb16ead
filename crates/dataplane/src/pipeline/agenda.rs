//! Orders a vector's inspected packets so that like follows like.
//!
//! A request runs through other code and other tables than a download does, and each pushes the
//! other's out of the cache. Taken together, all but the first of a kind find theirs warm.

use arrayvec::ArrayVec;

/// The most packets that are judged before any of them is sent. Only a backlog fills it.
pub(crate) const VECTOR: usize = 256;
const HOSTS: usize = 8192;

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
    /// By a hash of a host: the latest kind among its packets. Those keep their order, across
    /// connections too, since rules remember things by host. A collision only groups less well.
    latest: Box<[Option<Kind>; HOSTS]>,
    is_empty: bool,
}

impl Agenda {
    pub(super) fn new() -> Self {
        Self { lists: Default::default(), latest: Box::new([None; HOSTS]), is_empty: true }
    }

    /// Puts off the packet at `place` if it has a kind, or must follow one that has. If not, it
    /// is to be judged at once.
    #[inline]
    pub(super) fn defers(
        &mut self,
        place: usize,
        hosts: impl FnOnce() -> [u128; 2],
        kind: Option<Kind>,
    ) -> bool {
        if kind.is_none() && self.is_empty {
            return false;
        }
        let [a, b] = hosts().map(slot);
        let Some(kind) = kind.max(self.latest[a]).max(self.latest[b]) else { return false };
        (self.latest[a], self.latest[b]) = (Some(kind), Some(kind));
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
fn slot(host: u128) -> usize {
    let folded = host as u64 ^ (host >> 64) as u64;
    (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - HOSTS.ilog2())) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_come_together_where_hosts_allow() {
        let mut agenda = Agenda::new();
        let packets = [
            ([1, 11], Some(Kind::Download)),
            ([2, 12], Some(Kind::Request)),
            ([3, 13], None),
            ([4, 14], Some(Kind::Download)),
            ([16, 1], Some(Kind::Request)),
            ([5, 15], Some(Kind::Request)),
            ([12, 2], None),
        ];
        for (place, (hosts, kind)) in packets.into_iter().enumerate() {
            assert_eq!(agenda.defers(place, || hosts, kind), place != 2);
        }
        assert_eq!(agenda.take()[..], [1, 5, 6, 0, 3, 4]);
        assert!(!agenda.defers(0, || [1, 11], None));
    }

    #[test]
    fn each_hosts_packets_keep_their_order() {
        use Kind::*;
        let (mut random, mut agenda) = (fastrand::Rng::with_seed(1), Agenda::new());
        for _ in 0..20 {
            let hosts =
                Vec::from_iter((0..VECTOR).map(|_| [random.u128(..200), random.u128(..200)]));
            let mut order = Vec::from_iter((0..VECTOR).filter(|&place| {
                let kind = [Empty, Datagram, Request, Answer, Download].get(random.usize(..7));
                !agenda.defers(place, || hosts[place], kind.copied())
            }));
            order.extend(agenda.take().into_iter().map(usize::from));
            assert!(order.len() == VECTOR && !order.is_sorted());
            for host in 0..200 {
                assert!(order.iter().filter(|&&place| hosts[place].contains(&host)).is_sorted());
            }
        }
    }
}
