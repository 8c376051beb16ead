//! What `ngfwd doctor` reads, in a made-up tree. A step's first byte chooses the file that it is.

use std::fs;

use ngfwd_host::{Host, Memory, Plan, Status};

use crate::packets::WIRE;
use crate::script;

/// Eight bytes can list 65,536 CPUs, so a long file would only be slow.
const LONGEST_FILE: usize = 256;
const FILES: &[&str] = &[
    "ethtool",
    "proc/cpuinfo",
    "proc/irq/default_smp_affinity",
    "proc/meminfo",
    "proc/net/if_inet6",
    "proc/net/route",
    "sys/bus/pci/devices/0000:00:06.0/class",
    "sys/bus/pci/devices/0000:00:06.0/device",
    "sys/bus/pci/devices/0000:00:06.0/numa_node",
    "sys/bus/pci/devices/0000:00:06.0/vendor",
    "sys/class/net/a/type",
    "sys/devices/system/cpu/cpu1/cpufreq/scaling_governor",
    "sys/devices/system/cpu/cpu1/cpuidle/state1/disable",
    "sys/devices/system/cpu/cpu1/cpuidle/state1/latency",
    "sys/devices/system/cpu/cpu1/cpuidle/state1/name",
    "sys/devices/system/cpu/cpu1/power/pm_qos_resume_latency_us",
    "sys/devices/system/cpu/cpu1/topology/thread_siblings_list",
    "sys/devices/system/cpu/cpuidle/current_driver",
    "sys/devices/system/cpu/isolated",
    "sys/devices/system/cpu/nohz_full",
    "sys/devices/system/cpu/online",
    "sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages",
    "sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages",
    "sys/kernel/mm/transparent_hugepage/enabled",
];

/// Returns whether the worker's CPU is found.
pub(super) fn examine(input: &[u8]) -> bool {
    let root = tempfile::tempdir().unwrap();
    for (file, bytes) in script::read(input).1 {
        let path = root.path().join(FILES[usize::from(file) % FILES.len()]);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, &bytes[..bytes.len().min(LONGEST_FILE)]).unwrap();
    }
    let plan = Plan::new(&WIRE, 1, Memory { pool: 0, rest: 0 });
    let host = Host::read(root.path(), &plan, |_| fs::read_to_string(root.path().join("ethtool")));
    let report = ngfwd_host::examine(&host, &plan);
    report.findings.iter().any(|it| it.check == "cores" && it.status == Status::Ok)
}
