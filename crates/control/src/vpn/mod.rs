//! Keeps tunnels keyed: joins IKE, static keys and the configuration to the workers' SAs.
//! Nothing here blocks, and a tick does a bounded amount of work.

mod change;
mod clerk;
mod exchange;
mod fixed;
pub(crate) mod ledger;
mod log;
mod names;
mod path_mtu;
mod resolver;
mod sas;
mod status;

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use ngfwd_config::{Config, Ipsec, Keys, Peer};
use ngfwd_crypto::{CryptoDevice, Engines, TagSteering};
use ngfwd_dataplane::{Health, Notice, Snapshot, TunnelControl};
use ngfwd_ike::{Datagram, Endpoint};
use ngfwd_wire::Time;

use self::clerk::Clerk;
use self::fixed::Lease;
use self::log::Log;
use self::names::Names;
use self::path_mtu::PathMtus;
pub(crate) use self::path_mtu::narrow;
use self::resolver::{Families, Lookup, Resolver};
use self::sas::Sas;
use crate::Daemon;
use crate::lock::lock;

/// For each kind of work that can pile up. A key exchange takes milliseconds.
const SLICE: Duration = Duration::from_millis(2);
/// Tunnels whose counters are read in one tick.
const SWEEP: usize = 256;
/// Ticks come sooner for a while after a message, since more will follow.
const BUSY_TICK: Duration = Duration::from_millis(1);
const BUSY_FOR: Duration = Duration::from_millis(200);
const IDLE_TICK: Duration = Duration::from_millis(10);

/// Names a tunnel in a request to another thread. Its port may be another's when the answer comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Ticket {
    port: usize,
    serial: u64,
}

/// The ways from the control thread to all that carries tunnels.
pub struct Tunnelling {
    pub workers: TunnelControl,
    pub crypto_device: Option<Arc<dyn CryptoDevice>>,
    pub nics: Box<dyn TagSteering>,
}

pub(crate) struct Vpn {
    /// By port, which is also IKE's name for the peer.
    tunnels: BTreeMap<usize, Live>,
    /// The ports whose tunnels have not yet been started or updated from `config`.
    waiting: VecDeque<usize>,
    config: Arc<Config>,
    shared: Shared,
    names: Names,
    serial: u64,
    /// The last port that was swept.
    cursor: usize,
    busy_until: Time,
}

/// What every tunnel uses.
struct Shared {
    control: TunnelControl,
    nics: Box<dyn TagSteering>,
    engines: Engines,
    endpoint: Endpoint,
    health: Arc<Health>,
    /// Started for the first static key.
    clerk: Option<Clerk>,
    resolver: Resolver,
    mtus: PathMtus,
    log: Log,
}

/// One tunnel.
struct Live {
    ticket: Ticket,
    name: String,
    ipsec: Ipsec,
    sas: Sas,
    /// The peer's, if it is configured or its name has been resolved.
    address: Option<IpAddr>,
    lookup: Lookup,
    /// Only for static keys.
    lease: Lease,
    is_up: bool,
    /// What is wrong with its name, and with its lease. IKE keeps its own.
    unresolved: Option<String>,
    unleased: Option<String>,
}

/// Returns how long the next tick may wait.
pub(crate) fn tick(daemon: &Daemon) -> Duration {
    let date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    lock(&daemon.vpn).tick(&daemon.snapshot(), daemon.clock.now(), date.as_secs())
}

impl Vpn {
    /// Its tunnels are down in `health` when this returns.
    pub(crate) fn new(tunnelling: Tunnelling, config: Arc<Config>, health: Arc<Health>) -> Self {
        let shared = Shared {
            control: tunnelling.workers,
            nics: tunnelling.nics,
            engines: Engines::new(config.dataplane.crypto).with_device(tunnelling.crypto_device),
            endpoint: Endpoint::new(),
            health,
            clerk: None,
            resolver: Resolver::new(),
            mtus: PathMtus::default(),
            log: Log::default(),
        };
        let mut vpn = Self {
            tunnels: BTreeMap::new(),
            waiting: VecDeque::new(),
            config: config.clone(),
            shared,
            names: Names::new(),
            serial: 0,
            cursor: 0,
            busy_until: Time::default(),
        };
        vpn.adopt(config);
        vpn
    }

    fn tick(&mut self, snapshot: &Snapshot, now: Time, unix_seconds: u64) -> Duration {
        let health = snapshot.health();
        if !Arc::ptr_eq(health, &self.shared.health) {
            self.shared.health = health.clone();
            self.mark_links(&self.config, health);
        }
        self.shared.log.tick(now);
        self.shared.endpoint.set_wall_clock(unix_seconds);
        let steps = [Self::start_one, Self::take_answer, Self::take_notice];
        for step in steps {
            let start = Instant::now();
            while start.elapsed() < SLICE && step(self, now) {
                self.carry_out(now);
                self.busy_until = now + BUSY_FOR;
            }
        }
        self.sweep(now);
        self.names.tick(&self.config, snapshot.wireguard(), &mut self.shared.log, now);
        self.shared.endpoint.handle_timeout(now);
        self.carry_out(now);
        self.shared.control.flush();
        let is_due = self.shared.endpoint.poll_timeout().is_some_and(|due| due <= now);
        if is_due || now < self.busy_until { BUSY_TICK } else { IDLE_TICK }
    }

    fn take_notice(&mut self, now: Time) -> bool {
        match self.shared.control.receive() {
            Some(Notice::Message(message)) => {
                let (local, remote, payload) = (message.local, message.remote, message.payload);
                self.shared.endpoint.handle_datagram(&Datagram { local, remote, payload }, now);
            }
            Some(Notice::TooBig { spi, mtu }) => self.note_too_big(spi, mtu, now),
            None => return false,
        }
        true
    }

    fn take_answer(&mut self, now: Time) -> bool {
        let Self { tunnels, shared, .. } = self;
        if let Some((ticket, grant)) = shared.clerk.as_ref().and_then(Clerk::answer) {
            holder(tunnels, ticket).into_iter().for_each(|it| it.take_grant(&grant, shared, now));
        } else if let Some((ticket, found)) = shared.resolver.answer() {
            holder(tunnels, ticket)
                .into_iter()
                .for_each(|it| it.take_addresses(&found, shared, now));
        } else {
            return false;
        }
        true
    }

    fn sweep(&mut self, now: Time) {
        let mut swept = 0;
        for (&port, live) in self.tunnels.range_mut((Excluded(self.cursor), Unbounded)).take(SWEEP)
        {
            live.attend(&self.config, &mut self.shared, now);
            (self.cursor, swept) = (port, swept + 1);
        }
        if swept < SWEEP {
            // The first port is never a tunnel.
            self.cursor = 0;
        }
    }

    /// Tells every peer that its SAs are gone. Call [`Self::flush`] until the workers know.
    pub(crate) fn shut_down(&mut self, now: Time) {
        self.waiting.clear();
        self.shared.endpoint.shut_down(now);
        self.carry_out(now);
    }

    /// True once the workers have taken all that was meant for them.
    pub(crate) fn flush(&mut self) -> bool {
        self.shared.control.flush()
    }

    /// Records where static keys' numbers have got to. Only once every worker has ended.
    pub(crate) fn finish(&mut self) {
        if let Some(clerk) = self.shared.clerk.take() {
            clerk.settle(self.tunnels.values().filter_map(Live::position).collect());
        }
    }
}

fn holder(tunnels: &mut BTreeMap<usize, Live>, ticket: Ticket) -> Option<&mut Live> {
    tunnels.get_mut(&ticket.port).filter(|live| live.ticket == ticket)
}

impl Live {
    fn attend(&mut self, config: &Config, shared: &mut Shared, now: Time) {
        if let Peer::Name(name) = &self.ipsec.remote {
            let wanted = (name.as_str(), Families::of(&[self.ipsec.local]));
            self.lookup.poll(&mut shared.resolver, self.ticket, wanted, now);
        }
        shared.mtus.expire(self.ticket.port, now);
        match self.ipsec.keys {
            Keys::Static { .. } => self.keep_lease(&config.control.state_dir, shared, now),
            Keys::Ike(_) => self.report_usage(shared, now),
        }
    }

    fn take_addresses(
        &mut self,
        found: &Result<Vec<IpAddr>, String>,
        shared: &mut Shared,
        now: Time,
    ) {
        self.lookup.finish(found.is_ok(), now);
        let found = match found {
            Ok(found) => found,
            Err(why) => return shared.log.note(&self.name, &mut self.unresolved, why),
        };
        self.unresolved = None;
        let is_static = matches!(self.ipsec.keys, Keys::Static { .. });
        let chosen = resolver::choose(found, self.address, self.is_up || is_static);
        let Some(address) = chosen.filter(|&it| Some(it) != self.address) else { return };
        self.address = Some(address);
        match is_static {
            true => self.aim(shared),
            false => shared.endpoint.resolved(self.ticket.port, address, now),
        }
    }

    fn go_up(&mut self, shared: &mut Shared) {
        if !std::mem::replace(&mut self.is_up, true) {
            shared.health.set_link(self.ticket.port, true);
            let peer = self.sas.peer().map(|peer| format!(", to {peer}")).unwrap_or_default();
            shared.log.info(&self.name, &format!("up{peer}"));
        }
    }

    fn go_down(&mut self, why: &str, shared: &mut Shared) {
        if std::mem::take(&mut self.is_up) {
            shared.health.set_link(self.ticket.port, false);
            shared.log.warn(&self.name, &format!("down: {why}"));
            self.lookup.hasten();
        }
    }
}
