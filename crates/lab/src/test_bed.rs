//! tester [clients] ── [in0] device [out0] ── [servers] tester, as `ngfwd bench --ports` expects.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::Host;

/// A stateful gateway that does what the tester asks of any device. `EXTRA` stands for more rules.
const NFTABLES: &str = "
table ip bench {
    chain forward {
        type filter hook forward priority filter; policy drop
        EXTRA
        ct state established,related accept
        udp dport 9 drop
        iifname in0 ip saddr 198.18.0.0/16 accept
    }
    chain translate {
        type nat hook postrouting priority srcnat
        ip saddr 198.18.32.0/20 masquerade
    }
}";

pub struct TestBed {
    pub tester: Host,
    pub device: Host,
}

impl TestBed {
    /// With Linux as the device, and `extra` before its other rules.
    pub fn with_nftables(extra: &str) -> Result<Self> {
        let (tester, device) = (Host::new()?, Host::new()?);
        device.tune("ipv4/ip_forward", "1")?;
        for (own, far, network) in [("in0", "clients", "198.18"), ("out0", "servers", "198.19")] {
            device.cable(own, &tester, far)?;
            device.configure(own, &format!("{network}.0.1/24"), "")?;
            device.run(&format!("ip route add {network}.0.0/16 via {network}.0.2"))?;
        }
        let output =
            device.command("/usr/sbin/nft").arg(NFTABLES.replace("EXTRA", extra)).output()?;
        ensure!(output.status.success(), "nft failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(Self { tester, device })
    }

    /// Or else Linux forwards each frame on the core that sent it, which is the tester's.
    pub fn forward_on(&self, core: usize) -> Result<()> {
        let mask = format!("{:x}{}", 1_u32 << (core % 32), ",0".repeat(core / 32));
        let script =
            "mount -t sysfs none /sys && echo $0 | tee /sys/class/net/*0/queues/rx-0/rps_cpus";
        let output =
            self.device.command("unshare").args(["--mount", "sh", "-c", script, &mask]).output()?;
        ensure!(
            output.status.success(),
            "cannot set RPS: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }

    pub fn bench(&self, binary: &Path) -> Command {
        let mut command = self.tester.command(binary);
        command.args(["bench", "--ports", "clients", "servers"]);
        command
    }
}
