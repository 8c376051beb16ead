//! `byte_test`, `byte_jump`, `byte_extract` and `byte_math`.

use crate::rule::{
    Arithmetic, Bounds, ByteOp, ByteUse, Encoding, JumpOrigin, MAX_VARIABLES, Operand, Value,
};

type Variables = [u64; MAX_VARIABLES];

/// The most digits read when a rule gives no length.
const MAX_DIGITS: usize = 23;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Miss {
    /// More data could change the answer.
    Short,
    Wrong,
}

/// Capped far above any buffer's length, so that sums of offsets cannot overflow.
pub(super) fn resolve(operand: Operand, variables: &Variables) -> i64 {
    match operand {
        Operand::Fixed(value) => value.into(),
        Operand::Variable(index) => variables[usize::from(index)].min(1 << 40) as i64,
    }
}

/// Returns the new cursor.
pub(super) fn apply(
    op: &ByteOp,
    data: &[u8],
    cursor: usize,
    variables: &mut Variables,
    dce_big_endian: bool,
) -> Result<usize, Miss> {
    let at = resolve(op.offset, variables) + if op.relative { cursor as i64 } else { 0 };
    let at = usize::try_from(at).map_err(|_| Miss::Wrong)?;
    let rest = data.get(at..).ok_or(Miss::Short)?;
    let len = usize::try_from(resolve(op.len, variables)).map_err(|_| Miss::Wrong)?;
    let (mut number, used) = match op.encoding {
        _ if len == 0 && matches!(op.then, ByteUse::Jump { from: JumpOrigin::End, .. }) => (0, 0),
        Encoding::Text(radix) if len == 0 => {
            let digits = &rest[..rest.len().min(MAX_DIGITS)];
            parse_text(digits, radix).ok_or(if rest.is_empty() {
                Miss::Short
            } else {
                Miss::Wrong
            })?
        }
        Encoding::Text(radix) => {
            parse_text(rest.get(..len).ok_or(Miss::Short)?, radix).ok_or(Miss::Wrong)?
        }
        _ if len > 8 => return Err(Miss::Wrong),
        order => {
            let bytes = rest.get(..len).ok_or(Miss::Short)?.iter();
            let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
            let big = order == Encoding::Big || order == Encoding::Dce && dce_big_endian;
            (if big { bytes.fold(0, append) } else { bytes.rev().fold(0, append) }, len)
        }
    };
    let masked = |number: u64| {
        op.mask.map_or(number, |mask| (number & mask).unbounded_shr(mask.trailing_zeros()))
    };
    if !matches!(op.then, ByteUse::Math { .. }) {
        number = masked(number);
    }
    number =
        number.wrapping_mul(op.multiplier).checked_next_multiple_of(op.align).ok_or(Miss::Wrong)?;
    let value_of = |value| match value {
        Value::Fixed(value) => value,
        Value::Variable(index) => variables[usize::from(index)],
    };
    match op.then {
        ByteUse::Test { test, negated, value }
            if test.holds(number, value_of(value)) != negated =>
        {
            Ok(cursor)
        }
        // Text that runs to the end of the data may have more digits to come.
        ByteUse::Test { .. } if len == 0 && used == rest.len() => Err(Miss::Short),
        ByteUse::Test { .. } => Err(Miss::Wrong),
        ByteUse::Jump { from, post_offset } => {
            let origin = match from {
                JumpOrigin::Number => at + used,
                JumpOrigin::Start => 0,
                JumpOrigin::End => data.len(),
            };
            let target =
                origin as i64 + number.min(1 << 40) as i64 + resolve(post_offset, variables);
            Some(target.max(0) as usize).filter(|&target| target <= data.len()).ok_or(Miss::Short)
        }
        ByteUse::Extract { variable } => {
            variables[usize::from(variable)] = number;
            Ok(at + used)
        }
        ByteUse::Math { op, value, variable, moves_cursor } => {
            variables[usize::from(variable)] =
                masked(compute(op, number, value_of(value)).ok_or(Miss::Wrong)?);
            Ok(if moves_cursor { at + used } else { cursor })
        }
    }
}

fn compute(op: Arithmetic, left: u64, right: u64) -> Option<u64> {
    let shift = u32::try_from(right).unwrap_or(u32::MAX);
    Some(match op {
        Arithmetic::Add => left.wrapping_add(right),
        Arithmetic::Subtract => left.wrapping_sub(right),
        Arithmetic::Multiply => left.wrapping_mul(right),
        Arithmetic::Divide => left.checked_div(right)?,
        Arithmetic::ShiftLeft => left.unbounded_shl(shift),
        Arithmetic::ShiftRight => left.unbounded_shr(shift),
    })
}

/// Whether a numeric field is within one of the bounds. A negative one counts as zero, and one
/// that ends in `+` is known only to be at least that.
pub(super) fn is_within(text: &[u8], choices: &[Bounds]) -> bool {
    let number = if text.starts_with(b"-") { Some((0, 0)) } else { parse_text(text, 10) };
    number.is_some_and(|(number, _)| {
        choices.iter().any(|bounds| {
            let stays = if bounds.negated { number > bounds.max } else { bounds.max == u64::MAX };
            bounds.admits(number) && (stays || !text.ends_with(b"+"))
        })
    })
}

/// Reads a number as C's `strtoull` does, and says how many bytes that took.
pub(super) fn parse_text(text: &[u8], radix: u32) -> Option<(u64, usize)> {
    let (negative, unsigned) = match text.trim_ascii_start() {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    };
    let (radix, digits) = match (radix, unsigned) {
        (0 | 16, [b'0', b'x' | b'X', digit, ..]) if digit.is_ascii_hexdigit() => {
            (16, &unsigned[2..])
        }
        (0, [b'0', ..]) => (8, unsigned),
        (0, _) => (10, unsigned),
        _ => (radix, unsigned),
    };
    let values = digits.iter().map_while(|&digit| char::from(digit).to_digit(radix));
    let (mut number, mut count) = (0u64, 0);
    for value in values {
        number = number.checked_mul(radix.into())?.checked_add(value.into())?;
        count += 1;
    }
    (count != 0).then(|| {
        (if negative { number.wrapping_neg() } else { number }, text.len() - digits.len() + count)
    })
}
