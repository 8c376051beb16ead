//! How much memory DPDK takes for a configuration.

use ngfwd_config::{Balance, Config, Device, Port};

use crate::ethdev::{TX_DESCRIPTORS, rx_descriptors};
use crate::mbuf::PoolSize;
use crate::{cryptodev, eventdev, interface};

const DPDK_OWN_NEEDS: usize = 64 << 20;

/// In bytes, for a configuration that has a PCI device.
pub struct HugepageNeeds {
    /// Each pool of packet buffers.
    pub pool: usize,
    pub rest: usize,
}

impl HugepageNeeds {
    /// `held` is as for [`start`](crate::start). No device is asked, so an interface's own MTU
    /// counts only if the configuration repeats it.
    pub fn of(config: &Config, held: usize) -> Self {
        Self { pool: pool_size(config, held, 0).packed_bytes(), rest: beside_pools(config) }
    }
}

/// Enough that every queue can be full at once, whichever NUMA node the packets came from.
pub(crate) fn pool_size(config: &Config, held: usize, interface_mtu: u16) -> PoolSize {
    const CACHE: usize = 256;
    let (ports, workers) = (config.devices(), config.dataplane.workers());
    let queued = |port: &Port| {
        let singles = port.device.singles();
        let is_hardware = singles.iter().all(|it| it.pci_address().is_some());
        let [rx, tx] = [rx_descriptors(is_hardware), TX_DESCRIPTORS].map(usize::from);
        (port.workers.len() * rx + workers * tx) * singles.len()
    };
    let has_scheduler = config.dataplane.balance == Balance::Eventdev;
    let scheduled = if has_scheduler { eventdev::capacity(workers) } else { 0 };
    let in_accelerators = scheduled + cryptodev::capacity(config);
    let mtu = ports.iter().filter_map(|port| port.mtu).fold(interface_mtu, u16::max);
    PoolSize {
        buffers: ports.iter().map(queued).sum::<usize>()
            + workers * 2 * CACHE
            + held
            + in_accelerators,
        // Room for the link header and tags; some NICs size their buffers in whole kilobytes.
        frame: (usize::from(mtu) + 64).next_multiple_of(1024).max(2048),
        cache: CACHE,
    }
}

pub(crate) fn beside_pools(config: &Config) -> usize {
    let singles = config.devices().iter().flat_map(|port| port.device.singles());
    let interfaces = singles.filter(|device| matches!(device, Device::Interface(_))).count();
    interface::staging_size(config.dataplane.workers()).bytes() * interfaces
        + cryptodev::bytes(config)
        + DPDK_OWN_NEEDS
}

#[cfg(test)]
mod tests {
    use ngfwd_config::Config;

    use super::HugepageNeeds;

    /// The mebibytes were measured: DPDK 22.11 with one such pool, on pages of 2 MiB.
    #[test]
    fn the_estimate_is_a_little_above_what_dpdk_takes() {
        for (mtu, buffers, mebibytes) in [(1500, 425_984, 972), (9000, 188_400, 1728)] {
            let text = format!(
                "ports.a = {{ pci = '3d:00.0', wire = 'b', mtu = {mtu} }}\nports.b.pci = '3d:00.1'"
            );
            let config = Config::parse(&text, "fw.toml".as_ref()).unwrap();
            let in_queues_and_caches = 2 * (4096 + 1024) + 512;
            let needs = HugepageNeeds::of(&config, buffers - in_queues_and_caches);
            let estimate = (needs.pool + needs.rest) >> 20;
            assert!((mebibytes..mebibytes * 5 / 4).contains(&estimate), "{estimate}");
        }
    }
}
