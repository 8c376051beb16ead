//! What Linux says about the machine. Files are only ever opened for reading.

mod cpus;
mod interfaces;
mod memory;
mod pci;
mod tree;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

pub(crate) use self::cpus::{Architecture, Cpus, Turbo};
pub use self::interfaces::ethtool;
pub(crate) use self::interfaces::{Interface, Offloads};
pub(crate) use self::memory::{Node, Pages};
pub(crate) use self::pci::PciDevice;
use self::tree::Tree;
use crate::Plan;

/// Why something is not known. There are no defaults, so no check can mistake one for a fact.
#[derive(Clone, Debug)]
pub(crate) struct Unread(pub(crate) String);

pub(crate) type Fact<T> = Result<T, Unread>;

impl From<&Unread> for Unread {
    fn from(unread: &Self) -> Self {
        unread.clone()
    }
}

pub struct Host {
    pub(crate) cpus: Cpus,
    /// By number. A kernel without NUMA has one.
    pub(crate) nodes: Fact<BTreeMap<usize, Node>>,
    /// In bytes.
    pub(crate) default_hugepage: Fact<usize>,
    pub(crate) transparent_hugepages: Fact<String>,
    /// By address.
    pub(crate) pci: Fact<BTreeMap<String, Fact<PciDevice>>>,
    pub(crate) has_iommu: Fact<bool>,
    pub(crate) has_ice_package: Fact<bool>,
    /// By name.
    pub(crate) interfaces: Fact<BTreeMap<String, Interface>>,
    /// Of the plan's interfaces.
    pub(crate) offloads: BTreeMap<String, Fact<Offloads>>,
}

impl Host {
    /// `root` holds `sys`, `proc` and `lib`. `features` answers as [`ethtool`] does, and is asked
    /// about the plan's interfaces only.
    pub fn read(
        root: &Path,
        plan: &Plan<'_>,
        features: impl Fn(&str) -> io::Result<String>,
    ) -> Self {
        let root = Tree::new(root);
        let offloads = |(_, name): (_, &str)| (name.to_owned(), Offloads::parse(features(name)));
        Self {
            cpus: Cpus::read(&root),
            nodes: memory::nodes(&root),
            default_hugepage: memory::default_hugepage(&root),
            transparent_hugepages: memory::transparent_hugepages(&root),
            pci: pci::devices(&root),
            has_iommu: pci::has_iommu(&root),
            has_ice_package: pci::has_ice_package(&root),
            interfaces: interfaces::all(&root),
            offloads: plan.interfaces().map(offloads).collect(),
        }
    }

    pub(crate) fn device(&self, address: &str) -> Fact<Option<&PciDevice>> {
        Ok(self.pci.as_ref()?.get(address).map(Result::as_ref).transpose()?)
    }

    pub(crate) fn devices(&self) -> Fact<Vec<(&str, &PciDevice)>> {
        let all = self.pci.as_ref()?.iter();
        all.map(|(address, device)| Ok((address.as_str(), device.as_ref()?))).collect()
    }

    pub(crate) fn interface(&self, name: &str) -> Fact<Option<&Interface>> {
        Ok(self.interfaces.as_ref()?.get(name))
    }
}
