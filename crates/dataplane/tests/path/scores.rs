//! Policy by a model's score. The tests stand in for the thread that runs it.

use std::time::Duration;

use ngfwd_dataplane::Counter;
use ngfwd_wire::DropReason::PolicyDrop;
use ngfwd_wire::tcp::ACK;

use crate::apps::{config_with, get};
use crate::frames::*;
use crate::lab::*;

const NO_BAD: &str = r#"{ score = "bad >= 90%", action = "drop" }, { action = "allow" }"#;

/// Its model gives 90% to whatever has a `z`, and 89% to the rest.
fn lab_with(policy: &str, subject: &str) -> Lab {
    let file = tempfile::NamedTempFile::new().unwrap();
    let table = format!("[scores.bad]\nmodel = {:?}\nof = {subject:?}", file.path());
    let lab = Lab::new(&config_with(policy, &table), 1, "");
    let model = |bytes: &[u8]| Some(if bytes.contains(&b'z') { 0.9 } else { 0.89 });
    lab.snapshot.scorers()[0].equip(Box::new(model));
    lab
}

impl Lab {
    #[track_caller]
    fn holds(&mut self, port: usize, frame: &[u8]) {
        assert_eq!((self.offer(port, frame), self.sent.len()), (vec![], 0));
    }

    /// Returns the frames that leave.
    fn pass_time(&mut self, milliseconds: u64) -> Vec<Vec<u8>> {
        self.now = self.now + Duration::from_millis(milliseconds);
        self.settle();
        assert_accounted(&self.totals());
        self.sent.drain(..).map(|it| it.1).collect()
    }

    fn answer(&mut self) -> Vec<Vec<u8>> {
        while self.snapshot.scorers()[0].serve() {}
        self.pass_time(1)
    }
}

#[test]
fn a_request_waits_for_its_score_only_once() {
    let mut lab = lab_with(NO_BAD, "host");
    let [mut good, mut bad, mut again] = [1, 2, 3].map(|port| lab.open(port, "192.0.2.9:80"));
    let frames = [&get("good.example", "/z")[..], b"more"].map(|it| good.send(CLIENT, ACK, it));
    frames.iter().for_each(|frame| lab.holds(0, frame));
    lab.holds(0, &bad.send(CLIENT, ACK, &get("zzz.example", "/")));
    assert!(lab.pass_time(49).is_empty());
    assert_eq!(lab.count(Counter::Awaiting), 3);
    assert_eq!(lab.answer(), frames);
    assert_eq!(Vec::from_iter(lab.totals().drops()), [(PolicyDrop, 1)]);
    lab.passes(0, &again.send(CLIENT, ACK, &get("good.example", "/")));
    lab.drops(0, &again.send(CLIENT, ACK, &get("zzz.example", "/")), PolicyDrop);
    assert_eq!(lab.count(Counter::ScoresMissed), 0);
}

#[test]
fn no_packet_overtakes_the_one_that_waits() {
    let mut lab = lab_with(NO_BAD, "host");
    let mut connection = lab.open(1, "192.0.2.9:80");
    let frames = [&get("a.example", "/")[..], b"more"].map(|it| connection.send(CLIENT, ACK, it));
    lab.holds(0, &frames[0]);
    assert!(lab.pass_time(1).is_empty() && lab.snapshot.scorers()[0].serve());
    lab.holds(0, &frames[1]);
    assert_eq!(lab.pass_time(1), frames);
}

#[test]
fn without_its_score_a_rule_matches_only_if_it_refuses() {
    for policy in [NO_BAD, r#"{ score = "bad >= 1%", action = "allow" }, { action = "drop" }"#] {
        let mut lab = lab_with(policy, "url");
        let mut connection = lab.open(1, "192.0.2.9:80");
        lab.holds(0, &connection.send(CLIENT, ACK, &get("good.example", "/")));
        assert!(lab.pass_time(50).is_empty());
        assert_eq!(Vec::from_iter(lab.totals().drops()), [(PolicyDrop, 1)]);
        assert_eq!([Counter::ScoresMissed, Counter::Awaiting].map(|it| lab.count(it)), [1, 0]);
    }
}

#[test]
fn a_request_cannot_hide_among_others_in_its_packet() {
    let mut lab = lab_with(NO_BAD, "url");
    let mut connection = lab.open(1, "192.0.2.9:80");
    let requests = ["/a", "/z", "/b"].map(|path| get("good.example", path)).concat();
    lab.holds(0, &connection.send(CLIENT, ACK, &requests));
    assert!(lab.answer().is_empty());
    assert_eq!(Vec::from_iter(lab.totals().drops()), [(PolicyDrop, 1)]);
}

#[test]
fn a_request_cannot_hide_before_the_start_of_another() {
    let mut lab = lab_with(NO_BAD, "url");
    let mut connection = lab.open(1, "192.0.2.9:80");
    let requests = [&get("good.example", "/z")[..], b"GET /b HTTP/1.1\r\n"].concat();
    lab.holds(0, &connection.send(CLIENT, ACK, &requests));
    assert!(lab.answer().is_empty());
    assert_eq!(Vec::from_iter(lab.totals().drops()), [(PolicyDrop, 1)]);
}

#[test]
fn the_packet_that_completes_a_files_start_waits() {
    let mut lab = lab_with(NO_BAD, "file");
    let mut connection = lab.open(1, "192.0.2.9:80");
    let head = |length| format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n");
    lab.passes(0, &connection.send(CLIENT, ACK, &get("z.example", "/z")));
    lab.passes(1, &connection.send(SERVER, ACK, (head(1026) + "a").as_bytes()));
    let frame = connection.send(SERVER, ACK, &[b'a'; 1023]);
    lab.holds(1, &frame);
    assert_eq!(lab.answer(), [frame]);
    lab.passes(1, &connection.send(SERVER, ACK, b"zz"));

    lab.passes(0, &connection.send(CLIENT, ACK, &get("z.example", "/z")));
    lab.holds(1, &connection.send(SERVER, ACK, (head(2) + "Mz").as_bytes()));
    assert!(lab.answer().is_empty());
    assert_eq!(Vec::from_iter(lab.totals().drops()), [(PolicyDrop, 1)]);
}

#[test]
fn a_reload_scores_a_live_flow_afresh() {
    let mut lab = lab_with(NO_BAD, "host");
    let mut connection = lab.open(1, "192.0.2.9:80");
    lab.holds(0, &connection.send(CLIENT, ACK, &get("good.example", "/")));
    assert_eq!(lab.answer().len(), 1);
    let file = tempfile::NamedTempFile::new().unwrap();
    let table = format!("[scores.bad]\nmodel = {:?}\nof = 'host'", file.path());
    lab.reload(&config_with(NO_BAD, &table));
    lab.snapshot.scorers()[0].equip(Box::new(|_| Some(1.0)));
    lab.holds(1, &connection.send(SERVER, ACK, b"HTTP/1.1 200 OK\r\n"));
    assert!(lab.answer().is_empty());
    assert_eq!(Vec::from_iter(lab.totals().drops()), [(PolicyDrop, 1)]);
}
