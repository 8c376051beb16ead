//! The least that inspecting a capture can cost: one Hyperscan pass over each raw stream, datagram
//! and body, whole and already in memory, and one inflation of each HTTP/1 gzip or zlib body.
//! Prints JSON, for `cargo xtask versus`.

mod buffers;
mod capture;

use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};
use flate2::{Decompress, FlushDecompress};
use ngfwd_benches::rules;
use ngfwd_inspect::measuring::BareScanner;
use ngfwd_inspect::{Engine, Settings};
use serde_json::{Value, json};

use buffers::Buffers;

/// The quickest of a few runs of `pass`, which returns how many bytes it got through.
fn time(mut pass: impl FnMut() -> usize) -> Value {
    let runs = [(); 3].map(|()| {
        let start = Instant::now();
        let bytes = pass();
        (start.elapsed(), bytes)
    });
    let (time, bytes) = runs.into_iter().min().unwrap_or_default();
    json!({ "seconds": time.as_secs_f64(), "bytes": bytes })
}

fn main() -> Result<()> {
    let [capture, rules] = &Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from))[..]
    else {
        bail!("usage: floor CAPTURE RULES");
    };
    let cache_dir = std::env::var_os("CACHE_DIRECTORY").map(PathBuf::from);
    let settings = Settings { cache_dir, ..Settings::default() };
    let depth = settings.body_depth as usize;
    let flows = capture::read(capture, settings.stream_depth as usize)?;
    let mut buffers = Buffers::default();
    flows.into_iter().for_each(|flow| buffers.add(flow, depth));

    let engine = Engine::compile(rules::load(vec![rules.clone()])?, settings)?;
    let mut scanner = BareScanner::new(&engine)?;
    let scan = time(|| {
        let scanned = buffers.to_scan.iter().filter_map(|(kind, direction, bytes)| {
            black_box(scanner.scan(*kind, *direction, bytes)).map(|_| bytes.len())
        });
        scanned.sum()
    });
    let (mut inflater, mut output) = (Decompress::new(false), vec![0; depth]);
    let inflate = time(|| {
        let inflated = buffers.to_inflate.iter().map(|(deflate, length)| {
            inflater.reset(false);
            // A body may be cut short or corrupt; what came out before that counts.
            _ = inflater.decompress(deflate, &mut output[..*length], FlushDecompress::None);
            inflater.total_out() as usize
        });
        inflated.sum()
    });
    println!("{}", json!({ "scan": scan, "inflate": inflate }));
    Ok(())
}
