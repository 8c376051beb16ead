//! On an HTTP flow, Snort 3's `pkt_data` is the decoded message body rather than the stream.

use ngfwd_protocols::Field;

use crate::rule::{Apps, Rule, Source, Test};

/// Splits each rule that reads `pkt_data` into one for other flows and one for each kind of body.
pub(super) fn split(rules: Vec<Rule>) -> Vec<Rule> {
    let http = Apps::of(Field::HttpMethod.protocols());
    let mut all = Vec::with_capacity(rules.len());
    for mut rule in rules {
        let is_for_http =
            |test: &Test| !matches!(test, Test::Service { apps, .. } if apps.and(http).is_empty());
        if rule.payload_is_body
            && !rule.apps.and(http).is_empty()
            && rule.tests.iter().all(is_for_http)
        {
            for (side, body) in [Field::HttpRequestBody, Field::FileData].into_iter().enumerate() {
                if rule.directions[side] {
                    let mut twin = Rule {
                        apps: rule.apps.and(http),
                        directions: [side == 0, side == 1],
                        ..rule.clone()
                    };
                    let payloads = twin
                        .sections
                        .iter_mut()
                        .filter(|section| section.source == Source::Payload);
                    payloads.for_each(|section| section.source = Source::Field(body));
                    all.push(twin);
                }
            }
            rule.apps = rule.apps.and(http.others());
            rule.tests = rule.tests.iter().cloned().chain([Test::NotOpeningHttp]).collect();
        }
        all.extend((!rule.apps.is_empty()).then_some(rule));
    }
    all
}
