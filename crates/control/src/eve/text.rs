//! Values that EVE spells as text, written without allocating.

use ngfwd_wire::{Time, Tuple};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use time::{Duration, OffsetDateTime};

pub(super) struct Timestamp(pub(super) Time);

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        // Sixty-four bits of nanoseconds end in 2554, well inside the calendar.
        let moment = OffsetDateTime::UNIX_EPOCH + Duration::seconds(self.0.secs().cast_signed());
        let ((year, month, day), (hour, minute, second)) =
            (moment.to_calendar_date(), moment.to_hms());
        let (month, micros) = (u8::from(month), self.0.nanos() / 1000 % 1_000_000);
        out.collect_str(&format_args!(
            "{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{micros:06}+0000"
        ))
    }
}

/// IANA's keyword, or the number.
pub(super) struct Protocol<'a>(pub(super) &'a Tuple);

impl Serialize for Protocol<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let name = match self.0.protocol {
            1 => "ICMP",
            2 => "IGMP",
            4 => "IP-in-IP",
            6 => "TCP",
            17 => "UDP",
            41 => "IPv6",
            47 => "GRE",
            50 => "ESP",
            51 => "AH",
            58 => "IPv6-ICMP",
            132 => "SCTP",
            number => return out.collect_str(&format_args!("{number:03}")),
        };
        out.serialize_str(name)
    }
}

pub(super) struct Hex(pub(super) u8);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&format_args!("{:02x}", self.0))
    }
}

/// One boolean field for each TCP flag.
pub(super) struct Flags(pub(super) u8);

impl Serialize for Flags {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut map = out.serialize_map(None)?;
        for (bit, name) in ["fin", "syn", "rst", "psh", "ack", "urg"].into_iter().enumerate() {
            map.serialize_entry(name, &(self.0 >> bit & 1 != 0))?;
        }
        map.end()
    }
}
