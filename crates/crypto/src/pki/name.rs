//! Distinguished names, as text and as DER. Text lists the parts in the order of the DER, as
//! strongSwan and `openssl x509 -subject` do.

use x509_parser::asn1_rs::{Any, FromDer, Oid, Tag};
use x509_parser::x509::X509Name;

const EMAIL_ADDRESS: &str = "1.2.840.113549.1.9.1";
const DOMAIN_COMPONENT: &str = "0.9.2342.19200300.100.1.25";

/// The first spelling of each is the one shown.
const LABELS: &[(&str, &[&str])] = &[
    ("2.5.4.3", &["CN"]),
    ("2.5.4.4", &["SN", "surname"]),
    ("2.5.4.5", &["serialNumber"]),
    ("2.5.4.6", &["C"]),
    ("2.5.4.7", &["L"]),
    ("2.5.4.8", &["ST"]),
    ("2.5.4.9", &["street"]),
    ("2.5.4.10", &["O"]),
    ("2.5.4.11", &["OU"]),
    ("2.5.4.12", &["T", "title"]),
    ("2.5.4.13", &["D", "description"]),
    ("2.5.4.17", &["postalCode"]),
    ("2.5.4.41", &["N", "name"]),
    ("2.5.4.42", &["G", "GN", "givenName"]),
    ("2.5.4.43", &["I", "initials"]),
    ("2.5.4.46", &["dnQualifier"]),
    ("2.5.4.65", &["pseudonym"]),
    ("0.9.2342.19200300.100.1.1", &["UID"]),
    (DOMAIN_COMPONENT, &["DC"]),
    (EMAIL_ADDRESS, &["E", "email", "emailAddress"]),
    ("1.2.840.113549.1.9.2", &["UN", "unstructuredName"]),
    ("1.2.840.113549.1.9.8", &["UA", "unstructuredAddress"]),
];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Attribute {
    oid: Oid<'static>,
    /// Text, or else the bytes of a value that is not.
    value: Result<String, Vec<u8>>,
}

fn attributes(der: &[u8]) -> Option<Vec<Attribute>> {
    let (rest, name) = X509Name::from_der(der).ok()?;
    let attributes = name.iter_attributes().map(|attribute| Attribute {
        oid: attribute.attr_type().to_owned(),
        value: text(attribute.attr_value()).ok_or_else(|| attribute.as_slice().to_vec()),
    });
    let attributes: Vec<_> = attributes.collect();
    (rest.is_empty() && !attributes.is_empty()).then_some(attributes)
}

fn text(value: &Any) -> Option<String> {
    let wide = |width| {
        let unit = |bytes: &[u8]| bytes.iter().fold(0, |unit, &byte| unit << 8 | u32::from(byte));
        let letter = |bytes: &[u8]| char::from_u32(unit(bytes)).filter(|_| bytes.len() == width);
        value.data.chunks(width).map(letter).collect()
    };
    let utf8 = || String::from_utf8(value.data.to_vec()).ok();
    match value.tag() {
        Tag::Utf8String
        | Tag::PrintableString
        | Tag::Ia5String
        | Tag::NumericString
        | Tag::VisibleString => utf8(),
        // In practice it holds UTF-8 or Latin-1.
        Tag::TeletexString => utf8().or_else(|| wide(1)),
        Tag::BmpString => wide(2),
        Tag::UniversalString => wide(4),
        _ => None,
    }
}

/// Without what RFC 5280, section 7.1, ignores: string types, letter case and extra spaces.
pub(super) fn folded(der: &[u8]) -> Option<Vec<Attribute>> {
    let mut attributes = attributes(der)?;
    for text in attributes.iter_mut().flat_map(|attribute| &mut attribute.value) {
        *text = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    }
    Some(attributes)
}

pub(super) fn display(der: &[u8]) -> String {
    let escape = |letter| match letter {
        ',' => "\\,".to_owned(),
        '\'' => "'".to_owned(),
        _ => char::escape_debug(letter).to_string(),
    };
    let part = |Attribute { oid, value }| {
        let oid = oid.to_id_string();
        let known = LABELS.iter().find(|(known, _)| *known == oid);
        let label = known.map_or(oid.as_str(), |(_, labels)| labels[0]);
        match value {
            Ok(text) => format!("{label}={}", text.chars().map(escape).collect::<String>()),
            Err(bytes) => format!("{label}=#{}", hex::encode(bytes)),
        }
    };
    match attributes(der) {
        Some(attributes) => attributes.into_iter().map(part).collect::<Vec<_>>().join(", "),
        None => "(no name)".to_owned(),
    }
}

/// From `C=CH, CN=gw` or `/C=CH/CN=gw`. Quotes or a backslash keep a separator in a value.
pub(super) fn encode(text: &str) -> Result<Vec<u8>, String> {
    let separator = if text.starts_with('/') { '/' } else { ',' };
    let (mut parts, mut part, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => part.extend(letters.next()),
            '"' => is_quoted = !is_quoted,
            _ if letter == separator && !is_quoted => parts.push(std::mem::take(&mut part)),
            _ => part.push(letter),
        }
    }
    if is_quoted {
        return Err("a quotation mark in the distinguished name is not closed".into());
    }
    parts.push(part);
    let parts = parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty());
    Ok(element(SEQUENCE, &parts.map(encode_part).collect::<Result<Vec<_>, _>>()?.concat()))
}

const OID: u8 = 0x06;
const UTF8_STRING: u8 = 0x0c;
const PRINTABLE_STRING: u8 = 0x13;
const IA5_STRING: u8 = 0x16;
pub(super) const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;

fn encode_part(part: &str) -> Result<Vec<u8>, String> {
    let (label, value) = part.split_once('=').ok_or_else(|| {
        format!("{part:?} is not like `CN=gw`; write a comma within a value as `\\,`")
    })?;
    let (label, value) = (label.trim(), value.trim());
    let known =
        LABELS.iter().find(|(_, all)| all.iter().any(|one| one.eq_ignore_ascii_case(label)));
    let dotted = known.map_or(label, |(oid, _)| oid);
    let oid =
        dotted.parse::<Oid>().ok().filter(|oid| oid.to_id_string() == dotted).ok_or_else(|| {
            format!("{label:?} is not a part of a distinguished name, such as C, O, OU or CN")
        })?;
    let is_printable = |byte: u8| byte.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(&byte);
    let tag = match dotted {
        EMAIL_ADDRESS | DOMAIN_COMPONENT if value.is_ascii() => IA5_STRING,
        _ if value.bytes().all(is_printable) => PRINTABLE_STRING,
        _ => UTF8_STRING,
    };
    let pair = [element(OID, oid.as_bytes()), element(tag, value.as_bytes())].concat();
    Ok(element(SET, &element(SEQUENCE, &pair)))
}

pub(super) fn element(tag: u8, contents: &[u8]) -> Vec<u8> {
    let len = contents.len().to_be_bytes();
    let digits = &len[contents.len().leading_zeros() as usize / 8..];
    match contents.len() {
        short @ ..0x80 => [&[tag, short as u8], contents].concat(),
        _ => [&[tag, 0x80 | digits.len() as u8], digits, contents].concat(),
    }
}
