//! Listens to a flow's parser for the names in it.

use arrayvec::ArrayVec;
use ngfwd_protocols::{Announcement, Field, Limit, Protocol, Sink, Tx};
use ngfwd_wire::Direction;

use crate::model::Shape;
use crate::{App, Catalog, How};

/// The requests that one packet may complete.
pub(crate) const MOST_VISITS: usize = 16;

/// What a client has asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Visit {
    /// In lower case, without a port or a final dot. Of one that is too long, its end.
    pub name: ArrayVec<u8, 253>,
    /// The start of it, decoded. Empty where it is encrypted.
    pub path: ArrayVec<u8, 256>,
}

impl Visit {
    fn set_name(&mut self, name: &[u8]) {
        let name = name.strip_suffix(b".").unwrap_or(name);
        self.name =
            name[name.len().saturating_sub(self.name.capacity())..].try_into().unwrap_or_default();
        self.name.make_ascii_lowercase();
    }
}

#[derive(Default)]
pub(crate) struct Clues {
    pub(crate) protocol: Option<Protocol>,
    /// The latest.
    pub(crate) visit: Visit,
    pub(crate) source: Option<How>,
    /// Of the first name in the server's certificate that is an application's.
    pub(crate) certified: Option<App>,
    pub(crate) has_certificate: bool,
    /// The client's hello, or the head of its first request, is whole.
    pub(crate) is_introduced: bool,
    /// Something that the client sent could not be followed.
    pub(crate) is_garbled: bool,
    request: u32,
    transactions: u32,
}

pub(crate) struct Listener<'a> {
    pub(crate) clues: &'a mut Clues,
    pub(crate) catalog: &'a Catalog,
    pub(crate) direction: Direction,
    pub(crate) visits: &'a mut ArrayVec<Visit, MOST_VISITS>,
    /// Only if paths are of use.
    pub(crate) wants_paths: bool,
    pub(crate) shape: Option<&'a mut Shape>,
    /// The visit in hand has all that it will get.
    pub(crate) is_ripe: bool,
}

impl Listener<'_> {
    pub(crate) fn flush(&mut self) {
        if std::mem::take(&mut self.is_ripe) {
            self.clues.is_introduced = true;
            if self.wants_paths {
                self.clues.is_garbled |= self.visits.try_push(self.clues.visit.clone()).is_err();
            }
        }
    }

    fn take_from_client(&mut self, tx: Tx, field: Field, value: &[u8]) {
        if self.clues.request != tx.0 {
            self.flush();
            self.clues.request = tx.0;
            self.clues.visit.path.clear();
            self.clues.visit.name.clear();
        }
        let Clues { visit, source, .. } = self.clues;
        match field {
            Field::TlsSni | Field::QuicSni | Field::HttpHost => {
                visit.set_name(value);
                *source = Some(if field == Field::HttpHost { How::Host } else { How::Sni });
            }
            Field::HttpUri => {
                visit.path =
                    value[..value.len().min(visit.path.capacity())].try_into().unwrap_or_default()
            }
            _ => self.is_ripe |= field == Field::HttpHeaderRaw || value == b"client_hello",
        }
    }
}

impl Sink for Listener<'_> {
    fn recognised(&mut self, protocol: Protocol) {
        self.clues.protocol = Some(protocol);
    }

    fn wants(&self, field: Field) -> bool {
        match field {
            Field::TlsSni
            | Field::QuicSni
            | Field::HttpHost
            | Field::HttpHeaderRaw
            | Field::TlsState => true,
            Field::HttpUri => self.wants_paths,
            Field::TlsCertSubject | Field::TlsSubjectAltName => self.clues.visit.name.is_empty(),
            Field::Ja4Hash => self.shape.is_some(),
            _ => false,
        }
    }

    fn begin(&mut self) -> Tx {
        self.clues.transactions = self.clues.transactions.wrapping_add(1);
        Tx(self.clues.transactions)
    }

    fn field(&mut self, tx: Tx, field: Field, value: &[u8]) {
        match (field, self.direction) {
            _ if !self.wants(field) => {}
            (Field::Ja4Hash, _) => self.shape.iter_mut().for_each(|shape| shape.note_hello(value)),
            (Field::TlsCertSubject | Field::TlsSubjectAltName, Direction::ToClient) => {
                let common = value
                    .split(|&it| it == b',')
                    .find_map(|it| it.trim_ascii().strip_prefix(b"CN="));
                let mut named = Visit::default();
                named.set_name(common.unwrap_or(value));
                self.clues.has_certificate = true;
                self.clues.certified =
                    self.clues.certified.or_else(|| self.catalog.of_name(&named.name));
            }
            (_, Direction::ToServer) => self.take_from_client(tx, field, value),
            (_, Direction::ToClient) => {}
        }
    }

    fn end_message(&mut self, _: Tx) {
        self.is_ripe |=
            self.direction == Direction::ToServer && self.clues.protocol == Some(Protocol::Quic);
    }

    fn limit(&mut self, _: Limit, _: usize) {
        self.clues.is_garbled |= self.direction == Direction::ToServer;
    }

    fn stream(&mut self, _: Tx, _: Field, _: &[u8]) -> bool {
        false
    }

    fn skipped(&mut self, _: usize) {}

    fn end_file(&mut self, _: Tx) {}

    fn end(&mut self, _: Tx) {}

    fn announce(&mut self, _: Announcement<'_>) {}
}
