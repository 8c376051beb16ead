//! Starts the devices, and completes the configuration with what only they know.

use anyhow::{Result, ensure};
use ngfwd_config::{Config, Device, Mode};
use ngfwd_dataplane::most_held;
use ngfwd_dpdk::Ports;

pub(super) fn start(config: &mut Config, cores: &[usize]) -> Result<Ports> {
    let started = ngfwd_dpdk::start(config, cores, most_held(cores.len()))?;
    config.dataplane.rss_entries = started.rss.fewest_entries();
    for (port, nic) in config.ports.iter_mut().zip(&started.nics) {
        port.mtu = Some(nic.mtu());
        if let Mode::Routed(routed) = &mut port.mode {
            routed.mac = Some(nic.mac());
        }
    }
    for port in &config.ports {
        if let (&Device::Vlan { parent, .. }, Some(mtu)) = (&port.device, port.mtu) {
            let (name, most) = (&port.name, started.nics[parent].mtu());
            let parent = &config.ports[parent].name;
            ensure!(
                mtu <= most,
                "port {name:?} has MTU {mtu}, but its parent {parent:?} has {most}"
            );
        }
    }
    config.size_tunnels();
    Ok(started)
}
