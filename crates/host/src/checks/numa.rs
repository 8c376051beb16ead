//! Whether workers are on the node of the devices that feed them.

use super::{Judged, one};
use crate::cpu_set::{CpuSet, named};
use crate::{Finding, Host, Plan, Status};

pub(super) fn placement(host: &Host, plan: &Plan<'_>) -> Judged {
    let nodes = host.nodes.as_ref()?;
    if nodes.len() == 1 {
        return one(Finding::new(Status::Ok, "Linux knows one node"));
    }
    let mut devices: Vec<(String, &str, CpuSet)> = Vec::new();
    for claim in plan.claims() {
        let workers = claim.port().map_or_else(|| plan.workers(), |port| plan.receivers(port));
        devices.push((claim.name(), claim.address, workers));
    }
    for (port, name) in plan.interfaces() {
        if let Some(interface) = host.interface(name)?
            && let Some(address) = interface.pci.as_ref()?
        {
            devices.push((
                format!("{name:?} (port {:?})", port.name),
                address,
                plan.receivers(port),
            ));
        }
    }
    if devices.is_empty() {
        let each = nodes.iter().filter(|(_, node)| !node.cpus.is_empty());
        let each = each.map(|(id, node)| format!("node {id} has {}", named(&node.cpus)));
        return one(Finding::new(Status::Note, Vec::from_iter(each).join("; ")));
    }

    let mut findings = Vec::new();
    for (name, address, workers) in devices {
        let Some(device) = host.device(address)? else { continue };
        let Some((id, node)) = device.node.and_then(|id| nodes.get_key_value(&id)) else {
            let message = format!("the firmware does not say which node {name} is on");
            findings.push(Finding::new(Status::Unknown, message));
            continue;
        };
        let far = &workers - &node.cpus;
        findings.push(if far.is_empty() {
            Finding::new(Status::Ok, format!("{name} and its workers are on node {id}"))
        } else {
            let message = format!("{name} is on node {id}, far from {}", named(&far));
            Finding::new(Status::Warn, message)
                .fix(format!("choose `cores` among {}", named(&node.cpus)))
        });
    }
    Ok(findings)
}
