//! Whether each worker has a CPU to itself.

use super::{Judged, one};
use crate::cpu_set::{CpuSet, list, named};
use crate::facts::Fact;
use crate::{Finding, Host, Plan, Status};

pub(super) fn online(host: &Host, plan: &Plan<'_>) -> Judged {
    let (online, workers) = (all_online(host)?, plan.workers());
    let missing = &workers - &online;
    one(if missing.is_empty() {
        Finding::new(Status::Ok, format!("workers take {} of {}", named(&workers), list(&online)))
    } else {
        Finding::new(Status::Fail, format!("no worker can run on {}", named(&missing)))
            .fix(format!("choose [dataplane] cores among {}", named(&online)))
    })
}

pub(super) fn isolation(host: &Host, plan: &Plan<'_>) -> Judged {
    let warn = |message: &str| Finding::new(Status::Warn, message);
    let (online, workers) = (all_online(host)?, plan.workers());
    if !workers.is_subset(&online) {
        return Ok(Vec::new());
    }
    let cores = &workers | &siblings_of(host, &workers)?;
    if cores.contains(&0) {
        return one(warn("a worker is on the core of CPU 0, which Linux cannot give up")
            .fix("name other [dataplane] cores, if there are any"));
    }
    let (isolated, interrupted) = (host.cpus.isolated.as_ref()?, host.cpus.interrupted.as_ref()?);
    let mut findings = Vec::new();
    if plan.config.dataplane.cores.is_empty() {
        let unnamed = warn("no cores are named, and the default is never an isolated one");
        if !isolated.is_empty() {
            return one(unnamed.fix(format!("choose [dataplane] cores among {}", named(isolated))));
        }
        findings.push(unnamed.fix(format!("set cores = [{}] in [dataplane]", list(&workers))));
    }
    // Without a tick each system call costs more, and interface ports make many.
    let tickless = host.cpus.tickless.as_ref()?.as_ref();
    let tickless = tickless.filter(|_| plan.interfaces().next().is_none());

    // What is set aside already may be another program's, and stays so.
    let (shared, disturbed) = (&cores - isolated, &cores & interrupted);
    if !shared.is_empty() {
        let parameter = format!("isolcpus=managed_irq,domain,{}", list(&(&cores | isolated)));
        let message = format!("other programs run on {}", named(&shared));
        findings.push(warn(&message).boot_with(&parameter));
    }
    if let Some(tickless) = tickless.filter(|tickless| !workers.is_subset(tickless)) {
        let parameter = format!("nohz_full={}", list(&(&cores | tickless)));
        let message = format!("the timer ticks on {}", named(&(&workers - tickless)));
        findings.push(warn(&message).boot_with(&parameter));
    }
    if !disturbed.is_empty() {
        let mut rest = &(&(&online & interrupted) - &cores) - isolated;
        rest.insert(0);
        let message = format!("interrupts go to {}", named(&disturbed));
        findings.push(warn(&message).boot_with(&format!("irqaffinity={}", list(&rest))));
    }
    if findings.is_empty() {
        findings.push(Finding::new(Status::Ok, format!("Linux keeps off {}", named(&cores))));
    }
    Ok(findings)
}

pub(super) fn siblings(host: &Host, plan: &Plan<'_>) -> Judged {
    let workers = plan.workers();
    if !workers.is_subset(&all_online(host)?) {
        return Ok(Vec::new());
    }
    let siblings = siblings_of(host, &workers)?;
    let (paired, busy) =
        (&siblings & &workers, &(&siblings - &workers) - host.cpus.isolated.as_ref()?);
    let mut findings = Vec::new();
    if !paired.is_empty() {
        let message = format!("the workers on {} share cores, so each is slower", named(&paired));
        findings.push(Finding::new(Status::Warn, message).fix(
            "while there are cores to spare, name one thread of each; `lscpu --extended` lists them",
        ));
    }
    if !busy.is_empty() {
        let message = format!("other programs share the workers' cores, through {}", named(&busy));
        findings.push(Finding::new(Status::Warn, message).fix("isolate both threads of each core"));
    }
    if findings.is_empty() {
        findings.push(Finding::new(Status::Ok, "no other thread is at work on a worker's core"));
    }
    Ok(findings)
}

fn all_online(host: &Host) -> Fact<CpuSet> {
    Ok(host.cpus.online.as_ref()?.keys().copied().collect())
}

/// The other threads of each one's core.
fn siblings_of(host: &Host, cpus: &CpuSet) -> Fact<CpuSet> {
    let mut siblings = CpuSet::new();
    for (id, cpu) in host.cpus.online.as_ref()?.iter().filter(|(id, _)| cpus.contains(id)) {
        siblings.extend(cpu.siblings.as_ref()?.iter().filter(|&sibling| sibling != id));
    }
    Ok(siblings)
}
