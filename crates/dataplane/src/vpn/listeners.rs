//! What tunnels admit for themselves, without a policy rule.

use std::collections::HashSet;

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
        for tunnel in &config.tunnels {
            let TunnelKind::Ipsec(ipsec) = &tunnel.kind;
            let from =
                if let Peer::Address(it) = ipsec.remote { Some(Tuple::bits(it)) } else { None };
            let (to, ipv6) = (Tuple::bits(ipsec.local), ipsec.local.is_ipv6());
            let services = [(ESP, 0), (AH, 0), (UDP, IKE), (UDP, NAT_TRAVERSAL)];
            all.extend(services.map(|(protocol, port)| Listener {
                from,
                to,
                ipv6,
                protocol,
                port,
            }));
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
