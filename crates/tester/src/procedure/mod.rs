//! The order of the tests.

mod connections;
mod packets;
mod plan;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use ngfwd_wire::Port;

use self::connections::{Objects, Session};
pub use self::plan::{Carrier, Device, Durations, Plan, Setup};
use crate::connections::Site;
use crate::packets::Flows;
use crate::results::{FORMAT, Results};
use crate::{FrameSize, Meters, Rig};

/// A result is the tester's own if it comes this near to what the tester does alone.
const NEAR_LOOPBACK: f64 = 0.8;
/// About what it takes to start a device and prove it.
const STARTING: Duration = Duration::from_millis(1500);

/// Told before each test.
pub struct Progress<'a> {
    pub test: String,
    pub remaining: Duration,
    pub results: &'a Results,
}

pub struct Bench<T: Port, D> {
    pub rig: Rig<T>,
    /// Its two ports lead to each other.
    pub loopback: Rig<T>,
    pub device: D,
    pub meters: Meters,
}

#[derive(Clone, Copy)]
enum Job {
    ProveFrames { nat: bool },
    Frames(FrameSize),
    ProveConnections { carrier: Carrier, rules: bool, workers: Option<usize> },
    Concurrency,
    Transfer(Objects),
}

/// A run in progress.
struct Run<'a, T: Port, D> {
    bench: &'a mut Bench<T, D>,
    plan: &'a Plan,
    results: &'a mut Results,
    /// What the last proof has left. Without it, the tests that follow that proof are left out.
    flows: Option<(Flows, bool)>,
    session: Option<Session>,
    site: Site,
    serial: u64,
    /// What the tester does alone, by the name of the test.
    alone: HashMap<String, f64>,
}

impl<T: Port, D: Device> Bench<T, D> {
    /// Adds to `results`, which are of use even after an error.
    pub fn run(
        &mut self,
        plan: &Plan,
        results: &mut Results,
        mut tell: impl FnMut(Progress<'_>),
    ) -> Result<()> {
        results.format = FORMAT;
        results.facts.extend(plan.facts());
        results.departures.extend(plan.departures());
        let (jobs, start) = (jobs(plan), self.rig.now()?);
        let (flows, session, site, alone) = Default::default();
        // Another run may have left connections in the device.
        let serial = fastrand::u64(..1 << 40);
        let mut run = Run { bench: self, plan, results, flows, session, site, serial, alone };
        // The first estimates are taken at their word, and later ones as those have turned out.
        let mut expected = Duration::ZERO;
        let trust = jobs.iter().map(|it| it.estimate(plan)).sum::<Duration>() / 5;
        for (done, &job) in jobs.iter().enumerate() {
            let Some(test) = run.name(job) else { continue };
            let pace =
                (run.bench.rig.now()?.since(start) + trust).div_duration_f64(expected + trust);
            let remaining = jobs[done..].iter().map(|it| it.estimate(plan)).sum::<Duration>();
            tell(Progress { test, remaining: remaining.mul_f64(pace), results: run.results });
            expected += job.estimate(plan);
            let outcome = match job {
                Job::ProveFrames { nat } => run.prove_frames(nat),
                Job::Frames(size) => run.measure_frames(size),
                Job::ProveConnections { carrier, rules, workers } => {
                    run.prove_connections(carrier, rules, workers)
                }
                Job::Concurrency => run.measure_concurrency(),
                Job::Transfer(objects) => run.measure_transfer(objects),
            };
            // An interrupt reaches the device too, and is no failure of its own.
            run.bench.rig.now()?;
            let alive = run.bench.device.check();
            alive
                .inspect_err(|error| run.results.failures.push(format!("{error:#}")))
                .and(outcome)?;
        }
        results.is_complete = true;
        Ok(())
    }
}

fn jobs(plan: &Plan) -> Vec<Job> {
    let mut jobs = Vec::new();
    for nat in [false, true].into_iter().filter(|_| !plan.frame_sizes.is_empty()) {
        jobs.push(Job::ProveFrames { nat });
        jobs.extend(plan.frame_sizes.iter().copied().map(Job::Frames));
    }
    for (&carrier, &rules) in
        plan.carriers.iter().flat_map(|it| plan.rules.iter().map(move |rules| (it, rules)))
    {
        // Memory is measured first, while the device has yet to grow for anything else.
        jobs.extend([Job::ProveConnections { carrier, rules, workers: None }, Job::Concurrency]);
        let sizes = plan.object_sizes.iter().copied().map(Objects::Of);
        let mix = (!plan.mix.is_empty()).then_some(Objects::Mix);
        jobs.extend(sizes.chain(mix).chain([Objects::OneEach]).map(Job::Transfer));
    }
    for &workers in plan.scaling.iter().filter(|_| !plan.carriers.is_empty()) {
        let (carrier, workers) = (Carrier::Cleartext, Some(workers));
        jobs.push(Job::ProveConnections { carrier, rules: true, workers });
        jobs.push(Job::Transfer(Objects::Of(64)));
    }
    jobs
}

impl Job {
    fn estimate(self, Plan { durations: own, .. }: &Plan) -> Duration {
        match self {
            Self::ProveFrames { .. } | Self::ProveConnections { .. } => STARTING + 2 * own.settling,
            Self::Frames(_) => {
                (own.frames + own.settling) * (own.trials.min(8) as u32 + 3)
                    + (own.latency + own.settling) * own.loads.len() as u32
            }
            Self::Concurrency => STARTING + own.connections / 2,
            Self::Transfer(_) => (own.connections + own.ramp() + own.settling) * 2,
        }
    }
}

impl<T: Port, D> Run<'_, T, D> {
    /// `None` for a job that is left out.
    fn name(&self, job: Job) -> Option<String> {
        let nat = |nat| if nat { "with NAT" } else { "without NAT" };
        Some(match job {
            Job::ProveFrames { nat: it } => format!("proving the device {}", nat(it)),
            Job::Frames(size) => format!("frames of {size}, {}", nat(self.flows.as_ref()?.1)),
            Job::ProveConnections { carrier, .. } => {
                format!("proving the device in {}", carrier.name())
            }
            Job::Concurrency => format!("concurrent connections, {}", self.session.as_ref()?),
            Job::Transfer(objects) => format!("{objects}, {}", self.session.as_ref()?),
        })
    }
}
