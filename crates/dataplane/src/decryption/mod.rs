//! What decrypting adds to a flow, and to a snapshot. None of it sends or receives.
//!
//! A flow that a rule selects is first only watched. If its client says hello in TLS, that is held
//! and the flow becomes a relay: two sockets stand in for its ends, under the numbers that tracking
//! sees. A probe is a flow of the firewall's own, in which a server proves an exempt name.

mod alarms;
mod exemptions;
mod handshake;
mod prober;
mod rules;
mod watch;

use std::sync::Arc;

use arrayvec::ArrayVec;
use ngfwd_tcp::{Outgoing, Pool, Socket};
use ngfwd_tls::Connection;
use ngfwd_wire::{Datagram, Direction, Time};

pub(crate) use alarms::{Alarms, Cause, Rota, Wakes};
pub use exemptions::{Exemption, Grounds};
pub(crate) use prober::{Prober, Proof};
pub use rules::Decryption;
pub(crate) use rules::{Choice, Seat};
pub(crate) use watch::{Claim, Heard, Watch};

pub(crate) struct Proxy {
    /// By direction.
    pub(crate) looks: [Look; 2],
    pub(crate) wakes: Wakes,
    pub(crate) role: Role,
}

/// What the firewall's segments copy from those of the end that they stand in for.
#[derive(Clone, Default)]
pub(crate) struct Look {
    /// With up to three tags. Only a wire uses it.
    pub(crate) link: ArrayVec<u8, 26>,
    /// The DSCP. They never claim ECN.
    pub(crate) class: u8,
}

impl Look {
    pub(crate) fn of(datagram: &Datagram<'_>) -> Self {
        Self { link: datagram.link().try_into().unwrap_or_default(), class: datagram.class() & !3 }
    }
}

#[expect(clippy::large_enum_variant, reason = "every proxy but a probe starts as a watch")]
pub(crate) enum Role {
    Watch(Watch),
    Relay(Box<Relay>),
    Probe(Box<Prober>),
}

/// Whom a connection is for, as events tell it.
#[derive(Clone)]
pub(crate) struct Label {
    pub(crate) rule: Arc<str>,
    pub(crate) name: Option<Arc<str>>,
}

pub(crate) struct Relay {
    pub(crate) connection: Connection,
    pub(crate) label: Label,
    pub(crate) is_inbound: bool,
    /// By direction: the sequence number under which inspection is shown the next bytes.
    pub(crate) shown: [u32; 2],
    pub(crate) has_lost_an_end: bool,
    /// Until it is over.
    pub(crate) seat: Option<Seat>,
}

impl Proxy {
    pub(crate) fn new(looks: [Look; 2], role: Role) -> Box<Self> {
        Box::new(Self { looks, wakes: Wakes::default(), role })
    }
}

impl std::fmt::Debug for Proxy {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Proxy")
    }
}

impl Role {
    /// The socket for what comes in `direction`.
    pub(crate) fn socket(&mut self, direction: Direction) -> Option<&mut Socket> {
        match self {
            Self::Relay(relay) => Some(&mut relay.connection.sockets[direction.index()]),
            Self::Probe(prober) if direction == Direction::ToClient => prober.socket.as_mut(),
            _ => None,
        }
    }

    /// It has nothing new to say.
    pub(crate) fn is_over(&self) -> bool {
        match self {
            Self::Watch(_) => false,
            Self::Relay(relay) => relay.connection.is_over(),
            Self::Probe(prober) => prober.is_over(),
        }
    }

    /// Resets the ends that it has taken over.
    pub(crate) fn cut(&mut self, pool: &mut Pool) {
        match self {
            Self::Watch(_) => {}
            Self::Relay(relay) => relay.connection.cut(pool),
            Self::Probe(prober) => prober.end(pool),
        }
    }

    /// Gives `send` what is due, with the way that it goes. Returns when to call again.
    pub(crate) fn transmit(
        &mut self,
        now: Time,
        pool: &mut Pool,
        send: &mut impl FnMut(Direction, &Outgoing<'_>) -> bool,
    ) -> Option<Time> {
        match self {
            Self::Watch(watch) => watch.transmit(now, send),
            Self::Probe(prober) => {
                prober.transmit(now, pool, &mut |it| send(Direction::ToServer, it))
            }
            Self::Relay(relay) => {
                let sockets = relay.connection.sockets.iter_mut().zip(Direction::BOTH);
                let due = sockets.filter_map(|(socket, coming)| {
                    socket.transmit(now, pool, &mut |it| send(coming.reverse(), it))
                });
                due.min()
            }
        }
    }
}
