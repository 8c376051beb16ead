//! The twins of routed ports in Linux, on which its own services run.

mod mirror;
mod netlink;
pub(crate) mod sockets;
mod tap;

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use ngfwd_config::{Config, Learned, Overlay};
use ngfwd_dataplane::Twins;
use ngfwd_wire::BURST;

use self::mirror::{Mirror, Twin};
use self::netlink::Netlink;
use crate::Daemon;
use crate::threads::repeat;

const MIRROR_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_FRAME: usize = 65_536;

pub struct HostSide {
    /// With their ports.
    taps: Vec<(u16, File)>,
    mirror: Mirror,
}

impl HostSide {
    /// `config` has been completed by the devices. It is `None` without a twin, and comes with the
    /// overlay to start under.
    pub fn open(config: &Config) -> Result<(Option<Self>, Overlay)> {
        let named = config
            .ports
            .iter()
            .enumerate()
            .filter_map(|(at, it)| Some((at, it.routed()?.twin.as_ref()?)));
        if named.clone().next().is_none() {
            return Ok((None, Overlay::default()));
        }
        let mut netlink = Netlink::open().context("cannot open a netlink socket")?;
        let (mut taps, mut twins) = (Vec::new(), Vec::new());
        for (port, name) in named {
            let own = &config.ports[port];
            let device = config.device_of(port);
            let parent = &config.ports[device];
            let (mac, mtu) = (parent.routed().and_then(|it| it.mac), own.mtu.or(parent.mtu));
            let (mac, mtu) = mac.zip(mtu).context("the devices have not been started")?;
            let open = tap::open(name)
                .and_then(|(file, index)| netlink.raise(index, mac, mtu).map(|()| (file, index)));
            let (file, interface) = open.with_context(|| {
                format!("port {:?}: cannot make a tap {name:?}, which takes /dev/net/tun and a name that is free", own.name)
            })?;
            taps.push((port as u16, file));
            twins.push(Twin { port, device, interface, has_carrier: None });
        }
        let mut mirror = Mirror::new(netlink, twins);
        mirror
            .give(mirror.wanted(config, true))
            .context("cannot give the twins their addresses")?;
        let learned = match mirror.learn() {
            // A routing peer must not keep the daemon from starting. The next try warns.
            Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => Learned::default(),
            result => result.context("cannot read Linux's routes")?,
        };
        Ok((Some(Self { taps, mirror }), Overlay { learned, is_promoted: false }))
    }

    pub(crate) fn start(self, daemon: &Arc<Daemon>) -> io::Result<()> {
        let Self { taps, mut mirror } = self;
        let (Some(twins), mut buffer) = (daemon.workers.twins.clone(), vec![0; LONGEST_FRAME])
        else {
            return Ok(());
        };
        let (snapshot, now) = (daemon.snapshot(), daemon.clock.now());
        sockets::opened().into_iter().for_each(|ends| twins.note_opened(ends, &snapshot, now));
        repeat("ngfwd-netlink", MIRROR_PAUSE, daemon, move |daemon| mirror.tend(daemon))?;
        repeat("ngfwd-twins", Duration::ZERO, daemon, move |_| {
            carry(&taps, &twins, &mut buffer);
            Ok(())
        })
    }
}

/// Workers wake nobody, so their frames wait here for up to a millisecond.
fn carry(taps: &[(u16, File)], twins: &Twins, buffer: &mut [u8]) {
    for (port, frame) in std::iter::from_fn(|| twins.receive()).take(8 * BURST) {
        if let Some(mut tap) = taps.iter().find(|it| it.0 == port).map(|it| &it.1) {
            // It fails while the tap is down, and Linux counts that.
            _ = tap.write(&frame);
        }
    }
    // What does not fit is left in Linux's queues.
    let ready = tap::wait(taps.iter().map(|it| &it.1).filter(|_| twins.has_room()));
    for ((port, tap), _) in taps.iter().zip(ready).filter(|it| it.1) {
        let next = || {
            twins.has_room().then(|| (&*tap).read(buffer).ok().map(|it| buffer[..it].to_vec()))?
        };
        std::iter::from_fn(next).take(BURST).for_each(|frame| twins.send((*port, frame)));
    }
}
