use ngfwd_wire::DropReason::*;
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::tcp::{ACK, SYN};

use super::*;
use crate::frames::{SERVER, read_segment};

const CONTROL_ONLY: &str = r#"{ service = "tcp/21", action = "allow", inspect = false }"#;

struct Session {
    lab: Lab,
    ends: [Connection; 2],
    ports: [usize; 2],
}

impl Session {
    fn new(nat: &str, client: &str, server: &str, ports: [usize; 2]) -> Self {
        let mut lab = start(&office(CONTROL_ONLY, nat, ""), 3, "");
        Self { ends: lab.handshake(tuple(TCP, client, server), ports), lab, ports }
    }

    /// What the other end hears. Each end must find the numbers that it expects, twice over.
    #[track_caller]
    fn say(&mut self, side: usize, line: &str) -> String {
        let frame = self.ends[side].send(side, ACK, line.as_bytes());
        let [sent, again] =
            [(); 2].map(|()| self.lab.cross(self.ports[side], &frame, self.ports[1 - side]));
        let ((.., sequence, acknowledgement), heard) = (read_segment(&sent), payload(&sent));
        let known = &mut self.ends[1 - side].next;
        assert_eq!((sequence, acknowledgement, &sent), (known[side], known[1 - side], &again));
        known[side] = sequence.wrapping_add(heard.len() as u32);
        String::from_utf8(heard).unwrap()
    }

    #[track_caller]
    fn is_closed(&mut self, port: usize, source: &str, destination: &str) {
        let syn = Connection::new(tuple(TCP, source, destination)).send(CLIENT, SYN, b"");
        self.lab.drops(port, &syn, PolicyDefault);
    }
}

#[test]
fn active_mode_crosses_masquerade_once_and_only_from_the_server() {
    let mut it = Session::new(MASQUERADE, "10.0.0.2:40000", "192.0.2.9:21", [LAN, WAN]);
    it.say(SERVER, "220 Hello\r\n");
    assert_eq!(it.say(CLIENT, "PORT 10,0,0,2,19,136\r\n"), "PORT 203,0,113,2,19,136\r\n");
    it.say(SERVER, "200 Ok\r\n");
    assert_eq!(it.say(CLIENT, "EPRT |1|10.0.0.2|5001|\r\n"), "EPRT |1|203.0.113.2|5001|\r\n");
    it.say(SERVER, "200 Ok\r\n");
    it.is_closed(WAN, "192.0.2.10:20", "203.0.113.2:5000");
    for port in [5000, 5001] {
        let [_, inside] = it
            .lab
            .handshake(tuple(TCP, "192.0.2.9:20", &format!("203.0.113.2:{port}")), [WAN, LAN]);
        assert_eq!(inside.tuple, tuple(TCP, "192.0.2.9:20", &format!("10.0.0.2:{port}")));
    }
    it.is_closed(WAN, "192.0.2.9:30", "203.0.113.2:5000");
}

#[test]
fn passive_mode_reaches_a_forwarded_server_from_both_sides() {
    let forward = r#"{ destination = "203.0.113.2", service = "tcp/21", forward_to = "10.0.0.3" }"#;
    for (client, port, seen_as) in
        [("192.0.2.9", WAN, "192.0.2.9"), ("10.0.0.2", LAN, "203.0.113.2")]
    {
        let mut it =
            Session::new(forward, &format!("{client}:40000"), "203.0.113.2:21", [port, LAN]);
        it.say(CLIENT, "PASV\r\n");
        assert_eq!(
            it.say(SERVER, "227 Ok (10,0,0,3,19,136)\r\n"),
            "227 Ok (203,0,113,2,19,136)\r\n"
        );
        it.say(CLIENT, "LIST\r\n");
        let [_, inside] = it
            .lab
            .handshake(tuple(TCP, &format!("{client}:40001"), "203.0.113.2:5000"), [port, LAN]);
        assert_eq!(inside.tuple, tuple(TCP, &format!("{seen_as}:40001"), "10.0.0.3:5000"));
    }
}

#[test]
fn nothing_opens_for_another_host_a_low_port_or_late() {
    let mut it = Session::new(MASQUERADE, "10.0.0.2:40000", "192.0.2.9:21", [LAN, WAN]);
    for (line, port) in [("PORT 10,0,0,3,19,136\r\n", 5000), ("PORT 10,0,0,2,0,22\r\n", 22)] {
        assert_eq!(it.say(CLIENT, line), line);
        it.is_closed(WAN, "192.0.2.9:20", &format!("203.0.113.2:{port}"));
    }
    it.say(CLIENT, "PORT 10,0,0,2,19,136\r\n");
    it.lab.wait(61);
    it.is_closed(WAN, "192.0.2.9:20", "203.0.113.2:5000");
    it.lab.drops(LAN, &it.ends[CLIENT].send(CLIENT, ACK, b"PORT 10,0,"), FtpRefused);
}

#[test]
fn a_wire_opens_data_connections_too() {
    let mut lab = Lab::new(&crate::lab::config(CONTROL_ONLY), 2, "");
    let mut control = lab.connect(tuple(TCP, "[fd00::2]:40000", "[2001:db9::9]:21"));
    lab.passes(CLIENT, &control.send(CLIENT, ACK, b"EPSV\r\n"));
    lab.passes(SERVER, &control.send(SERVER, ACK, b"229 Ok (|||5000|)\r\n"));
    lab.connect(tuple(TCP, "[fd00::2]:40001", "[2001:db9::9]:5000"));
}

#[test]
fn a_data_connection_that_is_answered_twice_is_still_inspected() {
    let policy = r#"{ service = "tcp/21", action = "allow" }"#;
    let rule = r#"drop tcp any any -> any any (content:"evil"; sid:1;)"#;
    let mut lab = start(&office(policy, "", ""), 1, rule);
    let ends = lab.handshake(tuple(TCP, "10.0.0.2:40000", "192.0.2.9:21"), [LAN, WAN]);
    let mut it = Session { lab, ends, ports: [LAN, WAN] };
    it.say(CLIENT, "EPSV\r\n");
    it.say(SERVER, "229 Ok (|||5000|)\r\n");
    let mut data = Connection::new(tuple(TCP, "10.0.0.2:40001", "192.0.2.9:5000"));
    it.lab.cross(LAN, &data.send(CLIENT, SYN, b""), WAN);
    it.lab.cross(WAN, &data.forge(SERVER, SYN | ACK, 1000, b""), LAN);
    it.lab.cross(WAN, &data.send(SERVER, SYN | ACK, b""), LAN);
    it.lab.cross(LAN, &data.send(CLIENT, ACK, b""), WAN);
    it.lab.drops(WAN, &data.send(SERVER, ACK, b"evil"), IpsRule);
}

#[test]
fn one_connection_cannot_use_up_the_pinholes() {
    let mut it = Session::new(MASQUERADE, "10.0.0.2:40000", "192.0.2.9:21", [LAN, WAN]);
    for port in 5000..5020 {
        it.say(CLIENT, &format!("EPRT |1|10.0.0.2|{port}|\r\n"));
    }
    it.is_closed(WAN, "192.0.2.9:20", "203.0.113.2:5015");
    for port in 5016..5020 {
        it.lab.handshake(tuple(TCP, "192.0.2.9:20", &format!("203.0.113.2:{port}")), [WAN, LAN]);
    }
}

#[test]
fn one_connection_does_not_close_the_pinhole_of_another() {
    let mut it = Session::new(MASQUERADE, "10.0.0.2:40000", "192.0.2.9:21", [LAN, WAN]);
    let announce =
        |it: &mut Session, port| it.say(CLIENT, &format!("EPRT |1|10.0.0.2|{port}|\r\n"));
    let data = |source| tuple(TCP, source, "203.0.113.2:5000");
    announce(&mut it, 5000);
    it.lab.handshake(data("192.0.2.9:20"), [WAN, LAN]);
    let other = it.lab.handshake(tuple(TCP, "10.0.0.2:40001", "192.0.2.9:21"), [LAN, WAN]);
    let first = std::mem::replace(&mut it.ends, other);
    announce(&mut it, 5000);
    it.ends = first;
    (5001..5010).for_each(|port| _ = announce(&mut it, port));
    it.lab.handshake(data("192.0.2.9:30"), [WAN, LAN]);
}

#[test]
fn a_syn_announces_nothing() {
    let mut lab = start(&office(CONTROL_ONLY, "", ""), 1, "");
    let syn = |from, to, data: &[u8]| Connection::new(tuple(TCP, from, to)).send(CLIENT, SYN, data);
    lab.cross(WAN, &syn("192.0.2.9:1", "10.0.0.3:21", b"PORT 192,0,2,9,19,136\r\n"), LAN);
    lab.drops(LAN, &syn("10.0.0.3:20", "192.0.2.9:5000", b""), PolicyDefault);
}
