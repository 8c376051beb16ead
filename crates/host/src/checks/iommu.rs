//! The IOMMU, which vfio-pci needs, and its groups.

use super::drivers::{UNPROTECTED, VFIO, bifurcated_driver, is_uio};
use super::{Judged, one};
use crate::facts::{Architecture, Fact, PciDevice};
use crate::plan::Claim;
use crate::{Finding, Host, Status};

pub(super) fn present(host: &Host, claims: &[Claim<'_>]) -> Judged {
    if *host.has_iommu.as_ref()? {
        return one(Finding::new(Status::Ok, "it is on"));
    }
    let devices = claims.iter().map(|claim| host.device(claim.address));
    let devices = devices.collect::<Fact<Vec<_>>>()?;
    let takers = Vec::from_iter(devices.into_iter().flatten().filter(|it| takes_vfio(it)));
    if takers.is_empty() {
        return one(Finding::new(
            Status::Note,
            "there is none, and no device that is named needs it",
        ));
    }
    let model = host.cpus.model.as_ref()?;
    let is_guest = model.features.contains("hypervisor");
    let finding = match takers.iter().all(|device| device.driver.as_deref() == Some(VFIO)) {
        true => Finding::new(Status::Warn, format!("there is none, {UNPROTECTED}")),
        false => Finding::new(Status::Fail, "there is none, and vfio-pci needs one"),
    };
    const UNSAFE_MODE: &str = "vfio.enable_unsafe_noiommu_mode=1";
    one(match model.architecture {
        _ if is_guest && finding.status == Status::Warn => {
            finding.fix("give the VM a virtual IOMMU, if its hypervisor has one")
        }
        _ if is_guest => finding
            .fix("give the VM a virtual IOMMU, or run ngfwd as root and let NICs write anywhere:")
            .command("modprobe vfio")
            .command("echo 1 > /sys/module/vfio/parameters/enable_unsafe_noiommu_mode")
            .boot_with(UNSAFE_MODE),
        Architecture::X86 { is_intel: true } => {
            finding.fix("turn on VT-d in the firmware").boot_with("intel_iommu=on iommu=pt")
        }
        Architecture::X86 { .. } => {
            finding.fix("turn on the IOMMU (AMD-Vi) in the firmware").boot_with("iommu=pt")
        }
        // Its CPU does not say whether it is a guest.
        Architecture::Arm64 => finding.fix(format!(
            "turn on the SMMU in the firmware; in a VM that has none, boot with {UNSAFE_MODE}"
        )),
    })
}

/// VFIO hands over a whole group or nothing.
pub(super) fn group(host: &Host, claim: &Claim<'_>, claims: &[Claim<'_>]) -> Judged {
    let device = host.device(claim.address)?.filter(|device| takes_vfio(device));
    let Some(device) = device else { return Ok(Vec::new()) };
    let name = claim.name();
    let Some(group) = &device.iommu_group else {
        if !*host.has_iommu.as_ref()? {
            return Ok(Vec::new());
        }
        let is_bound = device.driver.as_deref() == Some(VFIO);
        let status = if is_bound { Status::Warn } else { Status::Fail };
        let finding = Finding::new(status, format!("{name} is not behind the IOMMU"));
        return one(finding.fix("turn it on for this slot in the firmware or the hypervisor"));
    };
    let blocks = |&(address, other): &(&str, &PciDevice)| {
        let is_harmless = |driver| [VFIO, "pci-stub"].contains(&driver) || other.is_bridge();
        other.iommu_group.as_ref() == Some(group)
            && !other.driver.as_deref().is_none_or(is_harmless)
            && claims.iter().all(|claim| claim.address != address)
    };
    let finding = |(address, other): (&str, &PciDevice)| {
        let driver = other.driver.as_deref().unwrap_or_default();
        let message = format!("{name} shares group {group} with {address}, which {driver} drives");
        Finding::new(Status::Fail, message).fix(format!(
            "move the card to another slot, or, if Linux can spare {address}, bind it to {VFIO} too"
        ))
    };
    Ok(host.devices()?.into_iter().filter(blocks).map(finding).collect())
}

fn takes_vfio(device: &PciDevice) -> bool {
    bifurcated_driver(device).is_none() && !device.driver.as_deref().is_some_and(is_uio)
}
