//! Judges the facts against the plan.

mod accelerators;
mod cores;
mod drivers;
mod features;
mod hugepages;
mod iommu;
mod numa;
mod offloads;
mod power;

use crate::facts::{Fact, Unread};
use crate::{Finding, Host, Plan, Report, Status};

pub fn examine(host: &Host, plan: &Plan<'_>) -> Report {
    let mut all = Findings(Vec::new());
    let claims = plan.claims();
    let takes_pci = !claims.is_empty();

    all.add("hugepages", takes_pci, hugepages::reserved(host, plan));
    all.advise("hugepages", hugepages::transparent(host));
    all.add("iommu", takes_pci, iommu::present(host, &claims));
    for claim in &claims {
        all.require("iommu", iommu::group(host, claim, &claims));
    }
    for claim in &claims {
        all.require("driver", drivers::binding(host, claim));
        all.require("driver", drivers::ice_package(host, claim));
    }
    for (port, name) in plan.interfaces() {
        all.require("driver", drivers::interface(host, port, name));
        all.advise("driver", drivers::shared_with_linux(host, port, name));
    }
    if plan.config.ports.is_empty() {
        all.advise("driver", drivers::inventory(host));
    }
    all.advise("numa", numa::placement(host, plan));
    all.require("cores", cores::online(host, plan));
    all.advise("isolation", cores::isolation(host, plan));
    all.advise("smt", cores::siblings(host, plan));
    all.advise("governor", power::governor(host, plan));
    all.advise("turbo", power::turbo(host));
    all.advise("c-states", power::idle_states(host, plan));
    all.require("simd", features::simd(host));
    all.advise("crypto", features::crypto(host));
    all.advise("qat", accelerators::qat(host, &claims));
    all.advise("dlb", accelerators::dlb(host, &claims));
    for (port, name) in plan.interfaces() {
        all.advise("offloads", offloads::of_interface(host, plan, port, name));
    }
    all.advise("offloads", offloads::of_pci_ports(host, &claims));
    Report::new(all.0)
}

/// What a check returns: no finding if it does not apply, and an error if it lacks a fact.
type Judged = Fact<Vec<Finding>>;

struct Findings(Vec<Finding>);

impl Findings {
    fn require(&mut self, check: &'static str, judged: Judged) {
        self.add(check, true, judged);
    }

    fn advise(&mut self, check: &'static str, judged: Judged) {
        self.add(check, false, judged);
    }

    fn add(&mut self, check: &'static str, required: bool, judged: Judged) {
        let unknown = |Unread(why)| vec![Finding::new(Status::Unknown, why)];
        for finding in judged.unwrap_or_else(unknown) {
            // One missing fact can stop a check for every device.
            if !self.0.iter().any(|it| it.check == check && it.message == finding.message) {
                self.0.push(Finding { check, required, ..finding });
            }
        }
    }
}

fn one(finding: Finding) -> Judged {
    Ok(vec![finding])
}

/// One word for a shell, whatever it holds.
fn quoted(name: &str) -> String {
    // Only a NUL is refused, which no name that Linux lists can hold.
    shlex::try_quote(name).unwrap_or_default().into_owned()
}
