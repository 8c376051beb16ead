//! What a NIC does to frames before ngfwd sees them.

use ngfwd_config::Port;

use super::{Judged, quoted};
use crate::facts::{Offloads, Unread};
use crate::plan::Claim;
use crate::{Finding, Host, Plan, Status};

/// ngfwd turns GRO off itself, and copes with checksum, segmentation and tag offloads.
pub(super) fn of_interface(host: &Host, plan: &Plan<'_>, port: &Port, name: &str) -> Judged {
    if host.interface(name)?.is_none() {
        return Ok(Vec::new());
    }
    let offloads = host.offloads.get(name).ok_or_else(|| Unread(format!("{name:?} was not read")));
    let Offloads { lro, hardware_gro, vlan_filter } = offloads?.as_ref()?;
    let (word, mut findings) = (quoted(name), Vec::new());
    for (switch, feature) in [(lro, "lro"), (hardware_gro, "rx-gro-hw")] {
        if switch.is_on {
            let message = format!("{name:?} merges segments ({feature}), which are then cut anew");
            let finding = Finding::new(Status::Warn, message);
            findings.push(match switch.is_fixed {
                true => finding.fix("its driver has no switch; in a VM, turn it off on the host"),
                false => finding.command(format!("ethtool --features {word} {feature} off")),
            });
        }
    }
    // Linux opens the filter only to its own VLANs.
    if vlan_filter.is_on && plan.has_vlans(port) {
        let finding =
            Finding::new(Status::Warn, format!("{name:?} may filter out its port's VLANs"));
        findings.push(finding.command(match vlan_filter.is_fixed {
            true => format!("ip link set dev {word} promisc on"),
            false => format!("ethtool --features {word} rx-vlan-filter off"),
        }));
    }
    if findings.is_empty() {
        findings.push(Finding::new(Status::Ok, format!("{name:?} has none that does harm")));
    }
    Ok(findings)
}

/// Only an open device tells what it offers, and to open one is to reset it.
pub(super) fn of_pci_ports(host: &Host, claims: &[Claim<'_>]) -> Judged {
    let mut findings = Vec::new();
    for claim in claims {
        if claim.port().is_some_and(|port| port.peer().is_some())
            && host.device(claim.address)?.is_some_and(|device| device.is_virtual_function)
        {
            let message =
                format!("{} is a virtual function, which a wire must trust", claim.name());
            findings.push(
                Finding::new(Status::Unknown, message)
                    .fix("on its parent: ip link set PF vf N trust on spoofchk off"),
            );
        }
    }
    if claims.iter().any(|claim| claim.port().is_some()) {
        let message = "a PCI port shows its RSS and checksum offloads only once it is started";
        let fix = "none: ngfwd uses those that it finds, and does the rest in software";
        findings.push(Finding::new(Status::Unknown, message).fix(fix));
    }
    Ok(findings)
}
