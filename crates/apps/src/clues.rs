//! Listens to a flow's parser for the names in it.

use arrayvec::ArrayVec;
use ngfwd_protocols::{Announcement, Field, Limit, Protocol, Sink, Tx};
use ngfwd_wire::Direction;

use crate::model::Shape;
use crate::{App, Catalog, How, LONGEST_INPUT};

/// The requests that one packet may complete.
pub(crate) const MOST_VISITS: usize = 96;

/// What a client has asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Visit {
    /// In lower case, without a port or a final dot. Of one that is too long, its end.
    pub name: ArrayVec<u8, 253>,
    /// The start of it, decoded: UTF-8 up to its query. Empty where it is encrypted.
    pub path: ArrayVec<u8, 256>,
}

impl Visit {
    pub(crate) fn set_name(&mut self, name: &[u8]) {
        let name = name.strip_suffix(b".").unwrap_or(name);
        self.name =
            name[name.len().saturating_sub(self.name.capacity())..].try_into().unwrap_or_default();
        self.name.make_ascii_lowercase();
    }
}

/// What policy goes by, beside the application.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted {
    pub paths: bool,
    pub files: bool,
}

/// The start of the latest file.
#[derive(Default)]
pub(crate) struct FileStart {
    pub(crate) bytes: ArrayVec<u8, LONGEST_INPUT>,
    /// Its transaction and direction, until it ends.
    pub(crate) origin: Option<(u32, Direction)>,
    /// It has all the bytes that it will get.
    pub(crate) is_ripe: bool,
}

#[derive(Default)]
pub(crate) struct Clues {
    pub(crate) file: Option<Box<FileStart>>,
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
    /// It has named several hosts in one request, and the server may take any.
    pub(crate) is_ambiguous: bool,
    request: u32,
    transactions: u32,
}

pub(crate) struct Listener<'a> {
    pub(crate) clues: &'a mut Clues,
    pub(crate) catalog: &'a Catalog,
    pub(crate) direction: Direction,
    pub(crate) visits: &'a mut ArrayVec<Visit, MOST_VISITS>,
    pub(crate) wanted: Wanted,
    /// A file's start has become ripe in this packet.
    pub(crate) has_file: &'a mut bool,
    pub(crate) shape: Option<&'a mut Shape>,
    /// The visit in hand has all that it will get.
    pub(crate) is_ripe: bool,
}

impl Listener<'_> {
    pub(crate) fn flush(&mut self) {
        if std::mem::take(&mut self.is_ripe) {
            self.clues.is_introduced = true;
            if self.wanted.paths {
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
            let is_past = |file: &&mut Box<FileStart>| file.origin.is_none() && !*self.has_file;
            self.clues.file.iter_mut().filter(is_past).for_each(|file| file.is_ripe = false);
        }
        let Clues { visit, source, .. } = self.clues;
        match field {
            Field::TlsSni | Field::QuicSni | Field::HttpHost => {
                visit.set_name(value);
                *source = Some(if field == Field::HttpHost { How::Host } else { How::Sni });
            }
            Field::HttpHostRaw => self.clues.is_ambiguous |= value.contains(&b','),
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
            | Field::HttpHostRaw
            | Field::HttpHeaderRaw
            | Field::TlsState => true,
            Field::HttpUri => self.wanted.paths,
            Field::FileData => self.wanted.files,
            Field::TlsCertSubject | Field::TlsSubjectAltName => self.clues.visit.name.is_empty(),
            Field::Ja4Hash => self.shape.is_some(),
            _ => false,
        }
    }

    fn keeps_letters(&self) -> bool {
        true
    }

    fn begin(&mut self) -> Tx {
        self.clues.transactions = self.clues.transactions.wrapping_add(1);
        Tx(self.clues.transactions)
    }

    fn field(&mut self, tx: Tx, field: Field, value: &[u8]) {
        match (field, self.direction) {
            _ if !self.wants(field) || field == Field::FileData => {}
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

    fn stream(&mut self, tx: Tx, field: Field, piece: &[u8]) -> bool {
        if field != Field::FileData || !self.wanted.files || *self.has_file {
            return false;
        }
        let (file, origin) = (self.clues.file.get_or_insert_default(), (tx.0, self.direction));
        if file.origin != Some(origin) {
            file.bytes.clear();
            (file.origin, file.is_ripe) = (Some(origin), false);
        }
        file.bytes.extend(piece.iter().copied().take(file.bytes.remaining_capacity()));
        file.is_ripe = file.bytes.is_full();
        *self.has_file = file.is_ripe;
        !file.is_ripe
    }

    fn skipped(&mut self, _: usize) {}

    fn end_file(&mut self, tx: Tx) {
        let origin = Some((tx.0, self.direction));
        if let Some(file) = self.clues.file.as_mut().filter(|it| it.origin == origin) {
            *self.has_file |= !file.is_ripe;
            (file.origin, file.is_ripe) = (None, true);
        }
    }

    fn end(&mut self, _: Tx) {}

    fn announce(&mut self, _: Announcement<'_>) {}
}
