//! Which connections are decrypted.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ngfwd_apps::{Sightings, Visit, domains_of};
use ngfwd_config::{Config, DecryptRule, ExceptedNames, Tls};
use ngfwd_tls::{Ciphers, ClientHello, Desk, Failure, Notary, Profile};
use ngfwd_wire::{Cap, Time, Tuple};

use super::exemptions::Exemptions;
use super::{Exemption, Grounds, Label};
use crate::Snapshot;
use crate::classifier::{Classifier, Question};
use crate::policy::Facts;

const PROOFS: usize = 1 << 16;
const PROOF_SECONDS: u32 = 3600;

/// One of a limited number of places, which is given back when dropped.
#[derive(Clone, Default)]
pub(crate) struct Seat(Arc<()>);

impl Seat {
    fn taken(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    fn take(&self, most: usize) -> Option<Self> {
        let place = self.clone();
        (self.taken() <= most).then_some(place)
    }
}

/// What outlives a reload. It is made with the first rule.
struct Lasting {
    ciphers: Ciphers,
    notary: Arc<Notary>,
    exemptions: Exemptions,
    /// Names that servers have proven.
    proofs: Sightings,
    /// For relays and probes, and for unfinished hellos.
    seats: [Seat; 2],
}

pub struct Decryption {
    pub(crate) settings: Tls,
    classifier: Classifier,
    lasting: Arc<OnceLock<Lasting>>,
}

pub(crate) enum Choice {
    Exempt,
    /// Exempt, if the server proves the name.
    Claimed,
    Decrypt,
}

impl Decryption {
    pub(crate) fn new(config: &Config, earlier: Option<&Self>) -> Self {
        let mut settings = config.tls.clone();
        // Sessions and certificates stay good while the files stay the same.
        let old = || earlier.iter().flat_map(|it| &it.settings.rules).flat_map(|it| &it.profile);
        for profile in settings.rules.iter_mut().flat_map(|rule| &mut rule.profile) {
            *profile = old().find(|old| *old == profile).unwrap_or(profile).clone();
        }
        let lasting = earlier.map(|it| it.lasting.clone()).unwrap_or_default();
        if !settings.rules.is_empty() {
            lasting.get_or_init(|| Lasting {
                ciphers: Ciphers::new(config.dataplane.crypto),
                notary: Arc::default(),
                exemptions: Exemptions::default(),
                proofs: Sightings::new(PROOFS, Cap::ProvenNames),
                seats: Default::default(),
            });
        }
        let classifier = Classifier::new(settings.rules.iter().map(|rule| &rule.selector));
        Self { settings, classifier, lasting }
    }

    #[inline(always)]
    pub(crate) fn is_on(&self) -> bool {
        !self.settings.rules.is_empty()
    }

    /// A thread must serve it. `None` until there has been a rule.
    pub fn notary(&self) -> Option<Arc<Notary>> {
        self.lasting.get().map(|it| it.notary.clone())
    }

    /// Those that are decrypted or probed now.
    pub fn connections(&self) -> usize {
        self.lasting.get().map_or(0, |it| it.seats[0].taken())
    }

    /// In bytes, over the whole process.
    pub fn buffers() -> usize {
        ngfwd_tcp::Pool::allocated()
    }

    /// The automatic ones, the oldest first.
    pub fn exemptions(&self, now: Time) -> Vec<Exemption> {
        let listed = self.lasting.get().map(|it| it.exemptions.list(now));
        let all = listed.iter().flat_map(|listed| listed.iter());
        all.filter(|it| self.time_for(it.grounds).is_some()).cloned().collect()
    }

    /// Unless this is called now and then, workers soon stop granting exemptions.
    pub fn tidy(&self, now: Time) {
        self.lasting.get().inspect(|it| drop(it.exemptions.list(now)));
    }

    pub(crate) fn new_desk(&self) -> Option<Box<Desk>> {
        self.lasting.get().map(|it| Box::new(Desk::new(it.ciphers, it.notary.clone())))
    }

    pub(crate) fn take_seat(&self) -> Option<Seat> {
        self.lasting.get()?.seats[0].take(self.settings.max_connections)
    }

    /// These count apart, so that exempt connections still pass at the limit.
    pub(crate) fn take_waiting_seat(&self) -> Option<Seat> {
        self.lasting.get()?.seats[1].take(self.settings.max_connections.max(1024))
    }

    pub(crate) fn note_proof(
        &self,
        profile: &Profile,
        name: Option<&str>,
        flow: &Tuple,
        now: Time,
    ) {
        let key = (profile.digest(), name, flow.destination());
        self.lasting.get().inspect(|it| it.proofs.note(key, PROOF_SECONDS, now));
    }

    fn has_proof(&self, profile: &Profile, name: Option<&str>, flow: &Tuple, now: Time) -> bool {
        let key = (profile.digest(), name, flow.destination());
        self.lasting.get().is_some_and(|it| it.proofs.has(key, now))
    }

    fn time_for(&self, grounds: Grounds) -> Option<Duration> {
        match grounds {
            Grounds::ClientCertificate => self.settings.exempt_client_certificates,
            Grounds::Pinning => self.settings.exempt_pinning,
        }
    }

    fn is_exempt(&self, grounds: Grounds, flow: &Tuple, name: Option<&str>, now: Time) -> bool {
        let lasting = self.time_for(grounds).and(self.lasting.get());
        lasting.is_some_and(|it| it.exemptions.has(grounds, flow, name, now))
    }

    /// True if the failure has earned a new exemption. An outsider's dislikes earn none.
    pub(crate) fn learn_from(
        &self,
        (failure, is_inbound): (Failure, bool),
        flow: &Tuple,
        Label { name, .. }: &Label,
        now: Time,
    ) -> bool {
        let grounds = match failure {
            Failure::ClientCertificate => Grounds::ClientCertificate,
            Failure::Distrusted | Failure::ClientLeft if !is_inbound => Grounds::Pinning,
            _ => return false,
        };
        let Some((time, Lasting { exemptions, .. })) =
            self.time_for(grounds).zip(self.lasting.get())
        else {
            return false;
        };
        (failure != Failure::ClientLeft || exemptions.strike(flow, name.as_deref(), now))
            && exemptions.grant((grounds, time), flow, name, now)
    }

    /// Whether a resolver's word can spare a probe.
    pub(crate) fn goes_by_names(&self) -> bool {
        self.settings.rules.iter().any(|rule| rule.except != ExceptedNames::default())
    }
}

impl std::fmt::Debug for Decryption {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.settings.fmt(formatter)
    }
}

impl Snapshot {
    pub fn decryption(&self) -> &Decryption {
        &self.decryption
    }

    /// The place of the first rule that matches a flow that began at `start`.
    pub(crate) fn decryption_place(&self, question: &Question<'_>, start: Time) -> Option<usize> {
        let Decryption { settings, classifier, .. } = &*self.decryption;
        let facts = Facts { objects: &self.objects, start, content: None };
        classifier.find(question, |at| {
            let conditions = settings.rules[at].conditions.as_ref();
            conditions.is_none_or(|it| facts.has_parties(it, question.tuple))
        })
    }

    /// That rule, if it decrypts.
    pub(crate) fn decrypting_rule(
        &self,
        question: &Question<'_>,
        start: Time,
    ) -> Option<(&DecryptRule, &Arc<Profile>)> {
        let rule = &self.decryption.settings.rules[self.decryption_place(question, start)?];
        Some((rule, rule.profile.as_ref()?))
    }

    pub(crate) fn choose(
        &self,
        (rule, profile): (&DecryptRule, &Profile),
        hello: &ClientHello,
        flow: &Tuple,
        now: Time,
    ) -> Choice {
        let (decryption, name) = (&self.decryption, hello.name());
        let is_vouched =
            |name: &str| self.witness.vouches(name.as_bytes(), flow.destination(), now);
        // Only a server that had proven the name can have earned that.
        if decryption.is_exempt(Grounds::ClientCertificate, flow, name, now) {
            Choice::Exempt
        } else if !name.is_some_and(|name| self.excepts(&rule.except, name.as_bytes()))
            && !decryption.is_exempt(Grounds::Pinning, flow, name, now)
        {
            Choice::Decrypt
        } else if name.is_some_and(is_vouched) || decryption.has_proof(profile, name, flow, now) {
            Choice::Exempt
        } else {
            Choice::Claimed
        }
    }

    pub(crate) fn any_rule_excepts(&self, name: &[u8]) -> bool {
        self.decryption.settings.rules.iter().any(|rule| self.excepts(&rule.except, name))
    }

    fn excepts(&self, ExceptedNames { domains, apps, lists }: &ExceptedNames, name: &[u8]) -> bool {
        let is_of_app = |app| apps.binary_search(&app).is_ok();
        let is_listed = |&list: &usize| {
            let visit = Visit { name: name.try_into().unwrap_or_default(), ..Visit::default() };
            self.objects.lists[list].has_visit(&visit)
        };
        domains[0].contains(name)
            || domains_of(name).skip(1).any(|domain| domains[1].contains(domain))
            || !apps.is_empty() && self.identify.catalog.of_name(name).is_some_and(is_of_app)
            || lists.iter().any(is_listed)
    }
}
