//! What the pipeline decided, and by which rules. Rules are indexes into the config's lists.

use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ngfwd_config::ConnectionLimit;
use ngfwd_inspect::Skip;
use ngfwd_wire::{DropReason, Tuple, Vlans};

use crate::{Destination, NextHop};

/// A packet's attempt to open a flow. A decision that was never made is `None`.
#[derive(Clone, Debug, Default)]
pub struct Opening {
    /// As the packet came.
    pub tuple: Tuple,
    pub vlans: Vlans,
    pub port: usize,
    pub source_check: Option<Result<(), DropReason>>,
    pub destination_nat: Option<NatChoice>,
    /// The best of all.
    pub route: Option<Result<Destination, DropReason>>,
    pub ruling: Option<Ruled>,
    /// The one to be taken, which a rule's uplink makes differ from the route's.
    pub hop: Option<NextHop>,
    /// It overrules all of the above.
    pub blocked: Option<IpAddr>,
    pub limits: Vec<ConnectionLimit>,
    pub source_nat: Option<NatChoice>,
    /// The first of the rules about decrypting that matches.
    pub decryption: Option<usize>,
    /// There now is a flow, and an event will tell of its end.
    pub is_open: bool,
    /// Inspection needs no more of the flow than this packet.
    pub bypass: Option<Skip>,
}

#[derive(Clone, Copy, Debug)]
pub struct NatChoice {
    pub rule: Option<usize>,
    pub result: Result<Tuple, DropReason>,
}

/// What policy said.
#[derive(Clone, Copy, Debug)]
pub struct Ruled {
    pub rule: Option<usize>,
    pub refusal: Option<DropReason>,
    pub inspect: bool,
    /// It stands only until the application is known.
    pub awaits_content: bool,
    /// The port on the server's side, unless the server is the firewall itself.
    pub exit: Option<usize>,
}

/// One thread uses it. The lock is there because packets must be `Send`.
#[derive(Default)]
pub(crate) struct Notebook(Mutex<Vec<Opening>>);

impl Notebook {
    pub(crate) fn pages(&self) -> MutexGuard<'_, Vec<Opening>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
