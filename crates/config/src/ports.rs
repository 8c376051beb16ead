//! `[ports.*]`, and the zones and wires that they declare.

use crate::devices::{self, Devices};
use crate::document::{Lines, Table, Value};
use crate::error::{Checked, Fault, unknown};
use crate::routed::{self, OwnAddresses};
use crate::settings::cores;
use crate::zones::Zones;
use crate::{Dataplane, Device, Mode, Port};

const MAX_PORTS: usize = 1024;
const KEYS: &[&str] =
    &["pci", "interface", "vdev", "bond", "parent", "vlan", "zone", "wire", "cores", "mtu"];

/// Tunnels add to these, so the addresses are not yet checked for overlaps.
pub(crate) struct Ports<'a> {
    pub(crate) all: Vec<Port>,
    pub(crate) zones: Zones,
    pub(crate) addresses: OwnAddresses<'a>,
}

pub(crate) fn read<'a>(
    all: Value<'a>,
    dataplane: &Dataplane,
    lines: &Lines,
    warnings: &mut Vec<Fault>,
) -> Checked<Ports<'a>> {
    let (entries, tables) = vlans_last(all)?;
    let peers = peers(&entries, &tables)?;
    let parents = parents(&entries, &tables, &peers)?;

    let mut ports: Vec<Port> = Vec::new();
    let mut zones = Zones::default();
    let mut devices = Devices::default();
    let mut addresses = OwnAddresses::default();
    for (index, (&entry, table)) in entries.iter().zip(&tables).enumerate() {
        if entry.key.is_empty() || entry.key.contains(char::is_control) {
            return Err(entry.key_fault("a port needs a printable name"));
        }
        let device = match parents[index] {
            Some(parent) => devices::vlan(entry, table, parent, &ports)?,
            None => devices.read(entry, table)?,
        };
        let parent = parents[index].map(|parent| &ports[parent]);
        let mtu = mtu(table, parent)?;
        let mode = match peers[index] {
            Some(peer) => {
                let why = format!("is for routed ports, and {:?} is on a wire", entry.key);
                table.refuse(routed::KEYS, &why)?;
                Mode::Wire(peer)
            }
            None if ["addresses", "shared", "host"].iter().all(|key| table.get(key).is_none())
                && !parents.contains(&Some(index)) =>
            {
                return Err(entry.key_fault(unconnected(entry.key, &device)));
            }
            None => Mode::Routed(routed::read(entry.key, table, mtu, parent, &mut addresses)?),
        };
        let workers = match parent {
            Some(parent) => parent.workers.clone(),
            None => table
                .optional("cores", |list| workers(list, dataplane))?
                .unwrap_or_else(|| (0..dataplane.workers()).collect()),
        };
        let zone = zones.declare(entry, table, warnings)?;
        let (name, line) = (entry.key.to_owned(), lines.of_key(entry));
        ports.push(Port { name, line, device, zone, mode, workers, mtu });
    }
    Ok(Ports { all: ports, zones, addresses })
}

/// The index of the port that `value` names.
pub(crate) fn named<'a>(
    value: Value<'_>,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Checked<usize> {
    let name = value.text()?;
    let found = names.clone().position(|known| known == name);
    found.ok_or_else(|| value.fault(unknown("port", name, names)))
}

fn vlans_last(all: Value<'_>) -> Checked<(Vec<Value<'_>>, Vec<Table<'_>>)> {
    let entries = all.entries()?;
    if !(1..=MAX_PORTS).contains(&entries.len()) {
        return Err(all.key_fault(format!("there must be from 1 to {MAX_PORTS} ports")));
    }
    let keys = [KEYS, routed::KEYS].concat();
    let mut ports = Vec::new();
    for entry in entries {
        let table = entry.table(&keys, &[])?;
        if is_vlan(&table) {
            table.refuse(&["mac", "cores"], "cannot be set on a VLAN, which has its parent's")?;
        } else {
            table.refuse(&["vlan"], r#"needs parent = "PORT" in place of a device"#)?;
        }
        ports.push((entry, table));
    }
    ports.sort_by_key(|(_, table)| is_vlan(table));
    Ok(ports.into_iter().unzip())
}

fn is_vlan(table: &Table<'_>) -> bool {
    table.get("parent").is_some()
}

fn peers(entries: &[Value<'_>], tables: &[Table<'_>]) -> Checked<Vec<Option<usize>>> {
    let mut peers: Vec<Option<usize>> = vec![None; entries.len()];
    for (near, table) in tables.iter().enumerate() {
        let Some(wire) = table.get("wire") else { continue };
        let far = named(wire, entries.iter().map(|entry| entry.key))?;
        if far == near {
            return Err(wire.fault("a wire joins two different ports"));
        }
        for (end, other) in [(near, far), (far, near)] {
            if is_vlan(&tables[end]) {
                return Err(wire.fault(format!(
                    "port {:?} is a VLAN, which cannot be on a wire; a wire carries every tag",
                    entries[end].key
                )));
            } else if let Some(taken) = peers[end].replace(other).filter(|&taken| taken != other) {
                let (end, taken) = (entries[end].key, entries[taken].key);
                return Err(wire.fault(format!("port {end:?} is already wired to {taken:?}")));
            }
        }
    }
    Ok(peers)
}

/// No parent is a VLAN, so each comes before its children.
fn parents(
    entries: &[Value<'_>],
    tables: &[Table<'_>],
    peers: &[Option<usize>],
) -> Checked<Vec<Option<usize>>> {
    let parent = |value: Value<'_>| {
        let parent = named(value, entries.iter().map(|entry| entry.key))?;
        let name = entries[parent].key;
        if is_vlan(&tables[parent]) {
            return Err(value.fault(format!("port {name:?} is a VLAN itself; VLANs do not nest")));
        } else if peers[parent].is_some() {
            return Err(value.fault(format!("port {name:?} is on a wire, so it has no VLANs")));
        }
        Ok(parent)
    };
    tables.iter().map(|table| table.optional("parent", parent)).collect()
}

fn unconnected(name: &str, device: &Device) -> String {
    let addresses = r#"addresses = "10.0.0.1/24""#;
    match device {
        Device::Vlan { .. } => format!("port {name:?} has no address; add {addresses}"),
        _ => format!(
            "port {name:?} is on no wire and has no address; add wire = \"OTHER-PORT\", or \
             {addresses} to route"
        ),
    }
}

fn mtu(table: &Table<'_>, parent: Option<&Port>) -> Checked<Option<u16>> {
    table.optional("mtu", |value| match (value.number(576..=16_000)?, parent) {
        (mtu, Some(Port { name, mtu: Some(most), .. })) if mtu > *most => Err(value.fault(
            format!("a VLAN's \"mtu\" cannot be above its parent's, and port {name:?} has {most}"),
        )),
        (mtu, _) => Ok(mtu),
    })
}

fn workers(list: Value<'_>, dataplane: &Dataplane) -> Checked<Vec<usize>> {
    let worker_on = |core| {
        let worker = dataplane.cores.iter().position(|&listed| listed == core);
        worker.ok_or_else(|| list.fault(format!("core {core} is not among [dataplane] cores")))
    };
    cores(list)?.into_iter().map(worker_on).collect()
}
