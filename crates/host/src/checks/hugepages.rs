//! Hugepages for DPDK, and transparent ones for the heap.

use std::collections::{BTreeMap, BTreeSet};

use super::{Judged, one};
use crate::facts::{Fact, Pages};
use crate::{Finding, Host, Plan, Status};

/// By node, and then by the bytes of a page.
type Reserves<'a> = BTreeMap<usize, &'a BTreeMap<usize, Pages>>;

pub(super) fn reserved(host: &Host, plan: &Plan<'_>) -> Judged {
    let nodes = host.nodes.as_ref()?.iter();
    let reserves = nodes.map(|(&id, node)| Ok((id, node.hugepages.as_ref()?)));
    let reserves: Reserves = reserves.collect::<Fact<_>>()?;
    let reserved = |node| bytes(&reserves, node, |pages| pages.reserved);
    let free = |node| bytes(&reserves, node, |pages| pages.free);
    if plan.claims().is_empty() {
        let each = reserves.keys().map(|&node| format!("node {node} has {} MiB", free(node) >> 20));
        let message = format!("only PCI devices need any; {}", Vec::from_iter(each).join(", "));
        return one(Finding::new(Status::Note, message));
    }
    let describe = |needs: &BTreeMap<usize, usize>| {
        let each = needs.iter().map(|(&node, need)| {
            let (need, free, all) =
                (need.div_ceil(1 << 20), free(node) >> 20, reserved(node) >> 20);
            format!("node {node} needs {need} MiB, and has {free} free of {all}")
        });
        Vec::from_iter(each).join("; ")
    };

    let needs = needs_by_node(host, plan, free)?;
    if needs.iter().all(|(&node, &need)| need <= free(node)) {
        return one(Finding::new(Status::Ok, describe(&needs)));
    }
    let needs = needs_by_node(host, plan, reserved)?;
    let short = needs.iter().filter(|&(&node, &need)| need > reserved(node));
    let short = BTreeMap::from_iter(short.map(|(&node, need)| (node, need - reserved(node))));
    if short.is_empty() {
        let fix = "none, if a running ngfwd holds the rest; otherwise reserve more";
        return one(Finding::new(Status::Unknown, describe(&needs)).fix(fix));
    }
    one(reserve_more(Finding::new(Status::Fail, describe(&needs)), host, &reserves, &short)?)
}

fn bytes(reserves: &Reserves<'_>, node: usize, count: fn(&Pages) -> usize) -> usize {
    let sizes = reserves.get(&node).into_iter().copied().flatten();
    sizes.map(|(size, pages)| size * count(pages)).sum()
}

/// What may be on any node goes where `available` leaves room, as DPDK would put it.
fn needs_by_node(
    host: &Host,
    plan: &Plan<'_>,
    available: impl Fn(usize) -> usize,
) -> Fact<BTreeMap<usize, usize>> {
    let mut pools = BTreeSet::new();
    for port in plan.config.devices() {
        let members = port.device.singles().iter().map(|it| it.pci_address());
        // A bond's buffers are beside its first member.
        pools.insert(match members.collect::<Option<Vec<_>>>().as_deref() {
            Some([first, ..]) => host.device(first)?.and_then(|device| device.node),
            _ => None,
        });
    }
    let pool = plan.memory.pool;
    let mut anywhere = plan.memory.rest + if pools.contains(&None) { pool } else { 0 };
    let mut needs = BTreeMap::from_iter(pools.into_iter().flatten().map(|node| (node, pool)));

    let (nodes, workers) = (host.nodes.as_ref()?, plan.workers());
    let with_workers = nodes.iter().find(|(_, node)| !node.cpus.is_disjoint(&workers));
    let home = needs.keys().next().or(with_workers.map(|(id, _)| id)).copied().unwrap_or(0);
    for node in [home].into_iter().chain(nodes.keys().copied()) {
        let need = needs.entry(node).or_default();
        let taken = anywhere.min(available(node).saturating_sub(*need));
        *need += taken;
        anywhere -= taken;
    }
    *needs.entry(home).or_default() += anywhere;
    needs.retain(|_, need| *need > 0);
    Ok(needs)
}

/// Adds pages of the size that is in most use, and takes none from a node that has them.
fn reserve_more(
    mut finding: Finding,
    host: &Host,
    reserves: &Reserves<'_>,
    short: &BTreeMap<usize, usize>,
) -> Fact<Finding> {
    let all = reserves.values().copied().flatten().filter(|(_, pages)| pages.reserved > 0);
    let size = match all.max_by_key(|&(size, pages)| size * pages.reserved) {
        Some((&size, _)) => size,
        None => *host.default_hugepage.as_ref()?,
    };
    let (is_numa, kilobytes) = (reserves.len() > 1, size >> 10);
    let mut counts = Vec::new();
    for (node, sizes) in reserves {
        let more = short.get(node).map_or(0, |bytes| bytes.div_ceil(size));
        let count = sizes.get(&size).map_or(0, |pages| pages.reserved) + more;
        let (owner, prefix) = match is_numa {
            true => (format!("devices/system/node/node{node}"), format!("{node}:")),
            false => ("kernel/mm".into(), String::new()),
        };
        if more > 0 {
            finding = finding.command(format!(
                "echo {count} > /sys/{owner}/hugepages/hugepages-{kilobytes}kB/nr_hugepages"
            ));
        }
        if count > 0 {
            counts.push(format!("{prefix}{count}"));
        }
    }
    let size = match size.trailing_zeros() {
        30.. => format!("{}G", size >> 30),
        20.. => format!("{}M", size >> 20),
        _ => format!("{kilobytes}K"),
    };
    Ok(finding.boot_with(&format!("hugepagesz={size} hugepages={}", counts.join(","))))
}

pub(super) fn transparent(host: &Host) -> Judged {
    one(match host.transparent_hugepages.as_ref()?.as_str() {
        "never" => {
            Finding::new(Status::Warn, "transparent hugepages are off, so inspection is slower")
                .command("echo madvise > /sys/kernel/mm/transparent_hugepage/enabled")
                .boot_with("transparent_hugepage=madvise")
        }
        mode => Finding::new(Status::Ok, format!("transparent hugepages are set to {mode}")),
    })
}
