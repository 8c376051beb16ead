//! Power saving that slows a worker, or makes it wake late.

use std::collections::BTreeSet;

use super::{Judged, one};
use crate::cpu_set::{CpuSet, list, named};
use crate::facts::{Architecture, Turbo};
use crate::{Finding, Host, Plan, Status};

/// In microseconds. An idle worker sleeps for 50 at a time, and must not take as long to wake.
const SLOWEST_WAKING: usize = 10;

fn out_of_sight(what: &str) -> Judged {
    one(Finding::new(Status::Unknown, format!("the firmware or hypervisor decides {what}")))
}

fn joined(names: BTreeSet<&str>) -> String {
    Vec::from_iter(names).join(", ")
}

pub(super) fn governor(host: &Host, plan: &Plan<'_>) -> Judged {
    let (mut slow, mut governors) = (CpuSet::new(), BTreeSet::new());
    for id in plan.workers() {
        let Some(cpu) = host.cpus.online.as_ref()?.get(&id) else { return Ok(Vec::new()) };
        let Some(governor) = cpu.governor.as_ref()? else { return out_of_sight("the frequency") };
        if governor != "performance" {
            slow.insert(id);
            governors.insert(governor.as_str());
        }
    }
    if slow.is_empty() {
        return one(Finding::new(Status::Ok, "performance, for every worker"));
    }
    one(Finding::new(Status::Warn, format!("{} slows {}", joined(governors), named(&slow)))
        .command(format!("cpupower --cpu {} frequency-set --governor performance", list(&slow)))
        .boot_with("cpufreq.default_governor=performance"))
}

pub(super) fn turbo(host: &Host) -> Judged {
    let switch = match host.cpus.turbo.as_ref()? {
        None => return out_of_sight("on turbo, if the CPU has it"),
        Some(Turbo::On) => return one(Finding::new(Status::Ok, "it is on")),
        Some(Turbo::OffInIntelPstate) => "echo 0 > /sys/devices/system/cpu/intel_pstate/no_turbo",
        Some(Turbo::OffInCpufreq) => "echo 1 > /sys/devices/system/cpu/cpufreq/boost",
    };
    one(Finding::new(Status::Warn, "it is off, which is steadier but slower")
        .fix("allow it in the firmware, if Linux is refused")
        .command(switch))
}

pub(super) fn idle_states(host: &Host, plan: &Plan<'_>) -> Judged {
    if *host.cpus.is_idle_off.as_ref()? {
        return one(Finding::new(Status::Ok, "Linux enters no deep idle state"));
    }
    // A guest's driver only polls for a while before it halts.
    if matches!(host.cpus.idle_driver.as_ref()?.as_deref(), None | Some("haltpoll")) {
        return out_of_sight("how deeply idle CPUs sleep");
    }
    let (mut sleepy, mut names, mut longest) = (CpuSet::new(), BTreeSet::new(), 0);
    for id in plan.workers() {
        let Some(cpu) = host.cpus.online.as_ref()?.get(&id) else { return Ok(Vec::new()) };
        for (name, latency) in cpu.idle_states.as_ref()? {
            if *latency > SLOWEST_WAKING {
                sleepy.insert(id);
                names.insert(name.as_str());
                longest = longest.max(*latency);
            }
        }
    }
    if sleepy.is_empty() {
        let message = format!("every worker wakes within {SLOWEST_WAKING} µs");
        return one(Finding::new(Status::Ok, message));
    }
    let parameters = match host.cpus.model.as_ref()?.architecture {
        Architecture::X86 { is_intel: true } => "intel_idle.max_cstate=1 processor.max_cstate=1",
        Architecture::X86 { .. } => "processor.max_cstate=1",
        Architecture::Arm64 => "cpuidle.off=1",
    };
    let message =
        format!("{} can take {longest} µs to wake from {}", named(&sleepy), joined(names));
    let (cpus, least) = (list(&sleepy), SLOWEST_WAKING + 1);
    one(Finding::new(Status::Warn, message)
        .command(format!("cpupower --cpu {cpus} idle-set --disable-by-latency {least}"))
        .boot_with(parameters))
}
