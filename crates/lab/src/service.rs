//! Real servers, each a program of its own.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use crate::{Host, wait_until};

/// Listens, for IPv4 and IPv6, until it is dropped.
pub struct Service(Child);

impl Service {
    /// Anonymous and read-only. It refuses a `PORT` or `EPRT` that names another than its client.
    pub fn ftp(host: &Host, folder: &Path) -> Result<Self> {
        // Debian's own Python, which is the one that has Debian's modules.
        let mut command = host.command("/usr/bin/python3");
        command.args(["-m", "pyftpdlib", "--interface=::", "--port=21", "--directory"]).arg(folder);
        Self::start(host, command, 21).context("the FTP server is python3-pyftpdlib")
    }

    pub fn iperf3(host: &Host, port: u16) -> Result<Self> {
        let mut command = host.command("iperf3");
        command.args(["--server", "--port", &port.to_string()]);
        Self::start(host, command, port).context("cannot start iperf3")
    }

    /// Reads `prometheus.yml` in the folder, keeps its data there, and answers on loopback only.
    pub fn prometheus(host: &Host, program: &Path, folder: &Path) -> Result<Self> {
        let mut command = host.command(program);
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.arg("--web.listen-address=127.0.0.1:9090").current_dir(folder);
        Self::start(host, command, 9090).context("cannot start Prometheus")
    }

    /// One process, with `http` in its `http` block. Paths start at `folder`, and it listens on `port`.
    pub fn nginx(host: &Host, folder: &Path, http: &str, port: u16) -> Result<Self> {
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temporary = temporary.map(|it| format!("{it}_temp_path tmp-{port};")).concat();
        let settings = format!(
            "daemon off; master_process off; pid nginx-{port}.pid; error_log nginx-{port}.log;
             worker_rlimit_nofile 16384; events {{ worker_connections 16000; }}
             http {{ access_log off; {temporary} {http} }}"
        );
        let file = folder.join(format!("nginx-{port}.conf"));
        std::fs::write(&file, settings)?;
        let unpacked =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/nginx/usr/sbin/nginx");
        let mut command =
            host.command(if unpacked.exists() { &unpacked } else { Path::new("nginx") });
        command.args(["-e", "stderr", "-p"]).arg(folder).arg("-c").arg(file);
        Self::start(host, command, port).context("cannot start nginx")
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    fn start(host: &Host, mut command: Command, port: u16) -> Result<Self> {
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let service = Self(command.spawn()?);
        let listeners = format!("ss --no-header --listening --tcp sport = {port}");
        wait_until("it listens", || host.run(&listeners).is_ok_and(|found| !found.is_empty()))?;
        Ok(service)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // Both fail only if the process has already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
