//! What tunnels admit for themselves, without a policy rule.

use std::collections::HashSet;
use std::net::IpAddr;

use ngfwd_config::{Config, Peer, TunnelKind};
use ngfwd_wire::Tuple;
use ngfwd_wire::protocol::{AH, ESP, UDP};

const IKE: u16 = 500;
pub(crate) const NAT_TRAVERSAL: u16 = 4500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Listener {
    /// `None` for anybody.
    from: Option<u128>,
    to: u128,
    ipv6: bool,
    protocol: u8,
    port: u16,
}

#[derive(Debug, Default)]
pub(crate) struct Listeners(HashSet<Listener>);

impl Listeners {
    pub(crate) fn new(config: &Config) -> Self {
        let mut all = HashSet::new();
        let mut listen = |from, to: IpAddr, (protocol, port)| {
            all.insert(Listener { from, to: Tuple::bits(to), ipv6: to.is_ipv6(), protocol, port });
        };
        for tunnel in &config.tunnels {
            match &tunnel.kind {
                TunnelKind::Ipsec(ipsec) => {
                    let from = if let Peer::Address(it) = ipsec.remote {
                        Some(Tuple::bits(it))
                    } else {
                        None
                    };
                    let services = [(ESP, 0), (AH, 0), (UDP, IKE), (UDP, NAT_TRAVERSAL)];
                    services.into_iter().for_each(|service| listen(from, ipsec.local, service));
                }
                TunnelKind::WireGuard(it) => {
                    it.local.iter().for_each(|&local| listen(None, local, (UDP, it.listen_port)));
                }
            }
        }
        Self(all)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn hear(&self, tuple: &Tuple) -> bool {
        matches!(tuple.protocol, ESP | AH | UDP) && !self.is_empty() && {
            let Tuple { addresses: [from, to], ports: [_, port], protocol, ipv6 } = *tuple;
            let hears = |from| self.0.contains(&Listener { from, to, ipv6, protocol, port });
            hears(Some(from)) || hears(None)
        }
    }
}
