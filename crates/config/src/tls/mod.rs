//! `[tls]` and `[[tls.decrypt]]`.

mod credentials;
mod model;

use std::collections::BTreeSet;
use std::path::Path;

use self::credentials::Credentials;
pub use self::model::{DecryptRule, ExceptedNames, Fallback, Tls};
use crate::document::{Table, Value};
use crate::error::{Checked, Fault};
use crate::names::Names;
use crate::objects::Vocabulary;
use crate::policy::Objects;
use crate::{literals, shadow, units};

const KEYS: &[&str] = &[
    "ca_certificate",
    "ca_key",
    "trust",
    "revoked",
    "max_connections",
    "memory",
    "at_limit",
    "unsupported",
    "exempt_client_certificates",
    "exempt_pinning",
    "decrypt",
];
const RULE_KEYS: &[&str] = &[
    "name",
    "from",
    "to",
    "source",
    "destination",
    "service",
    "user",
    "group",
    "posture",
    "action",
];
/// Only for a rule that decrypts.
const DECRYPTING_KEYS: &[&str] = &[
    "except_domains",
    "except_categories",
    "except_apps",
    "except_lists",
    "reject_quic",
    "server_certificate",
    "server_key",
];
const FALLBACKS: &[(&str, Fallback)] = &[("block", Fallback::Block), ("pass", Fallback::Pass)];
const DECRYPTS: &[(&str, bool)] = &[("decrypt", true), ("exempt", false)];

pub(crate) fn read<'a>(
    whole: Value<'a>,
    objects: &Objects<'a>,
    vocabulary: &mut Vocabulary<'_>,
    folder: &Path,
    warnings: &mut Vec<Fault>,
) -> Checked<Tls> {
    let table = whole.table(KEYS, &[])?;
    let mut credentials = Credentials::read(&table, whole, folder)?;
    let mut tls = Tls {
        exempt_client_certificates: table.optional("exempt_client_certificates", units::timeout)?,
        exempt_pinning: table.optional("exempt_pinning", units::timeout)?,
        ca_expires: credentials.ca_expires,
        ..Tls::default()
    };
    table.set("max_connections", &mut tls.max_connections, |it| it.number(1..=1 << 24))?;
    table.set("memory", &mut tls.memory, |it| Ok(units::memory(it)? as usize))?;
    table.set("at_limit", &mut tls.at_limit, |it| it.word("policy", FALLBACKS))?;
    table.set("unsupported", &mut tls.unsupported, |it| it.word("policy", FALLBACKS))?;

    let entries = table.get("decrypt").map(Value::items).unwrap_or_default();
    let (mut names, keys) = (Names::default(), [RULE_KEYS, DECRYPTING_KEYS].concat());
    for &entry in &entries {
        let (rule, line) = (entry.table(&keys, &[])?, objects.line(entry));
        let (selector, conditions) = vocabulary.read(&rule, objects)?;
        let decrypts = rule.optional("action", |it| it.word("action", DECRYPTS))?.unwrap_or(true);
        if !decrypts {
            rule.refuse(DECRYPTING_KEYS, "is for a rule that decrypts, and this one exempts")?;
        }
        tls.rules.push(DecryptRule {
            name: names.read(entry, &rule, line)?.into(),
            line,
            selector,
            conditions,
            profile: decrypts.then(|| credentials.profile(&rule, entry)).transpose()?,
            except: excepted_names(&rule, vocabulary, warnings)?,
            rejects_quic: rule.optional("reject_quic", Value::flag)?.unwrap_or(false),
        });
    }
    let selectors = tls.rules.iter().map(|rule| (&rule.selector, rule.conditions.is_none()));
    let rule = |at: usize| (entries[at], &*tls.rules[at].name, tls.rules[at].line);
    warnings.extend(shadow::warnings(selectors, objects.zone_count(), rule));
    warnings.extend(credentials.into_warnings());
    Ok(tls)
}

fn excepted_names(
    rule: &Table<'_>,
    vocabulary: &Vocabulary<'_>,
    warnings: &mut Vec<Fault>,
) -> Checked<ExceptedNames> {
    let items = |key| rule.get(key).map(Value::items).unwrap_or_default();
    let (mut names, mut apps) = (ExceptedNames::default(), BTreeSet::new());
    for item in items("except_domains") {
        let text = item.text()?.trim_end_matches('.').to_ascii_lowercase();
        let (kind, name) = text.strip_prefix("*.").map_or((0, &*text), |name| (1, name));
        if !literals::is_host_name(name) || name.parse::<std::net::IpAddr>().is_ok() {
            return Err(item.expected(r#"a name such as "bank.example" or "*.bank.example""#));
        }
        names.domains[kind].insert(name.as_bytes().into());
    }
    let named =
        items("except_apps").into_iter().map(|it| (it, vocabulary.app(it).map(|app| vec![app])));
    let grouped = items("except_categories").into_iter().map(|it| (it, vocabulary.category(it)));
    for (item, found) in named.chain(grouped) {
        let found = found?;
        if !found.iter().any(|&app| vocabulary.has_domains(app)) {
            let why =
                "has no domains, so it exempts nothing; put them in a list, for \"except_lists\"";
            warnings.push(item.fault(format!("{:?} {why}", item.text()?)));
        }
        apps.extend(found);
    }
    let lists = items("except_lists").into_iter().map(|item| vocabulary.list_of_names(item));
    Ok(ExceptedNames { apps: Vec::from_iter(apps), lists: lists.collect::<Checked<_>>()?, ..names })
}
