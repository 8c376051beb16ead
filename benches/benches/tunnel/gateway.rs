//! One end of some tunnels, whose workers each run on a CPU of their own.

use std::fmt::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use ngfwd_benches::{cpus, cycles, rules};
use ngfwd_config::{Config, IpsecMode};
use ngfwd_crypto::{
    Cipher, Engines, KeySize, Keying, Opener, Sealer, Sealing, Suite, TrafficSelector,
};
use ngfwd_dataplane::{Inbound, Outbound, Path, Selectors, Snapshot, Team, Worker};
use ngfwd_wire::Time;

use crate::port::{Buffer, Queues};

pub(crate) const CIPHER: Cipher = Cipher::AesGcm(KeySize::Bits256);
pub(crate) const INSIDE: usize = 0;
pub(crate) const OUTSIDE: usize = 1;
const NOW: Time = Time::from_secs(1_700_000_000);
/// In cycles. A round that takes this long has lost a packet.
const STUCK: u64 = 1 << 33;

/// The host behind one end, for one flow. With several tunnels, each has one flow.
pub(crate) fn host(end: u8, flow: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(10 << 24 | u32::from(end) << 16 | flow as u32)
}

fn config(end: u8, tunnels: usize) -> Config {
    let mut text = format!(
        r#"
        policy = [{{ action = "allow", inspect = false }}]
        neighbors = {{ "192.168.0.2" = "02:00:00:00:00:09", "203.0.113.{far}" = "02:00:00:00:00:02" }}
        [ports]
        inside = {{ interface = "a", addresses = "192.168.0.1/24", mac = "02:00:00:00:00:02" }}
        outside = {{ interface = "b", addresses = "203.0.113.{end}/24", mac = "02:00:00:00:00:02" }}
        [[routes]]
        to = "10.{end}.0.0/16"
        via = "192.168.0.2"
        "#,
        far = 3 - end,
    );
    for tunnel in 0..tunnels {
        let (to, length) = (host(3 - end, tunnel), if tunnels == 1 { 16 } else { 32 });
        _ = writeln!(
            text,
            r#"[ipsec.t{tunnel}]
            zone = "vpn"
            local = "203.0.113.{end}"
            remote = "{remote}"
            esp = "aes256gcm16"
            ike = {{ psk_file = "psk", local_networks = "10.{end}.0.0/16", remote_networks = "{to}/{length}" }}
            [[routes]]
            to = "{to}/{length}"
            tunnel = "t{tunnel}""#,
            remote = host(9, tunnel + 1),
        );
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("psk"), "not used, since no key is exchanged").unwrap();
    Config::parse(&text, &folder.path().join("bench.toml")).unwrap()
}

pub(crate) struct Gateway {
    workers: Vec<Worker<Queues>>,
}

impl Gateway {
    /// End 1 has the outbound SAs, and end 2 the inbound ones.
    pub(crate) fn new(end: u8, case: &crate::Case, engines: &Engines) -> Self {
        let config = config(end, case.tunnels);
        let ports = |_| [(); 2].map(|()| Queues::new(case.packets())).into();
        let snapshot = Snapshot::new(&config, rules::none(), &[]);
        let mut team = Team::new(&snapshot, (0..case.workers).map(ports).collect()).unwrap();
        let [local, remote] = [end, 3 - end].map(|end| SocketAddr::from(([203, 0, 113, end], 0)));
        let path = Path { local, remote, is_udp: false, mode: IpsecMode::Tunnel };
        let network = |end| {
            let addresses = host(end, 0).into()..=host(end, 0xffff).into();
            vec![TrafficSelector { addresses, protocol: 0, ports: 0..=u16::MAX }]
        };
        let selectors = Selectors { local: network(end), remote: network(3 - end) };
        for (spi, tunnel) in (256u32..).zip(&config.tunnels) {
            let suite = Suite { cipher: Some(CIPHER), integrity: None };
            let keying =
                Keying { spi, suite, is_extended: false, key: spi.to_be_bytes().repeat(9).into() };
            if end == 1 {
                let sealer = Sealer::new(
                    &keying,
                    engines,
                    Sealing { is_tagged: case.is_tagged(), iv_offset: 0 },
                );
                let sa = Outbound::new(sealer, path, selectors.clone(), 1);
                team.tunnels.set_outbound(tunnel.port, Some(Arc::new(sa)));
            } else {
                let opener = Opener::new(&keying, engines, case.is_tagged());
                team.tunnels.add_inbound(Arc::new(Inbound::new(
                    tunnel.port,
                    opener,
                    path,
                    selectors.clone(),
                )));
            }
        }
        while !team.tunnels.flush() {
            team.workers.iter_mut().for_each(|worker| _ = worker.poll(NOW));
        }
        Self { workers: team.workers }
    }

    /// Has `packets` enter by `port`, each at the worker that `nic` picks, and puts those that
    /// leave in their place. Returns the cycles that passed for each.
    pub(crate) fn forward(
        &mut self,
        packets: &mut Vec<Buffer>,
        port: usize,
        nic: impl Fn(&Buffer) -> usize,
    ) -> f64 {
        let count = packets.len();
        for packet in packets.drain(..) {
            self.workers[nic(&packet)].port(port).unwrap().incoming.push_back(packet);
        }
        let (ready, sent, team) = (AtomicUsize::new(0), AtomicUsize::new(0), self.workers.len());
        let run = |worker: &mut Worker<Queues>| {
            // No NIC leaves a worker's packets in the cache of the core that made them here.
            worker.port(port).unwrap().incoming.iter_mut().for_each(Buffer::touch);
            ready.fetch_add(1, Relaxed);
            while ready.load(Relaxed) < team {
                std::hint::spin_loop();
            }
            let (start, mut told) = (cycles::now(), 0);
            while sent.load(Relaxed) < count {
                while worker.poll(NOW) {}
                let own = worker.port(1 - port).unwrap().outgoing.len();
                if own > told {
                    sent.fetch_add(own - std::mem::replace(&mut told, own), Relaxed);
                }
                assert!(cycles::now() - start < STUCK, "a benchmark must not measure drops");
            }
            cycles::now() - start
        };
        let (first, others) = self.workers.split_first_mut().unwrap();
        let cycles = thread::scope(|scope| {
            for (worker, &cpu) in others.iter_mut().zip(&crate::CPUS[1..]) {
                scope.spawn(move || cpus::pin(cpu).map(|()| run(worker)).unwrap());
            }
            run(first)
        });
        self.workers
            .iter_mut()
            .for_each(|it| packets.append(&mut it.port(1 - port).unwrap().outgoing));
        cycles as f64 / count as f64
    }
}
