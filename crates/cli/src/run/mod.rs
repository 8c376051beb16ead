//! `ngfwd run`.

mod devices;
mod poll_loop;

use std::io;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::{self, ScopedJoinHandle};

use anyhow::{Context, Result, anyhow, bail};
use ngfwd_config::Config;
use ngfwd_control::{Clock, Controller, Duties, EveFormat, EveLog, Load, LoadReading, Outcome};
use ngfwd_dataplane::{Counter, Counters, Snapshot, Team};
use ngfwd_dpdk::{Nic, Ports};
use ngfwd_wire::Losses;
use tracing::{Level, info};

use self::poll_loop::Crew;
use crate::rules::{self, Census, Traffic};
use crate::summary::Summary;
use crate::terminal::{self, number};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The configuration file
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,
    /// Log more, such as the arguments given to DPDK
    #[arg(long, short)]
    verbose: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    start_logging(arguments.verbose);
    let mut config = rules::with_fetched_rules(rules::read_config(&arguments.config)?)?;
    let (engine, census) = rules::prepare(&config.ips, Traffic::Live)?;
    info!("rules: {}", census.counts());
    info!("{}", census.by_action());
    let cores = match &config.dataplane.cores[..] {
        [] => vec![ngfwd_dpdk::default_core()?],
        listed => listed.to_vec(),
    };

    // Ports are changed from here on, so a signal must lead to an orderly end.
    let controller = Controller::new().context("cannot start the control thread")?;
    let Ports { mut nics, workers, .. } = devices::start(&mut config, &cores)?;
    let log = open_log(&config)?;
    let logged = if log.is_some() { &config.log.events[..] } else { &[] };
    let (queues, doorbells): (Vec<_>, Vec<_>) = workers.into_iter().unzip();
    let snapshot = Snapshot::new(&config, engine, logged);
    let Team { workers, events, counters, .. } = Team::new(&snapshot, queues)?;

    let clock = Clock::start();
    let crew = Crew::new(&config, clock);
    let loads: Vec<Load> = cores.iter().map(|_| Load::default()).collect();
    let outcome = thread::scope(|scope| {
        let _stop_on_any_exit = crew.stopper();
        let mut threads = Vec::new();
        for (((worker, doorbell), &core), load) in
            workers.into_iter().zip(doorbells).zip(&cores).zip(&loads)
        {
            let (crew, (report, attached)) = (&crew, mpsc::channel());
            threads.push(thread::Builder::new().name(format!("ngfwd-core{core}")).spawn_scoped(
                scope,
                move || {
                    if report.send(ngfwd_dpdk::attach_worker(core)).is_ok() {
                        crew.work(worker, doorbell, load);
                    }
                },
            )?);
            attached.recv()??;
        }
        info!("forwarding on {} ports, with workers on cores {cores:?}", nics.len());
        let outcome = controller.run(Duties {
            config: &config,
            clock,
            ports: &mut nics,
            health: snapshot.health(),
            events,
            log,
            counters: &counters,
            loads: &loads,
            running: &|| threads.iter().filter(|thread| !thread.is_finished()).count(),
            stop: &|| drop(crew.stopper()),
        });
        let failures =
            threads.into_iter().map(ScopedJoinHandle::join).filter(Result::is_err).count();
        if failures > 0 {
            bail!("a worker failed, so forwarding has stopped");
        }
        Ok(outcome)
    })?;

    let mut summary = summarise(&census, &counters, outcome, cores.iter().zip(&loads));
    summary.policy_hits(&snapshot);
    summary.section("lost at ports", port_losses(&config, &mut nics));
    Ok(terminal::print(&summary.0)?)
}

fn start_logging(verbose: bool) {
    tracing_subscriber::fmt()
        .with_max_level(if verbose { Level::DEBUG } else { Level::INFO })
        .with_target(false)
        .with_writer(io::stderr)
        // Reporting that the log is full, to the log, would panic.
        .log_internal_errors(false)
        .init();
}

fn open_log(config: &Config) -> Result<Option<EveLog>> {
    let Some(path) = &config.log.eve else { return Ok(None) };
    EveLog::open(path, EveFormat::new(config))
        .map(Some)
        .map_err(|error| anyhow!("cannot open the event log {}: {error}", path.display()))
}

fn summarise<'a>(
    census: &Census,
    counters: &Counters,
    outcome: Outcome,
    workers: impl Iterator<Item = (&'a usize, &'a Load)>,
) -> Summary {
    let totals = counters.totals();
    let mut summary = Summary::new(census, &totals);
    let lost = outcome.events_unwritten + totals.get(Counter::EventsLost);
    summary.line(
        "events",
        format!("{} written, {} lost", number(outcome.events_written), number(lost)),
    );
    for ((core, load), own) in workers.zip(counters.by_worker()) {
        let reading = load.read();
        let percent = reading.percent_since(LoadReading::default());
        let [cycles, received] = [reading.busy, own.get(Counter::Received)].map(number);
        summary.line(
            &format!("core {core}"),
            format!("{received} received, {cycles} busy cycles ({percent:.1}%)"),
        );
    }
    summary.drops_and_counters(&totals);
    summary
}

fn port_losses(config: &Config, nics: &mut [Nic]) -> Vec<(String, u64)> {
    let by_port = config.ports.iter().zip(nics).flat_map(|(port, nic)| {
        nic.losses()
            .into_iter()
            .map(|loss| (format!("{}: {}", port.name, loss.reason), loss.frames))
    });
    by_port.collect()
}
