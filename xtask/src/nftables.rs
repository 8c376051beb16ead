//! `ngfwd bench` on Linux with nftables, and then on ngfwd, drawn over it.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;
use ngfwd_lab::TestBed;

use crate::packages::{self, FOR_NAMESPACES, TO_BUILD};
use crate::process;

/// `flags` go to both runs.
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
    process::run(
        bed.bench(&binary).args(["--name", "Linux nftables", "--out"]).arg(&linux).args(flags),
    )?;
    let mut bench = Command::new(binary);
    bench.args(["bench", "--out"]).arg(own).arg("--compare").arg(linux.join("results.json"));
    process::run(bench.args(flags)).map(drop)
}
