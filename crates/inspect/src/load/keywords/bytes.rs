//! Keywords that read numbers and encodings out of a buffer.

use super::{Keyword, unknown_option};
use crate::load::Parsed;
use crate::load::draft::Draft;
use crate::load::syntax::{named, negation, number, one_of, parts};
use crate::rule::{
    Arithmetic, Asn1, ByteOp, ByteUse, Carrier, Comparison, Encoding, JumpOrigin, Op, Operand,
    RawScope, Value,
};

pub(super) const KEYWORDS: &[Keyword] = &[
    ("byte_test", byte_test),
    ("byte_jump", byte_jump),
    ("byte_extract", byte_extract),
    ("byte_math", byte_math),
    ("ber_data", |draft, value| ber(draft, value, true)),
    ("ber_skip", |draft, value| ber(draft, value, false)),
    ("asn1", asn1),
    ("rpc", rpc),
];

/// A comparison, and whether it is negated.
pub(super) fn comparison(text: &str) -> Parsed<(Comparison, bool)> {
    use Comparison::*;
    let (negated, sign) = negation(text);
    let signs = [
        ("=", Equal),
        ("==", Equal),
        ("<", Less),
        ("<=", LessOrEqual),
        (">", Greater),
        (">=", GreaterOrEqual),
        ("&", And),
        ("^", Xor),
    ];
    Ok((if sign.is_empty() { Equal } else { one_of(sign, &signs)? }, negated))
}

fn byte_test(draft: &mut Draft<'_>, text: &str) -> Parsed {
    let arguments: Vec<_> = parts(text).collect();
    let [len, sign, operand, offset, ref options @ ..] = arguments[..] else {
        return Err("it needs a length, an operator, a value and an offset".into());
    };
    let (test, negated) = comparison(sign)?;
    let then = ByteUse::Test { test, negated, value: value(draft, operand)? };
    add(draft, len, offset, then, options)
}

fn byte_jump(draft: &mut Draft<'_>, text: &str) -> Parsed {
    let arguments: Vec<_> = parts(text).collect();
    let [len, offset, ref options @ ..] = arguments[..] else {
        return Err("it needs a length and an offset".into());
    };
    add(
        draft,
        len,
        offset,
        ByteUse::Jump { from: JumpOrigin::Number, post_offset: Operand::Fixed(0) },
        options,
    )
}

fn byte_extract(draft: &mut Draft<'_>, text: &str) -> Parsed {
    let arguments: Vec<_> = parts(text).collect();
    let [len, offset, name, ref options @ ..] = arguments[..] else {
        return Err("it needs a length, an offset and a name".into());
    };
    let variable = draft.define_variable(name)?;
    add(draft, len, offset, ByteUse::Extract { variable }, options)
}

fn byte_math(draft: &mut Draft<'_>, text: &str) -> Parsed {
    use Arithmetic::*;
    let mut options: Vec<_> = parts(text).collect();
    let mut take = |name: &str| {
        let index = options.iter().position(|option| named(option).0 == name);
        index
            .map(|index| named(options.remove(index)).1)
            .ok_or_else(|| format!("it needs `{name}`"))
    };
    let signs = [
        ("+", Add),
        ("-", Subtract),
        ("*", Multiply),
        ("/", Divide),
        ("<<", ShiftLeft),
        (">>", ShiftRight),
    ];
    let (len, offset, op) = (take("bytes")?, take("offset")?, one_of(take("oper")?, &signs)?);
    let (value, variable) =
        (value(draft, take("rvalue")?)?, draft.define_variable(take("result")?)?);
    add(
        draft,
        len,
        offset,
        ByteUse::Math { op, value, variable, moves_cursor: !draft.is_snort() },
        &options,
    )
}

fn value(draft: &Draft<'_>, text: &str) -> Parsed<Value> {
    // As in C, a leading zero means octal.
    let octal = text.strip_prefix('0').and_then(|digits| u64::from_str_radix(digits, 8).ok());
    match (draft.variable(text), octal) {
        (Some(index), _) => Ok(Value::Variable(index)),
        (None, Some(value)) => Ok(Value::Fixed(value)),
        (None, None) => number(text).map(Value::Fixed),
    }
}

fn add(draft: &mut Draft<'_>, len: &str, offset: &str, then: ByteUse, options: &[&str]) -> Parsed {
    let (len, offset) = (draft.operand(len)?, draft.operand(offset)?);
    let mut op = ByteOp {
        len,
        offset,
        relative: false,
        encoding: Encoding::Big,
        mask: None,
        multiplier: 1,
        align: 1,
        then,
    };
    let (mut is_text, mut radix) = (false, if draft.is_snort() { 10 } else { 0 });
    let radixes = [("hex", 16), ("dec", 10), ("oct", 8)];
    for (name, value) in options.iter().copied().map(named) {
        match (&*name.to_ascii_lowercase(), &mut op.then) {
            ("relative", _) => op.relative = true,
            ("big" | "little" | "dce" | "endian", _) => {
                let orders =
                    [("big", Encoding::Big), ("little", Encoding::Little), ("dce", Encoding::Dce)];
                op.encoding = one_of(if value.is_empty() { name } else { value }, &orders)?;
            }
            ("string", _) => {
                (is_text, radix) =
                    (true, if value.is_empty() { radix } else { one_of(value, &radixes)? })
            }
            ("hex" | "dec" | "oct", _) => radix = one_of(name, &radixes)?,
            ("bitmask", _) => op.mask = Some(number(value)?),
            ("multiplier", _) => op.multiplier = number::<u16>(value)?.into(),
            ("align", _) => op.align = one_of(value, &[("", 4), ("2", 2), ("4", 4)])?,
            ("from_beginning", ByteUse::Jump { from, .. }) => *from = JumpOrigin::Start,
            ("from_end", ByteUse::Jump { from, .. }) => *from = JumpOrigin::End,
            ("post_offset", ByteUse::Jump { post_offset, .. }) => {
                *post_offset = draft.operand(value)?
            }
            _ => return unknown_option(name),
        }
    }
    let longest = if is_text { 23 } else { 8 };
    if len.fixed().is_some_and(|len| !(0..=longest).contains(&len)) {
        return Err(format!("it can read {longest} bytes at most"));
    }
    if is_text {
        op.encoding = Encoding::Text(radix);
    }
    let relative = op.relative;
    draft.push(Op::Bytes(Box::new(op)), relative);
    Ok(())
}

fn ber(draft: &mut Draft<'_>, value: &str, enter: bool) -> Parsed {
    let (tag, option) = value.split_once(',').unwrap_or((value, ""));
    let optional = one_of(option.trim(), &[("optional", true), ("", false)])?;
    draft.push(Op::Ber { tag: number(tag)?, enter, optional }, true);
    Ok(())
}

fn asn1(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let mut checks = Asn1::default();
    let mut words = value.split([',', ' ']).filter(|word| !word.is_empty());
    while let Some(word) = words.next() {
        match word {
            "bitstring_overflow" => checks.bitstring_overflow = true,
            "double_overflow" => checks.double_overflow = true,
            "oversize_length" => {
                checks.oversize_length = Some(number(words.next().unwrap_or_default())?)
            }
            "absolute_offset" | "relative_offset" => {
                checks.offset = number(words.next().unwrap_or_default())?;
                checks.relative = word == "relative_offset";
            }
            _ => return unknown_option(word),
        }
    }
    let relative = checks.relative;
    draft.push(Op::Asn1(Box::new(checks)), relative);
    Ok(())
}

/// `program,version,procedure` of an ONC RPC call (RFC 5531) that starts a packet's payload.
fn rpc(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let carriers =
        [Carrier::Tcp, Carrier::Udp].map(|carrier| draft.header.carriers[carrier as usize]);
    let record_mark = match carriers {
        [true, false] => 4,
        [false, true] => 0,
        _ => return Err("the rule's protocol must be tcp or udp".into()),
    };
    let wanted: Vec<_> = parts(value).collect();
    if !(1..=3).contains(&wanted.len()) {
        return Err("it needs a program, and may have a version and a procedure".into());
    }
    draft.raw = Some(RawScope::Packet);
    let selected = draft.selected.take();
    let is_call = (4, "0");
    for (offset, word) in [12, 16, 20].into_iter().zip(wanted).chain([is_call]) {
        if word != "*" {
            byte_test(draft, &format!("4,=,{},{}", number::<u32>(word)?, record_mark + offset))?;
        }
    }
    draft.selected = selected;
    Ok(())
}
