//! Finds what is missing before DPDK starts, while the message can still be ours.

use std::path::Path;
use std::slice;

use ngfwd_config::Device;

use crate::error::{Error, Result};
use crate::interface::Interface;

/// A configured device, of which nothing has been changed yet.
pub(crate) enum Found {
    Pci(String),
    Vdev(String),
    Interface(Interface),
    Bond(Vec<Found>),
}

impl Found {
    pub(crate) fn new(device: &Device, mtu: Option<u16>) -> Result<Self> {
        Ok(match device {
            Device::Interface(name) => Self::Interface(Interface::find(name, mtu)?),
            Device::Pci(device) => {
                let address = device.split(',').next().unwrap_or_default();
                if !Path::new("/sys/bus/pci/devices").join(address).exists() {
                    return Err(Error(format!("there is no PCI device {address}; see `lspci -D`")));
                }
                Self::Pci(device.clone())
            }
            Device::Vdev(device) => Self::Vdev(device.clone()),
            Device::Bond(members) => {
                Self::Bond(members.iter().map(|it| Self::new(it, mtu)).collect::<Result<_>>()?)
            }
            Device::Vlan { .. } | Device::Tunnel => return Err(Error("it is no device".into())),
        })
    }

    /// A bond's members, or else itself.
    pub(crate) fn singles(&self) -> &[Self] {
        if let Self::Bond(members) = self { members } else { slice::from_ref(self) }
    }

    pub(crate) fn interface(&self) -> Option<&Interface> {
        if let Self::Interface(interface) = self { Some(interface) } else { None }
    }

    pub(crate) fn pci(&self) -> Option<&str> {
        if let Self::Pci(device) = self { Some(device) } else { None }
    }
}
