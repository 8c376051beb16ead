use ngfwd_host::Status::{Fail, Note, Ok, Unknown, Warn};
use ngfwd_host::Verdict;

use crate::machine::{CPU, Machine, PCI};
use crate::{checks, example, find};

#[test]
fn a_new_one_gets_arm64s_parameters_and_keeps_its_drivers() {
    let report = Machine::ampere().examine(&example("ampere"));
    assert_eq!(checks(&report, Fail), ["hugepages", "driver"]);
    assert_eq!(
        report.kernel_command_line,
        "hugepagesz=512M hugepages=2 isolcpus=managed_irq,domain,4-19 irqaffinity=0-3,20-79 \
         cpufreq.default_governor=performance cpuidle.off=1"
    );
    let finding = find(&report, "driver", Fail, "0001:01:00.0");
    assert_eq!(finding.commands, ["modprobe -a ib_uverbs mlx5_ib"]);
    find(&report, "iommu", Note, "no device that is named needs it");
    find(&report, "simd", Ok, "asimd, crc32");
    find(&report, "crypto", Ok, "aes, pmull, sha1, sha2");
    find(&report, "turbo", Unknown, "firmware");
    find(&report, "qat", Note, "none");
}

#[test]
fn those_fixes_leave_nothing_to_fix() {
    let ampere = Machine::ampere();
    ampere.reserve(0, 524_288, 2, 2);
    for address in ["0000:01:00.0", "0000:01:00.1", "0001:01:00.0"] {
        ampere.write(&format!("{PCI}/{address}/infiniband_verbs/uverbs0/dev"), "231:192");
    }
    ampere.write(&format!("{CPU}/isolated"), "4-19");
    ampere.write("proc/irq/default_smp_affinity", "ffff,ffffffff,fff0000f");
    ampere.power("performance", "none", &[], 80);
    ampere.write("sys/module/cpuidle/parameters/off", 1);
    let report = ampere.examine(&example("ampere"));
    assert_eq!((report.verdict, checks(&report, Warn)), (Verdict::Ready, vec![]));
    assert_eq!(checks(&report, Unknown), ["turbo", "offloads"]);

    ampere.interface("enp1s0f0", "0000:00:01.0/0000:01:00.0");
    ampere.route_through("enp1s0f0");
    find(&ampere.examine(&example("ampere")), "driver", Warn, "a route on \"enp1s0f0\"");
}

#[test]
fn a_connectx_on_vfio_is_sent_back() {
    let ampere = Machine::ampere();
    ampere.bind("0000:01:00.1", "vfio-pci");
    let report = ampere.examine(&example("ampere"));
    let finding = find(&report, "driver", Fail, "is bound to vfio-pci, and needs mlx5_core");
    assert_eq!(finding.commands, ["driverctl set-override 0000:01:00.1 mlx5_core"]);
}

#[test]
fn another_nic_needs_the_smmu() {
    let ampere = Machine::ampere();
    ampere.device("0001:01:00.0", [0x8086, 0x1572, 0x02_0000], 0, "i40e");
    let report = ampere.examine(&example("ampere"));
    let finding = find(&report, "iommu", Fail, "vfio-pci needs one");
    assert!(finding.fix.as_ref().unwrap().contains("SMMU") && finding.kernel_parameters.is_empty());
}

#[test]
fn a_limit_on_latency_keeps_a_cpu_from_deep_states() {
    let ampere = Machine::ampere();
    for (cpu, limit) in [(4, "n/a"), (5, "2999"), (6, "3000"), (7, "0")] {
        ampere.write(&format!("{CPU}/cpu{cpu}/power/pm_qos_resume_latency_us"), limit);
    }
    let report = ampere.examine(&example("ampere"));
    find(&report, "c-states", Warn, "CPUs 6-19 can take 3000 µs to wake from LPI-1");
}
