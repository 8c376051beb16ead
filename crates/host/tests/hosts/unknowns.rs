//! What cannot be read is never taken to be fine.

use std::fs;

use ngfwd_host::Status::Unknown;
use ngfwd_host::Verdict;
use tempfile::TempDir;

use crate::machine::Machine;
use crate::{example, find, xeon};

#[test]
fn with_nothing_to_read_nothing_is_known() {
    let report = Machine(TempDir::new().unwrap()).examine(&example("xeon"));
    assert!(report.findings.iter().all(|finding| finding.status == Unknown), "{report:#?}");
    assert_eq!(report.verdict, Verdict::Unknown);
}

#[test]
fn each_unreadable_file_is_named_and_blocks_only_if_the_start_depends_on_it() {
    let (xeon, config) = (xeon::prepared(), example("xeon"));
    let required = [
        ("hugepages", "sys/devices/system/node/node1/hugepages/hugepages-2048kB/free_hugepages"),
        ("hugepages", "sys/bus/pci/devices/0000:b1:00.0/numa_node"),
        ("driver", "sys/bus/pci/devices/0000:3d:00.1/vendor"),
        ("cores", "sys/devices/system/cpu/online"),
        ("simd", "proc/cpuinfo"),
    ];
    let advised = [
        ("hugepages", "sys/kernel/mm/transparent_hugepage/enabled"),
        ("isolation", "sys/devices/system/cpu/isolated"),
        ("isolation", "sys/devices/system/cpu/nohz_full"),
        ("isolation", "proc/irq/default_smp_affinity"),
        ("smt", "sys/devices/system/cpu/cpu3/topology/thread_siblings_list"),
        ("governor", "sys/devices/system/cpu/cpu21/cpufreq/scaling_governor"),
        ("turbo", "sys/devices/system/cpu/intel_pstate/no_turbo"),
        ("c-states", "sys/devices/system/cpu/cpu2/cpuidle/state3/disable"),
    ];
    for (files, verdict) in [(&required[..], Verdict::Unknown), (&advised, Verdict::Ready)] {
        for (check, file) in files {
            let content = fs::read(xeon.0.path().join(file)).unwrap();
            // A folder in its place stops root too.
            let path = xeon.place(file);
            fs::create_dir(&path).unwrap();
            let report = xeon.examine(&config);
            find(&report, check, Unknown, file);
            assert_eq!(report.verdict, verdict, "{file}");
            fs::remove_dir(&path).unwrap();
            fs::write(&path, content).unwrap();
        }
    }
}

#[test]
fn content_of_another_form_is_unknown() {
    let xeon = xeon::prepared();
    xeon.write("sys/devices/system/cpu/intel_pstate/no_turbo", "perhaps");
    find(&xeon.examine(&example("xeon")), "turbo", Unknown, "not as expected");
}
