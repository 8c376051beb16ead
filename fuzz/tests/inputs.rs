//! Every kept input: each target's seeds, and what has ever made it fail.

use std::fs;
use std::path::Path;

use ngfwd_fuzz::*;

fn replay(target: &str, run: fn(&[u8]) -> Reached) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("inputs").join(target);
    let mut reached = 0;
    for file in fs::read_dir(folder).unwrap() {
        let path = file.unwrap().path();
        println!("{}", path.display());
        reached += usize::from(run(&fs::read(path).unwrap()));
    }
    assert!(reached > 0, "no input gets as far as {target}");
}

macro_rules! targets {
    ($($module:ident: $($name:ident)*;)*) => {$($(
        #[test]
        fn $name() {
            replay(stringify!($name), $module::$name);
        }
    )*)*};
}

targets! {
    protocols: dcerpc dns ftp http http2 mail quic sip smb ssh tls;
    packets: wire gateway;
    esp: esp;
    files: files;
    ike: ike;
    proxy: proxy;
    rules: rules;
    sessions: sessions;
    stores: stores;
}

#[test]
fn each_parser_of_stores_has_a_seed_that_it_accepts() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("inputs/stores");
    for seed in ["ledger", "prefixes", "key", "network", "lookup", "record", "sockets", "machine"] {
        assert!(stores::is_accepted(&fs::read(folder.join(seed)).unwrap()), "{seed}");
    }
}
