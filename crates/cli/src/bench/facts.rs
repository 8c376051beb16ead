//! What a reader needs to know about a run, to repeat it or to compare it with another.

use std::fs;

use super::{Arguments, Cores, Template};

/// The value of a line such as `MemTotal: 5 kB`.
fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let (_, value) =
        text.lines().filter_map(|line| line.split_once(':')).find(|it| it.0.trim() == name)?;
    Some(value.trim().into())
}

/// Such a value, in bytes.
pub(super) fn kibibytes(path: &str, name: &str) -> Option<u64> {
    Some(field(path, name)?.strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

pub(super) fn memory(name: &str) -> Option<u64> {
    kibibytes("/proc/meminfo", name)
}

fn depth(bytes: u64) -> String {
    if bytes == u64::MAX { "all".into() } else { format!("{} KiB", bytes as f64 / 1024.0) }
}

pub(super) fn gather(
    arguments: &Arguments,
    template: Option<&Template>,
    cores: &Cores,
) -> Vec<[String; 2]> {
    let cpu = |name| field("/proc/cpuinfo", name);
    let arm =
        || Some(format!("Arm implementer {}, part {}", cpu("CPU implementer")?, cpu("CPU part")?));
    let is_virtual = cpu("flags").is_some_and(|flags| flags.contains("hypervisor"));
    let processor = cpu("model name").or_else(arm).unwrap_or("unknown".into());
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let build = if cfg!(debug_assertions) { ", a debug build" } else { "" };
    let captures = Vec::from_iter(arguments.capture.iter().map(|it| it.display().to_string()));
    let mut facts = vec![
        (
            "Processor",
            format!("{processor}{}", if is_virtual { ", in a virtual machine" } else { "" }),
        ),
        (
            "Host",
            format!(
                "{} usable cores, {} GiB",
                cores.others.len() + 1,
                (memory("MemTotal").unwrap_or(0) + (1 << 29)) >> 30
            ),
        ),
        (
            "Software",
            format!(
                "ngfwd {}{build}; {}; Linux {}",
                env!("CARGO_PKG_VERSION"),
                ngfwd_dpdk::version(),
                kernel.trim()
            ),
        ),
        ("Tester", format!("One thread, on core {}. Alone, it runs over memif", cores.tester)),
        (
            "Ports",
            if template.is_some() {
                "memif, with rings of 4,096".into()
            } else {
                arguments.ports.join(" and ")
            },
        ),
        ("Captures", if captures.is_empty() { "none".into() } else { captures.join(", ") }),
    ];
    if let Some(Template { config, rules, .. }) = template {
        let (settings, file) =
            (crate::ips::settings(&config.ips), arguments.sources.config.as_ref());
        let file = file.map_or("the defaults".into(), |it| it.display().to_string());
        let paths =
            String::from_iter(config.ips.rules.iter().map(|it| format!("; {}", it.display())));
        let (stream, body) = (depth(settings.stream_depth), depth(settings.body_depth));
        facts.extend([
            ("Workers", format!("On cores {:?}", cores.workers)),
            ("Configuration", format!("{file}, with {} policy rules and room for {} flows; the ports, routes and NAT are the tester's", config.policy.len(), config.flows.max)),
            ("Rules", format!("{rules}, and one for the planted match{paths}")),
            ("Inspection depths", format!("{stream} of each stream, and {body} of each body")),
        ]);
    }
    facts.into_iter().map(|(name, value)| [name.into(), value]).collect()
}
