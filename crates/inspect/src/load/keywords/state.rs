//! Keywords that remember: bits, integers and rates.

use super::{Keyword, bytes, unknown_option};
use crate::load::Parsed;
use crate::load::draft::Draft;
use crate::load::listing::digest_of;
use crate::load::syntax::{decimal, named, one_of, parts};
use crate::rule::{Change, Effect, IntChange, IntOperand, Rate, RateKind, Test, Track};
use crate::shared::Slot;

pub(super) const KEYWORDS: &[Keyword] = &[
    ("flowbits", flow_bits),
    ("flowint", flow_int),
    ("xbits", host_bits),
    ("hostbits", host_bits),
    ("threshold", |draft, value| rate(None, value).map(|rate| draft.rates.push(rate))),
    // It comes first: a threshold counts only what the filter lets through.
    ("detection_filter", |draft, value| {
        rate(Some(RateKind::DetectionFilter), value).map(|r| draft.rates.insert(0, r))
    }),
];

const DEFAULT_HOST_BIT_SECONDS: u32 = 30;

#[derive(Clone, Copy)]
enum Command {
    Change(Change),
    Is(bool),
    NoAlert,
}

fn command(word: Option<&str>) -> Parsed<Command> {
    let commands = [
        ("set", Command::Change(Change::Set)),
        ("unset", Command::Change(Change::Unset)),
        ("toggle", Command::Change(Change::Toggle)),
        ("isset", Command::Is(true)),
        ("isnotset", Command::Is(false)),
        ("noalert", Command::NoAlert),
    ];
    one_of(word.unwrap_or_default(), &commands)
}

fn flow_bits(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let mut arguments = parts(value);
    let (command, names) = (command(arguments.next())?, arguments.next());
    let all = names.is_some_and(|names| names.contains('&'));
    let mut bits = || -> Parsed<Box<[u32]>> {
        let names = names.ok_or("it needs a name")?.split(if all { '&' } else { '|' });
        Ok(names.map(|name| draft.symbols.flow_bits.id(name.trim())).collect())
    };
    match command {
        Command::NoAlert => draft.logs = false,
        Command::Is(set) => {
            bits().map(|bits| draft.tests.push(Test::FlowBits { bits, all, set }))?
        }
        Command::Change(change) => {
            bits().map(|bits| {
                draft.effects.extend(bits.iter().map(|&bit| Effect::FlowBit { bit, change }))
            })?;
        }
    }
    Ok(())
}

fn flow_int(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let arguments: Vec<_> = parts(value).collect();
    let mut id = |name| draft.symbols.flow_ints.id(name);
    match arguments[..] {
        [name, state] => {
            let set = one_of(state, &[("isset", true), ("notset", false), ("isnotset", false)])?;
            draft.tests.push(Test::FlowIntIsSet { int: id(name), set });
        }
        [name, sign, operand] => {
            let int = id(name);
            let value =
                decimal(operand).map_or_else(|_| IntOperand::Int(id(operand)), IntOperand::Fixed);
            match one_of(
                sign,
                &[("=", IntChange::Assign), ("+", IntChange::Add), ("-", IntChange::Subtract)],
            ) {
                Ok(op) => draft.effects.push(Effect::FlowInt { int, op, value }),
                Err(_) => {
                    let (test, negated) = bytes::comparison(sign)?;
                    draft.tests.push(Test::FlowInt { int, test, negated, value });
                }
            }
        }
        _ => return Err("it needs a name, an operator and a value".into()),
    }
    Ok(())
}

fn host_bits(draft: &mut Draft<'_>, value: &str) -> Parsed {
    let mut arguments = parts(value);
    let command = command(arguments.next())?;
    let name = arguments.next().map(digest_of).ok_or("it needs a name");
    let (mut track, mut seconds) = (Track::Source, DEFAULT_HOST_BIT_SECONDS);
    for (option, value) in arguments.map(named) {
        match option {
            "track" => {
                let tracks = [
                    ("ip_src", Track::Source),
                    ("ip_dst", Track::Destination),
                    ("ip_pair", Track::Pair),
                ];
                track = one_of(value, &tracks)?;
            }
            "src" => track = Track::Source,
            "dst" => track = Track::Destination,
            "expire" => seconds = decimal(value)?,
            _ => return unknown_option(option),
        }
    }
    match command {
        Command::NoAlert => draft.logs = false,
        Command::Is(set) => draft.tests.push(Test::HostBit { name: name?, track, set }),
        Command::Change(change) => {
            draft.effects.push(Effect::HostBit { name: name?, track, change, seconds })
        }
    }
    Ok(())
}

pub(in crate::load) fn rate(mut kind: Option<RateKind>, value: &str) -> Parsed<Rate> {
    let kinds =
        [("limit", RateKind::Limit), ("threshold", RateKind::Threshold), ("both", RateKind::Both)];
    let tracks = [
        ("by_src", Track::Source),
        ("by_dst", Track::Destination),
        ("by_both", Track::Pair),
        ("by_flow", Track::Flow),
        ("by_rule", Track::Rule),
    ];
    let (mut track, mut count, mut seconds) = (None, None, None);
    for (option, value) in parts(value).map(named) {
        match &*option.to_ascii_lowercase() {
            "type" if kind.is_none() => kind = Some(one_of(value, &kinds)?),
            "track" => track = Some(one_of(value, &tracks)?),
            "count" => count = Some(decimal(value)?),
            "seconds" => seconds = Some(decimal(value)?),
            _ => return unknown_option(option),
        }
    }
    let count = count.filter(|count| (1..Slot::MAX_COUNT).contains(count));
    Ok(Rate {
        kind: kind.ok_or("it needs a type")?,
        track: track.ok_or("it needs a track")?,
        count: count
            .ok_or_else(|| format!("it needs a count from 1 to {}", Slot::MAX_COUNT - 1))?,
        seconds: seconds.ok_or("it needs seconds")?,
    })
}
