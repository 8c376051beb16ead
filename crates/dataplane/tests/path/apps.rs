//! Policy by application, by URL and by domain.

use std::path::Path;

use ngfwd_config::Config;
use ngfwd_dataplane::{Counter, Detail};
use ngfwd_protocols::Lookup;
use ngfwd_wire::DropReason::{self, *};
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::tcp::ACK;

use crate::frames::*;
use crate::lab::*;

const BANNER: &[u8] = b"SSH-2.0-OpenSSH_9.2\r\n";
const NO_SSH: &str = r#"{ app = "ssh", action = "drop" }, { action = "allow" }"#;
const THREAT: &str = r#"drop ip any any -> any any (content:"threat"; sid:1;)"#;

pub(crate) fn config_with(policy: &str, tables: &str) -> Config {
    let text = format!(
        r#"policy = [{policy}]
        identify.resolvers = "192.0.2.53"
        [ports]
        a = {{ interface = "a", zone = "inside", wire = "b" }}
        b = {{ interface = "b", zone = "outside" }}
        c = {{ interface = "c", zone = "inside", wire = "d" }}
        d = {{ interface = "d", zone = "outside" }}
        {tables}"#
    );
    Config::parse(&text, Path::new("lab.toml")).unwrap()
}

pub(crate) fn get(host: &str, path: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n").into()
}

impl Lab {
    pub(crate) fn open(&mut self, port: u16, server: &str) -> Connection {
        self.connect(tuple(TCP, &format!("10.0.0.1:{port}"), server))
    }

    /// Has the client send each piece, and returns the first refusal.
    fn say(&mut self, connection: &mut Connection, pieces: &[&[u8]]) -> Option<DropReason> {
        let mut offer = |piece| self.offer(0, &connection.send(CLIENT, ACK, piece)).pop();
        pieces.iter().find_map(|piece| offer(piece)).map(|it| it.0)
    }

    /// The answer has the id `answered`, and the query 7.
    fn resolve(&mut self, resolver: &str, name: &str, address: [u8; 4], answered: u16) {
        let asking = tuple(UDP, "10.0.0.1:40000", &format!("{resolver}:53"));
        self.passes(0, &udp(asking, &Lookup::write(7, name, false)));
        let mut answer = Lookup::write(answered, name, false);
        (answer[2], answer[7]) = (0x81, 1);
        answer.extend(b"\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04".iter().chain(&address));
        self.passes(1, &udp(asking.reverse(), &answer));
    }

    /// The applications of TCP flows, once all have timed out.
    fn apps(&mut self) -> Vec<(u16, &'static str, Option<&'static str>)> {
        self.wait(10 * 86_400);
        let ended = self.events().into_iter().filter(|it| matches!(it.detail, Detail::Flow { .. }));
        let mut apps = Vec::from_iter(ended.filter(|it| it.tuple.protocol == TCP).map(|it| {
            let finding = it.app;
            (it.tuple.ports[0], finding.app.name(), finding.how.map(|it| it.name()))
        }));
        apps.sort();
        apps
    }
}

#[test]
fn an_application_is_refused_on_any_port_however_its_start_is_cut() {
    let torrent: &[u8] = b"\x13BitTorrent protocol\0\0\0\0\0\0\0\0";
    let policy = format!(r#"{{ app = "bittorrent", action = "drop" }}, {NO_SSH}"#);
    let mut lab = Lab::new(&config(&policy), 1, "");
    let mut port = 2000..;
    for start in [BANNER, torrent] {
        for cut in 1..start.len() {
            let mut connection = lab.open(port.next().unwrap(), "192.0.2.9:443");
            let refusal = lab.say(&mut connection, &[&start[..cut], &start[cut..]]);
            assert_eq!(refusal, Some(PolicyDrop), "{start:?} cut at {cut}");
        }
    }
    let mut web = lab.open(1999, "192.0.2.9:22");
    assert_eq!(lab.say(&mut web, &[&get("shop.example", "/")]), None);
}

#[test]
fn bytes_cannot_pass_ahead_of_those_that_decide() {
    let mut lab = Lab::new(&config(NO_SSH), 1, "");
    let mut connection = lab.open(2000, "192.0.2.9:443");
    let [first, second] = [&BANNER[..3], &BANNER[3..]].map(|it| connection.send(CLIENT, ACK, it));
    lab.drops(0, &second, AppUndecided);
    lab.passes(0, &first);
    lab.drops(0, &second, PolicyDrop);
}

#[test]
fn few_packets_pass_undecided_and_none_if_no_rule_could_allow_them() {
    let policy = r#"{ app = "ssh", destination = "192.0.2.9", action = "allow" }"#;
    let mut lab = Lab::new(&config(policy), 1, "");
    lab.drops(0, &udp(tuple(UDP, "10.0.0.1:9", "192.0.2.8:9"), b"?"), PolicyDefault);
    let noise = udp(tuple(UDP, "10.0.0.1:9", "192.0.2.9:9"), b"??");
    assert_eq!((0..40).filter(|_| lab.offer(0, &noise).is_empty()).count(), 7);

    // A request that never ends cannot keep a flow undecided, or pass as something else.
    let mut lab = Lab::new(&config(NO_SSH), 1, "");
    let mut connection = lab.open(2000, "192.0.2.9:80");
    assert_eq!(lab.say(&mut connection, &[b"GET / HTTP/1.1\r\n"]), None);
    assert_eq!(lab.say(&mut connection, &[&b"A: b\r\n"[..]; 15]), Some(AppUndecided));
}

#[test]
fn a_name_earns_trust_only_at_an_address_that_a_configured_resolver_gave() {
    let policy = r#"{ app = "github", action = "allow", inspect = false }, { action = "allow" }"#;
    let mut lab = Lab::new(&config_with(policy, ""), 1, THREAT);
    lab.resolve("192.0.2.53", "github.com", [192, 0, 2, 1], 7);
    lab.resolve("192.0.2.54", "github.com", [192, 0, 2, 2], 7);
    lab.resolve("192.0.2.53", "github.com", [192, 0, 2, 3], 8);
    let is_inspected = [1, 2, 3, 4].map(|host| {
        let mut connection = lab.open(2000, &format!("192.0.2.{host}:80"));
        lab.say(&mut connection, &[&get("github.com", "/"), &get("github.com", "/threat")])
            .is_some()
    });
    assert_eq!(is_inspected, [false, true, true, true]);
}

#[test]
fn events_say_what_a_flow_was_and_how_that_is_known() {
    let own = r#"[apps.ledger]
        signatures = [{ on = "tcp", starts = 'LEDGER/\d' }]"#;
    let mut lab = Lab::new(&config_with(r#"{ action = "allow" }"#, own), 1, "");
    lab.resolve("192.0.2.53", "www.netflix.com", [192, 0, 2, 5], 7);
    let starts: [(&str, &[u8]); 5] = [
        ("192.0.2.9:1", BANNER),
        ("192.0.2.9:1", &get("API.GitHub.com:8080", "/")),
        ("192.0.2.9:1", b"LEDGER/2"),
        ("192.0.2.5:1", b"??"),
        ("192.0.2.9:1", b"??"),
    ];
    for ((server, start), port) in starts.into_iter().zip(1..) {
        let mut connection = lab.open(port, server);
        assert_eq!(lab.say(&mut connection, &[start]), None);
    }
    let expected = [
        (1, "ssh", Some("protocol")),
        (2, "github", Some("host")),
        (3, "ledger", Some("signature")),
        (4, "netflix", Some("dns")),
        (5, "unknown", None),
    ];
    assert_eq!(lab.apps(), expected);
}

#[test]
fn a_reload_judges_a_live_flow_by_the_application_that_it_was_found_to_be() {
    for mut lab in [Lab::outbound(), Lab::restless(&config(OUTBOUND), "")] {
        let [mut ssh, mut web] = [2000, 2001].map(|port| lab.open(port, "192.0.2.9:443"));
        assert_eq!(lab.say(&mut ssh, &[BANNER]), None);
        assert_eq!(lab.say(&mut web, &[&get("shop.example", "/")]), None);
        assert_eq!(lab.count(Counter::FlowsIdentified), 2);
        lab.reload(&config(NO_SSH));
        assert_eq!(lab.say(&mut ssh, &[b"more"]), Some(PolicyDrop));
        assert_eq!(lab.say(&mut web, &[&get("shop.example", "/more")]), None);
    }
}

/// Policy drops what a list with this entry matches, and allows the rest.
fn with_a_bad_url(entry: &str, rules: &str) -> Lab {
    let list = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&list, format!("{entry}\n")).unwrap();
    let policy = r#"{ url = "bad", action = "drop" }, { action = "allow" }"#;
    let tables = format!("[lists.bad]\nsource = {:?}", list.path());
    Lab::new(&config_with(policy, &tables), 1, rules)
}

#[test]
fn every_request_of_a_connection_meets_the_lists() {
    let mut lab = with_a_bad_url("shop.example/admin", "");
    let (good, bad) = (get("shop.example", "/administrator"), get("shop.example", "/%41dmin/x"));
    let both = [&good[..], &bad, &good].concat();
    let ways: [&[&[u8]]; 3] = [&[&good, &bad], &[&both], &[&good, &bad[..9], &bad[9..]]];
    for (pieces, port) in ways.into_iter().zip(2000..) {
        let mut connection = lab.open(port, "192.0.2.9:80");
        assert_eq!(lab.say(&mut connection, &[&good]), None);
        assert_eq!(lab.say(&mut connection, pieces), Some(PolicyDrop), "{port}");
    }
}

#[test]
fn lists_tell_non_latin_paths_apart_though_rules_see_them_fitted() {
    let rule = r#"drop http any any -> any any (http.uri; content:"/??/x"; sid:1;)"#;
    let mut lab = with_a_bad_url("shop.example/банк", rule);
    let cases = [
        ("/%D0%B1%D0%B0%D0%BD%D0%BA", Some(PolicyDrop)),
        ("/%d0%b1%d0%b0%d0%bd%d0%ba/1", Some(PolicyDrop)),
        ("/БАНК", Some(PolicyDrop)),
        ("/парк", None),
        ("/да/x", Some(IpsRule)),
    ];
    for ((path, refusal), port) in cases.into_iter().zip(2000..) {
        let mut connection = lab.open(port, "192.0.2.9:80");
        assert_eq!(lab.say(&mut connection, &[&get("shop.example", path)]), refusal, "{path}");
    }
}

#[test]
fn a_request_cannot_hide_behind_a_second_host_a_crowd_or_an_earlier_policy() {
    let list = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&list, "bad.example\n").unwrap();
    let mut lab = Lab::outbound();
    let (good, bad) = (get("a", "/"), get("bad.example", "/"));
    let mut old = lab.open(1, "192.0.2.9:80");
    assert_eq!(lab.say(&mut old, &[&bad]), None);
    let policy = r#"{ url = "bad", action = "drop" }, { action = "allow" }"#;
    lab.reload(&config_with(policy, &format!("[lists.bad]\nsource = {:?}", list.path())));
    assert_eq!(lab.say(&mut old, &[&good]), None);
    assert_eq!(lab.say(&mut old, &[&bad]), Some(PolicyDrop));

    let cases = [
        (get("a:80\r\nHost: bad.example", "/"), Some(AppUndecided)),
        (good.repeat(96), None),
        ([good.repeat(96), bad].concat(), Some(AppUndecided)),
    ];
    for ((packet, refusal), port) in cases.into_iter().zip(2..) {
        let mut connection = lab.open(port, "192.0.2.9:80");
        assert_eq!(lab.say(&mut connection, &[&packet]), refusal, "{port}");
    }
}

#[test]
fn a_listed_name_earns_no_trust() {
    let list = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&list, "shop.example\n").unwrap();
    let tables = format!("[lists.good]\nsource = {:?}", list.path());
    let config = config_with(r#"{ url = "good", action = "allow", inspect = false }"#, &tables);
    let mut lab = Lab::new(&config, 1, THREAT);
    let mut connection = lab.open(1, "192.0.2.9:80");
    assert_eq!(lab.say(&mut connection, &[&get("shop.example", "/")]), None);
    assert_eq!(lab.say(&mut connection, &[&get("shop.example", "/threat")]), Some(IpsRule));
}

#[test]
fn a_domain_has_an_address_for_as_long_as_its_answer_says() {
    let policy = r#"{ service = "udp/53", action = "allow" },
        { destination = "*.shop.example", action = "allow" }"#;
    let mut lab = Lab::new(&config_with(policy, ""), 1, "");
    let names = ["a.b.Shop.example", "shop.example", "badshop.example"];
    (1..).zip(names).for_each(|(host, name)| lab.resolve("192.0.2.53", name, [192, 0, 2, host], 7));
    lab.resolve("192.0.2.54", names[0], [192, 0, 2, 4], 7);
    let datagram = |port, host| {
        udp(tuple(UDP, &format!("10.0.0.1:{port}"), &format!("192.0.2.{host}:9")), b"")
    };
    (2..=4).for_each(|host| lab.drops(0, &datagram(1, host), PolicyDefault));
    lab.wait(60 + 119);
    lab.passes(0, &datagram(1, 1));
    lab.wait(2);
    lab.drops(0, &datagram(2, 1), PolicyDefault);
    lab.passes(0, &datagram(1, 1));
}
