//! Throughput and latency (RFC 2544, 26.1 and 26.2), and illegal traffic (RFC 3511, 5.7).

use std::time::Duration;

use anyhow::Result;
use ngfwd_wire::Port;

use super::{Device, NEAR_LOOPBACK, Run, Setup};
use crate::FrameSize;
use crate::packets::{Flows, Offer, Outcome, Search, search};
use crate::results::{Frames, Goodput, Latency, Throughput, Usage};

/// Slow enough for any device, and long enough to try every flow from both sides.
const PROVING_RATE: f64 = 20_000.0;
const PROVING_TIME: Duration = Duration::from_millis(110);

impl<T: Port, D: Device> Run<'_, T, D> {
    pub(super) fn prove_frames(&mut self, nat: bool) -> Result<()> {
        self.flows = None;
        let is_ours = self.bench.device.prepare(&Setup { nat, ..Setup::default() })?;
        let (rig, with) = (&mut self.bench.rig, if nat { "With NAT" } else { "Without NAT" });
        rig.greet()?;
        let flows = Flows::open(rig, nat)?;
        let (translated, all) = (flows.count_translated(), flows.len());
        if translated != if nat { all } else { 0 } {
            let list =
                if is_ours { &mut self.results.failures } else { &mut self.results.departures };
            list.push(format!(
                "{with}: not measured, since the device translates {translated} of {all} flows."
            ));
            return Ok(());
        }
        let (size, settling) = (FrameSize::Bytes(64), self.plan.durations.settling);
        let offer =
            Offer { size, rate: PROVING_RATE, legal_quarters: 0, time: PROVING_TIME, settling };
        let outcome = flows.offer(rig, &offer)?;
        if self.check_leaks(&outcome, with) {
            let illegal = outcome.sent[0];
            self.results.proofs.push(format!("{with}: {all} flows cross both ways unharmed, and none of {illegal} illegal frames does."));
        }
        self.flows = Some((flows, nat));
        Ok(())
    }

    /// True if there are none.
    fn check_leaks(&mut self, outcome: &Outcome, when: &str) -> bool {
        let [leaked, sent] = [outcome.received[0], outcome.sent[0]];
        if leaked > 0 {
            self.results
                .failures
                .push(format!("{when}: {leaked} of {sent} illegal frames got through."));
        }
        leaked == 0
    }

    pub(super) fn measure_frames(&mut self, size: FrameSize) -> Result<()> {
        let Some((_, nat)) = self.flows else { return Ok(()) };
        let (durations, frames) =
            (self.plan.durations, Frames { frame_size: size.to_string(), nat });
        let offer = Offer {
            size,
            rate: 0.0,
            legal_quarters: 4,
            time: durations.frames,
            settling: durations.settling,
        };
        let Throughput { packets, limited_by_tester, .. } = self.find_throughput(&frames, offer)?;
        for &load_percent in durations.loads {
            let rate = packets * f64::from(load_percent) / 100.0;
            let (outcome, _) = self.offer(&Offer { rate, time: durations.latency, ..offer })?;
            let latency = |spread| Latency { frames: frames.clone(), load_percent, spread };
            self.results
                .latency
                .extend(outcome.latency.spread().filter(|_| rate > 0.0).map(latency));
        }
        for legal_quarters in 1..4 {
            let rate = packets.max(PROVING_RATE);
            let (outcome, _) = self.offer(&Offer { rate, legal_quarters, ..offer })?;
            let legal_percent = 25 * legal_quarters as u32;
            self.check_leaks(&outcome, &format!("Frames of {size}, {legal_percent}% legal"));
            self.results.goodput.push(Goodput {
                frames: frames.clone(),
                legal_percent,
                packets: outcome.forwarded_rate(),
                ip_bits: outcome.forwarded_rate() * size.ip_bits(),
                legal_loss: outcome.loss(),
                illegal_sent: outcome.sent[0],
                illegal_forwarded: outcome.received[0],
                limited_by_tester,
            });
        }
        Ok(())
    }

    fn find_throughput(&mut self, frames: &Frames, offer: Offer) -> Result<Throughput> {
        let (durations, line_rate) =
            (self.plan.durations, offer.size.line_rate(self.plan.line_rate));
        let alone = self.frames_alone(offer)?;
        let (resolution, trials) = (durations.resolution, durations.trials);
        let terms =
            Search { ceiling: line_rate.min(alone), loss: self.plan.loss, resolution, trials };
        let mut usage = Usage::default();
        let found = search(terms, |rate| {
            let (outcome, used) = self.offer(&Offer { rate, ..offer })?;
            usage = if outcome.loss() <= terms.loss { used } else { usage };
            Ok(outcome)
        })?;
        let fills_the_line = found.throughput >= (1.0 - resolution) * line_rate;
        let throughput = Throughput {
            frames: frames.clone(),
            packets: found.throughput,
            ip_bits: found.throughput * offer.size.ip_bits(),
            line_rate,
            most_forwarded: found.most_forwarded,
            tester_in_loopback: alone,
            limited_by_tester: !fills_the_line
                && (found.is_unbeaten || found.throughput >= NEAR_LOOPBACK * alone),
            usage,
        };
        if found.most_forwarded == 0.0 {
            self.results.failures.push(format!("The device forwarded no frame of {}.", offer.size));
        }
        self.results.throughput.push(throughput.clone());
        Ok(throughput)
    }

    fn frames_alone(&mut self, offer: Offer) -> Result<f64> {
        let name = offer.size.to_string();
        if !self.alone.contains_key(&name) {
            let (rig, time) = (&mut self.bench.loopback, self.plan.durations.loopback());
            let flat_out = Offer { rate: 1e10, time, settling: time / 10, ..offer };
            self.alone.insert(
                name.clone(),
                Flows::open(rig, false)?.offer(rig, &flat_out)?.forwarded_rate(),
            );
        }
        Ok(self.alone[&name])
    }

    fn offer(&mut self, offer: &Offer) -> Result<(Outcome, Usage)> {
        let Some((flows, _)) = &self.flows else { return Ok(Default::default()) };
        self.bench.meters.start();
        let outcome = flows.offer(&mut self.bench.rig, offer)?;
        Ok((outcome, self.bench.meters.stop(offer.time + offer.settling)))
    }
}
