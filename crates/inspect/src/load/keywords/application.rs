//! Keywords that test one field of a transaction by themselves.

use ngfwd_protocols::{ANOMALIES, Field};

use super::{Keyword, bounds, content, no_value, unknown_option};
use crate::ffi::pcre::Options;
use crate::load::Parsed;
use crate::load::draft::Draft;
use crate::load::syntax::{decimal, named, negation, one_of, parts, unquoted};
use crate::rule::*;

pub(super) const KEYWORDS: &[Keyword] = &[
    ("filename", |draft, value| contains(draft, Field::FileName, value, true)),
    ("filemagic", |draft, value| contains(draft, Field::FileMagic, value, true)),
    ("fileext", file_extension),
    ("filesize", |draft, value| number(draft, Field::FileSize, value)),
    // Nothing is stored, but the rule is still one about files.
    ("filestore", |draft, _| {
        draft.require(Field::FileName, Op::Size { bounds: Bounds::ANY, relative: false });
        Ok(())
    }),
    ("ssh.protoversion", ssh_version),
    ("ssh.softwareversion", |draft, value| {
        among(draft, Field::SshSoftware, [unquoted(value)], false)
    }),
    ("http_version_match", http_version),
    ("ftpdata_command", |draft, value| among(draft, Field::FtpDataCommand, [value], false)),
    ("ftpbounce", |draft, value| {
        no_value(value).map(|()| draft.require(Field::FtpActiveAddress, Op::ForeignAddress))
    }),
    ("dce_iface", dce_interface),
    ("dcerpc.iface", dce_interface),
    ("dce_opnum", dce_opnum),
    ("dcerpc.opnum", dce_opnum),
    ("sip_method", sip_method),
    ("sip_stat_code", sip_status),
    ("app-layer-event", anomaly),
];

fn text(value: &str, nocase: bool) -> Parsed<Content> {
    let (negated, value) = negation(value);
    let mut content = Content::new(content::needle(unquoted(value))?, negated);
    if nocase {
        content.needle.ignore_case();
    }
    Ok(content)
}

pub(super) fn contains(draft: &mut Draft<'_>, field: Field, value: &str, nocase: bool) -> Parsed {
    text(value, nocase).map(|content| draft.require(field, Op::Content(content)))
}

fn begins(draft: &mut Draft<'_>, field: Field, value: &str) -> Parsed {
    let content = text(value, false)?;
    draft.require(
        field,
        Op::Content(Content { span: Some(Operand::Fixed(content.needle.len() as i32)), ..content }),
    );
    Ok(())
}

/// The field is, or is not, exactly one of `words`, whatever its case.
pub(super) fn among<'a>(
    draft: &mut Draft<'_>,
    field: Field,
    words: impl IntoIterator<Item = &'a str>,
    negated: bool,
) -> Parsed {
    let choices: Vec<_> = words.into_iter().map(|word| format!("\\Q{word}\\E")).collect();
    let regex = draft.symbols.regex(
        &format!("(?i)^(?:{})\\z", choices.join("|")),
        Options::default(),
        false,
    )?;
    draft.require(field, Op::Regex { regex, relative: false, negated });
    Ok(())
}

pub(super) fn number(draft: &mut Draft<'_>, field: Field, value: &str) -> Parsed {
    bounds::parse(value, false).map(|bounds| draft.require(field, Op::Number([bounds].into())))
}

fn file_extension(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let (negated, extension) = negation(value);
    let content = text(&format!(".{}", unquoted(extension)), true)?;
    draft.require(Field::FileName, Op::Content(Content { negated, at_end: true, ..content }));
    Ok(())
}

/// Splits a list whose items are all negated, or none.
pub(super) fn choices(value: &str) -> Parsed<(Vec<&str>, bool)> {
    let (negations, words): (Vec<_>, _) =
        unquoted(value).split([',', '|', ' ']).filter(|w| !w.is_empty()).map(negation).unzip();
    match negations.split_first() {
        Some((first, rest)) if rest.iter().all(|other| other == first) => Ok((words, *first)),
        _ => Err("it needs values that are all negated, or none".into()),
    }
}

fn ssh_version(draft: &mut Draft<'_>, value: &str) -> Parsed {
    match unquoted(value) {
        "2_compat" => among(draft, Field::SshProto, ["2", "2.0", "1.99"], false),
        version => among(draft, Field::SshProto, [version], false),
    }
}

fn http_version(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let known = [("1.0", "HTTP/1.0"), ("1.1", "HTTP/1.1"), ("2.0", "HTTP/2")];
    let versions: Parsed<Vec<_>> =
        unquoted(value).split_whitespace().map(|word| one_of(word, &known)).collect();
    among(draft, Field::HttpProtocol, versions?, false)
}

fn sip_method(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let (words, negated) = choices(value)?;
    among(draft, Field::SipMethod, words, negated)
}

/// One digit stands for its whole class of codes.
fn sip_status(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let bounds = |word: &str| match decimal::<u16>(word)?.into() {
        class @ 1..=9 => Ok(Bounds::between(class * 100, class * 100 + 99)),
        code => Ok(Bounds::between(code, code)),
    };
    let codes: Parsed<_> = choices(value)?.0.into_iter().map(bounds).collect();
    codes.map(|codes| draft.require(Field::SipStatCode, Op::Number(codes)))
}

fn dce_interface(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let mut options = parts(value)
        .map(|part| Some(named(part).1).filter(|rest| !rest.is_empty()).unwrap_or(part));
    let uuid = options.next().unwrap_or_default().to_ascii_lowercase();
    if uuid.len() != 36 || hex::decode(uuid.replace('-', "")).is_err() {
        return Err(format!("`{uuid}` is not a UUID"));
    }
    let mut version = None;
    // Calls are put together from their fragments, so `any_frag` always holds.
    for option in options.filter(|&option| option != "any_frag") {
        let digits = option.find(|c: char| c.is_ascii_digit()).map(|at| option.split_at(at));
        let Some((sign, digits)) = digits else { return unknown_option(option) };
        version = Some((super::bytes::comparison(sign)?, decimal(digits)?));
    }
    begins(draft, Field::DceInterface, &uuid)?;
    if let Some(((test, negated), version)) = version {
        let op = ByteOp {
            len: Operand::Fixed(0),
            offset: Operand::Fixed(0),
            relative: true,
            encoding: Encoding::Text(10),
            mask: None,
            multiplier: 1,
            align: 1,
            then: ByteUse::Test { test, negated, value: Value::Fixed(version) },
        };
        draft.require_more(Op::Bytes(Box::new(op)));
    }
    Ok(())
}

fn dce_opnum(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let opnums: Parsed<_> =
        choices(value)?.0.into_iter().map(|word| bounds::parse(word, true)).collect();
    opnums.map(|opnums| draft.require(Field::DceOpnum, Op::Number(opnums)))
}

fn anomaly(draft: &mut Draft<'_>, name: &str) -> Parsed {
    if !ANOMALIES.iter().any(|known| known.eq_ignore_ascii_case(name)) {
        return Err(format!("`{name}` is not an event that the parsers raise"));
    }
    among(draft, Field::Anomaly, [name], false)
}
