//! The objects that describe transactions and files.

use ngfwd_inspect::Field::{self, *};
use ngfwd_inspect::{Record, RecordKind};
use ngfwd_wire::Direction::{ToClient, ToServer};
use time::OffsetDateTime;

use super::dns;
use super::object::{Fields, Object};

/// What a record adds to its event.
pub(super) fn entries(record: &Record<Vec<u8>>, in_alert: bool) -> Object {
    let (fields, event) = (Fields(record, None), Object::default());
    let (event, object) = match record.kind {
        RecordKind::Http => (event, http(fields)),
        RecordKind::Dns => (event, dns::object(fields, in_alert)),
        RecordKind::Tls => (event, tls(fields)),
        RecordKind::Quic => (event, quic(fields)),
        RecordKind::Ssh => (event, ssh(fields)),
        RecordKind::File => (event.with("http", http(fields)), file(fields)),
    };
    event.with("tx_id", record.transaction).with(record.kind.name(), object)
}

fn http(fields: Fields<'_>) -> Object {
    let (request, response) = (fields.going(ToServer), fields.going(ToClient));
    let port = request.text(HttpHostRaw).and_then(|it| it.rsplit_once(':')?.1.parse::<u16>().ok());
    let media_type = response.text(HttpContentType);
    let keys = [
        ("hostname", HttpHost),
        ("url", HttpUriRaw),
        ("http_user_agent", HttpUserAgent),
        ("http_refer", HttpReferer),
        ("http_method", HttpMethod),
        ("protocol", HttpProtocol),
    ];
    Object::default()
        .with_texts(request, &keys)
        .with("http_port", port)
        .with("http_content_type", media_type.as_deref().and_then(|it| it.split(';').next()))
        .with("status", response.number(HttpStatCode))
        .with("redirect", response.text(HttpLocation))
        .with("length", response.number(HttpContentLen))
}

fn fingerprint(fields: Fields<'_>, hash: Field, string: Field) -> Object {
    Object::default().with_texts(fields, &[("hash", hash), ("string", string)])
}

fn hello(fields: Fields<'_>, server_name: Field) -> Object {
    Object::default()
        .with_texts(fields, &[("sni", server_name), ("ja4", Ja4Hash)])
        .with("ja3", fingerprint(fields, Ja3Hash, Ja3String))
        .with("ja3s", fingerprint(fields, Ja3sHash, Ja3sString))
}

fn tls(fields: Fields<'_>) -> Object {
    let server = fields.going(ToClient);
    let version = server.text(TlsVersion).or(fields.text(TlsVersion)).map(|it| match &*it {
        "sslv2" => "SSLv2".into(),
        "sslv3" => "SSLv3".into(),
        "1.0" => "TLSv1".into(),
        number => format!("TLS {number}"),
    });
    let date = |field| {
        let moment = OffsetDateTime::from_unix_timestamp(server.number(field)?).ok()?;
        let (hour, minute, second) = moment.to_hms();
        Some(format!("{}T{hour:02}:{minute:02}:{second:02}", moment.date()))
    };
    let keys = [
        ("subject", TlsCertSubject),
        ("issuerdn", TlsCertIssuer),
        ("serial", TlsCertSerial),
        ("fingerprint", TlsCertFingerprint),
    ];
    hello(fields, TlsSni)
        .with_texts(server, &keys)
        .with("version", version)
        .with("notbefore", date(TlsCertNotBefore))
        .with("notafter", date(TlsCertNotAfter))
}

fn quic(fields: Fields<'_>) -> Object {
    let version =
        fields.0.values(QuicVersion, None).find_map(<[u8]>::first_chunk::<4>).map(|it| match it {
            [b'Q', ..] => String::from_utf8_lossy(it).into_owned(),
            _ => format!("{:x}", u32::from_be_bytes(*it)),
        });
    hello(fields, QuicSni).with("version", version).with("ua", fields.text(QuicUserAgent))
}

fn ssh(fields: Fields<'_>) -> Object {
    let side = |fields, hash, string| {
        Object::default()
            .with_texts(fields, &[("proto_version", SshProto), ("software_version", SshSoftware)])
            .with("hassh", fingerprint(fields, hash, string))
    };
    Object::default()
        .with("client", side(fields.going(ToServer), SshHassh, SshHasshString))
        .with("server", side(fields.going(ToClient), SshHasshServer, SshHasshServerString))
}

fn file(fields: Fields<'_>) -> Object {
    let size = fields.number(FileSize);
    Object::default()
        .with_texts(fields, &[("filename", FileName), ("sha256", FileSha256)])
        .with("state", if size.is_some() { "CLOSED" } else { "TRUNCATED" })
        .with("size", size)
        .with("stored", false)
        .with("tx_id", fields.0.transaction)
}

#[cfg(test)]
#[path = "records_tests.rs"]
mod tests;
