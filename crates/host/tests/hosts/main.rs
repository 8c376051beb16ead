//! Each example configuration, on an imitation of the host that it is for.

mod ampere;
mod machine;
mod unknowns;
mod vm;
mod xeon;

use std::path::Path;
use std::{fs, io};

use ngfwd_config::Config;
use ngfwd_host::{Finding, Host, Memory, Plan, Report, Status};

use crate::machine::Machine;

const MEMORY: Memory = Memory { pool: 700 << 20, rest: 64 << 20 };
const HARMLESS_FEATURES: &str = "Features for eth1:
generic-receive-offload: on
large-receive-offload: off [fixed]
rx-vlan-filter: on [fixed]
rx-gro-hw: off
";

fn example(name: &str) -> String {
    let configs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../configs");
    fs::read_to_string(configs.join(format!("{name}.toml"))).unwrap()
}

impl Machine {
    /// An empty `config` is none.
    fn examine(&self, config: &str) -> Report {
        self.examine_with(config, |_| Ok(HARMLESS_FEATURES.into()))
    }

    fn examine_with(&self, config: &str, ethtool: impl Fn(&str) -> io::Result<String>) -> Report {
        let parse = |text| Config::parse(text, Path::new("fw.toml")).unwrap();
        let config = Some(config).filter(|text| !text.is_empty()).map(parse).unwrap_or_default();
        let plan = Plan::new(&config, 3, MEMORY);
        ngfwd_host::examine(&Host::read(self.0.path(), &plan, ethtool), &plan)
    }
}

/// The first finding of `check` that has `status` and says `text`.
#[track_caller]
fn find<'a>(report: &'a Report, check: &str, status: Status, text: &str) -> &'a Finding {
    let of_check = Vec::from_iter(report.findings.iter().filter(|it| it.check == check));
    let found = of_check.iter().find(|it| it.status == status && it.message.contains(text));
    found.unwrap_or_else(|| panic!("no {status:?} with {text:?} among {of_check:#?}"))
}

/// The checks that found `status`.
fn checks(report: &Report, status: Status) -> Vec<&str> {
    let found = report.findings.iter().filter(|finding| finding.status == status);
    let mut checks = Vec::from_iter(found.map(|finding| finding.check));
    checks.dedup();
    checks
}
