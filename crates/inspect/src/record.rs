//! What logs are told about a transaction or a file: its fields, packed into one run of bytes so
//! that they can cross a ring.

use ngfwd_protocols::Field::{self, *};
use ngfwd_wire::Direction;

const _: () = assert!(Field::ALL.len() <= 256, "a field's number is packed into one byte");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    Http,
    Dns,
    Tls,
    Quic,
    Ssh,
    File,
}

impl RecordKind {
    /// EVE's `event_type`, and the name of the event's object.
    pub const fn name(self) -> &'static str {
        ["http", "dns", "tls", "quic", "ssh", "fileinfo"][self as usize]
    }

    /// The kind of transaction that a field gives away.
    pub(crate) fn shown_by(field: Field) -> Option<Self> {
        match field {
            HttpMethod | HttpStatCode => Some(Self::Http),
            DnsId => Some(Self::Dns),
            TlsVersion => Some(Self::Tls),
            QuicVersion => Some(Self::Quic),
            SshProto => Some(Self::Ssh),
            _ => None,
        }
    }

    /// The fields that a record of this kind holds.
    #[rustfmt::skip]
    pub(crate) fn fields(self) -> impl Iterator<Item = Field> {
        const HTTP: &[Field] = &[
            HttpMethod, HttpUriRaw, HttpProtocol, HttpHost, HttpHostRaw, HttpUserAgent, HttpReferer,
            HttpStatCode, HttpContentType, HttpContentLen, HttpLocation,
        ];
        const HELLO: &[Field] = &[Ja3Hash, Ja3String, Ja3sHash, Ja3sString, Ja4Hash];
        let (own, shared): (&[Field], &[Field]) = match self {
            Self::Http => (&[], HTTP),
            Self::Dns => (&[
                DnsId, DnsFlags, DnsQuestionName, DnsQuestionType,
                DnsAnswerName, DnsAnswerType, DnsAnswerTtl, DnsAnswerData,
                DnsAuthorityName, DnsAuthorityType, DnsAuthorityTtl, DnsAuthorityData,
            ], &[]),
            Self::Tls => (&[
                TlsVersion, TlsSni, TlsCertSubject, TlsCertIssuer, TlsCertSerial,
                TlsCertFingerprint, TlsCertNotBefore, TlsCertNotAfter,
            ], HELLO),
            Self::Quic => (&[QuicVersion, QuicSni, QuicUserAgent], HELLO),
            Self::Ssh => (&[
                SshProto, SshSoftware, SshHassh, SshHasshString, SshHasshServer,
                SshHasshServerString,
            ], &[]),
            Self::File => (&[FileName, FileSize, FileSha256], HTTP),
        };
        own.iter().chain(shared).copied()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record<B> {
    pub kind: RecordKind,
    /// Counts a flow's transactions from zero.
    pub transaction: u32,
    /// For each value: its field, its direction, its length in four bytes, and itself.
    pub packed: B,
}

impl<B> Record<B> {
    /// The same record with its bytes held in another way.
    pub fn with<C>(&self, packed: C) -> Record<C> {
        Record { kind: self.kind, transaction: self.transaction, packed }
    }
}

impl Record<Vec<u8>> {
    /// The values of a field in order, from one direction or from either.
    pub fn values(&self, field: Field, way: Option<Direction>) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.packed[..];
        let all = std::iter::from_fn(move || {
            let (&[field, way, length @ ..], after) = rest.split_first_chunk::<6>()?;
            let (value, after) = after.split_at_checked(u32::from_ne_bytes(length) as usize)?;
            rest = after;
            Some((field, usize::from(way), value))
        });
        all.filter(move |it| it.0 == field as u8 && way.is_none_or(|way| way.index() == it.1))
            .map(|(_, _, value)| value)
    }
}

pub(crate) fn pack(out: &mut Vec<u8>, field: Field, direction: Direction, value: &[u8]) {
    out.extend([field as u8, direction.index() as u8]);
    out.extend((value.len() as u32).to_ne_bytes());
    out.extend_from_slice(value);
}
