//! Tells the rule languages apart by what only one of them can say.

use std::str::FromStr;

use super::syntax;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Suricata,
    Snort2,
    Snort3,
}

impl FromStr for Dialect {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        syntax::one_of(
            name,
            &[("suricata", Self::Suricata), ("snort2", Self::Snort2), ("snort3", Self::Snort3)],
        )
    }
}

/// The dialect that a rule's own text shows, if it does.
pub(super) fn evident(rule: &str) -> Option<Dialect> {
    let (header, body) = rule.split_once('(')?;
    let mut words = header.split_whitespace();
    let protocol = words.nth(1)?;
    if words.next().is_none() {
        return Some(Dialect::Snort3);
    }
    let (mut snort_metadata, mut snort2_syntax, mut after_content, mut emerging_threats) =
        (false, false, false, false);
    for (keyword, value) in syntax::options(body, false) {
        match keyword {
            "service" | "bufferlen" | "raw_data" | "js_data" | "http_param" | "regex" | "rem" => {
                return Some(Dialect::Snort3);
            }
            "content"
                if value
                    .rsplit_once('"')
                    .is_some_and(|(_, after)| after.trim_start().starts_with(',')) =>
            {
                return Some(Dialect::Snort3);
            }
            "http_uri" | "http_raw_uri" | "http_header" | "http_client_body" | "http_method"
            | "http_cookie"
                if !after_content =>
            {
                return Some(Dialect::Snort3);
            }
            "startswith" | "endswith" | "bsize" | "dotprefix" | "xbits" | "flowint" | "target" => {
                return Some(Dialect::Suricata);
            }
            _ if keyword.contains('.') => return Some(Dialect::Suricata),
            "content" => after_content = true,
            "nocase" | "depth" | "offset" | "distance" | "within" | "fast_pattern"
            | "uricontent" | "urilen" => {
                snort2_syntax = true;
            }
            "metadata" => {
                emerging_threats |= value.contains("created_at");
                for key in syntax::parts(value).take(8).map(|entry| syntax::named(entry).0) {
                    snort_metadata |= matches!(key, "ruleset" | "policy" | "service");
                    snort2_syntax |= key == "service";
                }
            }
            _ => {}
        }
    }
    let snort2_protocol = matches!(protocol, "tcp" | "udp" | "icmp" | "ip");
    if snort_metadata {
        (snort2_syntax && snort2_protocol).then_some(Dialect::Snort2)
    } else {
        (!snort2_protocol && (snort2_syntax || emerging_threats)).then_some(Dialect::Suricata)
    }
}

/// The dialect of a file, for its rules that read the same in several.
pub(super) fn most_common<'a>(rules: impl Iterator<Item = &'a str>) -> Dialect {
    let mut votes = [(0, Dialect::Snort3), (0, Dialect::Snort2), (0, Dialect::Suricata)];
    for dialect in rules.filter_map(evident).take(200) {
        votes.iter_mut().filter(|vote| vote.1 == dialect).for_each(|vote| vote.0 += 1);
    }
    votes.into_iter().max_by_key(|vote| vote.0).map_or(Dialect::Suricata, |vote| vote.1)
}
