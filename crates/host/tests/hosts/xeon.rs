use ngfwd_host::Status::{Fail, Note, Ok, Unknown, Warn};
use ngfwd_host::Verdict;

use crate::machine::{CPU, Machine, PCI};
use crate::{checks, example, find};

const NICS: [&str; 4] = ["0000:3d:00.0", "0000:3d:00.1", "0000:b1:00.0", "0000:b1:00.1"];
const CORES: &str = "2-5,18-21,34-37,50-53";

/// After everything that the report on a new one asks for.
pub(crate) fn prepared() -> Machine {
    let xeon = Machine::xeon();
    xeon.reserve(0, 2048, 382, 382);
    xeon.reserve(1, 2048, 350, 350);
    for (group, address) in NICS.into_iter().enumerate() {
        xeon.group(address, group, None);
        xeon.bind(address, "vfio-pci");
    }
    xeon.write(&format!("{CPU}/isolated"), CORES);
    xeon.write(&format!("{CPU}/nohz_full"), CORES);
    xeon.write("proc/irq/default_smp_affinity", "ffc3ffc3,ffc3ffc3");
    xeon.power("performance", "intel_idle", &[], 64);
    (0..64).for_each(|cpu| xeon.write(&format!("{CPU}/cpu{cpu}/cpuidle/state3/disable"), 1));
    xeon
}

#[test]
fn a_new_one_gets_each_fix_and_one_kernel_command_line() {
    let report = Machine::xeon().examine(&example("xeon"));
    assert_eq!(report.verdict, Verdict::Blocked);
    assert_eq!(checks(&report, Fail), ["hugepages", "iommu", "driver"]);
    assert_eq!(checks(&report, Warn), ["isolation", "smt", "governor", "c-states"]);
    assert_eq!(
        report.kernel_command_line,
        format!(
            "hugepagesz=2M hugepages=0:382,1:350 intel_iommu=on iommu=pt \
             isolcpus=managed_irq,domain,{CORES} nohz_full={CORES} \
             irqaffinity=0-1,6-17,22-33,38-49,54-63 cpufreq.default_governor=performance \
             intel_idle.max_cstate=1 processor.max_cstate=1"
        )
    );
    assert_eq!(
        Vec::from_iter(report.findings.iter().flat_map(|finding| &finding.commands)),
        [
            "echo 382 > /sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages",
            "echo 350 > /sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages",
            "driverctl set-override 0000:3d:00.0 vfio-pci",
            "driverctl set-override 0000:3d:00.1 vfio-pci",
            "driverctl set-override 0000:b1:00.0 vfio-pci",
            "driverctl set-override 0000:b1:00.1 vfio-pci",
            "cpupower --cpu 2-5,18-21 frequency-set --governor performance",
            "cpupower --cpu 2-5,18-21 idle-set --disable-by-latency 11",
        ]
    );
    find(&report, "simd", Ok, "avx2, avx512bw");
    find(&report, "crypto", Ok, "vaes");
    find(&report, "qat", Note, "0000:6b:00.0 (node 0, 4xxx)");
    find(&report, "dlb", Note, "0000:6d:00.0 (node 0, no driver); unused");
}

#[test]
fn those_fixes_leave_nothing_to_fix() {
    let report = prepared().examine(&example("xeon"));
    assert_eq!((report.verdict, report.kernel_command_line.as_str()), (Verdict::Ready, ""));
    assert_eq!([checks(&report, Fail), checks(&report, Warn)], [[""; 0]; 2]);
    assert_eq!(checks(&report, Unknown), ["offloads"]);
}

#[test]
fn hugepages_on_one_node_do_not_serve_a_nic_on_the_other() {
    let xeon = prepared();
    xeon.reserve(0, 1 << 20, 8, 8);
    xeon.reserve(1, 2048, 349, 349);
    let report = xeon.examine(&example("xeon"));
    let finding = find(&report, "hugepages", Fail, "node 1 needs 700 MiB, and has 698 free of 698");
    assert_eq!(finding.kernel_parameters, ["hugepagesz=1G", "hugepages=0:8,1:1"]);
}

#[test]
fn what_belongs_to_no_nic_may_be_on_any_node() {
    let xeon = prepared();
    xeon.reserve(0, 2048, 350, 350);
    assert_eq!(xeon.examine(&example("xeon")).verdict, Verdict::Blocked);
    xeon.reserve(1, 2048, 382, 382);
    assert_eq!(xeon.examine(&example("xeon")).verdict, Verdict::Ready);
}

#[test]
fn hugepages_that_are_taken_may_be_a_running_daemons() {
    let xeon = prepared();
    xeon.reserve(1, 2048, 350, 10);
    let report = xeon.examine(&example("xeon"));
    find(&report, "hugepages", Unknown, "has 20 free of 700");
    assert_eq!(report.verdict, Verdict::Unknown);
}

#[test]
fn workers_on_the_far_node_are_named() {
    let report = prepared().examine(&example("xeon").replace("cores = [18, 19, 20, 21]", ""));
    let finding = find(&report, "numa", Warn, "(port \"lan-b\") is on node 1, far from CPUs 2-5");
    assert!(finding.fix.as_ref().unwrap().ends_with("CPUs 16-31,48-63"));
    assert_eq!(report.verdict, Verdict::Ready);
}

#[test]
fn cores_must_exist_and_be_the_workers_alone() {
    let xeon = prepared();
    let with = |core: &str| xeon.examine(&example("xeon").replace("5, 18,", core));
    find(&with("5, 64, 18,"), "cores", Fail, "CPU 64");
    find(&with("5, 34, 18,"), "smt", Warn, "the workers on CPUs 2,34 share cores");
    let report = with("5, 32, 18,");
    find(&report, "isolation", Warn, "the core of CPU 0");
    assert_eq!(report.kernel_command_line, "");

    xeon.write(&format!("{CPU}/isolated"), "2-5,9,18-21");
    let report = with("5, 18,");
    find(&report, "smt", Warn, "through CPUs 34-37,50-53");
    assert_eq!(report.kernel_command_line, "isolcpus=managed_irq,domain,2-5,9,18-21,34-37,50-53");
}

#[test]
fn another_device_in_the_iommu_group_blocks_unless_it_is_a_bridge() {
    let xeon = prepared();
    xeon.device("0000:3c:00.0", [0x8086, 0x352a, 0x06_0400], 0, "pcieport");
    xeon.group("0000:3c:00.0", 0, None);
    xeon.group(NICS[1], 0, None);
    assert_eq!(xeon.examine(&example("xeon")).verdict, Verdict::Ready);
    xeon.group("0000:6b:00.0", 0, None);
    find(&xeon.examine(&example("xeon")), "iommu", Fail, "with 0000:6b:00.0, which 4xxx drives");
}

#[test]
fn a_dlb_in_use_is_bound_like_a_nic() {
    let xeon = prepared();
    let config = example("xeon").replace("# balance", "balance").replace("# event_", "event_");
    let report = xeon.examine(&config);
    find(&report, "iommu", Fail, "(event_device) is not behind the IOMMU");
    let finding = find(&report, "driver", Fail, "(event_device) is bound to no driver");
    assert_eq!(finding.commands, ["driverctl set-override 0000:6d:00.0 vfio-pci"]);
    xeon.group("0000:6d:00.0", 9, None);
    xeon.bind("0000:6d:00.0", "vfio-pci");
    assert_eq!(xeon.examine(&config).verdict, Verdict::Ready);
    find(&xeon.examine(&config.replace(":6d:", ":6b:")), "driver", Fail, "of a DLB");
}

#[test]
fn a_wrong_address_or_a_package_that_dpdk_cannot_read_fails() {
    let xeon = prepared();
    let with = |address| xeon.examine(&example("xeon").replace(NICS[0], address));
    find(&with("0000:3e:00.0"), "driver", Fail, "does not exist");
    find(&with("0000:6b:00.0"), "driver", Fail, "is not a NIC");
    assert_eq!(with("3D:00.0,rx_low_latency=1").verdict, Verdict::Ready);
    xeon.place("lib/firmware/intel/ice/ddp/ice.pkg");
    xeon.write("lib/firmware/intel/ice/ddp/ice.pkg.zst", "");
    find(&with(NICS[0]), "driver", Fail, "DDP package");
}

#[test]
fn lesser_faults_do_not_block() {
    let xeon = prepared();
    xeon.write(&format!("{CPU}/intel_pstate/no_turbo"), 1);
    xeon.write("sys/kernel/mm/transparent_hugepage/enabled", "always madvise [never]");
    xeon.link(&format!("{PCI}/{}/physfn", NICS[0]), "../0000:3c:00.0");
    xeon.bind(NICS[1], "uio_pci_generic");
    let report = xeon.examine(&example("xeon"));
    assert_eq!(checks(&report, Warn), ["hugepages", "driver", "turbo"]);
    assert!(find(&report, "turbo", Warn, "off").commands[0].starts_with("echo 0 > "));
    find(&report, "offloads", Unknown, "virtual function");
    assert_eq!(report.kernel_command_line, "transparent_hugepage=madvise");
    assert_eq!(report.verdict, Verdict::Ready);
}

#[test]
fn without_a_configuration_nics_and_nodes_are_listed() {
    let report = Machine::xeon().examine("");
    find(&report, "driver", Note, "NIC 0000:b1:00.1 [8086:1592] on node 1 is bound to ice");
    find(&report, "numa", Note, "node 1 has CPUs 16-31,48-63");
    find(&report, "hugepages", Note, "node 0 has 0 MiB, node 1 has 0 MiB");
    assert_eq!(report.verdict, Verdict::Ready);
}

#[test]
fn the_default_core_must_be_named_before_it_is_isolated() {
    let advice = |xeon: Machine| {
        let report = xeon.examine("");
        let fix = find(&report, "isolation", Warn, "no cores are named").fix.clone().unwrap();
        (fix, report.kernel_command_line)
    };
    let (fix, line) = advice(Machine::xeon());
    assert!(fix.contains("cores = [3]") && line.starts_with("isolcpus=managed_irq,domain,3,35 "));
    let (fix, line) = advice(prepared());
    assert!(fix.ends_with(CORES) && line.is_empty());
}
