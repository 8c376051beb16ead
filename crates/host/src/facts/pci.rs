//! PCI devices, their drivers and the IOMMU.

use std::collections::BTreeMap;

use super::Fact;
use super::tree::{Tree, text};

pub(crate) struct PciDevice {
    pub(crate) vendor: u32,
    pub(crate) id: u32,
    class: u32,
    pub(crate) driver: Option<String>,
    /// `None` if the firmware does not say.
    pub(crate) node: Option<usize>,
    /// `None` unless an IOMMU translates for it.
    pub(crate) iommu_group: Option<String>,
    /// Whether its driver offers the RDMA verbs, through which DPDK shares it with Linux.
    pub(crate) has_verbs: bool,
    pub(crate) is_virtual_function: bool,
}

impl PciDevice {
    pub(crate) fn is_nic(&self) -> bool {
        self.class >> 16 == 0x02
    }

    pub(crate) fn is_bridge(&self) -> bool {
        self.class >> 8 == 0x0604
    }

    fn read(device: &Tree) -> Fact<Self> {
        let hex = |text: &str| u32::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        let node = device.at("numa_node").parse_if_there(|node| node.parse::<isize>().ok())?;
        // Without an IOMMU, VFIO makes up a group.
        let group_name = device.at("iommu_group/name").parse_if_there(text)?;
        let is_real = group_name.as_deref() != Some("vfio-noiommu");
        Ok(Self {
            vendor: device.at("vendor").parse(hex)?,
            id: device.at("device").parse(hex)?,
            class: device.at("class").parse(hex)?,
            driver: device.at("driver").target_name()?,
            node: node.and_then(|node| node.try_into().ok()),
            iommu_group: device.at("iommu_group").target_name()?.filter(|_| is_real),
            has_verbs: device.at("infiniband_verbs").entries_if_there()?.is_some(),
            is_virtual_function: device.at("physfn").target()?.is_some(),
        })
    }
}

pub(super) fn devices(root: &Tree) -> Fact<BTreeMap<String, Fact<PciDevice>>> {
    let all = root.at("sys/bus/pci/devices");
    let read = |address: String| {
        let device = PciDevice::read(&all.at(&address));
        (address, device)
    };
    Ok(all.entries()?.into_iter().map(read).collect())
}

/// The class is absent from a kernel that is built without IOMMUs.
pub(super) fn has_iommu(root: &Tree) -> Fact<bool> {
    let classes = root.at("sys/class");
    let is_built_in = classes.entries()?.iter().any(|class| class == "iommu");
    Ok(is_built_in && !classes.at("iommu").entries()?.is_empty())
}

/// Where DPDK looks for it, and in the forms that DPDK reads. Linux also reads `.zst`.
pub(super) fn has_ice_package(root: &Tree) -> Fact<bool> {
    let is_package = |name: &String| {
        let name = name.strip_suffix(".xz").unwrap_or(name);
        // One NIC's own package is named after its serial number.
        let serial = name.strip_prefix("ice-").and_then(|rest| rest.strip_suffix(".pkg"));
        name == "ice.pkg" || serial.is_some_and(|serial| u64::from_str_radix(serial, 16).is_ok())
    };
    for folder in ["lib/firmware/updates/intel/ice/ddp", "lib/firmware/intel/ice/ddp"] {
        if root.at(folder).entries_if_there()?.iter().flatten().any(is_package) {
            return Ok(true);
        }
    }
    Ok(false)
}
