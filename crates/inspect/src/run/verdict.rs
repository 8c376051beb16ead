//! From the rules that matched one packet to its alerts and its fate.

use ngfwd_protocols::Protocol;
use ngfwd_wire::Time;

use super::flow::Facts;
use super::workspace::{Match, Workspace};
use crate::counters::{Counter, Counters};
use crate::engine::Engine;
use crate::rule::{Action, Effect, RateKind, Rule};
use crate::shared::Shared;
use crate::{Alert, Cause, Notify, Report, Skip, Verdict};

/// What a rule's thresholds leave of a match.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effectiveness {
    Nothing,
    /// The action, without an alert.
    Silent,
    Full,
}

/// Reports the alerts. `None` when no rule or limit has a say in the packet's fate; with
/// `has_packet` false there is nothing left to drop.
pub(super) fn decide(
    engine: &Engine,
    work: &mut Workspace,
    facts: &mut Facts,
    has_packet: bool,
    now: Time,
    report: &mut dyn Report,
) -> Option<Verdict> {
    if work.matches.is_empty() && !work.over_limit {
        return None;
    }
    let Workspace { matches, counters, over_limit, journal, shared, is_tracing, .. } = work;
    let enforces = has_packet && !engine.settings.alert_only;
    let mut verdict = (std::mem::take(over_limit) && enforces)
        .then_some(Verdict::DropFlow(Cause::Limit, Notify::Nobody));
    matches.sort_unstable_by_key(|found| {
        (engine.rules[found.rule as usize].action != Action::Pass, !found.whole_flow, found.rule)
    });
    for found in matches.drain(..) {
        let rule = &engine.rules[found.rule as usize];
        let effectiveness = count(shared, rule, found, facts, now, counters);
        let blocked = enforces && matches!(rule.action, Action::Drop | Action::Reject(_));
        // Rules that only set a bit match far more often, and all workers share the count.
        let is_telling = rule.logs || rule.action != Action::Alert;
        if is_telling && effectiveness != Effectiveness::Nothing && !*is_tracing {
            engine.matches.count(found.rule);
        }
        let must_be_named = blocked && *is_tracing && effectiveness != Effectiveness::Nothing;
        if rule.logs && effectiveness == Effectiveness::Full || must_be_named {
            counters.add(Counter::Alerts, 1);
            let direction = if facts.swapped { found.direction.reverse() } else { found.direction };
            let app_proto = facts.app.map(Protocol::name);
            report.alert(Alert {
                signature: &rule.signature,
                blocked,
                direction,
                app_proto,
                record: journal.take_match(found.rule),
            });
        } else if rule.logs {
            counters.add(Counter::AlertsSuppressed, 1);
        }
        let wish = match rule.action {
            _ if effectiveness == Effectiveness::Nothing => continue,
            Action::Pass => {
                verdict = Some(if found.whole_flow {
                    Verdict::Bypass(Skip::PassRule)
                } else {
                    Verdict::Forward
                });
                break;
            }
            Action::Reject(notify) if blocked && found.whole_flow => {
                Verdict::DropFlow(Cause::Rule, notify)
            }
            Action::Reject(notify) if blocked => Verdict::RejectPacket(notify),
            Action::Drop if blocked && found.whole_flow => {
                Verdict::DropFlow(Cause::Rule, Notify::Nobody)
            }
            Action::Drop if blocked => Verdict::DropPacket(Cause::Rule),
            _ if rule.effects.contains(&Effect::Bypass) => Verdict::Bypass(Skip::PassRule),
            _ => continue,
        };
        verdict = verdict.into_iter().chain([wish]).max_by_key(|&verdict| severity(verdict));
    }
    facts.is_decided |= matches!(verdict, Some(Verdict::Bypass(_) | Verdict::DropFlow(..)));
    verdict
}

fn severity(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Forward | Verdict::Bypass(_) => 0,
        Verdict::DropPacket(_) => 1,
        Verdict::RejectPacket(_) => 2,
        Verdict::DropFlow(_, Notify::Nobody) => 3,
        Verdict::DropFlow(..) => 4,
    }
}

/// Counts a match against its rule's rates, which all workers share, unless it is exempt.
fn count(
    shared: &Shared,
    rule: &Rule,
    found: Match,
    facts: &Facts,
    now: Time,
    counters: &mut Counters,
) -> Effectiveness {
    let mut effectiveness = Effectiveness::Full;
    for exemption in &rule.exemptions {
        match exemption.covers(facts.ends(found.direction).addresses) {
            true if exemption.keeps_action => effectiveness = Effectiveness::Silent,
            true => return Effectiveness::Nothing,
            false => {}
        }
    }
    for (index, rate) in rule.rates.iter().enumerate() {
        let key =
            (rule.signature.gid, rule.signature.sid, index, facts.key(rate.track, found.direction));
        let before = shared.rates.update(key, now, |slot| match rate.kind {
            RateKind::Threshold if slot.count + 1 >= rate.count => slot.restart(0, 0),
            _ => slot.increment(rate.seconds),
        });
        counters.add(Counter::SharedTableFull, before.is_none().into());
        // A match that cannot be counted is taken as the first.
        let nth = before.unwrap_or(0) + 1;
        effectiveness = effectiveness.min(match rate.kind {
            RateKind::Threshold | RateKind::Both if nth < rate.count => {
                return Effectiveness::Nothing;
            }
            RateKind::DetectionFilter if nth <= rate.count => return Effectiveness::Nothing,
            RateKind::Limit | RateKind::Both if nth > rate.count => Effectiveness::Silent,
            _ => Effectiveness::Full,
        });
    }
    effectiveness
}
