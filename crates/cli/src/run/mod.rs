//! `ngfwd run`.

mod devices;
mod poll_loop;

use std::io;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::{self, ScopedJoinHandle};

use anyhow::{Context, Result, anyhow, bail};
use ngfwd_config::{Balance, Config};
use ngfwd_control::{Clock, Controller, Duties, EveFormat, EveLog, Outcome};
use ngfwd_dataplane::{Counter, Counters, Options, Snapshot, Team};
use ngfwd_dpdk::{EventDevice, Nic, Ports};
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
    let Ports { mut nics, workers, mut rss, event_device } = devices::start(&mut config, &cores)?;
    let log = open_log(&config)?;
    let logged = if log.is_some() { &config.log.events[..] } else { &[] };
    let (queues, doorbells): (Vec<_>, Vec<_>) = workers.into_iter().unzip();
    let snapshot = Snapshot::new(&config, engine, logged);
    let schedulers = event_device.map(EventDevice::schedulers).transpose()?.unwrap_or_default();
    let Team { workers, events, counters, steering } =
        Team::with(&snapshot, queues, Options { schedulers, ..Options::default() })?;

    let clock = Clock::start();
    let crew = Crew::new(&config, clock);
    let outcome = thread::scope(|scope| {
        let _stop_on_any_exit = crew.stopper();
        let mut threads = Vec::new();
        for ((worker, doorbell), &core) in workers.into_iter().zip(doorbells).zip(&cores) {
            let (crew, (report, attached)) = (&crew, mpsc::channel());
            threads.push(thread::Builder::new().name(format!("ngfwd-core{core}")).spawn_scoped(
                scope,
                move || {
                    if report.send(ngfwd_dpdk::attach_worker(core)).is_ok() {
                        crew.work(worker, doorbell);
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
            steer: &mut || steering.serve(|moves| rss.rewrite(moves)),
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

    let mut summary = summarise(&census, &counters, outcome, &cores, config.dataplane.balance);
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

fn summarise(
    census: &Census,
    counters: &Counters,
    outcome: Outcome,
    cores: &[usize],
    balance: Balance,
) -> Summary {
    let totals = counters.totals();
    let mut summary = Summary::new(census, &totals);
    let lost = outcome.events_unwritten + totals.get(Counter::EventsLost);
    summary.line(
        "events",
        format!("{} written, {} lost", number(outcome.events_written), number(lost)),
    );
    for (core, own) in cores.iter().zip(counters.by_worker()) {
        summary.worker(&format!("core {core}"), &own, balance != Balance::Eventdev);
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
