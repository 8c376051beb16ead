//! Throughput, rates, times and capacity of connections (RFC 9411, 7).

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use ngfwd_wire::Port;

use super::{Carrier, Device, NEAR_LOOPBACK, Plan, Run, Setup};
use crate::addresses::{CLIENTS, TUNNELLED_CLIENTS};
use crate::connections::{Crowd, Load, Script, Tally};
use crate::esp::Tunnel;
use crate::results::{Concurrency, Conditions, Transfer, Usage};
use crate::{Rig, TunnelKeys};

const TRANSACTIONS: usize = 10;
const PROVING_CONNECTIONS: u64 = 8;
const PROVING_TIME: Duration = Duration::from_secs(10);
const PLANTING_TIME: Duration = Duration::from_millis(300);
/// What may be on its way at once, in KB for each busy connection that the plan allows. More would
/// only overflow the queues of a short link.
const IN_FLIGHT: usize = 48;
/// RFC 9411 allows fewer than this share of transactions to fail.
const FAILING: f64 = 1e-5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Objects {
    /// In KB.
    Of(usize),
    Mix,
    /// Of 1 KB, on each connection.
    OneEach,
}

impl Objects {
    fn label(self) -> String {
        match self {
            Self::Of(size) => format!("{size} KB"),
            Self::Mix => "mix".into(),
            Self::OneEach => "1 KB".into(),
        }
    }
}

impl fmt::Display for Objects {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Of(_) => write!(out, "objects of {}", self.label()),
            Self::Mix => out.write_str("the application mix"),
            Self::OneEach => out.write_str("new connections"),
        }
    }
}

/// A device that has been proven.
#[derive(Clone)]
pub(super) struct Session {
    conditions: Conditions,
    workers: Option<usize>,
    planted: Script,
}

impl fmt::Display for Session {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.conditions)?;
        self.workers.map_or(Ok(()), |count| write!(out, ", {count} workers"))
    }
}

impl fmt::Display for Conditions {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}, rules {}", self.carrier.name(), if self.rules { "on" } else { "off" })
    }
}

impl Session {
    /// Without end, and as fast as it goes.
    fn load<'a>(&'a self, plan: &'a Plan, scripts: &'a [Script]) -> Load<'a> {
        let Conditions { carrier, rules } = self.conditions;
        Load {
            scripts,
            planted: rules.then_some(&self.planted),
            clients: if carrier == Carrier::Vpn { TUNNELLED_CLIENTS } else { CLIENTS },
            tls: (carrier == Carrier::Tls).then_some(&plan.credentials),
            concurrency: plan.concurrency,
            rate: f64::INFINITY,
            total: u64::MAX,
            waits: false,
        }
    }
}

/// Returns what was done, by the time that it ran out of work or of `time`.
fn play<T: Port>(
    rig: &mut Rig<T>,
    load: Load<'_>,
    serial: &mut u64,
    time: Duration,
) -> Result<Tally> {
    let mut crowd = Crowd::new(rig, load, serial)?;
    crowd.run(time, |_| false)?;
    let tally = std::mem::take(crowd.tally());
    crowd.close(Duration::from_millis(20)).map(|()| tally)
}

impl<T: Port, D: Device> Run<'_, T, D> {
    pub(super) fn prove_connections(
        &mut self,
        carrier: Carrier,
        rules: bool,
        workers: Option<usize>,
    ) -> Result<()> {
        self.session = None;
        let (tunnel, decrypts) =
            ((carrier == Carrier::Vpn).then(TunnelKeys::fresh), carrier == Carrier::Tls);
        let is_ours =
            self.bench.device.prepare(&Setup { nat: false, rules, decrypts, tunnel, workers })?;
        let (rig, loopback) = (&mut self.bench.rig, &mut self.bench.loopback);
        rig.greet()?;
        rig.sides[0].tunnel = tunnel.as_ref().map(Tunnel::new);
        // Alone, the tester stands in for the device's end too, and so seems slower than it is.
        loopback.sides[0].tunnel = tunnel.as_ref().map(Tunnel::new);
        loopback.sides[1].tunnel =
            tunnel.map(|TunnelKeys([to, from])| Tunnel::new(&TunnelKeys([from, to])));

        let (scripts, planted) = (self.site.scripts(16 << 10, 2), self.site.planted());
        let mut session = Session { conditions: Conditions { carrier, rules }, workers, planted };
        let clean =
            Load { planted: None, total: PROVING_CONNECTIONS, ..session.load(self.plan, &scripts) };
        let Tally { completed, decrypted, .. } = play(rig, clean, &mut self.serial, PROVING_TIME)?;
        let works = completed == PROVING_CONNECTIONS && (!decrypts || decrypted == completed);
        if !works && decrypts && !is_ours {
            self.results
                .departures
                .push("TLS: not measured, since the device does not decrypt it.".into());
            return Ok(());
        }
        ensure!(
            works,
            "in {}, only {completed} of {PROVING_CONNECTIONS} connections cross the device{}; its policy and rules must allow HTTP to www.example.test",
            carrier.name(),
            if decrypts { format!(", and it decrypts {decrypted}") } else { String::new() }
        );
        let planting = Load { planted: Some(&session.planted), total: 0, ..clean };
        let Tally { planted, leaked, .. } = play(rig, planting, &mut self.serial, PLANTING_TIME)?;
        ensure!(
            planted > 0,
            "in {}, no connection with a planted match reaches its server",
            carrier.name()
        );
        if !is_ours {
            session.conditions.rules = leaked < planted;
        }
        let told = format!(
            "In {session}: connections cross whole, and {leaked} of {planted} planted matches do."
        );
        let is_right = (leaked == 0) == session.conditions.rules;
        if is_right { &mut self.results.proofs } else { &mut self.results.failures }.push(told);
        self.session = Some(session);
        Ok(())
    }

    pub(super) fn measure_concurrency(&mut self) -> Result<()> {
        let Some(session) = self.session.clone() else { return Ok(()) };
        let (scripts, durations) = (self.site.scripts(1 << 10, 2), self.plan.durations);
        let total = self.plan.most_held[usize::from(session.conditions.carrier == Carrier::Tls)];
        let load = Load { planted: None, total, waits: true, ..session.load(self.plan, &scripts) };
        let (before, most) =
            (self.bench.device.memory(), durations.connections.max(PROVING_TIME / 2));
        let mut crowd = Crowd::new(&mut self.bench.rig, load, &mut self.serial)?;
        crowd.run(most, |tally| tally.failed > 0)?;
        let (is_full, held) = (crowd.tally().failed > 0, crowd.waiting());
        let growth =
            self.bench.device.memory().zip(before).map(|(now, then)| now.saturating_sub(then));
        crowd.pause(durations.connections / 3)?;
        crowd.resume();
        crowd.run(2 * most, |_| false)?;
        let connections = crowd.tally().completed.min(held as u64);
        crowd.close(durations.settling)?;
        self.results.concurrency.push(Concurrency {
            conditions: session.conditions,
            connections,
            limited_by_tester: !is_full && connections == held as u64,
            bytes_per_connection: growth
                .filter(|_| held > 0)
                .map(|bytes| bytes as f64 / held as f64),
        });
        Ok(())
    }

    pub(super) fn measure_transfer(&mut self, objects: Objects) -> Result<()> {
        let Some(session) = self.session.clone() else { return Ok(()) };
        let (scripts, size) = match objects {
            Objects::Of(size) => (self.site.scripts(size << 10, TRANSACTIONS), size),
            Objects::OneEach => (self.site.scripts(1 << 10, 1), 1),
            Objects::Mix => (self.allowed_mix(&session)?, 64),
        };
        if scripts.is_empty() {
            return Ok(());
        }
        let concurrency =
            (self.plan.concurrency * IN_FLIGHT / size).clamp(1, self.plan.concurrency);
        let load = Load { concurrency, ..session.load(self.plan, &scripts) };
        let test = format!("{objects}, {}", session.conditions.carrier.name());
        if !self.alone.contains_key(&test) {
            let (tally, _, time) = self.sustain(Load { planted: None, ..load }, true)?;
            self.alone.insert(test.clone(), 8.0 * tally.content_bytes as f64 / time);
        }
        let (tally, usage, time) = self.sustain(load, false)?;
        let per_second = |count: u64| count as f64 / time;
        let (content_bits, alone) = (8.0 * per_second(tally.content_bytes), self.alone[&test]);
        // By their bytes, since a short trial may see few connections through.
        let each = scripts.iter().map(Script::bytes).sum::<usize>() as f64 / scripts.len() as f64;
        let rate = (content_bits / 8.0 / each / 2.0).max(1.0);
        let (gentle, ..) = self.sustain(Load { rate, ..load }, false)?;
        let test = format!("{objects}, {session}");
        [&tally, &gentle].into_iter().for_each(|tally| self.check(tally, &test));
        if tally.content_bytes + gentle.content_bytes == 0 {
            self.results.failures.push(format!("With {test}: nothing crossed the device."));
        }
        let list = match objects {
            _ if session.workers.is_some() => &mut self.results.scaling,
            Objects::OneEach => &mut self.results.connection_rates,
            _ => &mut self.results.transfers,
        };
        list.push(Transfer {
            conditions: session.conditions.clone(),
            objects: objects.label(),
            workers: session.workers,
            ip_bits: 8.0 * per_second(tally.ip_bytes),
            content_bits,
            transactions: per_second(tally.transactions),
            connections: per_second(tally.completed),
            failed_connections: tally.failed,
            planted: tally.planted,
            planted_forwarded: tally.leaked,
            tester_in_loopback: alone,
            limited_by_tester: content_bits >= NEAR_LOOPBACK * alone,
            set_up: gentle.set_up.spread(),
            tear_down: gentle.tear_down.spread(),
            first_byte: gentle.first_byte.spread(),
            last_byte: gentle.last_byte.spread(),
            usage,
        });
        Ok(())
    }

    /// Returns the seconds that count too. Faults count from the very start.
    fn sustain(&mut self, load: Load<'_>, is_alone: bool) -> Result<(Tally, Usage, f64)> {
        let (durations, bench) = (self.plan.durations, &mut *self.bench);
        let (rig, time) = match is_alone {
            true => (&mut bench.loopback, durations.loopback()),
            false => (&mut bench.rig, durations.connections),
        };
        let mut crowd = Crowd::new(rig, load, &mut self.serial)?;
        crowd.run(durations.ramp().min(time), |_| false)?;
        let Tally { planted, leaked, failed, corrupted, .. } = *crowd.tally();
        *crowd.tally() = Tally { planted, leaked, failed, corrupted, ..Tally::default() };
        bench.meters.start();
        let time = crowd.run(time, |_| false)?;
        let (tally, usage) = (std::mem::take(crowd.tally()), bench.meters.stop(time));
        crowd.close(durations.settling.min(time))?;
        Ok((tally, usage, time.as_secs_f64()))
    }

    fn check(
        &mut self,
        &Tally { planted, leaked, corrupted, failed, transactions, .. }: &Tally,
        test: &str,
    ) {
        let failures = &mut self.results.failures;
        if leaked > 0 {
            failures
                .push(format!("With {test}: {leaked} of {planted} planted matches got through."));
        }
        if corrupted > 0 {
            failures.push(format!(
                "With {test}: {corrupted} connections carried bytes that were not sent."
            ));
        }
        if failed > 0 && failed as f64 >= FAILING * transactions as f64 {
            let note = format!(
                "With {test}: {failed} connections failed in {transactions} transactions, which is more than RFC 9411 allows."
            );
            self.results.departures.push(note);
        }
    }

    /// Rules may block some conversations, and a device may change others, as NAT does FTP.
    fn allowed_mix(&mut self, session: &Session) -> Result<Vec<Script>> {
        let all = self.plan.mix.scripts();
        let once = Load { planted: None, total: all.len() as u64, ..session.load(self.plan, &all) };
        let tally = play(&mut self.bench.rig, once, &mut self.serial, 30 * PROVING_TIME)?;
        let (failed, count) = (&tally.failed_scripts, all.len());
        if !failed.is_empty() {
            let note = format!(
                "In {session}, the mix lacks {} of its {count} conversations, which the device blocks or changes.",
                failed.len()
            );
            self.results.departures.push(note);
        }
        Ok(all
            .into_iter()
            .enumerate()
            .filter(|(at, _)| !failed.contains(at))
            .map(|it| it.1)
            .collect())
    }
}
