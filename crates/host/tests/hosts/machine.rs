//! Imitations of sysfs and procfs, as each machine is when Linux has just been installed.

use std::fmt::Display;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{fs, io};

use tempfile::TempDir;

pub(crate) const CPU: &str = "sys/devices/system/cpu";
pub(crate) const PCI: &str = "sys/bus/pci/devices";
const NIC: u32 = 0x02_0000;
const XEON_FLAGS: &str =
    "fpu ssse3 sse4_2 aes pclmulqdq avx2 avx512bw avx512vbmi sha_ni vaes vpclmulqdq";

pub(crate) struct Machine(pub(crate) TempDir);

impl Machine {
    pub(crate) fn xeon() -> Self {
        let xeon = Self::new(&format!("vendor_id\t: GenuineIntel\nflags\t\t: {XEON_FLAGS}"), 64);
        xeon.nodes(&["0-15,32-47", "16-31,48-63"], 2048);
        xeon.write(&format!("{CPU}/intel_pstate/no_turbo"), 0);
        xeon.write(&format!("{CPU}/nohz_full"), "(null)");
        let states = [("POLL", 0), ("C1", 1), ("C1E", 2), ("C6", 290)];
        xeon.power("powersave", "intel_idle", &states, 64);
        for cpu in 0..64 {
            let siblings = format!("{},{}", cpu % 32, cpu % 32 + 32);
            xeon.write(&format!("{CPU}/cpu{cpu}/topology/thread_siblings_list"), siblings);
        }
        for (address, node) in [("3d:00.0", 0), ("3d:00.1", 0), ("b1:00.0", 1), ("b1:00.1", 1)] {
            xeon.device(&format!("0000:{address}"), [0x8086, 0x1592, NIC], node, "ice");
        }
        xeon.device("0000:6b:00.0", [0x8086, 0x4940, 0x0b_4000], 0, "4xxx");
        xeon.device("0000:6d:00.0", [0x8086, 0x2710, 0x0b_4000], 0, "");
        xeon.write("lib/firmware/intel/ice/ddp/ice.pkg", "");
        xeon
    }

    /// With a kernel of 64 KiB pages.
    pub(crate) fn ampere() -> Self {
        let features = "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics asimdrdm";
        let ampere = Self::new(&format!("Features\t: {features}\nCPU implementer\t: 0x41"), 80);
        ampere.nodes(&["0-79"], 524_288);
        ampere.power("schedutil", "acpi_idle", &[("LPI-0", 1), ("LPI-1", 3000)], 80);
        for address in ["0000:01:00.0", "0000:01:00.1", "0001:01:00.0", "0001:01:00.1"] {
            ampere.device(address, [0x15b3, 0x101d, NIC], 0, "mlx5_core");
        }
        ampere
    }

    /// With a kernel that knows nothing of NUMA. Its administrator logs in through eth0.
    pub(crate) fn vm() -> Self {
        let flags = "fpu ssse3 sse4_2 aes pclmulqdq hypervisor";
        let vm = Self::new(&format!("vendor_id\t: AuthenticAMD\nflags\t\t: {flags}"), 4);
        vm.hugepages("sys/kernel/mm", 2048, 0, 0);
        vm.write("proc/meminfo", "Hugepagesize:       2048 kB");
        for index in 0..3 {
            let address = format!("0000:00:0{}.0", 5 + index);
            vm.device(&address, [0x1af4, 0x1041, NIC], -1, "virtio-pci");
            vm.interface(&format!("eth{index}"), &format!("{address}/virtio{index}"));
        }
        vm.route_through("eth0");
        vm
    }

    fn new(cpuinfo: &str, cpus: usize) -> Self {
        let machine = Self(TempDir::new().unwrap());
        machine.write("proc/cpuinfo", format!("processor\t: 0\n{cpuinfo}\n"));
        machine.write("proc/irq/default_smp_affinity", "0000ffff,ffffffff,ffffffff");
        machine.write("sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never");
        machine.write("sys/class/net/bonding_masters", "");
        machine.write(&format!("{CPU}/online"), format!("0-{}", cpus - 1));
        machine.write(&format!("{CPU}/isolated"), "");
        machine.write(&format!("{CPU}/cpuidle/current_driver"), "none");
        machine.route_through("eno1");
        for cpu in 0..cpus {
            machine.write(&format!("{CPU}/cpu{cpu}/topology/thread_siblings_list"), cpu);
        }
        machine
    }

    fn nodes(&self, cpus: &[&str], default_kilobytes: usize) {
        self.write("proc/meminfo", format!("MemTotal: 9 kB\nHugepagesize: {default_kilobytes} kB"));
        for (node, cpus) in cpus.iter().enumerate() {
            self.write(&format!("sys/devices/system/node/node{node}/cpulist"), cpus);
            self.reserve(node, default_kilobytes, 0, 0);
        }
    }

    pub(crate) fn power(&self, governor: &str, driver: &str, states: &[(&str, u32)], cpus: usize) {
        self.write(&format!("{CPU}/cpuidle/current_driver"), driver);
        for cpu in 0..cpus {
            self.write(&format!("{CPU}/cpu{cpu}/cpufreq/scaling_governor"), governor);
            for (index, (name, latency)) in states.iter().enumerate() {
                let state = format!("{CPU}/cpu{cpu}/cpuidle/state{index}");
                self.write(&format!("{state}/name"), name);
                self.write(&format!("{state}/latency"), latency);
                self.write(&format!("{state}/disable"), 0);
            }
        }
    }

    pub(crate) fn reserve(&self, node: usize, kilobytes: usize, reserved: usize, free: usize) {
        self.hugepages(&format!("sys/devices/system/node/node{node}"), kilobytes, reserved, free);
    }

    pub(crate) fn hugepages(&self, owner: &str, kilobytes: usize, reserved: usize, free: usize) {
        let folder = format!("{owner}/hugepages/hugepages-{kilobytes}kB");
        self.write(&format!("{folder}/nr_hugepages"), reserved);
        self.write(&format!("{folder}/free_hugepages"), free);
    }

    pub(crate) fn device(&self, address: &str, ids: [u32; 3], node: i32, driver: &str) {
        for (file, value) in ["vendor", "device", "class"].into_iter().zip(ids) {
            self.write(&format!("{PCI}/{address}/{file}"), format!("{value:#06x}"));
        }
        self.write(&format!("{PCI}/{address}/numa_node"), node);
        if !driver.is_empty() {
            self.bind(address, driver);
        }
    }

    pub(crate) fn bind(&self, address: &str, driver: &str) {
        self.link(&format!("{PCI}/{address}/driver"), &format!("../../drivers/{driver}"));
    }

    /// `name` is that of a group that no IOMMU backs.
    pub(crate) fn group(&self, address: &str, group: usize, name: Option<&str>) {
        match name {
            Some(name) => self.write(&format!("sys/kernel/iommu_groups/{group}/name"), name),
            None => self.write("sys/class/iommu/dmar0/uevent", ""),
        }
        let target = format!("../../../../kernel/iommu_groups/{group}");
        self.link(&format!("{PCI}/{address}/iommu_group"), &target);
    }

    pub(crate) fn interface(&self, name: &str, device: &str) {
        let folder = format!("devices/pci0000:00/{device}/net/{name}");
        self.write(&format!("sys/{folder}/type"), 1);
        self.link(&format!("sys/class/net/{name}"), &format!("../../{folder}"));
    }

    pub(crate) fn route_through(&self, name: &str) {
        self.write("proc/net/route", format!("Iface\tDestination\n{name}\t00000000"));
    }

    pub(crate) fn write(&self, path: &str, content: impl Display) {
        fs::write(self.place(path), format!("{content}\n")).unwrap();
    }

    pub(crate) fn link(&self, path: &str, target: &str) {
        symlink(target, self.place(path)).unwrap();
    }

    /// Clears the way for a file.
    pub(crate) fn place(&self, path: &str) -> PathBuf {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if let Err(error) = fs::remove_file(&path) {
            assert_eq!(error.kind(), io::ErrorKind::NotFound);
        }
        path
    }
}
