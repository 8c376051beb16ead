//! Handshakes by SYN cookie. The client's is completed first, with a closed window. Its
//! acknowledgement then becomes the SYN to the server, and the server's answer opens that window.

use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::tcp::{ACK, FIN, RST, SYN};
use ngfwd_wire::{Direction, DropReason, Packet, Tuple};

use super::admission::Plan;
use super::output::Dropped;
use super::{Arrival, Output};
use crate::floods::{ANNOUNCED_SCALE, Offer};
use crate::flow::{Flow, Proxied, Splice};
use crate::table::Entry;
use crate::{Counter, reject};

/// For IPv4 and IPv6 on Ethernet. The server's own limit is not known in time.
const SEGMENT_SIZES: [u16; 2] = [1460, 1440];

impl<P: Packet> Output<P> {
    /// The SYN itself goes no further. It raises no event, since a flood's would bury the rest.
    pub(super) fn send_cookie(&mut self, arrival: &Arrival<P>, plan: &Plan) -> Dropped {
        let (datagram, tuple) = (arrival.datagram(), &arrival.layout.tuple);
        if let Some(syn) = datagram.tcp() {
            let offer = Offer::of(&syn);
            let cookie = self.snapshot.cookies.make(tuple, syn.sequence(), offer, arrival.second());
            let usual = SEGMENT_SIZES[usize::from(tuple.ipv6)];
            let segment_size = usual.min(self.largest_segment(plan.ingress, tuple));
            let answer =
                Offer { segment_size, scale: offer.scale.and(Some(ANNOUNCED_SCALE)), ..offer };
            let (sequence, acknowledgement) = (cookie.0, syn.sequence().wrapping_add(1));
            let options = &answer.options();
            let transport =
                Transport::Tcp { sequence, acknowledgement, flags: SYN | ACK, window: 0, options };
            if reject::write_reply(&mut self.scratch, &datagram, transport) {
                self.answer(arrival);
            }
        }
        self.count_drop(arrival, DropReason::SynCookie)
    }

    /// Turns a segment that acknowledges a cookie into the SYN that the cookie stands for.
    pub(super) fn redeem_cookie(
        &mut self,
        arrival: &mut Arrival<P>,
    ) -> Result<Option<Proxied>, DropReason> {
        let acknowledges =
            |header: &ngfwd_wire::tcp::Header<'_>| header.flags() & (SYN | ACK | RST | FIN) == ACK;
        let Some(header) =
            arrival.datagram().tcp().filter(|it| acknowledges(it) && arrival.is_as_received())
        else {
            return Ok(None);
        };
        let checked = self.snapshot.cookies.check(&arrival.layout.tuple, &header, arrival.second());
        let Some((cookie, first)) = checked else { return Ok(None) };
        let proxied = Proxied { cookie, first, window: header.window(), is_answered: false };
        self.become_syn(arrival, &proxied)?;
        self.tally[Counter::CookiesRedeemed] += 1;
        Ok(Some(proxied))
    }

    fn become_syn(
        &mut self,
        arrival: &mut Arrival<P>,
        proxied: &Proxied,
    ) -> Result<(), DropReason> {
        let offer = proxied.cookie.offer();
        // A SYN's window is never scaled.
        let window = u16::try_from(u32::from(proxied.window) << offer.scale.unwrap_or(0))
            .unwrap_or(u16::MAX);
        let options = &offer.options();
        self.become_segment(
            arrival,
            Transport::Tcp {
                sequence: proxied.first,
                acknowledgement: 0,
                flags: SYN,
                window,
                options,
            },
        )
    }

    fn become_segment(
        &mut self,
        arrival: &mut Arrival<P>,
        transport: Transport<'_>,
    ) -> Result<(), DropReason> {
        build::frame(
            &mut self.scratch,
            arrival.datagram().link(),
            &arrival.layout.tuple,
            transport,
            &[],
        );
        arrival.replace(&self.scratch)
    }

    /// Before tracking.
    #[inline(never)]
    pub(super) fn arrive_spliced(
        &mut self,
        arrival: &mut Arrival<P>,
        splice: &Splice,
        direction: Direction,
    ) -> Result<(), DropReason> {
        let is_probe = direction == Direction::ToServer
            && arrival.datagram().tcp().is_some_and(|it| !it.has(RST));
        match splice.proxied.filter(|proxied| !proxied.is_answered && is_probe) {
            // The client's window probes drive the repeats of the SYN.
            Some(proxied) => self.become_syn(arrival, &proxied)?,
            None => arrival.edit_tcp(|header| splice.arrive(direction, header)),
        }
        Ok(())
    }

    /// After inspection.
    #[inline(never)]
    pub(super) fn leave_spliced(
        &mut self,
        arrival: &mut Arrival<P>,
        entry: &mut Entry<Flow>,
        direction: Direction,
    ) -> Result<(), DropReason> {
        self.follow_ftp(arrival, entry, direction)?;
        let flow = &mut entry.value;
        let splice = flow.extras.as_mut().and_then(|extras| extras.splice.as_mut());
        let Some((splice, header)) = splice.zip(arrival.datagram().tcp()) else { return Ok(()) };
        let is_answer = |it: Proxied| header.has(SYN) || header.has(RST) && !it.is_answered;
        if direction == Direction::ToClient && splice.proxied.is_some_and(is_answer) {
            let (scale, window) = splice.answer(&header);
            if header.has(SYN) {
                let (theirs, next) = (header.acknowledgement(), header.sequence().wrapping_add(1));
                let bare = |sequence, acknowledgement, window| Transport::Tcp {
                    sequence,
                    acknowledgement,
                    flags: ACK,
                    window,
                    options: &[],
                };
                let update = bare(next, theirs, header.window().div_ceil(1 << scale));
                if reject::write_reply(
                    &mut self.scratch,
                    &arrival.datagram(),
                    bare(theirs, next, window),
                ) {
                    let made = self
                        .scratch
                        .last_chunk::<20>()
                        .and_then(|it| ngfwd_wire::tcp::Header::new(it));
                    if let Some((tcp, made)) = flow.tcp_mut().zip(made) {
                        tcp.track(Direction::ToServer, &made, 0, self.snapshot.tracking)?;
                    }
                    self.answer(arrival);
                }
                self.become_segment(arrival, update)?;
            }
        }
        flow.splice().inspect(|splice| arrival.edit_tcp(|header| splice.leave(direction, header)));
        Ok(())
    }

    /// The largest MSS that may cross between two ports.
    pub(super) fn largest_segment(&self, ports: [u16; 2], tuple: &Tuple) -> u16 {
        let largest = |port| {
            let own = self.snapshot.network.interface(port)?;
            // A tunnel's path may have turned out narrower than its configuration says.
            let lost = own.mtu - self.snapshot.port(port).mtu;
            Some(own.mss[usize::from(tuple.ipv6)].saturating_sub(lost))
        };
        ports.into_iter().filter_map(largest).min().unwrap_or(u16::MAX)
    }
}
