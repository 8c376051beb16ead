//! Whether each device is there, and has the driver that DPDK needs.

use ngfwd_config::Port;

use super::accelerators::{INTEL, is_dlb};
use super::{Judged, one};
use crate::facts::{Fact, PciDevice};
use crate::plan::{Claim, Role};
use crate::{Finding, Host, Status};

pub(super) const VFIO: &str = "vfio-pci";
/// The device is then given physical addresses, which Linux tells only to root.
pub(super) const UNPROTECTED: &str = "so a NIC can write to all memory, and ngfwd must be root";

pub(super) fn is_uio(driver: &str) -> bool {
    matches!(driver, "igb_uio" | "uio_pci_generic")
}

/// `mlx4` or `mlx5`, for the NICs that DPDK drives through their kernel driver.
pub(super) fn bifurcated_driver(device: &PciDevice) -> Option<&'static str> {
    const MELLANOX: u32 = 0x15b3;
    let is_connectx3 = matches!(device.id, 0x1003 | 0x1004 | 0x1007);
    (device.vendor == MELLANOX).then_some(if is_connectx3 { "mlx4" } else { "mlx5" })
}

pub(super) fn binding(host: &Host, claim: &Claim<'_>) -> Judged {
    let (name, address) = (claim.name(), claim.address);
    let fail = |message: &str| Finding::new(Status::Fail, format!("{name} {message}"));
    let wrong_address = |message| one(fail(message).fix("take its address from `lspci -D`"));
    let device = match (host.device(address)?, claim.role) {
        (None, _) => return wrong_address("does not exist"),
        (Some(device), Role::Port(_)) if !device.is_nic() => return wrong_address("is not a NIC"),
        (Some(device), Role::Events) if !is_dlb(device) => {
            return wrong_address("is not the physical function of a DLB");
        }
        (Some(device), _) => device,
    };
    let family = bifurcated_driver(device);
    let wanted = family.map_or(VFIO.into(), |family| format!("{family}_core"));
    let bind = format!("driverctl set-override {address} {wanted}");
    let driver = device.driver.as_deref().unwrap_or("no driver");
    let bound = format!("is bound to {driver}");

    if family.is_none() && is_uio(driver) {
        let message = format!("{name} {bound}, {UNPROTECTED}");
        return one(Finding::new(Status::Warn, message).fix("prefer vfio-pci, behind an IOMMU"));
    }
    let in_use = use_by_linux(host, address)?;
    one(match (family, in_use) {
        // No command is given that could cut off the operator who pastes it.
        (_, Some(how)) if driver != wanted => fail(&format!("{bound}, and Linux {how}"))
            .fix("if that is not how you log in, take Linux off it and run doctor again"),
        _ if driver != wanted => fail(&format!("{bound}, and needs {wanted}")).command(bind),
        (Some(family), _) if !device.has_verbs => fail(&format!("{bound}, but has no RDMA verbs"))
            .command(format!("modprobe -a ib_uverbs {family}_ib")),
        (_, Some(how)) => Finding::new(Status::Warn, format!("{name} {bound}, and Linux {how}"))
            .fix("take Linux off it, since ngfwd will take its traffic"),
        (_, None) => Finding::new(Status::Ok, format!("{name} {bound}")),
    })
}

fn use_by_linux<'a>(host: &'a Host, address: &str) -> Fact<Option<&'a String>> {
    for interface in host.interfaces.as_ref()?.values() {
        if interface.pci.as_ref()?.as_deref() == Some(address)
            && let Some(how) = interface.use_by_linux.as_ref()?
        {
            return Ok(Some(how));
        }
    }
    Ok(None)
}

/// Intel's 800 series has no RSS or checksums without it, and DPDK refuses to start.
pub(super) fn ice_package(host: &Host, claim: &Claim<'_>) -> Judged {
    let is_ice = |device: &PciDevice| {
        let is_e810 = matches!(device.id, 0x1591..=0x1593 | 0x1599..=0x159b);
        let is_e82x = matches!(device.id, 0x124c..=0x124f | 0x151d | 0x1888 | 0x188a..=0x189a);
        device.vendor == INTEL && (is_e810 || is_e82x)
    };
    if !host.device(claim.address)?.is_some_and(is_ice) || *host.has_ice_package.as_ref()? {
        return Ok(Vec::new());
    }
    one(Finding::new(Status::Fail, "Intel's 800 series needs its DDP package, and there is none")
        .fix("install /lib/firmware/intel/ice/ddp/ice.pkg, or unpack it if it is a .zst"))
}

pub(super) fn interface(host: &Host, port: &Port, name: &str) -> Judged {
    let finding =
        |status, what| Finding::new(status, format!("{name:?} (port {:?}) {what}", port.name));
    let fail = |what| finding(Status::Fail, what).fix("take its name from `ip link`");
    one(match host.interface(name)? {
        None => fail("does not exist"),
        Some(interface) if !*interface.is_ethernet.as_ref()? => fail("is not Ethernet"),
        Some(_) => finding(Status::Ok, "stays with its Linux driver"),
    })
}

pub(super) fn shared_with_linux(host: &Host, port: &Port, name: &str) -> Judged {
    let Some(interface) = host.interface(name)? else { return Ok(Vec::new()) };
    let Some(how) = interface.use_by_linux.as_ref()? else { return Ok(Vec::new()) };
    let harm = match port.routed() {
        Some(_) => "which ngfwd will close to it",
        None => "so traffic can go round the firewall",
    };
    one(Finding::new(Status::Warn, format!("Linux {how}, {harm}"))
        .fix("take Linux off it, and log in through another interface"))
}

/// What there is to choose from, before there is a configuration.
pub(super) fn inventory(host: &Host) -> Judged {
    let describe = |(address, nic): (&str, &PciDevice)| {
        let driver = nic.driver.as_deref().unwrap_or("no driver");
        let mut message = format!("NIC {address} [{:04x}:{:04x}]", nic.vendor, nic.id);
        message.extend(nic.node.map(|node| format!(" on node {node}")));
        message += &format!(" is bound to {driver}");
        message.extend(use_by_linux(host, address)?.map(|how| format!("; Linux {how}")));
        Ok(Finding::new(Status::Note, message))
    };
    host.devices()?.into_iter().filter(|(_, device)| device.is_nic()).map(describe).collect()
}
