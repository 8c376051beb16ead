//! The fields of a transaction, which the log takes apart again. A step's lowest bit is a
//! direction, and the rest of it is `NAME=VALUE`.

use ngfwd_control::EveFormat;
use ngfwd_dataplane::{Detail, Event};
use ngfwd_inspect::RecordKind::{Dns, File, Http, Quic, Ssh, Tls};
use ngfwd_inspect::{Field, Record};
use ngfwd_wire::Time;

use crate::script::{self, Step};

/// The upper bits of the options choose the kind of record.
pub(super) fn log(input: &[u8]) -> bool {
    let (options, steps) = script::read(input);
    let kind = [Http, Dns, Tls, Quic, Ssh, File][usize::from(options >> 3) % 6];
    let packed = Vec::from_iter(steps.filter_map(pack).flatten());
    let has_fields = !packed.is_empty();
    let event = Event {
        port: 0,
        record: Some(Record { kind, transaction: 0, packed }),
        ..Event::bare(Time::from_secs(1_700_000_000), Detail::Record(kind))
    };
    let mut line = Vec::new();
    EveFormat::default().append(&event, &mut line);
    let line = String::from_utf8(line).expect("the log is UTF-8");
    assert_eq!(line.find(char::is_control), Some(line.len() - 1), "{line:?}");
    has_fields
}

fn pack((way, text): Step<'_>) -> Option<Vec<u8>> {
    let at = memchr::memchr(b'=', text)?;
    let (name, value) = (&text[..at], &text[at + 1..]);
    let field = Field::ALL.into_iter().find(|field| field.name().as_bytes() == name)?;
    let mut packed = vec![field as u8, way & 1];
    packed.extend((value.len() as u32).to_ne_bytes());
    packed.extend_from_slice(value);
    Some(packed)
}
