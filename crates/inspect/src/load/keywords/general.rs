//! What a rule is called and where it applies.

use super::{Keyword, no_value, unknown_option};
use crate::load::draft::Draft;
use crate::load::syntax::{decimal, one_of, parts, quoted};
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
    // These describe a rule, tune another engine or add to its logs. None changes what matches.
    ("metadata", |_, _| Ok(())),
    ("reference", |_, _| Ok(())),
    ("rem", |_, _| Ok(())),
    ("prefilter", |_, value| no_value(value)),
    ("tag", |_, _| Ok(())),
    ("target", |_, value| one_of(value, &[("src_ip", ()), ("dest_ip", ()), ("dst_ip", ())])),
];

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
    let failed = ["failed", "unknown"].contains(&name).then_some(Apps::UNRECOGNISED);
    let apps = header::apps(name)
        .or(failed)
        .ok_or_else(|| format!("the protocol `{name}` is not supported"))?;
    draft.tests.push(Test::App(if negated { apps.others() } else { apps }));
    Ok(())
}
