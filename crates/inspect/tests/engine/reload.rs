//! Rules change under live flows.

use std::sync::Arc;

use fastrand::Rng;
use ngfwd_inspect::*;
use ngfwd_wire::Direction;

use crate::link::*;
use crate::traffic::{self, RULES};
use crate::worker::{Worker, plain};

/// They renumber every rule, header, bit, int and dataset, and match nothing.
const OTHERS: &str = r#"
alert tcp any any -> any 9 (content:"no such"; flowbits:set,a; flowint:b,+,1; priority:1; sid:90;)
alert http any any -> any any (file.data; content:"nor this"; xbits:set,c,track ip_src; sid:91;)
alert http any any -> any any (http.uri; content:"nor that"; dataset:set,d,type string; sid:92;)
"#;
const POST: &str = "POST /up HTTP/1.1\r\nHost: a\r\nContent-Length: 9999\r\n\r\n";

fn after(earlier: &Engine, rules: &str) -> Arc<Engine> {
    let rules = load(rules);
    assert!(rules.rejected().is_empty(), "{:?}", rules.rejected());
    Engine::compile_after(rules, Settings::default(), earlier).unwrap()
}

fn swap(inspector: &mut Inspector, from: &Engine, to: &Arc<Engine>) {
    let mut new = Inspector::new(to.clone()).unwrap().succeeding(Succession::new(from, to));
    new.inherit(inspector);
    *inspector = new;
}

fn reload(link: &mut Link, from: &Engine, rules: &str) -> Arc<Engine> {
    let to = after(from, rules);
    swap(&mut link.inspector, from, &to);
    link.inspector.migrate(&mut link.flow);
    to
}

#[test]
fn swapping_at_any_packet_changes_no_alert_or_verdict() {
    let first = engine(RULES);
    let reversed = Vec::from_iter(RULES.lines().rev()).join("\n");
    let engines = [after(&first, &reversed), after(&first, &format!("{OTHERS}{RULES}")), first];
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let packets = traffic::connection(&mut random);
        let (mut at, mut worker) = (0, Worker::new(&engines[0], false));
        for run in packets.chunks([1, 3, 17][random.usize(..3)].max(packets.len() / 60)) {
            worker.inspect(run);
            let next = (at + random.usize(1..3)) % 3;
            swap(&mut worker.inspector, &engines[at], &engines[next]);
            at = next;
            if random.bool() {
                worker.inspector.migrate(&mut worker.flow);
            }
        }
        let (outcome, expected) = (worker.finish(), plain(&engines[0], false, &packets));
        assert_eq!(outcome.findings, expected.findings, "seed {seed}");
        assert_eq!(outcome.counters["payload_bytes"], expected.counters["payload_bytes"]);
    }
}

#[test]
fn a_pattern_cut_by_the_reload_matches_once() {
    let rules = r#"alert tcp any any -> any any (content:"split needle"; sid:1;)
        alert http any any -> any any (http.request_body; content:"split needle"; sid:2;)
        alert http any any -> any any (http.uri; content:"/up"; fast_pattern; http.request_body; content:"le"; sid:3;)"#;
    let first = engine(rules);
    let mut link = Link::tcp(&first);
    link.ask(format!("{POST}split nee"));
    let second = reload(&mut link, &first, &format!("{OTHERS}{rules}"));
    link.ask("dle");
    assert_eq!(link.take_alerts(), [1, 2, 3]);
    reload(&mut link, &second, &rules.replace("sid:", "rev:2; sid:"));
    link.ask("more");
    assert_eq!(link.take_alerts(), []);
}

#[test]
fn marks_and_shared_state_carry_over_by_name() {
    let rules = r#"
alert udp any any -> any any (content:"set"; flowbits:set,bit; flowint:n,+,7; xbits:set,host,track ip_src; sid:1;)
alert udp any any -> any any (content:"test"; flowbits:isset,bit; sid:2;)
alert udp any any -> any any (content:"test"; flowint:n,==,7; sid:3;)
alert udp any any -> any any (content:"test"; xbits:isset,host,track ip_src; sid:4;)
alert udp any any -> any any (content:"t"; threshold:type limit, track by_src, count 1, seconds 60; sid:5;)
alert dns any any -> any any (dns.query; dataset:set,names,type string; sid:6;)"#;
    for (is_known, expected) in [(true, &[2, 3, 4][..]), (false, &[4])] {
        let first = engine(rules);
        let mut link = Link::udp(&first);
        link.ask(dns_query("set"));
        assert_eq!(link.take_alerts(), [1, 5, 6]);
        let from = if is_known { first } else { after(&first, rules) };
        reload(&mut link, &from, &format!("{OTHERS}{rules}"));
        link.ask("test");
        assert_eq!(link.take_alerts(), expected);
        link.reconnect();
        link.ask(dns_query("set"));
        assert_eq!(link.take_alerts(), [1]);
    }
}

#[test]
fn new_rules_see_open_transactions_and_removed_ones_nothing() {
    let first = engine(
        r#"alert http any any -> any any (http.uri; content:"/up"; http.request_body; content:"late"; sid:1;)"#,
    );
    let mut link = Link::tcp(&first);
    link.ask(format!("{POST}early{}", " ".repeat(1000)));
    let rules = r#"alert http any any -> any any (http.uri; content:"/up"; sid:2;)
        alert http any any -> any any (http.request_body; content:"early"; sid:3;)
        drop tcp any any -> any any (content:"late"; sid:4;)"#;
    let second = reload(&mut link, &first, rules);
    reload(&mut link, &second, rules);
    assert_eq!(link.take_alerts(), []);
    link.answer("");
    assert_eq!(link.take_alerts(), [2, 3]);
    assert_eq!(link.ask("late"), Verdict::DropFlow(Cause::Rule, Notify::Nobody));
    assert_eq!(link.take_alerts(), [4]);
}

#[test]
fn new_settings_apply_to_a_live_flow() {
    let rules = r#"drop tcp any any -> any any (content:"needle"; sid:1;)"#;
    let first = compile(load(rules), Settings { stream_depth: 10, ..Settings::default() });
    let mut link = Link::tcp(&first);
    link.ask("12345678");
    let settings = Settings { alert_only: true, ..Settings::default() };
    let second = Engine::compile_after(load(rules), settings, &first).unwrap();
    swap(&mut link.inspector, &first, &second);
    assert_eq!((link.ask("9 needle"), link.take_alerts()), (Verdict::Forward, vec![1]));
}

#[test]
fn a_digest_follows_meaning_and_not_place() {
    let folder = tempfile::tempdir().unwrap();
    let rules = "drop dns $HOME_NET any -> any any (dns.query; dataset:isset,s,type string,load s; sid:2;)\n\
        alert tcp any any -> any any (content:\"one\"; sid:1;)";
    let build = |rules: &str, home: &str, names: &str| {
        std::fs::write(folder.path().join("a.rules"), rules).unwrap();
        std::fs::write(folder.path().join("s"), names).unwrap();
        let (paths, variables) = (vec![folder.path().into()], [("HOME_NET".into(), home.into())]);
        let options = RuleOptions { paths, variables: variables.into(), ..RuleOptions::default() };
        compile(RuleSet::load(&options).unwrap(), Settings::default())
    };
    let first = build(rules, "10.0.0.0/8", "YQ==");
    let places = first.listing().iter().map(|it| (it.signature.sid, it.action, it.line));
    assert_eq!(Vec::from_iter(places), [(1, "alert", 2), (2, "drop", 1)]);
    assert!(first.is_same_as(&build(rules, "10.0.0.0/8", "YQ==")));
    for (other, changed) in [
        (build(&format!("\n{rules}"), "10.0.0.0/8", "YQ=="), [false, false]),
        (build(&rules.replace("one", "two"), "10.0.0.0/8", "YQ=="), [true, false]),
        (build(rules, "10.0.0.0/9", "YQ=="), [false, true]),
        (build(rules, "10.0.0.0/8", "Yg=="), [false, true]),
    ] {
        assert_eq!([0, 1].map(|n| first.listing()[n].digest != other.listing()[n].digest), changed);
        assert!(!first.is_same_as(&other));
    }
}

#[test]
fn a_scout_borrows_the_new_engines_scan() {
    let rules = r#"drop tcp any any -> any any (content:"split needle"; sid:1;)"#;
    let first = engine(rules);
    let mut link = Link::tcp(&first);
    let request = format!("{POST}split nee");
    link.ask(&request);
    let other = r#"alert tcp any any -> any any (content:"another literal"; sid:2;)"#;
    swap(&mut link.inspector, &first, &after(&first, &format!("{other}\n{rules}")));
    let mut scout = link.inspector.scout(&mut link.flow).unwrap();
    let rest = Packet::new(Direction::ToServer, [request.len() as u32, 0], ACK, b"dle");
    assert!(rest.with(|input| scout.add(input)) && link.inspector.read_ahead(&mut scout));
    assert_eq!(link.flow.take_notes(&mut scout), 1);
    assert_eq!(link.ask("dle"), Verdict::DropFlow(Cause::Rule, Notify::Nobody));
}
