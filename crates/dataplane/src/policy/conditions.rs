//! Whether a flow meets what a rule asks beyond its selector.

use std::net::IpAddr;
use std::time::Duration;

use ngfwd_apps::{App, Finding, Score, Visit};
use ngfwd_config::{Conditions, Hosts, Threshold};
use ngfwd_wire::{Time, Tuple};

use crate::objects::Objects;

/// What is known of a flow, beside its zones, addresses and ports.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub(crate) objects: &'a Objects,
    /// A flow keeps the domain that its address had when it began.
    pub(crate) start: Time,
    /// `None` while the application is undecided.
    pub(crate) content: Option<Content<'a>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Content<'a> {
    pub(crate) finding: Finding,
    /// The protocol that the application runs over, if that is known.
    pub(crate) carrier: Option<App>,
    pub(crate) request: Option<Request<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) visit: &'a Visit,
    pub(crate) file: &'a [u8],
    /// For a score.
    pub(crate) waited: Duration,
    pub(crate) now: Time,
}

/// How a request stands to a rule's thresholds. Of several, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Below,
    Missing,
    Awaited,
    Reached,
}

impl Facts<'_> {
    /// All but what [needs content](Conditions::needs_content).
    pub(crate) fn has_parties(&self, conditions: &Conditions, flow: &Tuple) -> bool {
        let Conditions { ends: [source, destination], users, groups, posture, .. } = conditions;
        let user = || self.objects.users.get(&flow.source());
        let has = |wanted: &[String], held: fn(&crate::User) -> &[String]| {
            wanted.is_empty()
                || user().is_some_and(|it| held(it).iter().any(|it| wanted.contains(it)))
        };
        source.as_ref().is_none_or(|hosts| self.is_among(hosts, flow.source()))
            && destination.as_ref().is_none_or(|hosts| self.is_among(hosts, flow.destination()))
            && has(users, |it| it.name.as_slice())
            && has(groups, |it| &it.groups)
            && has(posture, |it| &it.posture)
    }

    fn is_among(&self, Hosts { fixed, domains, lists }: &Hosts, address: IpAddr) -> bool {
        fixed.iter().any(|part| part.iter().any(|range| range.contains(&address)))
            || lists.iter().any(|&list| self.objects.lists[list].has_address(address))
            || domains.iter().any(|&domain| self.objects.domains.has(domain, address, self.start))
    }
}

impl Content<'_> {
    pub(super) fn standing(&self, thresholds: &[Threshold]) -> Standing {
        let standing = |Threshold { scorer, percent }: &Threshold| match self
            .request
            .map(|it| scorer.score(it.visit, it.file, it.waited, it.now))
        {
            Some(Score::Percent(score)) if score >= *percent => Standing::Reached,
            Some(Score::Awaited) => Standing::Awaited,
            Some(Score::Missing) => Standing::Missing,
            _ => Standing::Below,
        };
        thresholds.iter().map(standing).max().unwrap_or(Standing::Reached)
    }

    /// `None` if it does not match. Otherwise, whether a client could not have made it match at will.
    pub(super) fn meets(
        &self,
        conditions @ Conditions { apps, urls, .. }: &Conditions,
        objects: &Objects,
    ) -> Option<bool> {
        let is_listed = |visit| urls.iter().any(|&list| objects.lists[list].has_visit(visit));
        let has = |app| apps.binary_search(&app).is_ok();
        let is_carried = apps.is_empty() || self.carrier.is_some_and(has);
        let is_match = (is_carried || has(self.finding.app))
            && (urls.is_empty() || self.request.is_some_and(|it| is_listed(it.visit)));
        // The client chooses what a list or a model is shown.
        is_match.then_some((is_carried || self.finding.is_proven) && !conditions.reads_urls())
    }
}
