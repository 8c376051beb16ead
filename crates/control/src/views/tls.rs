//! What decrypting is doing.

use std::time::{Duration, SystemTime};

use ngfwd_api::tls::{Tls, TlsExemption, TlsFailure, TlsQuery, TlsRule};
use ngfwd_config::DecryptRule;
use ngfwd_dataplane::{Counter, Decryption, Exemption, Failure};

use crate::Daemon;

pub(crate) fn describe(daemon: &Daemon, query: &TlsQuery) -> Tls {
    let (running, snapshot, totals) =
        (daemon.running(), daemon.snapshot(), daemon.counters.totals());
    let (settings, decryption, now) =
        (&running.config.tls, snapshot.decryption(), daemon.clock.now());
    let all = decryption.exemptions(now);
    let exemption = |Exemption { grounds, client, server, name, until }: &Exemption| TlsExemption {
        reason: grounds.name().into(),
        client: client.to_string(),
        server: server.to_string(),
        name: name.as_deref().map(Into::into),
        seconds_left: until.since(now).as_secs(),
    };
    let failures = Failure::ALL.iter().map(|&failure| TlsFailure {
        reason: failure.name().into(),
        count: totals.failed_for(failure),
        explanation: failure.description().into(),
    });
    let date = |seconds: i64| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.max(0) as u64);
    Tls {
        rules: settings.rules.iter().map(rule).collect(),
        ca_expires: settings
            .ca_expires
            .map(|it| humantime::format_rfc3339_seconds(date(it)).to_string()),
        connections: decryption.connections() as u64,
        max_connections: settings.max_connections as u64,
        buffer_bytes: Decryption::buffers() as u64,
        max_buffer_bytes: settings.memory as u64,
        decrypted: totals.get(Counter::TlsDecrypted),
        exempt: totals.get(Counter::TlsExempt),
        passed: totals.get(Counter::TlsPassed),
        cut: totals.get(Counter::TlsCut),
        certificates_signed: decryption.notary().map_or(0, |notary| notary.signed()),
        failures: failures.filter(|it| it.count > 0).collect(),
        exempted: all.len() as u64,
        exemptions: all.iter().rev().take(query.limit.get()).map(exemption).collect(),
    }
}

fn rule(DecryptRule { name, line, profile, .. }: &DecryptRule) -> TlsRule {
    let way = profile.as_ref().map(|it| if it.is_inbound() { "inbound" } else { "outbound" });
    TlsRule { name: name.to_string(), line: *line, action: way.unwrap_or("exempt").into() }
}
