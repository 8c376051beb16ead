//! What workers report. An event is a plain value that is made without allocating; turning it
//! into text is the control thread's job.

use std::sync::Arc;

use ngfwd_apps::Finding;
use ngfwd_config::ElephantAction;
use ngfwd_inspect::{Record, RecordKind, Signature};
use ngfwd_tls::Failure;
use ngfwd_wire::fault::Fault;
use ngfwd_wire::{Datagram, Direction, DropReason, Time, Tuple, Vlans};

use crate::User;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub time: Time,
    /// The port by which `tuple`'s source enters.
    pub port: usize,
    pub vlans: Vlans,
    /// Around the packet that caused the event.
    pub tunnel: Option<Tunnel>,
    /// An alert's is that of the matching data, a drop's the packet's, and a flow's its client's.
    pub tuple: Tuple,
    /// Where NAT applies, `tuple` has the real ends, and this has each as the other knows it.
    pub translated: Option<Tuple>,
    /// ICMP type and code.
    pub icmp: Option<[u8; 2]>,
    /// Which way `tuple` points, where there is a flow to say.
    pub direction: Option<Direction>,
    /// The flow so far, where there is one.
    pub flow: Option<FlowSummary>,
    pub app_proto: Option<&'static str>,
    pub app: Finding,
    /// Who is at the client's address.
    pub user: Option<Arc<User>>,
    /// The name of the policy rule that matched.
    pub policy: Option<Arc<str>>,
    pub detail: Detail,
    /// The transaction or file that has ended, or that an alert is about. Its buffer is recycled.
    pub record: Option<Record<Vec<u8>>>,
}

impl Event {
    /// About no packet or flow.
    pub fn bare(time: Time, detail: Detail) -> Self {
        Self {
            time,
            port: usize::MAX,
            vlans: Vlans::default(),
            tunnel: None,
            tuple: Tuple::default(),
            translated: None,
            icmp: None,
            direction: None,
            flow: None,
            app_proto: None,
            app: Finding::default(),
            user: None,
            policy: None,
            detail,
            record: None,
        }
    }

    pub fn is_bare(&self) -> bool {
        self.port == usize::MAX
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    Alert {
        signature: Arc<Signature>,
        blocked: bool,
    },
    Drop {
        reason: DropReason,
        packet: PacketSummary,
    },
    Flow {
        end: FlowEnd,
    },
    Record(RecordKind),
    /// The flow has been taking this much of a core.
    Elephant {
        action: ElephantAction,
        core_percent: u8,
    },
    /// A rule would have the flow decrypted, and it is not, or no longer.
    Decryption {
        outcome: Undecrypted,
        rule: Arc<str>,
        /// That the client asked for.
        name: Option<Arc<str>>,
    },
    /// The code has panicked. If that was not in any one packet's work, the event is [bare](Event::bare).
    Fault {
        cause: Fault,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undecrypted {
    Refused(Failure),
    /// It goes on as it is.
    Passed(Failure),
    /// It has failed, and the next like it will go on as they are.
    Exempted(Failure),
    /// For what its plaintext had in it.
    Cut(DropReason),
}

impl Undecrypted {
    pub const fn action(self) -> &'static str {
        match self {
            Self::Refused(_) => "refused",
            Self::Passed(_) => "passed",
            Self::Exempted(_) => "exempted",
            Self::Cut(_) => "cut",
        }
    }

    pub const fn reason(self) -> &'static str {
        match self {
            Self::Refused(it) | Self::Passed(it) | Self::Exempted(it) => it.name(),
            Self::Cut(reason) => reason.name(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tunnel {
    /// Of the outermost packet.
    pub tuple: Tuple,
    /// How many IP headers enclose the inner packet.
    pub depth: u8,
}

/// Arrays are indexed by [`Direction::index`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowSummary {
    /// The same in every run over a capture, and small enough for any JSON reader.
    pub id: u64,
    pub start: Time,
    pub last: Time,
    pub packets: [u64; 2],
    /// Of whole frames.
    pub bytes: [u64; 2],
    /// Every TCP flag seen.
    pub tcp_flags: [u8; 2],
    pub phase: FlowPhase,
    pub alerted: bool,
    pub blocked: bool,
    pub decrypted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowPhase {
    /// The handshake is not complete, or only one side has sent.
    New,
    Established,
    /// A FIN was sent.
    Closing,
    /// Both FINs were acknowledged, or there was a reset.
    Closed,
}

impl FlowPhase {
    /// As EVE's `flow.state` spells it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Established | Self::Closing => "established",
            Self::Closed => "closed",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowEnd {
    Timeout,
    Evicted,
    /// A new connection took the same addresses and ports.
    Reused,
    /// Its uplink went down, and it could not take another.
    Rerouted,
    /// By an operator.
    Killed,
    Shutdown,
}

impl FlowEnd {
    /// As EVE's `flow.reason` spells it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Timeout => "timeout",
            Self::Evicted => "forced",
            Self::Reused => "tcp_reuse",
            Self::Rerouted => "rerouted",
            Self::Killed => "killed",
            Self::Shutdown => "shutdown",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PacketSummary {
    /// From the IP header on.
    pub length: u32,
    /// Or the hop limit.
    pub ttl: u8,
    pub tcp: Option<TcpSummary>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TcpSummary {
    pub sequence: u32,
    pub acknowledgement: u32,
    pub window: u16,
    pub flags: u8,
}

impl PacketSummary {
    pub(crate) fn of(datagram: &Datagram<'_>) -> Self {
        let tcp = datagram.tcp().map(|tcp| TcpSummary {
            sequence: tcp.sequence(),
            acknowledgement: tcp.acknowledgement(),
            window: tcp.window(),
            flags: tcp.flags(),
        });
        Self { length: datagram.ip_packet().len() as u32, ttl: datagram.ttl(), tcp }
    }
}
