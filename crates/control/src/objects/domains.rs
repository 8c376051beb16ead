//! Looks up the plain names that policy has, before any client does.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::Result;
use ngfwd_apps::Witness;
use ngfwd_protocols::Lookup;

use crate::Daemon;

const PATIENCE: Duration = Duration::from_secs(2);
/// A name is asked about at half of its time, within these.
const PAUSES: [u32; 2] = [10, 1800];
/// The host's resolver does not say how long its answers last.
const GUESSED_SECONDS: u32 = 420;

/// When each is next due.
#[derive(Default)]
pub(super) struct Schedule(HashMap<String, Instant>);

impl Schedule {
    pub(super) fn resolve_due(&mut self, daemon: &Daemon) -> Result<()> {
        let config = daemon.running().config.clone();
        let (mut earlier, mut resolvers) =
            (std::mem::take(&mut self.0), config.identify.resolvers.clone());
        for name in config.domains.iter().filter(|it| !it.starts_with('*')) {
            let due =
                earlier.remove(name).filter(|&due| due > Instant::now()).unwrap_or_else(|| {
                    let found = resolve(name, &mut resolvers);
                    let snapshot = daemon.snapshot();
                    for &(address, seconds) in &found {
                        snapshot.objects().domains.learn(
                            name.as_bytes(),
                            address,
                            seconds,
                            daemon.clock.now(),
                        );
                    }
                    let pause = found
                        .iter()
                        .map(|it| it.1 / 2)
                        .min()
                        .unwrap_or(0)
                        .clamp(PAUSES[0], PAUSES[1]);
                    Instant::now() + Duration::from_secs(pause.into())
                });
            self.0.insert(name.clone(), due);
        }
        Ok(())
    }
}

/// A resolver that does not answer is taken off the list, so that it delays only one name.
fn resolve(name: &str, resolvers: &mut Vec<IpAddr>) -> Vec<(IpAddr, u32)> {
    while let Some(&resolver) = resolvers.first() {
        match [false, true].map(|is_ipv6| ask(resolver, name, is_ipv6)) {
            [Err(_), Err(_)] => _ = resolvers.remove(0),
            answers => return answers.into_iter().flatten().flatten().collect(),
        }
    }
    let found = (name, 0).to_socket_addrs().into_iter().flatten();
    found.map(|socket| (socket.ip(), GUESSED_SECONDS)).collect()
}

fn ask(resolver: IpAddr, name: &str, is_ipv6: bool) -> io::Result<Vec<(IpAddr, u32)>> {
    let any = if resolver.is_ipv4() {
        IpAddr::from(Ipv4Addr::UNSPECIFIED)
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let (socket, mut id, mut buffer) = (UdpSocket::bind((any, 0))?, [0; 2], [0; 4096]);
    aws_lc_rs::rand::fill(&mut id).map_err(|_| io::Error::other("there are no random numbers"))?;
    socket.connect((resolver, 53))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.send(&Lookup::write(u16::from_be_bytes(id), name, is_ipv6))?;
    let len = socket.recv(&mut buffer)?;
    let is_ours = |it: &Lookup<'_>| {
        it.is_response && it.id.to_be_bytes() == id && it.name() == name.as_bytes()
    };
    Ok(Lookup::read(&buffer[..len]).filter(is_ours).iter().flat_map(Witness::addresses).collect())
}
