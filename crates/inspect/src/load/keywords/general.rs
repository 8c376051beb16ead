//! What a rule is called and where it applies.

use super::{Keyword, bytes, no_value, unknown_option};
use crate::load::draft::Draft;
use crate::load::syntax::{decimal, named, one_of, parts, quoted};
use crate::load::{Parsed, header};
use crate::rule::{Apps, Effect, RawScope, Test};

pub(super) const KEYWORDS: &[Keyword] = &[
    ("msg", message),
    ("sid", sid),
    ("gid", |draft, value| decimal(value).map(|gid| draft.gid = gid)),
    ("rev", |draft, value| decimal(value).map(|rev| draft.rev = rev)),
    ("priority", |draft, value| decimal(value).map(|priority| draft.priority = Some(priority))),
    ("classtype", class),
    ("noalert", |draft, value| no_value(value).map(|()| draft.logs = false)),
    ("alert", |draft, value| no_value(value).map(|()| draft.logs = true)),
    ("bypass", |draft, value| no_value(value).map(|()| draft.effects.push(Effect::Bypass))),
    ("flow", flow),
    ("service", service),
    ("app-layer-protocol", app_layer_protocol),
    ("requires", requires),
    // These describe a rule, tune another engine or add to its logs. None changes what matches.
    ("metadata", |_, _| Ok(())),
    ("reference", |_, _| Ok(())),
    ("rem", |_, _| Ok(())),
    ("prefilter", |_, value| no_value(value)),
    ("tls.store", |_, value| no_value(value)),
    ("tls_store", |_, value| no_value(value)),
    ("tag", |_, _| Ok(())),
    ("target", |_, value| one_of(value, &[("src_ip", ()), ("dest_ip", ()), ("dst_ip", ())])),
];

/// The release whose meanings Suricata rules are given.
const SURICATA_VERSION: [u32; 3] = [7, 0, 10];

/// `version >= 7.0.3 < 8 | >= 8.0.1`, `keyword name` or `feature name`.
fn requires(_: &mut Draft<'_>, value: &str) -> Parsed {
    for requirement in parts(value) {
        let is_met = match (requirement.strip_prefix("version"), named(requirement)) {
            (Some(ranges), _) => ranges.split('|').any(|range| has_version(range) == Ok(true)),
            (_, ("keyword", name)) => super::is_known(name),
            (_, ("feature", name)) => ["ja3", "ja4"].contains(&name),
            _ => false,
        };
        if !is_met {
            return Err(format!("the rule is meant for an engine with `{requirement}`"));
        }
    }
    Ok(())
}

/// Whether all the comparisons hold.
fn has_version(range: &str) -> Parsed<bool> {
    let is_version = |c: char| c.is_ascii_digit() || c == '.';
    let signs = range.split(is_version).map(str::trim).filter(|sign| !sign.is_empty());
    let versions = range.split(|c| !is_version(c)).filter(|version| !version.is_empty());
    let ordinal = |parts: &[u32]| {
        (0..3).fold(0, |n, at| n << 20 | u64::from(parts.get(at).copied().unwrap_or(0)))
    };
    signs.zip(versions).try_fold(true, |so_far, (sign, version)| {
        let (test, negated) = bytes::comparison(sign)?;
        let version: Vec<_> = version.split('.').map(decimal).collect::<Parsed<_>>()?;
        Ok(so_far && test.holds(ordinal(&SURICATA_VERSION), ordinal(&version)) != negated)
    })
}

fn message(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let mut escaped = false;
    draft.message = quoted(value)?.0.to_owned();
    draft.message.retain(|c| {
        escaped = c == '\\' && !escaped;
        !escaped
    });
    Ok(())
}

fn sid(draft: &mut Draft<'_>, value: &str) -> Parsed {
    draft.sid.replace(decimal(value)?).map_or(Ok(()), |_| Err("the rule has two".into()))
}

fn class(draft: &mut Draft<'_>, name: &str) -> Parsed {
    draft.class = Some(draft.symbols.classes.get(name));
    Ok(())
}

fn flow(draft: &mut Draft<'_>, value: &str) -> Parsed {
    for option in parts(value) {
        match &*option.to_ascii_lowercase() {
            "to_server" | "from_client" => draft.directions[1] = false,
            "to_client" | "from_server" => draft.directions[0] = false,
            "established" => draft.tests.push(Test::Established(true)),
            "not_established" => draft.tests.push(Test::Established(false)),
            "stateless" => {}
            "only_stream" => draft.raw = Some(RawScope::StreamOnly),
            "no_stream" => draft.raw = Some(RawScope::Packet),
            "only_frag" => draft.tests.push(Test::Reassembled(true)),
            "no_frag" => draft.tests.push(Test::Reassembled(false)),
            _ => return unknown_option(option),
        }
    }
    if draft.directions == [false; 2] { Err("it names both directions".into()) } else { Ok(()) }
}

/// A service that is never recognised leaves the rule to its ports, as in Snort.
fn service(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let known = draft.services.unwrap_or(Apps::of(&[]));
    draft.services = Some(parts(value).filter_map(header::apps).fold(known, Apps::or));
    Ok(())
}

fn app_layer_protocol(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let (negated, name) = crate::load::syntax::negation(value);
    let (name, mode) = name.split_once(',').unwrap_or((name, "final"));
    // A flow has one protocol at a time, in both directions, and forgets the one before.
    let modes = ["final", "direction", "to_server", "to_client", "either"];
    one_of(mode.trim(), &modes.map(|mode| (mode, ())))?;
    let name = name.trim();
    let failed = ["failed", "unknown"].contains(&name).then_some(Apps::UNRECOGNISED);
    let apps = header::apps(name)
        .or(failed)
        .ok_or_else(|| format!("the protocol `{name}` is not supported"))?;
    draft.tests.push(Test::App(if negated { apps.others() } else { apps }));
    Ok(())
}
