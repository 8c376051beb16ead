//! The processors: what they can do, who may use them, and how they save power.

use std::collections::{BTreeMap, BTreeSet};

use super::Fact;
use super::tree::{Tree, field, flag, number, text};
use crate::cpu_set::{CpuSet, from_list, from_mask};

pub(crate) struct Cpus {
    pub(crate) model: Fact<Model>,
    pub(crate) online: Fact<BTreeMap<usize, Cpu>>,
    pub(crate) isolated: Fact<CpuSet>,
    /// `None` if the kernel is built without `nohz_full`.
    pub(crate) tickless: Fact<Option<CpuSet>>,
    /// Those that a new interrupt may go to.
    pub(crate) interrupted: Fact<CpuSet>,
    /// `None` if Linux has no say.
    pub(crate) turbo: Fact<Option<Turbo>>,
    /// `None` if Linux has no say.
    pub(crate) idle_driver: Fact<Option<String>>,
    /// Booted with `cpuidle.off=1`.
    pub(crate) is_idle_off: Fact<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Architecture {
    X86 { is_intel: bool },
    Arm64,
}

pub(crate) struct Model {
    pub(crate) architecture: Architecture,
    pub(crate) features: BTreeSet<String>,
}

pub(crate) struct Cpu {
    /// The threads of its core, itself included.
    pub(crate) siblings: Fact<CpuSet>,
    /// `None` if Linux has no say.
    pub(crate) governor: Fact<Option<String>>,
    /// Those that it may enter, each with the microseconds that it takes to wake.
    pub(crate) idle_states: Fact<Vec<(String, usize)>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Turbo {
    On,
    OffInIntelPstate,
    OffInCpufreq,
}

impl Cpus {
    pub(super) fn read(root: &Tree) -> Self {
        let all = root.at("sys/devices/system/cpu");
        let each = |cpu| (cpu, Cpu::read(&all.at(&format!("cpu{cpu}"))));
        let idle_driver = all.at("cpuidle/current_driver").parse_if_there(text);
        let is_idle_off = root.at("sys/module/cpuidle/parameters/off").parse_if_there(flag);
        Self {
            model: root.at("proc/cpuinfo").parse(Model::parse),
            online: all.at("online").parse(from_list).map(|it| it.into_iter().map(each).collect()),
            isolated: all.at("isolated").parse(from_list),
            tickless: all.at("nohz_full").parse_if_there(from_list),
            interrupted: root.at("proc/irq/default_smp_affinity").parse(from_mask),
            turbo: turbo(&all),
            idle_driver: idle_driver.map(|driver| driver.filter(|name| name != "none")),
            is_idle_off: is_idle_off.map(|off| off == Some(true)),
        }
    }
}

impl Model {
    fn parse(cpuinfo: &str) -> Option<Self> {
        let is_intel = field(cpuinfo, "vendor_id") == Some("GenuineIntel");
        let (architecture, features) = match field(cpuinfo, "flags") {
            Some(flags) => (Architecture::X86 { is_intel }, flags),
            None => (Architecture::Arm64, field(cpuinfo, "Features")?),
        };
        Some(Self { architecture, features: features.split(' ').map(String::from).collect() })
    }
}

impl Cpu {
    fn read(cpu: &Tree) -> Self {
        Self {
            siblings: cpu.at("topology/thread_siblings_list").parse(from_list),
            governor: cpu.at("cpufreq/scaling_governor").parse_if_there(text),
            idle_states: idle_states(cpu),
        }
    }
}

fn idle_states(cpu: &Tree) -> Fact<Vec<(String, usize)>> {
    let limit = cpu.at("power/pm_qos_resume_latency_us").parse_if_there(|limit| match limit {
        "0" => Some(usize::MAX),
        "n/a" => Some(0),
        _ => number(limit),
    })?;
    let mut states = Vec::new();
    for (_, state) in cpu.at("cpuidle").numbered("state")? {
        let latency = state.at("latency").parse(number)?;
        if !state.at("disable").parse(flag)? && limit.is_none_or(|limit| latency <= limit) {
            states.push((state.at("name").parse(text)?, latency));
        }
    }
    Ok(states)
}

fn turbo(all: &Tree) -> Fact<Option<Turbo>> {
    if let Some(is_off) = all.at("intel_pstate/no_turbo").parse_if_there(flag)? {
        return Ok(Some(if is_off { Turbo::OffInIntelPstate } else { Turbo::On }));
    }
    let is_on = all.at("cpufreq/boost").parse_if_there(flag)?;
    Ok(is_on.map(|is_on| if is_on { Turbo::On } else { Turbo::OffInCpufreq }))
}
