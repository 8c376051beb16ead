//! `ngfwd capture`, read by tcpdump.

use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::net::{TcpStream, UdpSocket};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};

use ngfwd_lab::{CLIENT, Daemon, SERVER, wait_until};
use pcap_parser::{Block, OptionCode, parse_block_le};

use crate::{Lab, gateway, with_two_workers};

struct Capture(Child, BufReader<ChildStderr>);

impl Capture {
    fn start(daemon: &Daemon, arguments: &str) -> Self {
        let mut command = daemon.command(&format!("capture {arguments}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut notes, mut line) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        notes.read_line(&mut line).unwrap();
        assert_eq!(line, "capturing\n");
        Self(child, notes)
    }

    fn interrupt(&self, lab: &Lab) {
        let script = format!("kill -INT {}", self.0.id());
        assert!(lab.network.client.command("sh").args(["-c", &script]).status().unwrap().success());
    }

    /// Whether it succeeded, and its last words.
    fn end(mut self) -> (bool, String) {
        wait_until("the capture ends", || self.0.try_wait().unwrap().is_some()).unwrap();
        (self.0.wait().unwrap().success(), io::read_to_string(self.1).unwrap())
    }
}

fn tcpdump(file: &Path) -> Vec<String> {
    let mut command = Command::new("tcpdump");
    let output = command.arg("-nr-").stdin(fs::File::open(file).unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(Into::into).collect()
}

/// Each packet's interface and comment.
fn verdicts(mut pcapng: &[u8]) -> Vec<String> {
    let (mut ports, mut found) = (Vec::new(), Vec::new());
    while let Ok((rest, block)) = parse_block_le(pcapng) {
        match block {
            Block::InterfaceDescription(it) => {
                ports.push(it.if_name().unwrap().unwrap().to_owned())
            }
            Block::EnhancedPacket(it) => {
                let comment = it.options.iter().find(|it| it.code == OptionCode::Comment).unwrap();
                found.push(format!("{} {}", ports[it.if_id as usize], comment.as_str().unwrap()));
            }
            _ => {}
        }
        pcapng = rest;
    }
    found
}

#[test]
fn a_filter_picks_packets_and_each_has_its_port_and_verdict() {
    let lab = Lab::new();
    // Trusted flows would otherwise take the express lane.
    let trusting = |config: String| config.replace("\"allow\"", "\"allow\"\ninspect = false");
    let daemon = lab.start_with(|config| with_two_workers(trusting(config)));
    let file = lab.folder.path().join("web.pcapng");
    let capture = Capture::start(&daemon, "--write web.pcapng tcp port 80 or tcp port 23");
    lab.network.client.run(&format!("ping -c 1 {SERVER}")).unwrap();
    lab.assert_downloads(&SERVER.to_string(), 100_000);
    lab.network.client.enter(|| TcpStream::connect((SERVER, 23))).unwrap_err();
    let read = || verdicts(&fs::read(&file).unwrap());
    wait_until("the drop", || read().contains(&"lan dropped: policy, policy_reject".into()))
        .unwrap();
    capture.interrupt(&lab);
    let end = capture.end();

    let (verdicts, lines) = (read(), tcpdump(&file));
    assert_eq!(end, (true, format!("packets: {} captured, 0 missed\n", lines.len())));
    assert_eq!(verdicts[..2], ["lan forwarded", "wan forwarded"]);
    assert!(lines[0].contains(&format!("> {SERVER}.80: Flags [S]")), "{}", lines[0]);
    assert!(lines.iter().all(|line| line.contains("Flags")));
    assert!(verdicts.iter().filter(|it| *it == "wan forwarded").count() > 100_000 / 1500);
}

#[test]
fn drops_alone_go_down_a_pipe_until_the_count_is_reached() {
    let lab = Lab::new();
    let daemon = lab.start();
    let mut capture = Capture::start(&daemon, "--dropped --count 3 ip");
    lab.assert_downloads(&SERVER.to_string(), 10);
    let socket = lab.network.server.enter(|| UdpSocket::bind((SERVER, 0))).unwrap();
    (0..10).for_each(|_| _ = socket.send_to(b"x", (CLIENT, 9)).unwrap());
    let mut pcapng = Vec::new();
    capture.0.stdout.take().unwrap().read_to_end(&mut pcapng).unwrap();
    assert_eq!(verdicts(&pcapng), ["wan dropped: policy, policy_default"; 3]);
    assert_eq!(capture.end(), (true, "packets: 3 captured, 0 missed\n".into()));
}

#[test]
fn packets_appear_as_they_entered_a_gateway() {
    let (office, daemon, folder) = gateway::office(|config| config);
    let capture = Capture::start(&daemon, "-w pings.pcapng --count 3 icmp");
    ["10.0.0.1", gateway::REMOTE].iter().for_each(|host| gateway::ping(&office.client, host));
    assert!(capture.end().0);
    let file = folder.path().join("pings.pcapng");
    let expected = ["lan consumed", "lan forwarded", "wan forwarded"];
    assert_eq!(verdicts(&fs::read(&file).unwrap()), expected);
    let parts = ["> 10.0.0.1: ICMP echo request", "IP 10.0.0.", "> 203.0.113.2: ICMP echo reply"];
    for (line, part) in tcpdump(&file).iter().zip(parts) {
        assert!(line.contains(part), "{line}");
    }
}

#[test]
fn a_stalled_reader_costs_counted_copies_and_no_packets() {
    let lab = Lab::new();
    let daemon = lab.start();
    let mut capture = Capture::start(&daemon, "tcp");
    lab.assert_downloads(&SERVER.to_string(), 40_000_000);
    let (mut pipe, mut pcapng) = (capture.0.stdout.take().unwrap(), Vec::new());
    // More than a worker's ring holds, so some of it was sent after the ring had filled.
    pipe.by_ref().take(4 << 20).read_to_end(&mut pcapng).unwrap();
    drop(pipe);
    let (is_success, summary) = capture.end();
    assert!(
        is_success && summary.contains(" missed") && !summary.contains(" 0 missed"),
        "{summary}"
    );
}

#[test]
fn it_ends_with_its_time_its_client_its_reader_or_the_daemon() {
    let lab = Lab::new();
    let daemon = lab.start();
    let (nothing, empty) = ("udp port 1", "packets: 0 captured, 0 missed\n");
    let timed = Capture::start(&daemon, &format!("--duration 50ms -w none.pcapng {nothing}"));
    assert_eq!(timed.end(), (true, empty.into()));
    assert!(tcpdump(&lab.folder.path().join("none.pcapng")).is_empty());

    let mut killed = Capture::start(&daemon, nothing);
    assert!(daemon.ask("capture").unwrap_err().to_string().contains("another capture is running"));
    killed.0.kill().unwrap();
    killed.end();

    let mut unread = Capture::start(&daemon, nothing);
    unread.0.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(unread.end(), (true, empty.into()));

    let orphan = Capture::start(&daemon, nothing);
    daemon.stop().unwrap();
    assert_eq!(orphan.end(), (false, format!("{empty}error: the daemon has stopped\n")));
}

#[test]
fn a_refusal_says_why_and_touches_no_file() {
    let lab = Lab::new();
    let daemon = lab.start();
    let path = |name| lab.folder.path().join(name);
    fs::write(path("evidence"), "kept").unwrap();
    for (arguments, cause) in [
        ("-w new tcp port", "syntax error"),
        ("-w new --count 0", "above zero"),
        ("-w new --duration 0s", "above zero"),
        ("-w evidence", "exists"),
    ] {
        let error = daemon.ask(&format!("capture {arguments}")).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(!path("new").exists() && fs::read(path("evidence")).unwrap() == b"kept");
}
