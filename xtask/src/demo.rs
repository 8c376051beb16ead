//! A download that passes, a connection that policy denies, and a request that a rule drops.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use ngfwd_lab::{CLIENT, Daemon, Network, SERVER, Server, conversation, download, pcap};
use serde_json::Value;

use crate::packages::{self, FOR_NAMESPACES, TO_BUILD};
use crate::process::{self, workspace};

const ATTACK: &str = "/download?file=../../etc/passwd";

pub(crate) fn run() -> Result<()> {
    let live_needs = if ngfwd_lab::is_root() { FOR_NAMESPACES } else { &[] };
    packages::install(&[TO_BUILD, live_needs])?;
    let binary = process::build_release("ngfwd", "ngfwd")?;
    let folder = binary.with_file_name("demo");
    process::empty_folder(&folder)?;

    let config = ngfwd_lab::config(&workspace().join("configs/rules"));
    match Network::new() {
        Ok(network) => live(&network, &binary, &folder, &config)?,
        Err(why) => {
            println!("\nNo live traffic here: {why:#}.");
            println!("The same three connections go through `ngfwd replay` instead.\n");
            replayed(&binary, &folder, &config)?;
        }
    }
    show_events(&folder.join("eve.json"))?;
    println!("\nThe configuration and the full events are in {}", folder.display());
    Ok(())
}

fn live(network: &Network, binary: &Path, folder: &Path, config: &str) -> Result<()> {
    const SIZE: usize = 50_000_000;
    println!("\nThree network namespaces, with ngfwd as a wire on DPDK's af_packet driver:\n");
    println!("    client {CLIENT} ── [inside] ngfwd [outside] ── server {SERVER}");
    let (server, client) = (Server::start(&network.server)?, Server::start(&network.client)?);
    let daemon = Daemon::start(&network.firewall, binary, folder, config)?;

    println!("\n1. The client downloads 50 MB. Policy allows it.");
    let fetched = network.client.curl(120, &format!("http://{SERVER}/{SIZE}")).output()?;
    ensure!(fetched.stdout == download(SIZE), "the download failed:\n{}", daemon.log());
    println!("   passed: {SIZE} bytes arrived, identical to what was sent");

    println!("\n2. The server connects to the client. No policy rule allows that.");
    let inbound = network.server.curl(1, &format!("http://{CLIENT}/")).output()?;
    ensure!(!inbound.status.success() && client.received().is_empty(), "it got through");
    print!("   denied: {}", String::from_utf8_lossy(&inbound.stderr));

    println!("\n3. The client asks for {ATTACK}. An IPS rule matches.");
    let attack = network.client.curl(1, &format!("http://{SERVER}{ATTACK}")).output()?;
    ensure!(!attack.status.success() && !server.received().contains(ATTACK), "it got through");
    println!("   dropped: the request never reached the server");

    println!("\nngfwd's log, after SIGTERM:\n");
    daemon.stop()?.lines().for_each(|line| println!("    {line}"));
    Ok(())
}

fn replayed(binary: &Path, folder: &Path, config: &str) -> Result<()> {
    let get = |path| format!("GET {path} HTTP/1.1\r\nHost: {SERVER}\r\n\r\n").into_bytes();
    let response = [&b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n"[..], &download(100_000)];
    let [client, server] = [CLIENT, SERVER].map(|host| move |port| SocketAddr::from((host, port)));
    let mut frames = conversation(client(40_001), server(80), &get("/100000"), &response.concat());
    frames.extend(conversation(server(40_002), client(80), b"", b"").into_iter().take(1));
    frames.extend(conversation(client(40_003), server(80), &get(ATTACK), b"").into_iter().take(4));
    fs::write(folder.join("demo.pcap"), pcap(1, &frames))?;
    fs::write(folder.join("ngfwd.toml"), config)?;
    let arguments = ["replay", "demo.pcap", "--config", "ngfwd.toml", "--eve", "eve.json"];
    process::run(Command::new(binary).current_dir(folder).args(arguments)).map(drop)
}

fn show_events(eve: &Path) -> Result<()> {
    println!("\nEvents:\n");
    let mut has_alert = false;
    for line in fs::read_to_string(eve)?.lines() {
        let event: Value = serde_json::from_str(line)?;
        let field = |path: &str| match event.pointer(path) {
            Some(Value::String(text)) => text.clone(),
            other => other.map_or("-".into(), Value::to_string),
        };
        let kind = field("/event_type");
        has_alert |= kind == "alert";
        let details: &[&str] = match kind.as_str() {
            "alert" => &["/alert/action", "/alert/signature_id", "/alert/signature"],
            "drop" => &["/drop/reason"],
            "flow" => &["/policy", "/flow/bytes_toclient"],
            _ => continue,
        };
        let detail =
            |path: &&str| format!("{}={}", path.rsplit('/').next().unwrap_or(path), field(path));
        let details = details.iter().map(detail).collect::<Vec<_>>().join(" ");
        let [from, from_port, to, to_port] =
            ["/src_ip", "/src_port", "/dest_ip", "/dest_port"].map(field);
        println!("    {kind:5} {from}:{from_port} -> {to}:{to_port}  {details}");
    }
    ensure!(has_alert, "no rule raised an alert");
    Ok(())
}
