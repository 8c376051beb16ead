//! The figures, side by side.

use serde_json::Value;

use super::Figures;

/// Start-up varies by about as much from one run to the next.
const SHORTEST_SECONDS: f64 = 0.05;

/// Each pair is ours, then Suricata's.
pub(super) fn comparison(capture_bytes: u64, ruled: &[Figures; 2], bare: &[Figures; 2]) {
    let row = |label: &str, pair: &[Figures; 2], cell: &dyn Fn(&Figures) -> String| {
        println!("{label:40}{:>10}{:>10}", cell(&pair[0]), cell(&pair[1]));
    };
    let seconds = |seconds: f64| format!("{:.2}", seconds.max(0.0));
    let megabytes = |bytes: f64| format!("{:.0}", bytes / 1e6);
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let rate = |it: &Figures| {
        let gigabits = capture_bytes as f64 * 8e-9 / it.seconds;
        or_dash((it.seconds >= SHORTEST_SECONDS).then(|| format!("{gigabits:.2}")))
    };
    println!("{:40}{:>10}{:>10}", "", "ngfwd", "Suricata");
    row("rules loaded", ruled, &|it| it.rules.to_string());
    row("CPU s without start-up", ruled, &|it| seconds(it.seconds));
    row("  Gbit/s of capture", ruled, &rate);
    row("  with no rules", bare, &|it| seconds(it.seconds));
    row("start-up CPU s, first time", ruled, &|it| seconds(it.first_start));
    row("  cached", ruled, &|it| or_dash(it.cached_start.map(seconds)));
    row("resident MB with the rules loaded", ruled, &|it| {
        or_dash(it.resident_bytes.map(megabytes))
    });
    row("  peak over the capture", ruled, &|it| megabytes(it.peak_bytes));
    row("alerts, one per sid and flow", ruled, &|it| it.alerts.len().to_string());

    let [ours, theirs] = ruled;
    println!();
    match ours.seconds < SHORTEST_SECONDS {
        true => println!("speed      the capture is too short to time"),
        false => println!("speed      {:.2}x Suricata", theirs.seconds / ours.seconds),
    }
    match ours.alerts.agreement(&theirs.alerts) {
        Some(share) => println!("alerts     {:.1}% agree", (share * 1000.0).floor() / 10.0),
        None => println!("alerts     none from either"),
    }
    for (label, one, other) in [("missed", theirs, ours), ("extra", ours, theirs)] {
        let sids = one.alerts.missing_from(&other.alerts);
        let shown = sids.iter().take(10).map(|(sid, flows)| format!("{sid} ({flows})"));
        if !sids.is_empty() {
            let shown = Vec::from_iter(shown).join(", ");
            println!("  {label:9}{} sids, most often (flows): {shown}", sids.len());
        }
    }
}

pub(super) fn scanning([scanned, buffers]: [u64; 2]) {
    if buffers > 0 {
        let (share, megabytes) = (scanned as f64 / buffers as f64, buffers as f64 / 1e6);
        println!("Hyperscan  {share:.2} bytes per byte of {megabytes:.1} MB of inspected buffers");
    }
}

pub(super) fn floor(floor: &Value, [ours, theirs]: &[Figures; 2]) {
    let number = |stage: &str, name: &str| floor[stage][name].as_f64().unwrap_or(f64::NAN);
    let total = number("scan", "seconds") + number("inflate", "seconds");
    print!("floor      {total:.2} s");
    if ours.seconds >= SHORTEST_SECONDS {
        let [ours, theirs] = [ours, theirs].map(|it| it.seconds / total);
        print!(": ngfwd takes {ours:.1} times as long, Suricata {theirs:.1}");
    }
    println!();
    for stage in ["scan", "inflate"] {
        let (seconds, megabytes) = (number(stage, "seconds"), number(stage, "bytes") / 1e6);
        println!("  {stage:9}{seconds:.2} s for {megabytes:.1} MB");
    }
}
