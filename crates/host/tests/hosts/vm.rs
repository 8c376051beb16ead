use std::io;

use ngfwd_host::Status::{Fail, Unknown, Warn};
use ngfwd_host::Verdict;

use crate::machine::{CPU, Machine};
use crate::{HARMLESS_FEATURES, checks, example, find};

fn with_pci_ports() -> String {
    let config = example("vm").replace("interface = \"eth1\"", "pci = \"00:06.0\"");
    config.replace("interface = \"eth2\"", "pci = \"00:07.0\"")
}

#[test]
fn interface_ports_run_as_it_is_and_its_power_is_unknown() {
    let vm = Machine::vm();
    vm.write(&format!("{CPU}/nohz_full"), "");
    let report = vm.examine(&example("vm"));
    assert_eq!(report.verdict, Verdict::Ready);
    assert_eq!(checks(&report, Unknown), ["governor", "turbo", "c-states"]);
    assert_eq!(checks(&report, Warn), ["isolation", "simd"]);
    assert_eq!(report.kernel_command_line, "isolcpus=managed_irq,domain,2-3 irqaffinity=0-1");
}

#[test]
fn pci_ports_need_hugepages_and_to_do_without_an_iommu() {
    let vm = Machine::vm();
    let report = vm.examine(&with_pci_ports());
    assert_eq!(
        find(&report, "hugepages", Fail, "needs 764 MiB").commands,
        ["echo 382 > /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"]
    );
    let line = "hugepagesz=2M hugepages=382 vfio.enable_unsafe_noiommu_mode=1 ";
    assert!(report.kernel_command_line.starts_with(line), "{}", report.kernel_command_line);

    vm.hugepages("sys/kernel/mm", 2048, 382, 382);
    for (group, address) in ["0000:00:06.0", "0000:00:07.0"].into_iter().enumerate() {
        vm.bind(address, "vfio-pci");
        vm.group(address, group, Some("vfio-noiommu"));
    }
    let report = vm.examine(&with_pci_ports());
    find(&report, "iommu", Warn, "can write to all memory");
    assert_eq!(report.verdict, Verdict::Ready);
}

#[test]
fn no_command_takes_away_a_nic_that_linux_uses() {
    let vm = Machine::vm();
    vm.write("proc/net/if_inet6", "20010db8000000000000000000000002 04 40 00 80     eth2");
    let report = vm.examine(&with_pci_ports().replace("00:06.0", "00:05.0"));
    for name in ["eth0", "eth2"] {
        assert!(find(&report, "driver", Fail, name).commands.is_empty());
    }
}

#[test]
fn an_interface_must_exist_and_be_left_to_ngfwd() {
    let vm = Machine::vm();
    vm.write("proc/net/if_inet6", "fe800000000000000000000000000001 04 40 20 80     eth1");
    assert!(!checks(&vm.examine(&example("wire")), Warn).contains(&"driver"));
    vm.link("sys/class/net/eth1/upper_br0", "../br0");
    let message = "\"br0\" on \"eth1\", so traffic can go round";
    find(&vm.examine(&example("wire")), "driver", Warn, message);
    let with = |name| vm.examine(&example("vm").replace("eth1", name));
    find(&with("eth0"), "driver", Warn, "which ngfwd will close to it");
    for name in ["eth9", "..", "bonding_masters"] {
        find(&with(name), "driver", Fail, "does not exist");
    }
}

#[test]
fn harmful_offloads_get_commands_in_which_the_name_is_one_word() {
    let vm = Machine::vm();
    vm.interface("a;$(b)", "0000:00:08.0");
    let vlan = "[ports.guest]\nparent = 'outside'\nvlan = 2\naddresses = '10.9.0.1/24'";
    let config = example("vm").replace("eth1", "a;$(b)") + vlan;
    let features = HARMLESS_FEATURES.replace("off [fixed]", "on");
    let report = vm.examine_with(&config, |_| Ok(features.clone()));
    let offloads = report.findings.iter().filter(|finding| finding.check == "offloads");
    assert_eq!(
        Vec::from_iter(offloads.flat_map(|finding| &finding.commands)),
        [
            "ethtool --features 'a;$(b)' lro off",
            "ip link set dev 'a;$(b)' promisc on",
            "ethtool --features eth2 lro off"
        ]
    );
    let report = vm.examine_with(&config, |_| Err(io::ErrorKind::NotFound.into()));
    find(&report, "offloads", Unknown, "ethtool");
}

#[test]
fn the_plainest_virtual_cpu_is_too_plain() {
    let vm = Machine::vm();
    vm.write("proc/cpuinfo", "flags\t\t: fpu sse sse2 pni hypervisor");
    let report = vm.examine(&example("vm"));
    find(&report, "simd", Fail, "lacks ssse3, sse4_2");
    find(&report, "crypto", Warn, "lacks aes, pclmulqdq");
    assert_eq!(report.verdict, Verdict::Blocked);
}
