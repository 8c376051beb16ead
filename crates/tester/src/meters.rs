//! The host's own power and memory traffic, where Linux tells of them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::results::Usage;

#[derive(Default)]
pub struct Meters {
    /// Each package's counter of microjoules, and where it wraps.
    energy: Vec<(PathBuf, u64)>,
    /// Each package's microwatts, on an Ampere, which counts no energy.
    power: Vec<PathBuf>,
    /// Each cache's counter of bytes to and from memory.
    traffic: Vec<PathBuf>,
    /// Those counters, as last read.
    before: [Vec<u64>; 2],
    microwatts: Vec<u64>,
}

fn text(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().into()
}

fn number(path: &Path) -> Option<u64> {
    text(path).parse().ok()
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl Meters {
    /// `sys` is where sysfs is mounted.
    pub fn find(sys: &Path) -> Self {
        // `intel-rapl-mmio` repeats the packages. AMD's have Intel's name too.
        let is_package = |zone: &PathBuf| {
            zone.file_name().is_some_and(|it| it.to_string_lossy().starts_with("intel-rapl:"))
                && text(&zone.join("name")).starts_with("package")
        };
        let energy = entries(sys.join("class/powercap")).filter(is_package).filter_map(|zone| {
            number(&zone.join("energy_uj"))?;
            Some((zone.join("energy_uj"), number(&zone.join("max_energy_range_uj"))?))
        });
        let power =
            entries(sys.join("class/hwmon")).filter(|it| text(&it.join("name")) == "apm_xgene");
        let power = power.flat_map(|it| ["power1_input", "power2_input"].map(|file| it.join(file)));
        let traffic = entries(sys.join("fs/resctrl/mon_data")).map(|it| it.join("mbm_total_bytes"));
        let is_readable = |path: &PathBuf| number(path).is_some();
        let (power, traffic) =
            (power.filter(is_readable).collect(), traffic.filter(is_readable).collect());
        Self { energy: energy.collect(), power, traffic, ..Self::default() }
    }

    pub(crate) fn start(&mut self) {
        let energy = self.energy.iter().map(|(path, _)| number(path).unwrap_or(0)).collect();
        self.before = [energy, self.traffic.iter().map(|it| number(it).unwrap_or(0)).collect()];
        self.microwatts = Vec::from_iter(self.power.iter().filter_map(|it| number(it)));
    }

    /// Since the start, which is too recent for a counter to have wrapped twice.
    pub(crate) fn stop(&mut self, time: Duration) -> Usage {
        let ([energy, traffic], microwatts) =
            (std::mem::take(&mut self.before), self.microwatts.clone());
        self.start();
        let spent = (self.before[0].iter().zip(energy).zip(&self.energy)).map(
            |((&now, then), (_, wrap))| {
                now.checked_sub(then).unwrap_or(now + wrap.saturating_sub(then))
            },
        );
        let moved = self.before[1].iter().zip(traffic).map(|(now, then)| now.saturating_sub(then));
        let per_second = |count: u64| count as f64 / time.as_secs_f64();
        let sampled = microwatts.iter().chain(&self.microwatts).sum::<u64>() as f64 / 2e6;
        let counted = (!self.energy.is_empty()).then(|| per_second(spent.sum()) / 1e6);
        Usage {
            package_watts: counted.or((!self.power.is_empty()).then_some(sampled)),
            memory_bytes_per_second: (!self.traffic.is_empty()).then(|| per_second(moved.sum())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packages_add_up_across_a_wrap_and_a_host_without_meters_has_no_figures() {
        let sys = tempfile::tempdir().unwrap();
        let mut none = Meters::find(sys.path());
        none.start();
        assert_eq!(none.stop(Duration::from_secs(1)), Usage::default());
        let write = |folder: &str, files: &[(&str, &str)]| {
            fs::create_dir_all(sys.path().join(folder)).unwrap();
            files
                .iter()
                .for_each(|it| fs::write(sys.path().join(folder).join(it.0), it.1).unwrap());
        };
        let set = |energy: &str, bytes: &str| {
            for (zone, name) in [
                (":0", "package-0"),
                (":1", "package-1"),
                (":0:0", "core"),
                ("-mmio:0", "package-0"),
            ] {
                let files =
                    [("name", name), ("energy_uj", energy), ("max_energy_range_uj", "900000000\n")];
                write(&format!("class/powercap/intel-rapl{zone}"), &files);
            }
            write("fs/resctrl/mon_data/mon_L3_00", &[("mbm_total_bytes", bytes)]);
        };
        set("800000000\n", "1000");
        let mut meters = Meters::find(sys.path());
        meters.start();
        set("100000000\n", "9000");
        let usage = meters.stop(Duration::from_secs(2));
        assert_eq!(
            (usage.package_watts, usage.memory_bytes_per_second),
            (Some(200.0), Some(4000.0))
        );
    }
}
