//! Gathers a flow's evidence, and weighs it.

use std::cell::LazyCell;
use std::sync::Arc;

use arrayvec::ArrayVec;
use ngfwd_hyperscan::{Error, Scratch};
use ngfwd_protocols::{Phase, Pools, Protocol, Spares};
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::{Time, Tuple};

use crate::clues::{Listener, MOST_VISITS};
use crate::model::{self, Model};
use crate::patterns::Patterns;
use crate::{App, Catalog, Evidence, How, Sample, Visit, Wanted, Witness};

/// With payload, in both directions: how many are looked at, and how many while a name is owed.
const PACKETS: u8 = model::PACKETS as u8;
const MOST_PACKETS: u8 = 16;
/// Of each packet.
const SCANNED: usize = 1500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Pending,
    /// More packets would change nothing.
    Ready,
    /// The client has had its packets, and has not said in full what it wants.
    Evasive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Finding {
    pub app: App,
    /// `None` for an unknown application.
    pub how: Option<How>,
    /// A client cannot make any flow to a server of its choice look like this application's.
    pub is_proven: bool,
}

/// One worker's.
pub struct Identifier {
    catalog: Arc<Catalog>,
    model: Option<Arc<Model>>,
    scratch: Scratch,
    pools: Pools,
    spares: Spares<Evidence>,
    /// Boxed, since pipelines are built on threads with small stacks.
    visits: Box<ArrayVec<Visit, MOST_VISITS>>,
    has_file: bool,
    measures_shapes: bool,
}

impl Identifier {
    pub fn new(catalog: Arc<Catalog>, model: Option<Arc<Model>>) -> Result<Self, Error> {
        Ok(Self {
            scratch: Scratch::new(catalog.patterns().map(|it| &it.database))?,
            measures_shapes: model.is_some(),
            catalog,
            model,
            pools: Pools::default(),
            spares: Spares::default(),
            visits: Box::default(),
            has_file: false,
        })
    }

    /// Measures every flow's shape, though it has no model.
    pub fn for_training(catalog: Arc<Catalog>) -> Result<Self, Error> {
        Ok(Self { measures_shapes: true, ..Self::new(catalog, None)? })
    }

    /// Takes the pools of the one that it replaces.
    pub fn inherit(&mut self, old: &mut Self) {
        std::mem::swap(&mut self.pools, &mut old.pools);
        std::mem::swap(&mut self.spares, &mut old.spares);
    }

    /// Keeps no more than `room` bytes of spare buffers.
    pub fn limit_spares(&mut self, room: usize) {
        self.pools.buffers.limit_spares(room);
    }

    /// `is_whole` unless the flow's start was missed.
    pub fn begin(&mut self, flow: &Tuple, is_whole: bool) -> Box<Evidence> {
        self.spares.boxed(Evidence::new(flow, is_whole))
    }

    /// For the plaintext of a TLS connection. It goes by `name` until it gives another.
    pub fn begin_inside(
        &mut self,
        flow: &Tuple,
        name: &[u8],
        outer: Option<Box<Evidence>>,
    ) -> Box<Evidence> {
        outer.into_iter().for_each(|outer| self.end(outer));
        let mut evidence = self.begin(flow, true);
        evidence.clues.visit.set_name(name);
        (evidence.clues.source, evidence.is_decrypted) = (Some(How::Sni), true);
        evidence
    }

    /// For a flow that made this request while another process carried it.
    pub fn resume(&mut self, flow: &Tuple, name: &[u8], path: &[u8]) -> Box<Evidence> {
        let mut evidence = self.begin(flow, false);
        evidence.clues.visit.set_name(name);
        evidence.clues.visit.path = path.try_into().unwrap_or_default();
        evidence
    }

    /// Takes back the parser, and leaves what it has found.
    pub fn stop(&mut self, evidence: &mut Evidence) {
        evidence.session.release(&mut self.pools);
    }

    pub fn end(&mut self, mut evidence: Box<Evidence>) {
        self.stop(&mut evidence);
        self.spares.give(evidence);
    }

    /// The requests that the last packet completed, if paths were wanted.
    pub fn visits(&self) -> &[Visit] {
        &self.visits
    }

    /// Whether the last packet completed a request, or the start of a file, that is wanted.
    pub fn has_news(&self) -> bool {
        self.has_file || !self.visits.is_empty()
    }

    pub fn observe(
        &mut self,
        evidence: &mut Evidence,
        sample: &Sample<'_>,
        wanted: Wanted,
    ) -> Progress {
        let was_parsed = evidence.clues.protocol.is_some();
        evidence.packets = evidence.packets.saturating_add(1);
        let fresh = self.follow(evidence, sample, wanted);
        if !fresh.is_empty() {
            if self.measures_shapes {
                evidence.shape.note(&Sample { payload: fresh, ..*sample });
            }
            self.scan(evidence, sample, fresh, was_parsed);
        }
        self.progress(evidence, sample.flow)
    }

    /// Gives the parser what is new in a packet, and returns that.
    pub fn follow<'a>(
        &mut self,
        evidence: &mut Evidence,
        sample: &Sample<'a>,
        wanted: Wanted,
    ) -> &'a [u8] {
        let (Evidence { session, clues, next, shape, is_whole, .. }, direction) =
            (evidence, sample.direction);
        self.visits.clear();
        self.has_file = false;
        let mut listener = Listener {
            clues,
            catalog: &self.catalog,
            direction,
            visits: &mut self.visits,
            wanted,
            has_file: &mut self.has_file,
            shape: self.measures_shapes.then_some(shape),
            is_ripe: false,
        };
        let mut fresh = sample.payload;
        if sample.flow.protocol == TCP {
            let next = &mut next[direction.index()];
            let ahead = sample.offset.wrapping_sub(*next).cast_signed();
            if ahead > 0 && (*is_whole || *next != 0) {
                *is_whole = false;
                session.gap(direction, ahead as u64, &mut self.pools, &mut listener);
            }
            fresh = fresh.get(ahead.min(0).unsigned_abs() as usize..).unwrap_or_default();
            *next = next.wrapping_add(ahead.max(0) as u32).wrapping_add(fresh.len() as u32);
        }
        session.feed(direction, fresh, &mut self.pools, &mut listener);
        listener.flush();
        fresh
    }

    fn scan(
        &mut self,
        evidence: &mut Evidence,
        sample: &Sample<'_>,
        fresh: &[u8],
        was_parsed: bool,
    ) {
        let Evidence { partials, matched, heads, clues, .. } = evidence;
        let (catalog, head) = (&*self.catalog, &mut heads[sample.direction.index()]);
        // A stream's start is tried again as it grows, so that cutting it up hides nothing.
        let is_growing = sample.flow.protocol == TCP && !head.is_empty() && !head.is_full();
        if sample.flow.protocol == TCP {
            _ = head.try_extend_from_slice(&fresh[..fresh.len().min(head.remaining_capacity())]);
        }
        for (bytes, is_packet) in
            [Some((fresh, true)), is_growing.then_some((&head[..], false))].into_iter().flatten()
        {
            let mut on_match = |(number, is_answer): (u32, bool)| {
                let signature = &catalog.signatures[number as usize];
                if signature.concerns(sample.flow)
                    && (is_packet || signature.terms.times.is_none())
                    && (is_answer || signature.fits(bytes))
                    && partials.note((number, signature), is_answer, sample.direction)
                {
                    let found = (signature.rank, signature.app);
                    *matched = Some(matched.map_or(found, |best| best.min(found)));
                }
            };
            let bytes = &bytes[..bytes.len().min(SCANNED)];
            let is_due = |it: &&Patterns| it.concern(sample.flow, clues.protocol, was_parsed);
            for Patterns { database, slots, .. } in catalog.patterns().filter(is_due) {
                // The scratch space was made for these databases.
                _ = database.scan(bytes, &mut self.scratch, |id, _| on_match(slots[id as usize]));
            }
        }
    }

    fn progress(&self, evidence: &Evidence, flow: &Tuple) -> Progress {
        let clues = &evidence.clues;
        let is_over = evidence.session.phase() == Phase::Encrypted;
        if evidence.matched.is_some_and(|(_, app)| !self.catalog.is_carrier(app))
            && clues.protocol != Some(Protocol::Http)
        {
            return Progress::Ready;
        } else if evidence.is_owed_a_name(flow) {
            return if is_over || evidence.packets >= MOST_PACKETS {
                Progress::Evasive
            } else {
                Progress::Pending
            };
        }
        let is_clear = match clues.protocol {
            Some(Protocol::Tls | Protocol::Quic) if clues.visit.name.is_empty() => {
                clues.certified.is_some()
                    || (clues.has_certificate || is_over) && self.model.is_none()
            }
            Some(Protocol::Http | Protocol::Http2) => clues.is_introduced,
            Some(_) => true,
            None => !self.measures_shapes && evidence.has_opened_as_nothing_known(),
        };
        if is_clear || evidence.packets >= PACKETS { Progress::Ready } else { Progress::Pending }
    }

    /// The best answer so far. A flow that has carried no payload has no evidence.
    pub fn conclude(
        &self,
        evidence: Option<&Evidence>,
        flow: &Tuple,
        witness: &Witness,
        now: Time,
    ) -> Finding {
        let catalog = &*self.catalog;
        let found = |app, how, is_proven| Finding { app, how: Some(how), is_proven };
        let by_content =
            |(app, how)| found(app, how, catalog.entry(app).is_some_and(|it| !it.has_domains));
        let (clues, protocol) =
            (evidence.map(|it| &it.clues), evidence.and_then(Evidence::protocol));
        let by_port = || {
            let fits = |it: &&crate::signature::Signature| it.over == protocol && it.concerns(flow);
            catalog.by_port.iter().filter(fits).min_by_key(|it| it.rank).map(|it| it.app)
        };
        let signed = evidence.and_then(|it| it.matched).map(|it| it.1).or_else(by_port);
        let parsed = protocol.map(|it| (catalog.of_protocol(it), How::Protocol));
        let content = signed.map(|app| (app, How::Signature)).or(parsed);
        let is_final =
            |&(app, _): &(App, How)| !catalog.is_carrier(app) || protocol == Some(Protocol::Dns);
        // HTTP inside TLS must not be taken for HTTP in clear.
        let is_decrypted = evidence.is_some_and(|it| it.is_decrypted);
        let tls = (catalog.of_protocol(Protocol::Tls), How::Protocol);
        let content = if is_decrypted { content.filter(is_final).or(Some(tls)) } else { content };
        let name = clues.map_or(&[][..], |it| &it.visit.name);
        let named = || {
            let (app, how) = catalog.of_name(name).zip(clues?.source)?;
            Some(found(app, how, witness.vouches(name, flow.destination(), now)))
        };
        // An address may be shared, so a flow that gives its own name is taken at its word.
        let recalled = LazyCell::new(|| name.is_empty().then(|| witness.recall(flow, now))?);
        let certified = || {
            clues?.certified.map(|app| found(app, How::Certificate, *recalled == Some((app, true))))
        };
        let placed = || {
            [flow.destination(), flow.source()]
                .into_iter()
                .find_map(|it| Some((catalog.of_address(it)?, it)))
        };
        let guessed = || {
            self.model
                .as_ref()
                .filter(|_| name.is_empty() && !is_decrypted)?
                .identify(&evidence?.shape, flow)
        };
        let mut best = (content.filter(is_final).map(by_content))
            .or_else(named)
            .or_else(certified)
            .or_else(|| recalled.map(|(app, is_vouched)| found(app, How::Dns, is_vouched)))
            .or_else(|| {
                placed()
                    .map(|(app, address)| found(app, How::Address, address == flow.destination()))
            })
            .or_else(|| guessed().map(|app| found(app, How::Model, false)))
            .or(content.map(by_content))
            .unwrap_or_default();
        if best.how == Some(How::Signature) && !best.is_proven {
            best.is_proven = *recalled == Some((best.app, true))
                || placed() == Some((best.app, flow.destination()));
        }
        best
    }
}
