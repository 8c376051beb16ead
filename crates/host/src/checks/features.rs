//! The instructions that DPDK, Hyperscan and the ciphers use, by their names in `/proc/cpuinfo`.

use super::{Judged, one};
use crate::facts::Architecture;
use crate::{Finding, Host, Status};

/// Each is a list split at spaces.
struct Features {
    needed: &'static str,
    wanted: &'static str,
    welcome: &'static str,
}

pub(super) fn simd(host: &Host) -> Judged {
    let x86 = Features { needed: "ssse3 sse4_2", wanted: "avx2", welcome: "avx512bw avx512vbmi" };
    let arm64 = Features { needed: "asimd crc32", wanted: "", welcome: "sve sve2" };
    judge(host, x86, arm64, "pattern matching")
}

pub(super) fn crypto(host: &Host) -> Judged {
    let x86 = Features { needed: "", wanted: "aes pclmulqdq", welcome: "sha_ni vaes vpclmulqdq" };
    let arm64 = Features { needed: "", wanted: "aes pmull", welcome: "sha1 sha2" };
    judge(host, x86, arm64, "opening QUIC handshakes")
}

fn judge(host: &Host, x86: Features, arm64: Features, work: &str) -> Judged {
    let model = host.cpus.model.as_ref()?;
    let Features { needed, wanted, welcome } =
        if model.architecture == Architecture::Arm64 { arm64 } else { x86 };
    let those = |names: &str, present: bool| {
        let names = names.split_whitespace();
        Vec::from_iter(names.filter(|&name| model.features.contains(name) == present)).join(", ")
    };
    let (fatal, slowing) = (those(needed, false), those(wanted, false));
    let fix = "in a VM, pass the host's CPU through (QEMU: -cpu host); otherwise use a newer CPU";
    one(if !fatal.is_empty() {
        Finding::new(Status::Fail, format!("the CPU lacks {fatal}")).fix(fix)
    } else if !slowing.is_empty() {
        Finding::new(Status::Warn, format!("the CPU lacks {slowing}, so {work} is slower")).fix(fix)
    } else {
        Finding::new(Status::Ok, those(&[needed, wanted, welcome].join(" "), true))
    })
}
