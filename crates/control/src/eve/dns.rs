//! The `dns` object, in Suricata's version 2.

use ngfwd_inspect::Field::{self, *};
use serde_json::{Map, Value};

use super::object::{Fields, Object};

const FLAGS: [(&str, u8); 6] = [("qr", 15), ("aa", 10), ("tc", 9), ("rd", 8), ("ra", 7), ("z", 6)];
#[rustfmt::skip]
const CODES: &[(i64, &str)] = &[
    (0, "NOERROR"), (1, "FORMERR"), (2, "SERVFAIL"), (3, "NXDOMAIN"), (4, "NOTIMP"), (5, "REFUSED"),
    (6, "YXDOMAIN"), (7, "YXRRSET"), (8, "NXRRSET"), (9, "NOTAUTH"), (10, "NOTZONE"),
];
#[rustfmt::skip]
const TYPES: &[(i64, &str)] = &[
    (1, "A"), (2, "NS"), (5, "CNAME"), (6, "SOA"), (10, "NULL"), (11, "WKS"), (12, "PTR"),
    (13, "HINFO"), (15, "MX"), (16, "TXT"), (17, "RP"), (24, "SIG"), (25, "KEY"), (28, "AAAA"),
    (29, "LOC"), (33, "SRV"), (35, "NAPTR"), (37, "CERT"), (39, "DNAME"), (41, "OPT"), (43, "DS"),
    (44, "SSHFP"), (46, "RRSIG"), (47, "NSEC"), (48, "DNSKEY"), (50, "NSEC3"), (51, "NSEC3PARAM"),
    (52, "TLSA"), (59, "CDS"), (60, "CDNSKEY"), (65, "HTTPS"), (99, "SPF"), (249, "TKEY"),
    (250, "TSIG"), (255, "ANY"), (256, "URI"),
];

fn name(names: &[(i64, &str)], number: i64) -> String {
    names.iter().find(|it| it.0 == number).map_or_else(|| number.to_string(), |it| it.1.into())
}

fn types(fields: Fields<'_>, field: Field) -> impl Iterator<Item = String> {
    fields.texts(field).map(|text| name(TYPES, text.parse().unwrap_or(0)))
}

/// An alert has the message under `query` or `answer`.
pub(super) fn object(fields: Fields<'_>, in_alert: bool) -> Object {
    let flags = fields.number(DnsFlags).unwrap_or(0);
    let is_answer = flags >> 15 != 0;
    let questions = fields.texts(DnsQuestionName).zip(types(fields, DnsQuestionType));
    let questions: Vec<_> = questions
        .map(|(name, kind)| Object::default().with("rrname", name).with("rrtype", kind))
        .collect();
    let message = Object(questions.first().map(|first| first.0.clone()).unwrap_or_default())
        .with("queries", (questions.len() > 1).then_some(questions))
        .with("version", 2)
        .with("type", if is_answer { "answer" } else { "query" })
        .with("id", fields.number(DnsId))
        .with("opcode", flags >> 11 & 15);
    let message = if is_answer {
        answer(message, flags, fields)
    } else {
        message.with("tx_id", fields.0.transaction).with("z", (flags & 0x40 != 0).then_some(true))
    };
    match (in_alert, is_answer) {
        (false, _) => message,
        (true, false) => Object::default().with("query", vec![message]),
        (true, true) => Object::default().with("answer", message),
    }
}

fn answer(message: Object, flags: i64, fields: Fields<'_>) -> Object {
    let answers = section(fields, [DnsAnswerName, DnsAnswerType, DnsAnswerTtl, DnsAnswerData]);
    let authorities = [DnsAuthorityName, DnsAuthorityType, DnsAuthorityTtl, DnsAuthorityData];
    let mut grouped = Map::new();
    for (kind, Object(record)) in types(fields, DnsAnswerType).zip(&answers) {
        let data = ["rdata", "soa", "srv"].iter().find_map(|&key| record.get(key)).cloned();
        if let Value::Array(group) = grouped.entry(kind).or_insert(Value::Array(Vec::new())) {
            group.extend(data);
        }
    }
    let set = FLAGS.into_iter().filter(|(_, bit)| flags >> bit & 1 != 0);
    set.fold(message, |message, (flag, _)| message.with(flag, true))
        .with("flags", format!("{flags:x}"))
        .with("rcode", name(CODES, flags & 15))
        .with("answers", answers)
        .with("grouped", grouped)
        .with("authorities", section(fields, authorities))
}

fn section(fields: Fields<'_>, [names, kinds, ttls, data]: [Field; 4]) -> Vec<Object> {
    let heads = fields.texts(names).zip(types(fields, kinds)).zip(fields.texts(ttls));
    let records = heads.zip(fields.texts(data)).map(|(((name, kind), ttl), data)| {
        let (key, data) = match &*kind {
            "SOA" => {
                let keys = ["mname", "rname", "serial", "refresh", "retry", "expire", "minimum"];
                ("soa", parts(&data, &keys))
            }
            "SRV" => ("srv", parts(&data, &["priority", "weight", "port", "name"])),
            _ => ("rdata", data.into()),
        };
        let record = Object::default().with("rrname", name).with("rrtype", kind);
        record.with("ttl", ttl.parse::<u32>().ok()).with(key, data)
    });
    records.collect()
}

/// Every part but a name is a number.
fn parts(data: &str, keys: &[&str]) -> Value {
    let parts = keys.iter().zip(data.splitn(keys.len(), ' '));
    let add = |object: Object, (key, part): (&&str, &str)| match part.parse::<u32>() {
        Ok(number) if !key.ends_with("name") => object.with(key, number),
        _ => object.with(key, part),
    };
    parts.fold(Object::default(), add).into()
}
