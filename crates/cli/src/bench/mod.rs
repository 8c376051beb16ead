//! `ngfwd bench`.

mod arguments;
mod daemon;
mod derived;
mod facts;
mod ports;
mod progress;

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use ngfwd_tester::results::{FORMAT, Results};
use ngfwd_tester::{Bench, Device, Meters, Plan, Rig, Setup, render};
use ngfwd_wire::Time;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub(crate) use self::arguments::Arguments;
use self::daemon::Daemon;
use self::derived::Template;
use self::ports::{Ports, Spread};
use self::progress::Ticker;
use crate::terminal;

/// One that the tester did not start.
struct Foreign;

impl Device for Foreign {
    fn prepare(&mut self, _: &Setup) -> Result<bool> {
        Ok(false)
    }

    fn memory(&self) -> Option<u64> {
        None
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let earlier = arguments.compare.as_deref().map(read_earlier).transpose()?;
    let (out, folder) = (&arguments.out, tempfile::Builder::new().prefix("ngfwd-bench").tempdir()?);
    let is_own = arguments.ports.is_empty();
    let template = is_own.then(|| Template::new(arguments)).transpose()?;
    let cores = Cores::choose(arguments.tester_core, template.as_ref())?;
    let plan = arguments.plan(template.as_ref(), &cores)?;
    let mut results = Results {
        device: arguments.device_name(),
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        facts: facts::gather(arguments, template.as_ref(), &cores),
        ..Results::default()
    };
    if template.as_ref().is_some_and(|it| it.config.ips.rules.is_empty()) {
        let note = "No rules were given, so \"rules on\" is only the one for the planted match.";
        terminal::warnings([note]);
        results.departures.push(note.into());
    }
    fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
    let save = |results: &Results| {
        let json = serde_json::to_string_pretty(results)? + "\n";
        let files = [("results.json", json), ("report.html", render(results, earlier.as_ref()))];
        let written =
            files.into_iter().try_for_each(|(name, text)| fs::write(out.join(name), text));
        written.with_context(|| format!("cannot write in {}", out.display()))
    };

    let queues = plan.scaling.iter().copied().fold(cores.workers.len().max(1), usize::max);
    let Ports { device, loopback, links } =
        Ports::start(&arguments.ports, folder.path(), cores.tester, queues)?;
    let ticker = Ticker::start()?;
    ngfwd_dpdk::attach_worker(cores.tester)?;
    let outcome = match template {
        None => measure([device, loopback], Foreign, &plan, &mut results, &ticker, save),
        Some(template) => {
            let daemon = Daemon::new(template, folder.path(), &plan, cores, links)?;
            measure([device, loopback], daemon, &plan, &mut results, &ticker, save)
        }
    };
    drop(ticker);
    if is_worth_saving(&results) {
        save(&results)?;
        terminal::print(&terminal::lines([format!(
            "Wrote {}",
            out.join("report.html").display()
        )]))?;
    }
    outcome?;
    ensure!(results.failures.is_empty(), "the device failed:\n{}", results.failures.join("\n"));
    Ok(())
}

/// Nothing measured is no reason to lose an earlier run's files.
fn is_worth_saving(results: &Results) -> bool {
    results.is_complete
        || results.throughput.len() + results.transfers.len() + results.failures.len() > 0
}

fn measure(
    ports: [[Spread; 2]; 2],
    device: impl Device,
    plan: &Plan,
    results: &mut Results,
    ticker: &Ticker,
    save: impl Fn(&Results) -> Result<()>,
) -> Result<()> {
    let (is_stopped, start) = (Arc::new(AtomicBool::new(false)), Instant::now());
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, is_stopped.clone())?;
    }
    let clock = move || Time::from_secs(1) + start.elapsed();
    let [rig, loopback] = ports.map(|ports| Rig::new(ports, Box::new(clock), is_stopped.clone()));
    let mut bench = Bench { rig, loopback, device, meters: Meters::find(Path::new("/sys")) };
    bench.run(plan, results, |progress| {
        // A run takes hours. If this fails, the last attempt will say so.
        if is_worth_saving(progress.results) {
            _ = save(progress.results);
        }
        ticker.show(progress.test, progress.remaining);
    })
}

fn read_earlier(path: &Path) -> Result<Results> {
    let read = || {
        let results: Results = serde_json::from_slice(&fs::read(path)?)?;
        ensure!(
            (1..=FORMAT).contains(&results.format),
            "it is not a results.json that this version knows"
        );
        Ok(results)
    };
    read().with_context(|| format!("cannot compare with {}", path.display()))
}

struct Cores {
    tester: usize,
    /// Those of a daemon that the tester starts, as it usually runs.
    workers: Vec<usize>,
    /// All that this process may use, but the tester's.
    others: Vec<usize>,
}

impl Cores {
    fn choose(tester: Option<usize>, template: Option<&Template>) -> Result<Self> {
        let allowed = ngfwd_dpdk::allowed_cores()?;
        let mut workers = template.map(|it| it.config.dataplane.cores.clone()).unwrap_or_default();
        let tester = tester.or(allowed.iter().copied().find(|core| !workers.contains(core)));
        let Some(tester) = tester.filter(|core| !workers.contains(core)) else {
            bail!("the tester needs a core that is not among [dataplane] cores; see --tester-core");
        };
        let others = Vec::from_iter(allowed.into_iter().filter(|&core| core != tester));
        if template.is_some() && workers.is_empty() {
            workers.push(*others.last().context("the tester and the firewall need a core each")?);
        }
        Ok(Self { tester, workers, others })
    }
}
