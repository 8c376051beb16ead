//! What idle flows cost, as the C library counts it: with its own overhead, and with what
//! Hyperscan and the other C libraries have taken.
#![allow(unsafe_code)]

use std::sync::Arc;

use fastrand::Rng;
use ngfwd_dataplane::Counter;
use ngfwd_inspect::Engine;

use crate::firewall::Firewall;
use crate::traffic::{self, Conversation, MSS, Packets};

/// The bytes that `malloc` has handed out and not got back, in the whole process.
pub fn held() -> usize {
    // SAFETY: it takes no arguments, and locks each arena that it reads.
    let info = unsafe { libc::mallinfo2() };
    info.uordblks + info.hblkhd
}

/// An open TCP connection, all of whose data has been acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idle {
    /// Policy says not to inspect it.
    Tracked,
    /// After a request and its response.
    Http,
    /// The handshake's last flight is yet to come.
    TlsHello,
    /// Both sides have sent encrypted data.
    Tls,
    /// After a short message each way.
    UnknownShort,
    /// After more each way than rules can look back on.
    UnknownLong,
}

impl Idle {
    pub const ALL: [Self; 6] = [
        Self::Tracked,
        Self::Http,
        Self::TlsHello,
        Self::Tls,
        Self::UnknownShort,
        Self::UnknownLong,
    ];

    /// Bytes per flow.
    pub fn target(self) -> usize {
        if self == Self::Tracked { 256 } else { 2048 }
    }

    pub fn firewall(self, engine: &Arc<Engine>) -> Firewall {
        Firewall::untimed((self != Self::Tracked).then(|| engine.clone()))
    }

    /// Makes one such flow after another, each with its number, and no two alike.
    pub fn flows(self) -> impl FnMut(usize) -> (Conversation, Packets) {
        let mut random = Rng::with_seed(1);
        let mut text = |length| traffic::text(&mut random, length);
        let (port, messages) = match self {
            Self::Tracked => (4000, Default::default()),
            Self::Http => (80, [traffic::get(b"index.html"), traffic::response("", &text(4000))]),
            Self::TlsHello => (443, [traffic::tls_hellos()[0].clone(), Vec::new()]),
            Self::Tls => (443, traffic::tls_hellos()),
            Self::UnknownShort => (4000, [text(100), text(200)]),
            Self::UnknownLong => (4000, [text(4000), text(4000)]),
        };
        let encrypted = [&[23, 3, 3, 0, 100][..], &[0x5a; 100]].concat();
        move |number| {
            let mut tcp = Conversation::to_port(port, &mut random);
            tcp.tuple.addresses[0] = 10 << 24 | number as u128;
            let mut packets = tcp.exchange([&messages[0], &messages[1]], MSS);
            if self == Self::Tls {
                (0..2).for_each(|side| packets.extend(tcp.say(side, &encrypted, MSS)));
            }
            (tcp, packets)
        }
    }

    /// Opens flows, and gives the bytes per flow at each of the rising `counts`.
    pub fn bytes_per_flow(self, engine: &Arc<Engine>, counts: &[usize]) -> Vec<usize> {
        let (mut firewall, mut flow) = (self.firewall(engine), self.flows());
        // The first flow pays for the worker's scratch space and for the benchmark's packets.
        firewall.play(flow(0).1);
        let (before, mut opened) = (held(), 0);
        let measure = |&count: &usize| {
            for number in opened + 1..=count {
                firewall.play(flow(number).1);
            }
            opened = count;
            let totals = firewall.totals();
            assert_eq!((totals.get(Counter::FlowsActive), totals.dropped()), (count as u64 + 1, 0));
            (held() - before).div_ceil(count)
        };
        counts.iter().map(measure).collect()
    }
}
