//! Two endpoints and the network between them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;
use ngfwd_crypto::{Proposal, Purpose, TrafficSelector, proposals};
use ngfwd_wire::Time;

use crate::*;

pub(super) const PEER: PeerId = 7;
pub(super) const ADDRESSES: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1)), IpAddr::V4(Ipv4Addr::new(192, 0, 2, 2))];
pub(super) const NAT: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 51, 100, 9));
pub(super) const START: Time = Time::from_secs(1_800_000_000);
pub(super) const LIFETIME: u64 = 10_000;

pub(super) fn ike(text: &str) -> Vec<Proposal> {
    proposals(text, Purpose::Ike).unwrap()
}

pub(super) fn esp(text: &str) -> Vec<Proposal> {
    proposals(text, Purpose::Esp).unwrap()
}

pub(super) fn networks(text: &str) -> Vec<TrafficSelector> {
    text.split(' ').map(|network| network.parse::<IpNet>().unwrap().into()).collect()
}

/// The first initiates, and the second responds.
pub(super) fn settings() -> [PeerSettings; 2] {
    let (names, nets) = (["a.example", "b.example"], ["10.1.0.0/16", "10.2.0.0/16"]);
    [0, 1].map(|side| PeerSettings {
        local: ADDRESSES[side],
        remote: Remote::Address(ADDRESSES[1 - side]),
        initiates: side == 0,
        local_id: names[side].parse().unwrap(),
        remote_id: Some(names[1 - side].parse().unwrap()),
        authentication: Authentication::Psk(b"open sesame".to_vec().into()),
        ike_proposals: ike("aes256gcm16-prfsha256-x25519"),
        child_proposals: esp("aes256gcm16-x25519"),
        is_transport: false,
        selectors: Selectors { local: networks(nets[side]), remote: networks(nets[1 - side]) },
        ike_lifetime: Duration::from_secs(LIFETIME),
        child_lifetime: Duration::from_secs(LIFETIME),
        dpd_interval: None,
        forces_udp: false,
        tags_flows: false,
    })
}

#[derive(Default)]
pub(super) struct End {
    pub(super) endpoint: Endpoint,
    pub(super) inbound: HashMap<u32, Sa>,
    pub(super) outbound: Option<Sa>,
    pub(super) downs: Vec<String>,
    pub(super) failures: Vec<String>,
    pub(super) sent: Vec<Datagram>,
    keys_sent_with: HashSet<Vec<u8>>,
    ever_inbound: HashSet<u32>,
    /// A responder's first SA is in use while its response is still on the way.
    is_first_outbound: bool,
}

#[derive(Default)]
pub(super) struct World {
    pub(super) now: Time,
    pub(super) ends: [End; 2],
    /// Loses, repeats and reorders datagrams.
    pub(super) weather: Option<fastrand::Rng>,
    /// Puts the first end behind a NAT, which adds this to its ports.
    pub(super) nat: Option<u16>,
    pub(super) is_cut: bool,
    /// Lets an end send on an SA that the other cannot receive.
    pub(super) allows_loss: bool,
    flying: BTreeMap<(Time, usize), (usize, Datagram)>,
    launched: usize,
    losses: HashMap<Vec<u8>, u8>,
}

impl World {
    pub(super) fn new(settings: [PeerSettings; 2]) -> Self {
        let mut world = Self { now: START, ..Self::default() };
        settings.into_iter().enumerate().for_each(|(side, settings)| world.set(side, settings));
        world
    }

    /// After a second, by which time two ends that agree are up.
    pub(super) fn after_handshake(
        change: impl FnOnce(&mut PeerSettings, &mut PeerSettings),
    ) -> Self {
        let [mut a, mut b] = settings();
        change(&mut a, &mut b);
        let mut world = Self::new([a, b]);
        world.run(1);
        world
    }

    pub(super) fn set(&mut self, side: usize, settings: PeerSettings) {
        self.act(side, |endpoint, now| endpoint.set_peer(PEER, settings, now));
    }

    pub(super) fn status(&self, side: usize) -> Status {
        self.ends[side].endpoint.status(PEER).unwrap()
    }

    pub(super) fn failure(&self, side: usize) -> String {
        self.status(side).failure.unwrap_or_default()
    }

    pub(super) fn outbound(&self, side: usize) -> Sa {
        self.ends[side].outbound.clone().unwrap_or_else(|| panic!("{:?}", self.status(side)))
    }

    pub(super) fn rekey_child(&mut self, side: usize) {
        let spi = self.outbound(side).keying.spi;
        self.act(side, |endpoint, now| endpoint.rekey_child(PEER, spi, now));
    }

    /// Each end has exactly the SA that the other sends on, and both have the same child.
    #[track_caller]
    pub(super) fn assert_settled(&self) {
        for side in [0, 1] {
            let sent = self.outbound(side).keying;
            let received: Vec<_> =
                self.ends[1 - side].inbound.values().map(|sa| &sa.keying).collect();
            assert_eq!(received, [&sent]);
            assert_eq!((self.status(side).state, self.status(side).failure), (State::Up, None));
        }
    }

    /// Time passes unnoticed, so that all that falls due happens at once.
    pub(super) fn leap(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
    }

    pub(super) fn run(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        for _ in 0..100_000 {
            let timers = self.ends.iter().filter_map(|end| end.endpoint.poll_timeout());
            let next = timers.chain(self.flying.keys().next().map(|(due, _)| *due)).min();
            let Some(next) = next.filter(|next| *next <= end) else {
                self.now = end;
                return;
            };
            self.now = self.now.max(next);
            (0..2).for_each(|side| self.act(side, Endpoint::handle_timeout));
            if let Some(entry) = self.flying.first_entry().filter(|it| it.key().0 <= self.now) {
                let (side, datagram) = entry.remove();
                self.deliver(side, &datagram);
            }
        }
        panic!("time stands still");
    }

    pub(super) fn deliver(&mut self, side: usize, datagram: &Datagram) {
        self.act(side, |endpoint, now| endpoint.handle_datagram(datagram, now));
    }

    pub(super) fn act(&mut self, side: usize, action: impl FnOnce(&mut Endpoint, Time)) {
        self.ends[side].endpoint.set_wall_clock(self.now.secs());
        action(&mut self.ends[side].endpoint, self.now);
        while let Some(output) = self.ends[side].endpoint.poll_output() {
            self.apply(side, output);
            if !self.allows_loss {
                self.assert_lossless();
            }
        }
    }

    fn apply(&mut self, side: usize, output: Output) {
        let end = &mut self.ends[side];
        match output {
            Output::Send(datagram) => {
                end.sent.push(datagram.clone());
                self.launch(side, datagram);
            }
            Output::AddInbound { sa, .. } => {
                assert!(end.ever_inbound.insert(sa.keying.spi));
                end.inbound.insert(sa.keying.spi, sa);
            }
            Output::RemoveInbound { spi, .. } => assert!(end.inbound.remove(&spi).is_some()),
            Output::SetOutbound { sa, .. } => {
                let key = sa.as_ref().map(|sa| sa.keying.key.expose().to_vec());
                assert!(key.is_none_or(|key| end.keys_sent_with.insert(key)), "a key is reused");
                end.is_first_outbound = end.outbound.is_none();
                end.outbound = sa;
            }
            Output::Moved { path, .. } => end.outbound.as_mut().unwrap().path = path,
            Output::Up { .. } => assert!(end.outbound.is_some() && end.is_first_outbound),
            Output::Down { reason, .. } => {
                assert!(end.outbound.is_none());
                end.downs.push(reason);
            }
            Output::Failed { reason, .. } => end.failures.push(reason),
        }
    }

    fn assert_lossless(&self) {
        let [a, b] = &self.ends;
        for (sender, receiver) in [(a, b), (b, a)] {
            assert_eq!(sender.downs, [""; 0]);
            let Some(Sa { keying, .. }) = &sender.outbound else { continue };
            if !sender.is_first_outbound || receiver.ever_inbound.contains(&keying.spi) {
                assert_eq!(receiver.inbound.get(&keying.spi).map(|sa| &sa.keying), Some(keying));
            }
        }
    }

    fn launch(&mut self, side: usize, datagram: Datagram) {
        let Datagram { local: mut from, remote: mut to, payload } = datagram;
        match (self.nat, side) {
            (Some(offset), 0) => from = SocketAddr::new(NAT, from.port() + offset),
            (Some(offset), _) if to.ip() == NAT => {
                to = SocketAddr::new(ADDRESSES[0], to.port().wrapping_sub(offset));
            }
            _ => {}
        }
        if self.is_cut || to.ip() != ADDRESSES[1 - side] || ![500, 4500].contains(&to.port()) {
            return;
        }
        let mut delays = vec![10];
        if let Some(rng) = &mut self.weather {
            // No message is lost so often that its sender would be right to give up.
            let losses = self.losses.entry(payload.clone()).or_default();
            let copies = if *losses < 2 && rng.u8(..3) == 0 { 0 } else { rng.usize(1..=2) };
            *losses += u8::from(copies == 0);
            delays = (0..copies).map(|_| if rng.bool() { 10 } else { rng.u64(..3000) }).collect();
        }
        for delay in delays {
            self.launched += 1;
            let arrival = Datagram { local: to, remote: from, payload: payload.clone() };
            let due = self.now + Duration::from_millis(delay);
            self.flying.insert((due, self.launched), (1 - side, arrival));
        }
    }
}
