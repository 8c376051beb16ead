//! All definitions, checked and indexed.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, OnceLock};

use ahash::RandomState;
use ipnet::IpNet;
use ngfwd_hyperscan::Cache;
use ngfwd_protocols::Protocol;

use crate::patterns::Patterns;
use crate::signature::Signature;
use crate::{App, Definition, domains_of, is_domain};

const FILES: [&str; 3] = [
    include_str!("../definitions/protocols.toml"),
    include_str!("../definitions/services.toml"),
    include_str!("../definitions/tunnels.toml"),
];

static BUILT_IN: LazyLock<Arc<Catalog>> = LazyLock::new(|| {
    let mut catalog = Catalog::default();
    for (name, definition) in built_in_definitions() {
        catalog.add(&name, &definition, false).expect("built-in definitions are tested");
    }
    Arc::new(catalog)
});

static CACHE_DIR: OnceLock<PathBuf> = OnceLock::new();

fn built_in_definitions() -> impl Iterator<Item = (String, Definition)> {
    let read = |text| toml::from_str::<BTreeMap<String, Definition>>(text);
    FILES.into_iter().flat_map(move |text| read(text).expect("built-in definitions are tested"))
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub app: App,
    pub name: &'static str,
    pub category: String,
    /// From 1 to 5.
    pub risk: u8,
    pub is_built_in: bool,
    pub(crate) is_carrier: bool,
    /// It is somebody's service, and no protocol that anybody may run.
    pub has_domains: bool,
}

#[derive(Default)]
pub struct Catalog {
    own: Vec<(String, Definition)>,
    /// By number.
    entries: Vec<Option<Entry>>,
    domains: HashMap<Box<[u8]>, App, RandomState>,
    /// By the length of the prefix.
    networks: BTreeMap<(bool, u8), HashMap<IpAddr, App, RandomState>>,
    ip_protocols: Vec<(u8, App)>,
    pub(crate) parsed: [App; Protocol::ALL.len()],
    pub(crate) signatures: Vec<Signature>,
    /// Those that need only a protocol and a port.
    pub(crate) by_port: Vec<Signature>,
    /// Those of the user's signatures.
    own_patterns: Vec<Patterns>,
}

impl Catalog {
    /// The built-in patterns take two seconds to compile, so a program does well to keep them.
    pub fn keep_compiled_in(folder: PathBuf) {
        _ = CACHE_DIR.set(folder);
    }

    pub fn built_in() -> Arc<Self> {
        BUILT_IN.clone()
    }

    /// The built-in definitions, and a user's own. One with a known name adds to that application.
    /// An error has the place of the definition at fault.
    pub fn with(own: Vec<(String, Definition)>) -> Result<Arc<Self>, (usize, String)> {
        let mut catalog = Self::default();
        for (name, definition) in built_in_definitions() {
            catalog.add(&name, &definition, false).map_err(|why| (0, why))?;
        }
        let mut ends = vec![catalog.signatures.len()];
        for (place, (name, definition)) in own.iter().enumerate() {
            catalog.add(name, definition, true).map_err(|why| (place, why))?;
            ends.push(catalog.signatures.len());
        }
        let compile =
            |from, to| Patterns::compile(&catalog.signatures[..to], from, &mut Cache::new(None));
        let own_patterns = compile(ends[0], catalog.signatures.len()).map_err(|error| {
            let place = ends.windows(2).position(|it| compile(it[0], it[1]).is_err());
            (place.unwrap_or(0), format!("a pattern is refused: {error}"))
        })?;
        Ok(Arc::new(Self { own, own_patterns, ..catalog }))
    }

    fn add(&mut self, name: &str, definition: &Definition, is_own: bool) -> Result<(), String> {
        let name = name.to_ascii_lowercase();
        let entry = self.enter(&name, definition, is_own)?;
        let (app, rank) = (entry.app, 2 * u8::from(entry.is_carrier) + u8::from(!is_own));
        for text in &definition.domains {
            let domain =
                text.trim().trim_start_matches("*.").trim_matches('.').to_ascii_lowercase();
            if !is_domain(&domain) {
                return Err(format!("{text:?} is not a domain, such as \"example.com\""));
            }
            let earlier = self.domains.insert(domain.into_bytes().into(), app);
            debug_assert!(is_own || earlier.is_none(), "{text} is listed twice");
        }
        for text in &definition.addresses {
            let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            let network: IpNet =
                network.map_err(|_| format!("{text:?} is not an address or a prefix"))?;
            let size = (network.addr().is_ipv6(), network.prefix_len());
            self.networks.entry(size).or_default().insert(network.network(), app);
        }
        self.ip_protocols.extend(definition.ip_protocols.iter().map(|&number| (number, app)));
        if let Some(protocol) = Protocol::ALL.into_iter().find(|it| it.name() == name) {
            self.parsed[protocol as usize] = app;
        }
        for terms in &definition.signatures {
            let signature = Signature::new(app, terms, rank)?;
            if terms.starts.is_some() { &mut self.signatures } else { &mut self.by_port }
                .push(signature);
        }
        Ok(())
    }

    fn enter(
        &mut self,
        name: &str,
        definition: &Definition,
        is_own: bool,
    ) -> Result<&Entry, String> {
        let is_word = |text: &str| {
            let is_allowed = |it: u8| it.is_ascii_alphanumeric() || it == b'-';
            (1..=40).contains(&text.len()) && text.bytes().all(is_allowed)
        };
        if !is_word(name) || !definition.category.as_deref().is_none_or(is_word) {
            return Err(
                "names and categories have up to 40 ASCII letters, digits and hyphens".into()
            );
        } else if matches!(name, "unknown" | "any") {
            return Err(format!("the name {name:?} is reserved"));
        } else if definition.risk.is_some_and(|risk| !(1..=5).contains(&risk)) {
            return Err("\"risk\" is from 1 to 5".into());
        }
        let app =
            App::named(name).ok_or(format!("there can be at most {} applications", App::MOST))?;
        self.entries.resize(self.entries.len().max(usize::from(app.0) + 1), None);
        let entry = self.entries[usize::from(app.0)].get_or_insert_with(|| Entry {
            app,
            name: app.name(),
            category: "custom".into(),
            risk: 1,
            is_built_in: !is_own,
            is_carrier: definition.carrier,
            has_domains: false,
        });
        entry.category =
            definition.category.as_ref().unwrap_or(&entry.category).to_ascii_lowercase();
        entry.risk = definition.risk.unwrap_or(entry.risk);
        entry.has_domains |= !definition.domains.is_empty();
        Ok(entry)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.entries.iter().flatten()
    }

    pub fn find(&self, name: &str) -> Option<App> {
        let known = self.entries().find(|entry| entry.name == name).map(|entry| entry.app);
        known.or((name == "unknown").then_some(App::UNKNOWN))
    }

    pub fn entry(&self, app: App) -> Option<&Entry> {
        self.entries.get(usize::from(app.0))?.as_ref()
    }

    /// The application that is this protocol and no more.
    pub fn of_protocol(&self, protocol: Protocol) -> App {
        self.parsed[protocol as usize]
    }

    /// For a flow that is neither TCP nor UDP.
    pub fn of_ip_protocol(&self, number: u8) -> Option<App> {
        self.ip_protocols.iter().rfind(|it| it.0 == number).map(|it| it.1)
    }

    /// By the longest domain. `name` is in lower case.
    pub fn of_name(&self, name: &[u8]) -> Option<App> {
        domains_of(name).find_map(|domain| self.domains.get(domain).copied())
    }

    pub(crate) fn of_address(&self, address: IpAddr) -> Option<App> {
        let sizes = self.networks.range((address.is_ipv6(), 0)..=(address.is_ipv6(), u8::MAX));
        sizes.rev().find_map(|(&(_, length), networks)| {
            networks.get(&IpNet::new(address, length).ok()?.network()).copied()
        })
    }

    pub(crate) fn is_carrier(&self, app: App) -> bool {
        self.entry(app).is_some_and(|entry| entry.is_carrier)
    }

    /// The built-in ones are compiled when first needed.
    pub(crate) fn patterns(&self) -> impl Iterator<Item = &Patterns> {
        static SHARED: LazyLock<Vec<Patterns>> = LazyLock::new(|| {
            let mut cache = Cache::new(CACHE_DIR.get().map(PathBuf::as_path));
            Patterns::compile(&BUILT_IN.signatures, 0, &mut cache).expect("they are tested")
        });
        SHARED.iter().chain(&self.own_patterns)
    }
}

impl PartialEq for Catalog {
    fn eq(&self, other: &Self) -> bool {
        self.own == other.own
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.own.fmt(formatter)
    }
}
