//! The parts of a policy rule that addresses and ports cannot settle once and for all.

use std::collections::{BTreeSet, HashMap};

use ngfwd_apps::{App, Catalog};

use super::{Conditions, Feed, Hosts, ScoreModel, Threshold};
use crate::document::{Table, Value};
use crate::error::{Checked, unknown};
use crate::policy::Objects;
use crate::{Selector, literals};

pub(crate) const KEYS: &[&str] = &["app", "category", "url", "score", "user", "group", "posture"];
/// Each has a table of 32 KiB.
const MAX_DOMAINS: usize = 2048;

pub(crate) struct Vocabulary<'a> {
    catalog: &'a Catalog,
    lists: &'a [Feed],
    scores: &'a [ScoreModel],
    /// Those that rules have named so far, with their places.
    domains: HashMap<String, usize>,
}

enum Changing {
    Domain(usize),
    List(usize),
}

impl<'a> Vocabulary<'a> {
    pub(crate) fn new(catalog: &'a Catalog, lists: &'a [Feed], scores: &'a [ScoreModel]) -> Self {
        Self { catalog, lists, scores, domains: HashMap::new() }
    }

    pub(crate) fn into_domains(self) -> Vec<String> {
        let mut domains = Vec::from_iter(self.domains);
        domains.sort_by_key(|(_, place)| *place);
        domains.into_iter().map(|(name, _)| name).collect()
    }

    pub(crate) fn read<'t>(
        &mut self,
        table: &Table<'t>,
        objects: &Objects<'t>,
    ) -> Checked<(Selector, Option<Box<Conditions>>)> {
        let items = |key| table.optional(key, Value::some_items).map(Option::unwrap_or_default);
        let texts = |key| {
            items(key)?.into_iter().map(|it| Ok(it.text()?.to_owned())).collect::<Checked<Vec<_>>>()
        };
        let names =
            |key| Checked::Ok(Vec::from_iter(texts(key)?.iter().map(|it| it.to_lowercase())));
        let ends =
            [self.hosts(items("source")?, objects)?, self.hosts(items("destination")?, objects)?];
        let changing = ["source", "destination"]
            .into_iter()
            .zip(&ends)
            .filter(|it| it.1.is_some())
            .map(|it| it.0);
        let changing = Vec::from_iter(changing);
        let selector = objects.selector_without(table, &changing)?;
        let given = changing.iter().chain(KEYS).filter(|key| table.get(key).is_some());
        let written: Vec<_> =
            given.map(|&key| Ok((key.to_owned(), texts(key)?))).collect::<Checked<_>>()?;
        if written.is_empty() {
            return Ok((selector, None));
        }
        let mut apps: BTreeSet<App> =
            items("app")?.into_iter().map(|it| self.app(it)).collect::<Checked<_>>()?;
        for category in items("category")? {
            apps.extend(self.category(category)?);
        }
        let urls =
            items("url")?.into_iter().map(|it| self.list_of_names(it)).collect::<Checked<_>>()?;
        let scores =
            items("score")?.into_iter().map(|it| self.threshold(it)).collect::<Checked<_>>()?;
        let (users, groups, posture) = (names("user")?, names("group")?, names("posture")?);
        let apps = apps.into_iter().collect();
        Ok((
            selector,
            Some(Box::new(Conditions {
                apps,
                urls,
                scores,
                ends,
                users,
                groups,
                posture,
                written,
            })),
        ))
    }

    pub(crate) fn app(&self, value: Value<'_>) -> Checked<App> {
        let name = value.text()?;
        self.catalog.find(&name.to_ascii_lowercase()).ok_or_else(|| {
            value.fault(unknown("application", name, self.catalog.entries().map(|it| it.name)))
        })
    }

    pub(crate) fn category(&self, value: Value<'_>) -> Checked<Vec<App>> {
        let (name, entries) = (value.text()?, self.catalog.entries());
        let known = BTreeSet::from_iter(entries.clone().map(|it| &*it.category));
        let apps = Vec::from_iter(
            entries.filter(|it| it.category.eq_ignore_ascii_case(name)).map(|it| it.app),
        );
        if apps.is_empty() { Err(value.fault(unknown("category", name, known))) } else { Ok(apps) }
    }

    pub(crate) fn has_domains(&self, app: App) -> bool {
        self.catalog.entry(app).is_some_and(|entry| entry.has_domains)
    }

    fn threshold(&self, value: Value<'_>) -> Checked<Threshold> {
        let parts = value.text()?.split_once(">=").and_then(|(name, percent)| {
            let percent = percent.trim().strip_suffix('%')?.trim_end().parse().ok();
            Some((name.trim(), percent.filter(|&it| it <= 100)?))
        });
        let (name, percent) = parts
            .ok_or_else(|| value.expected(r#"a name and a percentage, such as "dga >= 90%""#))?;
        let found = self.scores.iter().find(|it| it.name == name);
        let names = self.scores.iter().map(|it| &*it.name);
        let found = found.ok_or_else(|| value.fault(unknown("score", name, names)))?;
        Ok(Threshold { scorer: found.scorer.clone(), percent })
    }

    pub(crate) fn list_of_names(&self, value: Value<'_>) -> Checked<usize> {
        let (name, lists) =
            (value.text()?, || self.lists.iter().filter(|it| it.countries.is_empty()));
        let place = self.lists.iter().position(|it| it.name == name && it.countries.is_empty());
        place.ok_or_else(|| value.fault(unknown("list", name, lists().map(|it| &*it.name))))
    }

    /// `None` if all are fixed, and so for the selector.
    fn hosts<'t>(
        &mut self,
        items: Vec<Value<'t>>,
        objects: &Objects<'t>,
    ) -> Checked<Option<Hosts>> {
        let (mut hosts, mut fixed) = (Hosts::default(), Vec::new());
        for item in items {
            match self.changing(item, objects)? {
                Some(Changing::Domain(place)) => hosts.domains.push(place),
                Some(Changing::List(place)) => hosts.lists.push(place),
                None => fixed.push(item),
            }
        }
        if hosts == Hosts::default() {
            return Ok(None);
        }
        for item in fixed {
            hosts.fixed.extend(objects.addresses_of(item)?);
        }
        Ok(Some(hosts))
    }

    fn changing(&mut self, item: Value<'_>, objects: &Objects<'_>) -> Checked<Option<Changing>> {
        let text = item.text()?;
        let list = self.lists.iter().position(|it| it.name == text);
        match (list, objects.addresses.has(text)) {
            (Some(_), true) => {
                Err(item.fault(format!("{text:?} names both a list and an address set")))
            }
            (Some(place), _) => Ok(Some(Changing::List(place))),
            (None, false) if is_domain(text) => {
                let next = self.domains.len();
                let place = *self
                    .domains
                    .entry(text.trim_end_matches('.').to_ascii_lowercase())
                    .or_insert(next);
                if place == MAX_DOMAINS {
                    return Err(item.fault(format!("policy can name at most {MAX_DOMAINS} domains; put more in a list, for \"url\"")));
                }
                Ok(Some(Changing::Domain(place)))
            }
            (None, _) => Ok(None),
        }
    }
}

/// An address with a slip in it, such as `10.0.0.1O`, must stay an error.
fn is_domain(text: &str) -> bool {
    let last = text.trim_end_matches('.').rsplit_once('.').map(|(_, last)| last);
    last.is_some_and(|last| last.len() > 1 && last.starts_with(char::is_alphabetic))
        && literals::is_host_name(text.strip_prefix("*.").unwrap_or(text))
}
