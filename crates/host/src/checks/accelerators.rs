//! Intel's QuickAssist Technology and Dynamic Load Balancer. ngfwd needs neither.

use super::{Judged, one};
use crate::facts::{Fact, PciDevice};
use crate::plan::{Claim, Role};
use crate::{Finding, Host, Status};

pub(super) const INTEL: u32 = 0x8086;

/// The physical functions of DLB 2.0 and 2.5, which are all that DPDK drives.
pub(super) fn is_dlb(device: &PciDevice) -> bool {
    device.vendor == INTEL && matches!(device.id, 0x2710 | 0x2714)
}

/// A virtual function counts too, where its parent is out of sight, as in a VM.
fn is_qat(device: &PciDevice) -> bool {
    let is_gen1 = matches!(device.id, 0x0435 | 0x0443);
    let is_gen2 = matches!(device.id & !1, 0x37c8 | 0x19e2 | 0x18ee | 0x6f54);
    let is_later = matches!(device.id, 0x18a0 | 0x18a1 | 0x4940..=0x4947);
    device.vendor == INTEL && (is_gen1 || is_gen2 || is_later) && !device.is_virtual_function
}

pub(super) fn qat(host: &Host, claims: &[Claim<'_>]) -> Judged {
    let is_used = claims.iter().any(|claim| matches!(claim.role, Role::Crypto));
    let advice = "to try it for IPsec, name a virtual function of it as [dataplane] crypto_device";
    one(note(found(host, is_qat)?, is_used, advice))
}

/// One that is in use is judged with the other PCI devices.
pub(super) fn dlb(host: &Host, claims: &[Claim<'_>]) -> Judged {
    let is_used = claims.iter().any(|claim| matches!(claim.role, Role::Events));
    let advice =
        "to try it, set balance = \"eventdev\" and event_device = \"ADDRESS\" in [dataplane]";
    one(note(found(host, is_dlb)?, is_used, advice))
}

fn note(found: Option<String>, is_used: bool, advice: &str) -> Finding {
    match found {
        None => Finding::new(Status::Note, "there is none"),
        Some(found) if is_used => Finding::new(Status::Note, found),
        Some(found) => Finding::new(Status::Note, format!("{found}; unused")).fix(advice),
    }
}

fn found(host: &Host, is_kind: fn(&PciDevice) -> bool) -> Fact<Option<String>> {
    let describe = |(address, device): (&str, &PciDevice)| {
        let node = device.node.map(|node| format!("node {node}, ")).unwrap_or_default();
        format!("{address} ({node}{})", device.driver.as_deref().unwrap_or("no driver"))
    };
    let found = host.devices()?.into_iter().filter(|(_, device)| is_kind(device));
    Ok(Some(Vec::from_iter(found.map(describe)).join(", ")).filter(|found| !found.is_empty()))
}
