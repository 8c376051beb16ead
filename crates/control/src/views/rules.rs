//! IPS rules: loaded, rejected and matching.

use std::cmp::Reverse;

use anyhow::Result;
use ngfwd_api::rules::{RejectedRule, Rule, RuleQuery, RuleTotals, Rules};
use ngfwd_inspect::{Listed, Rejected};

use super::{shortlist, terms};
use crate::Daemon;

pub(crate) fn list(daemon: &Daemon, query: &RuleQuery) -> Result<Rules> {
    terms::place("action", &query.action, ["alert", "drop", "reject", "pass"].into_iter())?;
    let wanted = query.search.as_deref().map(str::to_lowercase);
    let picks = |sid: Option<u32>, texts: &[&str]| {
        let has = |wanted| texts.iter().any(|text| text.to_lowercase().contains(wanted));
        (query.sid.is_none() || query.sid == sid) && wanted.as_deref().is_none_or(has)
    };
    let rules = daemon.running().rules.clone();
    let loaded = Vec::from_iter(rules.engine.matches());

    let picked = loaded.iter().filter(|&&(Listed { signature, action, file, .. }, matches)| {
        let texts = [&*signature.message, &*signature.category, &*file.to_string_lossy()];
        !query.rejected
            && (!query.matching || matches > 0)
            && query.action.as_ref().is_none_or(|it| it == action)
            && picks(Some(signature.sid), &texts)
    });
    let (matched, listed) = shortlist::first(picked, query.limit, |(rule, matches)| {
        (Reverse(*matches), rule.signature.gid, rule.signature.sid)
    });
    let rejected = rules.rejected.iter().filter(|Rejected { sid, file, reason, .. }| {
        !query.matching && query.action.is_none() && picks(*sid, &[reason, &file.to_string_lossy()])
    });
    Ok(Rules {
        totals: RuleTotals {
            loaded: loaded.len(),
            rejected: rules.rejected.len(),
            matching: loaded.iter().filter(|&&(_, matches)| matches > 0).count(),
        },
        matched,
        rules: listed.into_iter().map(|&(rule, matches)| describe(rule, matches)).collect(),
        rejected_matched: rejected.clone().count() as u64,
        rejected: rejected.take(query.limit.get()).map(describe_rejected).collect(),
    })
}

fn describe(Listed { signature, action, file, line, .. }: &Listed, matches: u64) -> Rule {
    Rule {
        gid: signature.gid,
        sid: signature.sid,
        rev: signature.rev,
        action: action.to_string(),
        message: signature.message.to_string(),
        category: signature.category.to_string(),
        severity: signature.severity,
        file: file.display().to_string(),
        line: *line,
        matches,
    }
}

fn describe_rejected(Rejected { sid, file, line, reason }: &Rejected) -> RejectedRule {
    RejectedRule {
        sid: *sid,
        file: file.display().to_string(),
        line: *line,
        reason: reason.clone(),
    }
}
