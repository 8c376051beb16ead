//! The traffic of each row.

use std::iter::repeat_with;
use std::ops::Range;

use fastrand::Rng;
use flate2::Compression;
use ngfwd_benches::traffic::{self, MSS, NEEDLE};
use ngfwd_tester::html::Author;
use ngfwd_wire::protocol::{TCP, UDP};
use ngfwd_wire::rss::BucketCount;

use crate::draft::{Draft, Flow, Load, on};
use crate::port::WORKERS;

const HTTP: (u8, u16) = (TCP, 80);
/// The segments that a TCP sender starts with.
pub(crate) const FLIGHT: usize = 10;
const HEAVY_FLOWS: usize = 32;
const SLOW_FLOWS_PER_WORKER: usize = 2;
/// The seconds between two packets of a light flow, and between two of a flight at 10 Gb/s.
const LIGHT_GAP: f64 = 500e-6;
const FLIGHT_GAP: f64 = 1.2e-6;

/// A response, and whether its body ends in the needle.
struct Answer(Vec<u8>, bool);

impl Answer {
    fn plain(page: &str) -> Self {
        Self(traffic::response("", page.as_bytes()), true)
    }

    fn gzipped(page: &str) -> Self {
        Self(traffic::response("Content-Encoding: gzip\r\n", &gzip(page)), true)
    }

    fn image(random: &mut Rng, lengths: Range<usize>) -> Self {
        let mut body = vec![0; random.usize(lengths)];
        random.fill(&mut body);
        body[..4].copy_from_slice(b"\xff\xd8\xff\xe0");
        Self(traffic::response_of("image/jpeg", "", &body), false)
    }
}

fn gzip(text: &str) -> Vec<u8> {
    traffic::gzip_at(Compression::default(), text.as_bytes())
}

/// One keep-alive connection that fetches `answers`.
fn browse<'a>(flow: Flow, answers: impl IntoIterator<Item = &'a Answer>) -> Flow {
    browse_by(MSS, flow, answers)
}

fn browse_by<'a>(
    segment: usize,
    mut flow: Flow,
    answers: impl IntoIterator<Item = &'a Answer>,
) -> Flow {
    flow.packets.extend(flow.talk.open());
    for (nth, Answer(response, has_needle)) in answers.into_iter().enumerate() {
        let request = traffic::get(format!("articles/{nth}").as_bytes());
        flow.packets.extend(flow.talk.say(0, &request, MSS));
        flow.packets.extend(flow.talk.say(1, response, segment));
        flow.needles += u64::from(*has_needle);
    }
    flow.packets.extend(flow.talk.close());
    flow
}

fn lookup(random: &mut Rng, worker: usize) -> Flow {
    let mut flow = Flow::new((UDP, 53), random, on(worker));
    for (side, message) in traffic::dns_lookup(random).iter().enumerate() {
        flow.packets.push((side, flow.talk.send(side, 0, message)));
    }
    flow
}

fn tls(random: &mut Rng, worker: usize) -> Flow {
    let mut flow = Flow::new((TCP, 443), random, on(worker));
    let [client, server] = traffic::tls_hellos();
    flow.packets = flow.talk.exchange([&client, &server], MSS);
    let record = [&[23, 3, 3, 16, 0][..], &[0x5a; 4096]].concat();
    flow.packets.extend(flow.talk.say(1, &record.repeat(random.usize(1..5)), MSS));
    flow.packets.extend(flow.talk.close());
    flow
}

fn pick<'a>(answers: &'a [Answer], random: &mut Rng) -> &'a Answer {
    &answers[random.usize(..answers.len())]
}

fn alone<'a>(segment: usize, answers: impl IntoIterator<Item = &'a Answer>) -> Load {
    let mut draft = Draft::default();
    let flow = Flow::new(HTTP, &mut Rng::with_seed(1), on(0));
    draft.add(browse_by(segment, flow, answers), |_| 0.0);
    Load { skips_nothing: true, is_elephant: true, ..draft.finish() }
}

/// What the servers have to offer.
pub(crate) struct Site {
    /// Pages of 100 to 300 KB.
    gzipped: Vec<Answer>,
    plain: Vec<Answer>,
    /// Gzipped pages, plain pages and images, of up to 60 KB.
    assorted: Vec<Answer>,
    /// Each fits in one packet.
    small: Vec<Answer>,
}

impl Site {
    /// With `count` responses of each kind.
    pub(crate) fn new(count: usize) -> Self {
        let random = &mut Rng::with_seed(1);
        let mut author = Author::new(random.fork());
        let mut pages = |lengths: Range<usize>, answer: fn(&str) -> Answer| -> Vec<_> {
            (0..count)
                .map(|_| answer(&author.page(random.usize(lengths.clone()), NEEDLE)))
                .collect()
        };
        let gzipped = pages(100_000..300_000, Answer::gzipped);
        let plain = pages(100_000..300_000, Answer::plain);
        let small = pages(1..200, Answer::plain);
        let mut assorted = pages(5_000..60_000, Answer::gzipped);
        assorted.extend(pages(1_000..15_000, Answer::plain));
        assorted.extend((0..count).map(|_| Answer::image(random, 1_000..40_000)));
        Self { gzipped, plain, assorted, small }
    }

    /// How many times smaller gzip makes the pages.
    pub(crate) fn compression(&self) -> f64 {
        let page = str::from_utf8(&self.plain[0].0).unwrap();
        page.len() as f64 / gzip(page).len() as f64
    }

    /// Long flows in distinct buckets of worker 0, which fetch about `pages` pages between them
    /// and two smaller things after each. They take turns, a flight at a time.
    pub(crate) fn heavy(&self, pages: usize) -> Load {
        let (random, mut draft) = (&mut Rng::with_seed(1), Draft::default());
        let buckets = (0..BucketCount::LEAST.get()).filter(|&bucket| on(0)(bucket));
        for own in buckets.take(HEAVY_FLOWS) {
            let flow = Flow::new(HTTP, random, |bucket| bucket == own);
            let kinds = [&self.gzipped, &self.assorted, &self.assorted].into_iter().cycle();
            let kinds = kinds.take(3 * pages.div_ceil(HEAVY_FLOWS));
            let flow = browse(flow, kinds.map(|answers| pick(answers, random)));
            let (flights, phase) = (flow.packets.len().div_ceil(FLIGHT), random.f64());
            draft.add(flow, |nth| ((nth / FLIGHT) as f64 + phase) / flights as f64);
        }
        Load { skips_nothing: true, ..draft.finish() }
    }

    pub(crate) fn gzipped_pages(&self, pages: usize) -> Load {
        alone(MSS, self.gzipped.iter().cycle().take(pages))
    }

    pub(crate) fn plain_pages(&self, pages: usize) -> Load {
        alone(MSS, self.plain.iter().cycle().take(pages))
    }

    /// Short flows of HTTP, TLS and DNS, as many on each worker and some hundreds at a time.
    pub(crate) fn web_mix(&self, flows: usize) -> Load {
        let (random, mut draft) = (&mut Rng::with_seed(1), Draft::default());
        for index in 0..flows {
            let worker = index % WORKERS;
            let flow = match index / WORKERS % 4 {
                0 => lookup(random, worker),
                1 => tls(random, worker),
                _ => browse(Flow::new(HTTP, random, on(worker)), [pick(&self.assorted, random)]),
            };
            draft.add(flow, |nth| (index + nth / 4 * 100) as f64);
        }
        draft.finish()
    }

    /// Lookups and small fetches that start at random moments within `seconds`.
    pub(crate) fn light(&self, flows: usize, seconds: f64) -> Draft {
        let (random, mut draft) = (&mut Rng::with_seed(1), Draft::default());
        for index in 0..flows {
            let (worker, start) = (index % WORKERS, random.f64() * seconds);
            let flow = match random.bool() {
                true => lookup(random, worker),
                false => browse(Flow::new(HTTP, random, on(worker)), [pick(&self.small, random)]),
            };
            draft.add(flow, |nth| start + nth as f64 * LIGHT_GAP);
        }
        draft
    }
}

/// What makes a flow's packets slow: a gzipped page, each part of which comes `repeats` times over.
#[derive(Clone, Copy)]
pub(crate) struct Slow {
    repeats: usize,
    pub(crate) segment: usize,
}

impl Slow {
    /// From the cheapest on. More repeats would pass the limit on decompression, so the last ones
    /// take jumbo frames.
    pub(crate) fn ladder() -> impl Iterator<Item = Self> {
        let stock = [4, 7, 10, 14, 20, 30, 45, 70].map(|repeats| Self { repeats, segment: MSS });
        stock
            .into_iter()
            .chain([1900, 2400, 3100, 4000].map(|segment| Self { repeats: 70, segment }))
    }

    /// A response of about `packets` segments.
    fn answer(self, packets: usize) -> Answer {
        const SAMPLE: usize = 20;
        let page = |parts| {
            let mut author = Author::new(Rng::with_seed(1));
            let body: String =
                (0..parts).map(|_| author.blocks(1000).repeat(self.repeats)).collect();
            author.page(0, &(body + NEEDLE))
        };
        Answer::gzipped(&page(
            (packets * self.segment * SAMPLE).div_ceil(gzip(&page(SAMPLE)).len()),
        ))
    }

    /// One such flow by itself, and how many segments its response has.
    pub(crate) fn alone(self, packets: usize) -> (Load, f64) {
        let answer = self.answer(packets);
        (alone(self.segment, [&answer]), answer.0.len() as f64 / self.segment as f64)
    }

    /// Adds flows that bring each worker `packets` within `seconds`, `together` at a time.
    pub(crate) fn beside(
        self,
        mut draft: Draft,
        packets: usize,
        seconds: f64,
        together: usize,
    ) -> Load {
        /// The packets of a handshake, and of a request with its acknowledgement.
        const BEFORE_RESPONSE: usize = 5;
        let random = &mut Rng::with_seed(2);
        let answer = self.answer(packets.div_ceil(SLOW_FLOWS_PER_WORKER));
        let flights = answer.0.len().div_ceil(self.segment * together);
        for index in 0..WORKERS * SLOW_FLOWS_PER_WORKER {
            let flow =
                browse_by(self.segment, Flow::new(HTTP, random, on(index % WORKERS)), [&answer]);
            // Sorted uniform moments are a Poisson process with a known count.
            let mut starts: Vec<_> = repeat_with(|| random.f64() * seconds).take(flights).collect();
            starts.sort_by(f64::total_cmp);
            let sides: Vec<_> = flow.packets.iter().map(|&(side, _)| side).collect();
            let (mut segments, mut due) = (0, 0.0);
            draft.add(Flow { is_slow: true, ..flow }, |nth| {
                // Only the first of a flight waits for its moment.
                due += FLIGHT_GAP;
                if nth >= BEFORE_RESPONSE && sides[nth] == 1 {
                    due = starts.get(segments / together).map_or(due, |start| start.max(due));
                    segments += 1;
                }
                due
            });
        }
        let mut load = draft.finish();
        load.script.is_paced = true;
        load
    }
}

/// One gzipped response with as much HTML as `pages` pages.
pub(crate) fn huge_page(pages: usize) -> Load {
    let page = Author::new(Rng::with_seed(1)).page(pages * 200_000, NEEDLE);
    alone(MSS, [&Answer::gzipped(&page)])
}

/// Uninspected 64-byte frames of 4,096 UDP flows in random order, played `laps` times.
pub(crate) fn smallest(laps: usize) -> Load {
    let (random, mut draft) = (&mut Rng::with_seed(1), Draft::default());
    for index in 0..4096 {
        let mut flow = Flow::new((UDP, 4000), random, on(index % WORKERS));
        flow.packets = (0..2).map(|side| (side, flow.talk.smallest(side))).collect();
        draft.add(flow, |nth| nth as f64 + random.f64());
    }
    let mut load = Load { is_inspected: false, ..draft.finish() };
    load.script.laps = laps as u64;
    load
}
