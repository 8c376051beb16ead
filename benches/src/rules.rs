//! Made-up rules, and engines.

use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;
use ngfwd_inspect::{Engine, Error, RuleOptions, RuleSet, Settings};

use ngfwd_tester::html::word;

use crate::traffic::NEEDLE;

/// Names the rule file or folder that benchmarks use in place of [`mixed`].
const VARIABLE: &str = "NGFWD_BENCH_RULES";

pub fn load(paths: Vec<PathBuf>) -> Result<RuleSet, Error> {
    RuleSet::load(&RuleOptions { paths, ..RuleOptions::default() })
}

pub fn none() -> Arc<Engine> {
    Engine::compile(load(Vec::new()).unwrap(), Settings::default()).unwrap()
}

pub fn compile(rules: &str) -> Arc<Engine> {
    let rules = load_with(None, rules).unwrap();
    assert!(rules.rejected().is_empty(), "{:?}", rules.rejected());
    Engine::compile(rules, Settings::default()).unwrap()
}

fn load_with(path: Option<PathBuf>, text: &str) -> Result<RuleSet, Error> {
    let file = tempfile::NamedTempFile::with_suffix(".rules").unwrap();
    std::fs::write(&file, text).unwrap();
    load(path.into_iter().chain((!text.is_empty()).then(|| file.path().into())).collect())
}

/// The user's rules or else made-up ones, with a line that says which.
pub fn chosen() -> Result<Arc<Engine>, Error> {
    chosen_with("", Settings::default())
}

/// As [`chosen`], with the rules in `more` added.
pub fn chosen_with(more: &str, settings: Settings) -> Result<Arc<Engine>, Error> {
    let Some(path) = std::env::var_os(VARIABLE) else {
        println!("rules: made up (set {VARIABLE} to the absolute path of others)");
        let rules = load_with(None, &(mixed(&mut Rng::with_seed(1), 300) + more))?;
        assert!(rules.rejected().is_empty(), "{:?}", rules.rejected());
        return Engine::compile(rules, settings);
    };
    let rules = load_with(Some(path.clone().into()), more)?;
    println!("rules: {} from {}", rules.loaded(), path.display());
    Engine::compile(rules, settings)
}

/// Rules on raw streams, HTTP and TLS. Some have a regular expression that backtracks.
pub fn mixed(random: &mut Rng, count: usize) -> String {
    const BUFFERS: [(&str, &str); 6] = [
        ("tcp", ""),
        ("http", "file.data;"),
        ("http", "http.uri;"),
        ("http", "http.request_body;"),
        ("http", "http.header;"),
        ("tls", "tls.sni;"),
    ];
    let rule = |sid: usize| {
        let (protocol, buffer) = BUFFERS[sid % BUFFERS.len()];
        let (first, second) = (word(random, 8..24), word(random, 4..8));
        let more = match sid % 5 {
            0 => format!(r#"pcre:"/{first}.*[a-z]+\d{{4}}{second}/s";"#),
            1 => r#"pcre:"/^(?:[a-z]+ ?)+=\d/R";"#.into(),
            2 => format!(r#"content:"{second}"; distance:0; content:"="; within:2;"#),
            _ => format!(r#"nocase; content:"{second}"; distance:3; within:20;"#),
        };
        let options = format!(r#"flow:established; {buffer} content:"{first}"; {more} sid:{sid};"#);
        format!("alert {protocol} any any -> any any (msg:\"made up\"; {options})\n")
    };
    (1..=count).map(rule).collect()
}

/// Rules on the raw stream, of one or two patterns, with and without case.
pub fn on_streams(random: &mut Rng, count: usize) -> String {
    let rule = |sid| {
        let first = if sid == 1 { NEEDLE.into() } else { word(random, 8..24) };
        let more = match sid % 3 {
            0 => format!(r#"content:"{}"; distance:0; "#, word(random, 4..12)),
            1 => String::new(),
            _ => "nocase; ".into(),
        };
        let options = format!(r#"flow:established; content:"{first}"; {more}sid:{sid};"#);
        format!("alert tcp any any -> any any (msg:\"made up\"; {options})\n")
    };
    (1..=count).map(rule).collect()
}
