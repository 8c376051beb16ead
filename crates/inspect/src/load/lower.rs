//! Turns a finished draft into a rule, settling what its dialect leaves implicit.

use std::sync::Arc;

use ngfwd_protocols::Field;
use ngfwd_wire::Direction;

use super::draft::{Draft, Place};
use super::{Dialect, Parsed};
use crate::rule::*;

pub(super) fn lower(mut draft: Draft<'_>) -> Parsed<Rule> {
    let signature = draft.signature()?;
    if draft.selected.as_ref().is_some_and(|place| place.source != Source::Payload)
        && draft.selected_at == draft.steps.len()
        && !draft.is_snort()
    {
        return Err("the last buffer has nothing to match".into());
    }
    let has_variables = !draft.variables.is_empty();
    let mut sections = sections(std::mem::take(&mut draft.steps))?;
    if !has_variables {
        sections.sort_by_key(|section| stage(section.source));
    }
    narrow_to_fields(&mut draft, &sections)?;
    let raw = raw_scope(&draft, &sections);

    let payload_is_body = draft.dialect == Dialect::Snort3
        && !draft.raw_data
        && raw != RawScope::Packet
        && draft.header.carriers[Carrier::Tcp as usize]
        && sections.iter().any(|section| section.source == Source::Payload);

    if let Some(apps) = draft.services {
        let header = draft.symbols.header(draft.header.clone());
        draft.tests.push(Test::Service { apps, header });
        draft.header.ports =
            std::array::from_fn(|_| Arc::new(RangeSet::from_ranges(vec![(0, NO_PORT.into())])));
    }
    if sections.is_empty() && is_about_addresses(&draft) {
        draft.tests.push(Test::FirstPacket);
    }
    Ok(Rule {
        signature,
        action: draft.action,
        logs: draft.logs,
        header: draft.symbols.header(draft.header),
        apps: draft.apps,
        directions: draft.directions,
        tests: draft.tests.into(),
        sections: sections.into(),
        raw,
        payload_is_body,
        has_variables,
        effects: draft.effects.into(),
        rates: draft.rates.into(),
        exemptions: Vec::new(),
    })
}

fn sections(steps: Vec<(Place, Op)>) -> Parsed<Vec<Section>> {
    let mut grouped: Vec<(Place, Vec<Op>)> = Vec::new();
    for (place, op) in steps {
        match grouped.iter_mut().find(|(known, _)| *known == place) {
            Some((_, ops)) => ops.push(op),
            None => grouped.push((place, vec![op])),
        }
    }
    if grouped.len() > MAX_SECTIONS {
        return Err(format!("the rule reads more than {MAX_SECTIONS} buffers"));
    }
    let section = |(place, mut ops): (Place, Vec<Op>)| {
        prepare(&mut ops);
        Section { source: place.source, transforms: place.transforms.into(), ops: ops.into() }
    };
    Ok(grouped.into_iter().map(section).collect())
}

/// Puts the cheapest steps first, and marks the searches that need no second try.
fn prepare(ops: &mut [Op]) {
    let undecoded = ops.iter().position(|op| matches!(op, Op::Base64 { .. })).unwrap_or(ops.len());
    ops[..undecoded].sort_by_key(|op| !matches!(op, Op::Size { relative: false, .. }));
    // `steady`: retrying earlier steps can only move the cursor forward.
    let (mut moved, mut steady) = (false, true);
    for op in ops {
        match op {
            Op::Content(content) => {
                content.relative &= moved;
                let open_ended = steady && content.span.is_none() && !content.negated;
                content.decisive = !content.has_variable() && (!content.relative || open_ended);
                moved |= !content.negated;
                steady &= !content.has_variable();
            }
            Op::Size { .. } | Op::DataAt { .. } => {}
            Op::Bytes(op) if matches!(op.then, ByteUse::Test { .. }) => {}
            Op::Base64 { .. } => (moved, steady) = (false, true),
            _ => (moved, steady) = (true, false),
        }
    }
}

/// The order in which buffers become known.
fn stage(source: Source) -> u8 {
    match source {
        Source::Packet(_) => 0,
        Source::Field(field) if field.is_stream() => 3,
        Source::Field(Field::FileName | Field::FileMagic) => 1,
        Source::Field(_) if source.is_per_file() => 4,
        Source::Field(_) => 1,
        Source::Payload => 2,
    }
}

/// Limits the rule to the protocols and directions that have its fields.
fn narrow_to_fields(draft: &mut Draft<'_>, sections: &[Section]) -> Parsed {
    let fields = || sections.iter().filter_map(|section| section.source.field());
    let answers = draft.directions == [false, true]
        || fields().any(|f| f.direction() == Some(Direction::ToClient));
    for field in fields() {
        draft.apps = draft.apps.and(Apps::of(field.protocols()));
        if draft.apps.is_empty() {
            return Err(format!("`{}` does not go with the rule's protocol", field.name()));
        }
        // Snort 3 lets a rule about a response look back at the request.
        let looks_back = answers && draft.dialect == Dialect::Snort3 && !field.is_stream();
        match field.direction() {
            Some(Direction::ToServer) if looks_back => {}
            Some(direction) => draft.directions[direction.reverse().index()] = false,
            None => {}
        }
        if draft.directions == [false; 2] {
            return Err(format!("`{}` does not go with the rule's direction", field.name()));
        }
    }
    Ok(())
}

fn raw_scope(draft: &Draft<'_>, sections: &[Section]) -> RawScope {
    let about_a_packet = |test: &Test| {
        use Measure::*;
        matches!(test, Test::Bits { .. } | Test::IpOption(_))
            || matches!(test, Test::Number(measure, _) if !matches!(measure, IpProtocol | IpVersion))
    };
    let counts_from_start = |op: &Op| {
        matches!(op, Op::Content(content)
            if !content.relative && (content.span.is_some() || content.skip != Operand::Fixed(0)))
    };
    let mut payload_ops =
        sections.iter().filter(|s| s.source == Source::Payload).flat_map(|s| &s.ops);
    if let Some(scope) = draft.raw {
        scope
    } else if draft.tests.iter().any(about_a_packet)
        || sections.iter().any(|s| matches!(s.source, Source::Packet(_)))
    {
        RawScope::Packet
    } else if draft.is_snort()
        || payload_ops.any(counts_from_start)
        || draft.tests.iter().any(|test| matches!(test, Test::StreamSize { .. }))
    {
        RawScope::Anchored
    } else {
        RawScope::Stream
    }
}

/// Suricata's "IP-only" rules, which judge a flow rather than each of its packets.
fn is_about_addresses(draft: &Draft<'_>) -> bool {
    let of_the_flow = |test: &Test| {
        matches!(
            test,
            Test::Number(Measure::IpProtocol | Measure::IpVersion, _) | Test::HostBit { .. }
        )
    };
    !draft.is_snort()
        && draft.apps == Apps::ANY
        && draft.directions == [true; 2]
        && draft.tests.iter().all(of_the_flow)
}
