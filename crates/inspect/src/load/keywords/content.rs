//! `content` with its modifiers, `pcre`, and the keywords about a buffer's length.

use ngfwd_protocols::Field;

use super::{Keyword, bounds, no_value, unknown_option};
use crate::ffi::pcre::Options;
use crate::load::draft::{Draft, Place};
use crate::load::syntax::{self, named, negation, parts, quoted};
use crate::load::{Dialect, Parsed};
use crate::rule::{Content, Needle, Op, Operand, Source};

pub(super) const KEYWORDS: &[Keyword] = &[
    ("content", content),
    ("uricontent", |draft, value| {
        content(draft, value).and_then(|()| move_content(draft, Source::Field(Field::HttpUri)))
    }),
    ("rawbytes", |draft, value| {
        no_value(value).and_then(|()| move_content(draft, Source::Payload))
    }),
    ("nocase", |draft, value| modify(draft, value, |content| content.needle.ignore_case())),
    ("endswith", |draft, value| modify(draft, value, |content| content.at_end = true)),
    ("startswith", starts_with),
    ("offset", |draft, value| position(draft, value, false, false)),
    ("depth", |draft, value| position(draft, value, false, true)),
    ("distance", |draft, value| position(draft, value, true, false)),
    ("within", |draft, value| position(draft, value, true, true)),
    ("fast_pattern", fast_pattern),
    ("pcre", pcre),
    ("regex", pcre),
    ("isdataat", is_data_at),
    ("bsize", size),
    ("bufferlen", size),
    ("urilen", uri_length),
];

pub(super) fn needle(text: &str) -> Parsed<Needle> {
    Needle::new(syntax::content_bytes(text)?).ok_or_else(|| "it is empty".into())
}

fn content(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let (negated, value) = negation(value);
    let (text, modifiers) = quoted(value)?;
    draft.push(Op::Content(Content::new(needle(text)?, negated)), false);
    for (name, value) in parts(modifiers).map(named) {
        match &*name.to_ascii_lowercase() {
            "fast_pattern_offset" | "fast_pattern_length" => {}
            "nocase" | "fast_pattern" | "offset" | "depth" | "distance" | "within" => {
                super::apply(draft, name, value)?
            }
            _ => return unknown_option(name),
        }
    }
    Ok(())
}

/// The older syntax names a content's buffer after it.
pub(super) fn move_content(draft: &mut Draft<'_>, source: Source) -> Parsed {
    *draft.last_content()?.0 = Place::of(in_dialect(source, draft.dialect));
    Ok(())
}

/// Snort 2's header buffer has the lines as they were sent, and the empty line after them.
fn in_dialect(source: Source, dialect: Dialect) -> Source {
    match (source, dialect) {
        (Source::Field(Field::HttpHeader), Dialect::Snort2) => Source::Field(Field::HttpHeaderRaw),
        _ => source,
    }
}

fn modify(draft: &mut Draft<'_>, value: &str, change: fn(&mut Content)) -> Parsed {
    no_value(value)?;
    change(draft.last_content()?.1);
    Ok(())
}

/// A hint: which part of the content to scan for is chosen when rules are compiled.
fn fast_pattern(draft: &mut Draft<'_>, value: &str) -> Parsed {
    // Snort leaves such a content to its scanner, which ignores case.
    if draft.is_snort() && value.eq_ignore_ascii_case("only") {
        draft.last_content()?.1.needle.ignore_case();
    }
    modify(draft, "", |content| content.preferred = true)
}

fn starts_with(draft: &mut Draft<'_>, value: &str) -> Parsed {
    no_value(value)?;
    let len = draft.last_content()?.1.needle.len();
    position(draft, &len.to_string(), false, true)
}

fn position(draft: &mut Draft<'_>, value: &str, relative: bool, is_span: bool) -> Parsed {
    let operand = draft.operand(value)?;
    let content = draft.last_content()?.1;
    let placed = content.relative || content.span.is_some() || content.skip != Operand::Fixed(0);
    if placed && content.relative != relative {
        return Err("one content cannot have both depth or offset and distance or within".into());
    }
    if is_span && operand.fixed().is_some_and(|span| i64::from(span) < content.needle.len() as i64)
    {
        return Err(format!("{value} is less than the length of the content"));
    }
    content.relative = relative;
    if is_span {
        content.span = Some(operand);
    } else {
        content.skip = operand;
    }
    Ok(())
}

fn pcre(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let (negated, value) = negation(value);
    let (text, modifiers) = quoted(value).unwrap_or((value, ""));
    let delimited = match text.strip_prefix('m').unwrap_or(text).split_at_checked(1) {
        Some((delimiter, rest)) if delimiter == "/" || text.starts_with('m') => {
            rest.rsplit_once(delimiter)
        }
        _ => None,
    };
    let (pattern, letters) = delimited.ok_or("it must have the form \"/expression/flags\"")?;
    // What follows a comma names variables for the captures, which only logs would show.
    let letters = letters.split(',').next().unwrap_or_default().trim();
    let spelled_out = parts(modifiers).filter(|&name| name != "fast_pattern").map(|name| {
        syntax::one_of(
            name,
            &[("nocase", 'i'), ("dotall", 's'), ("multiline", 'm'), ("relative", 'R')],
        )
    });
    let (mut options, mut relative, mut source) = (Options::default(), false, None);
    for letter in letters.chars().map(Ok).chain(spelled_out) {
        match letter? {
            'R' => relative = true,
            // Lifts Snort's limit on backtracking, which here holds for every rule.
            'O' => {}
            'B' => source = source.or(Some(Source::Payload)),
            letter if options.add(letter) => {}
            letter => {
                source = Some(in_dialect(Source::Field(flagged_field(letter)?), draft.dialect))
            }
        }
    }
    let selected = draft.selected.clone().unwrap_or(Place::PAYLOAD);
    let place = source.filter(|&source| source != selected.source).map_or(selected, Place::of);
    let regex = draft.symbols.regex(syntax::exact(pattern)?, options, place.source.grows())?;
    draft.steps.push((place, Op::Regex { regex, relative, negated }));
    Ok(())
}

fn flagged_field(letter: char) -> Parsed<Field> {
    Ok(match letter {
        'U' => Field::HttpUri,
        'I' => Field::HttpUriRaw,
        'P' => Field::HttpRequestBody,
        'Q' => Field::FileData,
        'H' => Field::HttpHeader,
        'D' => Field::HttpHeaderRaw,
        'M' => Field::HttpMethod,
        'C' | 'K' => Field::HttpCookie,
        'S' => Field::HttpStatCode,
        'Y' => Field::HttpStatMsg,
        'V' => Field::HttpUserAgent,
        'W' => Field::HttpHost,
        'Z' => Field::HttpHostRaw,
        _ => return Err(format!("`{letter}` is not a flag")),
    })
}

fn is_data_at(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let (negated, value) = negation(value);
    let mut options = parts(value);
    let count = draft.operand(options.next().unwrap_or_default())?;
    let mut relative = false;
    for option in options {
        relative |= syntax::one_of(option, &[("relative", true), ("rawbytes", false)])?;
    }
    // Suricata reads this after a content as `endswith`, which differs for a negated one.
    if (count, relative, negated) == (Operand::Fixed(1), true, true)
        && !draft.is_snort()
        && draft.selected_at < draft.steps.len()
        && let Some((_, Op::Content(content))) = draft.steps.last_mut()
    {
        content.at_end = true;
        return Ok(());
    }
    // Suricata counts a relative position from 1, and every other from 0.
    let extra = u8::from(!relative || draft.is_snort());
    draft.push(Op::DataAt { count, extra, relative, negated }, relative);
    Ok(())
}

fn size(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let (range, option) = value.split_once(',').unwrap_or((value, ""));
    let relative = syntax::one_of(option.trim(), &[("relative", true), ("", false)])?;
    draft.push(Op::Size { bounds: bounds::parse_size(range, draft.dialect)?, relative }, false);
    Ok(())
}

fn uri_length(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let (range, form) =
        value.split_once(',').unwrap_or((value, if draft.is_snort() { "raw" } else { "norm" }));
    let field =
        syntax::one_of(form.trim(), &[("norm", Field::HttpUri), ("raw", Field::HttpUriRaw)])?;
    draft.require(
        field,
        Op::Size { bounds: bounds::parse_size(range, draft.dialect)?, relative: false },
    );
    Ok(())
}
