//! `rules update` against a server on loopback.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use crate::{Desk, Run};

const SECRET: &str = "0123secret";
const UPDATE: &str = "rules update --config fw.toml";

fn rules(sids: std::ops::Range<u32>) -> Vec<u8> {
    let rule = |sid| format!("alert tcp any any -> any any (content:\"abc{sid}\"; sid:{sid};)\n");
    sids.map(rule).collect::<String>().into()
}

fn archive(rules: &[u8]) -> Vec<u8> {
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    let mut header = tar::Header::new_gnu();
    header.set_size(rules.len() as u64);
    archive.append_data(&mut header, "rules/published.rules", rules).unwrap();
    archive.into_inner().unwrap().finish().unwrap()
}

fn answer(head: &str, length: usize, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {head}\r\nContent-Length: {length}\r\n\r\n").as_bytes(), body].concat()
}

fn ok(body: &[u8]) -> Vec<u8> {
    answer("200 OK", body.len(), body)
}

fn configure(desk: &Desk, url: &str) {
    desk.write("starter.rules", rules(1..2));
    desk.configure_ips(&format!("sources = {{ mine = \"mine.txt\", vendor = \"{url}\" }}"));
    desk.write(
        "fw.toml",
        [&desk.read("fw.toml")[..], b"[control]\nstate_dir = \"state\""].concat(),
    );
}

/// Updates from a server that gives one answer.
fn update(desk: &Desk, answer: Vec<u8>) -> Run {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    configure(desk, &format!("http://{address}/{SECRET}/set?oinkcode={SECRET}"));
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        assert!(request[0].contains(&format!("oinkcode={SECRET} ")));
        stream.write_all(&answer).unwrap();
    });
    let run = desk.run(UPDATE);
    assert!(!run.stdout.contains(SECRET) && !run.stderr.contains(SECRET), "{}", run.stderr);
    run
}

#[test]
fn fetched_rules_load_beside_the_local_ones() {
    let desk = Desk::new();
    desk.write("mine.txt", rules(10..12));
    configure(&desk, "absent");
    desk.fail("check --config fw.toml", "run `ngfwd rules update`");
    for (body, loaded) in [(archive(&rules(20..24)), 7), (rules(20..21), 4), (rules(20..22), 5)] {
        let run = update(&desk, ok(&body));
        assert!(run.stdout.contains(&format!("installed: {loaded} loaded")), "{}", run.stderr);
        assert_eq!(desk.checked_rules()["loaded"], loaded);
    }
}

#[test]
fn any_failure_keeps_the_whole_of_the_last_good_set() {
    let desk = Desk::new();
    desk.write("mine.txt", rules(10..12));
    let good = archive(&rules(20..24));
    assert_eq!(update(&desk, ok(&good)).code, Some(0));
    desk.write("mine.txt", rules(10..19));
    let bad = b"alert ip any any -> any any (nonsense; sid:9;)\n".repeat(2);
    for (answer, reason) in [
        (answer("403 Forbidden", 0, b""), "status 403"),
        (format!("{SECRET}\r\n\r\n").into(), "not valid HTTP"),
        (answer("200 OK", 9999, &rules(20..22)), "download failed"),
        (answer("200 OK", 1 << 40, b""), "larger than"),
        (ok(&good[..good.len() - 4]), "cannot read"),
        (ok(b""), "no rule that loads"),
        (ok(format!("{SECRET} (is not valid)").as_bytes()), "no rule that loads"),
        (ok(&[rules(20..21), bad].concat()), "most rules fail"),
    ] {
        let Run { code, stderr, .. } = update(&desk, answer);
        assert!(
            code == Some(1) && stderr.contains("vendor") && stderr.contains(reason),
            "{stderr}"
        );
        assert_eq!(desk.checked_rules()["loaded"], 7);
    }
    let other_update = File::open(desk.0.path().join("state/rules")).unwrap();
    other_update.lock().unwrap();
    desk.fail(UPDATE, "another update is running");
}

#[test]
fn a_mistake_in_the_configuration_does_not_show_a_url() {
    let desk = Desk::new();
    for keys in
        ["rules_url = \"URL\"", "sources.a = \"URL", "sources.a = \"xURL\"", "files.drop = \"URL\""]
    {
        desk.configure_ips(&keys.replace("URL", &format!("http://127.0.0.1/{SECRET}")));
        assert!(!desk.fail(UPDATE, "fw.toml:24:").stderr.contains(SECRET));
    }
}
