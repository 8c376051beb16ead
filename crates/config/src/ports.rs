//! `[ports.*]`, and the zones and wires that they declare.

use crate::document::{Table, Value};
use crate::error::{Checked, unknown};
use crate::sets::is_any;
use crate::settings::cores;
use crate::{Dataplane, Device, Mode, Port, ZoneId};

/// The firewall itself.
pub(crate) const LOCAL_ZONE: &str = "local";

/// DPDK's own limit, as distributions build it.
const MAX_PORTS: usize = 32;
const KEYS: &[&str] = &["pci", "interface", "vdev", "zone", "wire", "cores", "mtu"];

pub(crate) fn read(all: Value<'_>, dataplane: &Dataplane) -> Checked<(Vec<Port>, Vec<String>)> {
    let entries = all.entries()?;
    if !(1..=MAX_PORTS).contains(&entries.len()) {
        return Err(all.key_fault(format!("there must be from 2 to {MAX_PORTS} ports")));
    }
    let tables: Vec<Table> =
        entries.iter().map(|entry| entry.table(KEYS, &["addresses"])).collect::<Checked<_>>()?;
    let peers = peers(&entries, &tables)?;

    let mut ports: Vec<Port> = Vec::new();
    let mut zones = Vec::new();
    for ((&entry, table), peer) in entries.iter().zip(&tables).zip(peers) {
        if entry.key.is_empty() || entry.key.contains(char::is_control) {
            return Err(entry.key_fault("a port needs a printable name"));
        }
        let (place, device) = device(entry, table)?;
        if let Some(other) = ports.iter().find(|port| is_same(&port.device, &device)) {
            return Err(place.fault(format!("port {:?} already uses this device", other.name)));
        }
        ports.push(Port {
            name: entry.key.to_owned(),
            device,
            zone: zone(entry, table, &mut zones)?,
            mode: Mode::Wire(peer),
            workers: table
                .optional("cores", |list| workers(list, dataplane))?
                .unwrap_or_else(|| (0..dataplane.workers()).collect()),
            mtu: table.optional("mtu", |mtu| mtu.number(576..=16_000))?,
        });
    }
    Ok((ports, zones))
}

fn peers(entries: &[Value<'_>], tables: &[Table<'_>]) -> Checked<Vec<usize>> {
    let mut peers: Vec<Option<usize>> = vec![None; entries.len()];
    for (near, table) in tables.iter().enumerate() {
        let Some(wire) = table.get("wire") else { continue };
        let name = wire.text()?;
        let far = entries.iter().position(|entry| entry.key == name).ok_or_else(|| {
            wire.fault(unknown("port", name, entries.iter().map(|entry| entry.key)))
        })?;
        if far == near {
            return Err(wire.fault("a wire joins two different ports"));
        }
        for (end, other) in [(near, far), (far, near)] {
            if let Some(taken) = peers[end].replace(other).filter(|&taken| taken != other) {
                let (end, taken) = (entries[end].key, entries[taken].key);
                return Err(wire.fault(format!("port {end:?} is already wired to {taken:?}")));
            }
        }
    }
    let unwired = |entry: &Value| {
        entry.key_fault(format!("port {:?} is on no wire; add wire = \"OTHER-PORT\"", entry.key))
    };
    peers.iter().zip(entries).map(|(peer, entry)| peer.ok_or_else(|| unwired(entry))).collect()
}

fn device<'a>(entry: Value<'a>, table: &Table<'a>) -> Checked<(Value<'a>, Device)> {
    let mut given = ["pci", "interface", "vdev"].into_iter().filter_map(|key| table.get(key));
    let (Some(value), None) = (given.next(), given.next()) else {
        let message = format!("port {:?} needs exactly one of pci, interface and vdev", entry.key);
        return Err(entry.key_fault(message));
    };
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
    Ok((value, device))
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

/// A port without a zone is in one of its own name.
fn zone(entry: Value<'_>, table: &Table<'_>, zones: &mut Vec<String>) -> Checked<ZoneId> {
    let name = table.optional("zone", Value::text)?.unwrap_or(entry.key);
    if name == LOCAL_ZONE || is_any(name) {
        let place = table.get("zone").unwrap_or(entry);
        return Err(place.fault(format!("the zone name {name:?} is reserved")));
    }
    let index = zones.iter().position(|zone| zone == name).unwrap_or_else(|| {
        zones.push(name.to_owned());
        zones.len() - 1
    });
    Ok(ZoneId(index as u16))
}

fn workers(list: Value<'_>, dataplane: &Dataplane) -> Checked<Vec<usize>> {
    let worker_on = |core| {
        let worker = dataplane.cores.iter().position(|&listed| listed == core);
        worker.ok_or_else(|| list.fault(format!("core {core} is not among [dataplane] cores")))
    };
    cores(list)?.into_iter().map(worker_on).collect()
}
