//! `ngfwd bench` on Linux with nftables, and then on ngfwd, drawn over it.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;
use ngfwd_lab::TestBed;

use crate::packages::{self, FOR_NAMESPACES, TO_BUILD};
use crate::process;

/// Each takes a value, and says nothing to another device.
const FOR_NGFWD: [&str; 3] = ["--config", "--rules", "--dialect"];

/// Other `flags` go to both runs.
pub(crate) fn run(flags: &[OsString]) -> Result<()> {
    packages::install(&[TO_BUILD, FOR_NAMESPACES, &[("nftables", "/usr/sbin/nft --version")]])?;
    let (binary, flags) = match flags {
        [flag, binary, rest @ ..] if flag == "--binary" => (binary.into(), rest),
        _ => (process::build_release("ngfwd", "ngfwd")?, flags),
    };
    let [linux, own] = ["nftables", "ngfwd"]
        .map(|name| Ok::<_, anyhow::Error>(process::target_folder()?.join("bench").join(name)));
    let (linux, own, bed) = (linux?, own?, TestBed::with_nftables("")?);
    bed.forward_on(std::thread::available_parallelism()?.get() - 1)?;
    let is_own = |at: usize| flags.get(at).is_some_and(|it| FOR_NGFWD.iter().any(|own| it == own));
    let common = (0..flags.len()).filter(|&at| !is_own(at) && !is_own(at.wrapping_sub(1)));
    let mut bench = bed.bench(&binary);
    bench.args(["--name", "Linux nftables", "--out"]).arg(&linux);
    process::run(bench.args(common.map(|at| &flags[at])))?;
    let mut bench = Command::new(binary);
    bench.args(["bench", "--out"]).arg(own).arg("--compare").arg(linux.join("results.json"));
    process::run(bench.args(flags)).map(drop)
}
