//! Signatures' patterns, in a database for each kind of packet that they can match.
//!
//! Most patterns are settled by a packet's first bytes. In one database with those that search a
//! whole HTTP head or certificate, they would cost every packet that search.

use std::collections::BTreeSet;

use ngfwd_hyperscan::{Cache, Database, Error, Source};
use ngfwd_protocols::Protocol;
use ngfwd_wire::Tuple;
use ngfwd_wire::protocol::TCP;

use crate::definition::On;
use crate::signature::Signature;

#[derive(Clone, Copy)]
enum Scope {
    /// Packets that no parser had claimed.
    Bare {
        on: On,
        needs_port: bool,
    },
    Over(Protocol),
}

impl Scope {
    fn all() -> impl Iterator<Item = Self> {
        let bare = |on| [false, true].map(|needs_port| Self::Bare { on, needs_port });
        [On::Tcp, On::Udp].into_iter().flat_map(bare).chain(Protocol::ALL.map(Self::Over))
    }

    fn holds(self, Signature { over, terms, .. }: &Signature) -> bool {
        match self {
            Self::Bare { on, needs_port } => {
                over.is_none()
                    && terms.on.is_none_or(|own| own == on)
                    && needs_port != terms.ports.is_empty()
            }
            Self::Over(protocol) => *over == Some(protocol),
        }
    }
}

pub(crate) struct Patterns {
    scope: Scope,
    /// All that its signatures name.
    ports: BTreeSet<u16>,
    pub(crate) database: Database,
    /// For each pattern: its signature, and whether it is that one's answer.
    pub(crate) slots: Vec<(u32, bool)>,
}

impl Patterns {
    /// Of the signatures from number `first` on.
    pub(crate) fn compile(
        signatures: &[Signature],
        first: usize,
        cache: &mut Cache<'_>,
    ) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        for scope in Scope::all() {
            let (mut texts, mut slots, mut ports) = (Vec::new(), Vec::new(), BTreeSet::new());
            let members = (0..).zip(signatures).skip(first).filter(|(_, it)| scope.holds(it));
            for (number, Signature { terms, .. }) in members {
                ports.extend(&terms.ports);
                for (pattern, is_answer) in [(&terms.starts, false), (&terms.answer, true)] {
                    texts.extend(pattern.iter().map(|it| format!("^(?:{it})")));
                    slots.extend(pattern.iter().map(|_| (number, is_answer)));
                }
            }
            if !texts.is_empty() {
                let database = cache.database(Source::Patterns(&texts))?;
                all.push(Self { scope, ports, database, slots });
            }
        }
        Ok(all)
    }

    /// `was_parsed` if the flow's `protocol` was known before this packet.
    pub(crate) fn concern(
        &self,
        flow: &Tuple,
        protocol: Option<Protocol>,
        was_parsed: bool,
    ) -> bool {
        match self.scope {
            Scope::Bare { on, needs_port } => {
                !was_parsed
                    && (on == On::Tcp) == (flow.protocol == TCP)
                    && (!needs_port || flow.ports.iter().any(|port| self.ports.contains(port)))
            }
            Scope::Over(own) => protocol == Some(own),
        }
    }
}
