//! One tunnel's SAs, as the workers have them, and what all of them have carried.

use std::sync::Arc;

use ngfwd_api::tunnels::TunnelTraffic;
use ngfwd_crypto::{Keying, Opener, TaggedSa};
use ngfwd_dataplane::{Inbound, Outbound, Path, Selectors, Usage};

use super::Shared;

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) received: TunnelTraffic,
    pub(super) sent: TunnelTraffic,
    pub(super) refused: u64,
}

impl Totals {
    fn add_inbound(&mut self, sa: &Inbound) {
        add(&mut self.received, sa.usage());
        self.refused += sa.refused();
    }
}

fn add(total: &mut TunnelTraffic, Usage { packets, bytes }: Usage) {
    total.packets += packets;
    total.bytes += bytes;
}

#[derive(Default)]
pub(super) struct Sas {
    pub(super) sending: Option<Arc<Outbound>>,
    /// Oldest first. There are several only around a rekey.
    pub(super) receiving: Vec<Arc<Inbound>>,
    /// Of those that are gone.
    past: Totals,
    heard: u64,
}

impl Sas {
    pub(super) fn receive(
        &mut self,
        port: usize,
        (keying, is_tagged): (&Keying, bool),
        path: Path,
        selectors: Selectors,
        shared: &mut Shared,
    ) -> Arc<Inbound> {
        let opener = Opener::new(keying, &shared.engines, is_tagged);
        if let Some(tag) = opener.visible_tag() {
            let udp_port = path.is_udp.then_some(path.local.port());
            shared.nics.add(&TaggedSa {
                spi: keying.spi,
                is_ipv6: path.local.is_ipv6(),
                udp_port,
                tag,
            });
        }
        let sa = Arc::new(Inbound::new(port, opener, path, selectors));
        shared.control.add_inbound(sa.clone());
        self.receiving.push(sa.clone());
        sa
    }

    pub(super) fn stop_receiving(&mut self, spi: u32, shared: &mut Shared) {
        for sa in self.receiving.extract_if(.., |sa| sa.spi() == spi) {
            shared.control.remove_inbound(spi);
            shared.nics.remove(spi);
            self.past.add_inbound(&sa);
        }
    }

    pub(super) fn send(&mut self, port: usize, next: Option<Arc<Outbound>>, shared: &mut Shared) {
        shared.control.set_outbound(port, next.clone());
        let spis = [&self.sending, &next].map(|it| it.as_ref().map(|it| it.sealer().spi()));
        shared.mtus.follow(port, spis);
        if let Some(old) = std::mem::replace(&mut self.sending, next) {
            add(&mut self.past.sent, old.usage());
        }
    }

    /// Sequence numbers and counts go on from where they are.
    pub(super) fn move_to(&mut self, port: usize, path: Path, shared: &mut Shared) {
        if let Some(sending) = &mut self.sending {
            *sending = Arc::new(sending.moved(path));
            shared.control.set_outbound(port, Some(sending.clone()));
            shared.mtus.forget(port);
        }
    }

    pub(super) fn clear(&mut self, port: usize, shared: &mut Shared) {
        self.send(port, None, shared);
        while let Some(spi) = self.receiving.first().map(|sa| sa.spi()) {
            self.stop_receiving(spi, shared);
        }
    }

    pub(super) fn totals(&self) -> Totals {
        let mut totals = self.past;
        self.receiving.iter().for_each(|sa| totals.add_inbound(sa));
        self.sending.iter().for_each(|it| add(&mut totals.sent, it.usage()));
        totals
    }

    /// Whether an authentic packet has come since this was last asked.
    pub(super) fn has_heard_more(&mut self) -> bool {
        let live: u64 = self.receiving.iter().map(|sa| sa.usage().packets).sum();
        let heard = self.past.received.packets + live;
        std::mem::replace(&mut self.heard, heard) != heard
    }

    pub(super) fn peer(&self) -> Option<String> {
        let Path { remote, is_udp, .. } = self.sending.as_ref()?.path();
        Some(if is_udp { remote.to_string() } else { remote.ip().to_string() })
    }
}
