//! What a port is made of: a device, a bond of devices, or a VLAN of another port.

use crate::document::{Table, Value};
use crate::error::Checked;
use crate::{Device, Port};

/// DPDK's own limit, as distributions build it. It counts a bond as well as its members.
const MAX_DEVICES: usize = 32;
const SINGLE_KINDS: &[&str] = &["pci", "interface", "vdev"];

/// The devices in use so far, each with the name of its port.
#[derive(Default)]
pub(crate) struct Devices<'a>(Vec<(Device, &'a str)>);

impl<'a> Devices<'a> {
    pub(crate) fn read(&mut self, entry: Value<'a>, table: &Table<'a>) -> Checked<Device> {
        let value = kind(entry, table)?;
        let device = match value.key {
            "bond" => {
                let members = value.some_items()?.into_iter().map(|item| {
                    let value = member(item)?;
                    self.claim(single(value)?, value, entry.key)
                });
                Device::Bond(members.collect::<Checked<_>>()?)
            }
            _ => single(value)?,
        };
        self.claim(device, value, entry.key)
    }

    fn claim(&mut self, device: Device, place: Value<'_>, port: &'a str) -> Checked<Device> {
        if let Some((_, other)) = self.0.iter().find(|(taken, _)| is_same(taken, &device)) {
            return Err(place.fault(format!("port {other:?} already uses this device")));
        } else if self.0.len() == MAX_DEVICES {
            return Err(place.fault(format!(
                "there can be at most {MAX_DEVICES} devices, counting bonds and their members"
            )));
        }
        self.0.push((device.clone(), port));
        Ok(device)
    }
}

/// The tag of a VLAN of `ports[parent]`.
pub(crate) fn vlan<'a>(
    entry: Value<'a>,
    table: &Table<'a>,
    parent: usize,
    ports: &[Port],
) -> Checked<Device> {
    kind(entry, table)?;
    let tag = table.required("vlan")?;
    let device = Device::Vlan { parent, id: tag.number(1..=4094)? };
    match ports.iter().find(|port| port.device == device) {
        Some(other) => Err(tag.fault(format!("port {:?} already uses this VLAN", other.name))),
        None => Ok(device),
    }
}

fn kind<'a>(entry: Value<'a>, table: &Table<'a>) -> Checked<Value<'a>> {
    table.only(&["pci", "interface", "vdev", "bond", "parent"]).ok_or_else(|| {
        entry.key_fault(format!(
            "port {:?} needs exactly one of pci, interface, vdev, bond and parent",
            entry.key
        ))
    })
}

fn member(item: Value<'_>) -> Checked<Value<'_>> {
    let table = item.is_table().then(|| item.table(SINGLE_KINDS, &[])).transpose()?;
    table.and_then(|table| table.only(SINGLE_KINDS)).ok_or_else(|| {
        item.expected(r#"members such as { pci = "0000:3d:00.0" } or { interface = "eth1" }"#)
    })
}

fn single(value: Value<'_>) -> Checked<Device> {
    let text = value.text()?;
    let device = match value.key {
        "pci" => pci_address(text)
            .map(Device::Pci)
            .ok_or_else(|| value.expected("an address such as \"0000:3d:00.0\""))?,
        "interface" if text.len() > 15 || text.contains([' ', '/', ':', ',', '=', '[', ']']) => {
            return Err(value.expected("the name of a Linux interface, of at most 15 bytes"));
        }
        "interface" => Device::Interface(text.to_owned()),
        _ if !text.starts_with("net_") && !text.starts_with("virtio_user") => {
            return Err(value.expected("a DPDK network device such as \"net_memif0,role=server\""));
        }
        _ => Device::Vdev(text.to_owned()),
    };
    Ok(device)
}

pub(crate) fn event_device(value: Value<'_>) -> Checked<Device> {
    accelerator(value, "event", "event_sw0")
}

pub(crate) fn crypto_devices(value: Value<'_>) -> Checked<Vec<Device>> {
    let mut all = Vec::new();
    for item in value.some_items()? {
        let device = accelerator(item, "crypto", "crypto_aesni_mb0")?;
        if all.contains(&device) {
            return Err(item.fault("this device is listed twice"));
        }
        all.push(device);
    }
    Ok(all)
}

fn accelerator(value: Value<'_>, kind: &str, example: &str) -> Checked<Device> {
    let text = value.text()?;
    let vdev = || text.starts_with(&format!("{kind}_")).then(|| Device::Vdev(text.to_owned()));
    pci_address(text).map(Device::Pci).or_else(vdev).ok_or_else(|| {
        value.expected(&format!("a PCI address, or a DPDK {kind} device such as {example:?}"))
    })
}

/// Spells the address as DPDK and sysfs do. `lspci` leaves out the domain, so users may too.
fn pci_address(text: &str) -> Option<String> {
    let (address, arguments) = text.split_at(text.find(',').unwrap_or(text.len()));
    let (slot, function) = address.split_once('.')?;
    let hex = |field: &str| u32::from_str_radix(field, 16).ok();
    let (domain, bus, device) = match slot.split(':').map(hex).collect::<Option<Vec<_>>>()?[..] {
        [bus, device] => (0, bus, device),
        [domain, bus, device] => (domain, bus, device),
        _ => return None,
    };
    let function = hex(function)?;
    (bus <= 0xff && device <= 0x1f && function <= 7)
        .then(|| format!("{domain:04x}:{bus:02x}:{device:02x}.{function}{arguments}"))
}

fn is_same(a: &Device, b: &Device) -> bool {
    match (a, b) {
        (Device::Pci(a), Device::Pci(b)) | (Device::Vdev(a), Device::Vdev(b)) => {
            a.split(',').next() == b.split(',').next()
        }
        _ => a == b,
    }
}
