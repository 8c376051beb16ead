//! Content codings, undone as the bytes arrive and within a budget.

mod codec;
mod inflate;
#[cfg(test)]
mod tests;
mod zlib;

pub(crate) use self::codec::Codecs;
use self::codec::{Codec, Coding};
pub(crate) use self::inflate::{Inflater, Wrapper};
use crate::buffer::Charge;
use crate::parser::Context;
use crate::{Limit, Pools};

const MAX_LAYERS: usize = 2;
const OUTPUT_BYTES: usize = 16 << 10;
/// Each byte received may become this many.
const MAX_RATIO: usize = 128;
/// How far output may run ahead of that ratio.
const MAX_BURST: usize = 1 << 20;
/// Restarting a codec takes about as long as this much output, and empty members give none.
const MEMBER_COST: usize = 1024;

pub(crate) enum Event<'a> {
    Data(&'a [u8]),
    Corrupt,
    Bomb,
    TooManyLayers,
}

/// Takes what a decoder finds; false when it wants no more data.
pub(crate) type Output<'a> = dyn FnMut(Event<'_>, &mut Context<'_>) -> bool + 'a;

/// A token bucket for output, which bounds both the expansion and the work of one call.
pub(crate) struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(MAX_BURST)
    }
}

impl Budget {
    pub(crate) fn earn(&mut self, input: usize) {
        self.0 = self.0.min(MAX_BURST) + input * MAX_RATIO;
    }

    pub(crate) fn spend(&mut self, output: usize) -> bool {
        let covered = output <= self.0;
        self.0 = self.0.saturating_sub(output);
        covered
    }
}

/// One coding's state. The codec is borrowed when the first byte arrives.
#[derive(Default)]
struct Layer {
    coding: Option<Coding>,
    codec: Option<Codec>,
    charge: Charge,
    produced: bool,
}

#[derive(Default)]
pub(crate) struct Decoder {
    /// Outermost first.
    layers: [Layer; MAX_LAYERS],
    budget: Budget,
    too_many_layers: bool,
}

impl Decoder {
    /// `codings` is a `Content-Encoding` value. Codings that are not known are passed over.
    pub(crate) fn new(codings: &[u8]) -> Self {
        let mut codings = codings.rsplit(|byte| b", \t".contains(byte)).filter_map(Coding::named);
        let layers = std::array::from_fn(|_| Layer { coding: codings.next(), ..Layer::default() });
        Self { layers, budget: Budget::default(), too_many_layers: codings.next().is_some() }
    }

    pub(crate) fn prefetch(&self) {
        if let Some(Codec::Inflate(inflater)) = &self.layers[0].codec {
            ngfwd_wire::prefetch_all(&**inflater);
        }
    }

    pub(crate) fn is_coded(&self) -> bool {
        self.layers.iter().any(|layer| layer.coding.is_some())
    }

    /// False when there is no use in writing more.
    pub(crate) fn write(
        &mut self,
        data: &[u8],
        cx: &mut Context<'_>,
        out: &mut Output<'_>,
    ) -> bool {
        if std::mem::take(&mut self.too_many_layers) {
            cx.sink.limit(Limit::Decompression, 0);
            out(Event::TooManyLayers, cx);
        }
        self.budget.earn(data.len());
        decode(&mut self.layers, &mut self.budget, data, cx, out)
    }

    pub(crate) fn reset(&mut self, pools: &mut Pools) {
        for layer in std::mem::take(&mut self.layers) {
            layer.codec.into_iter().for_each(|codec| pools.codecs.give(codec));
        }
    }
}

fn decode(
    layers: &mut [Layer],
    budget: &mut Budget,
    data: &[u8],
    cx: &mut Context<'_>,
    out: &mut Output<'_>,
) -> bool {
    let [layer, inner @ ..] = layers else { return out(Event::Data(data), cx) };
    let Some(coding) = layer.coding else { return decode(inner, budget, data, cx, out) };
    let codec = layer.codec.get_or_insert_with(|| cx.pools.codecs.take(coding));
    let mut buffer = cx.pools.codecs.output();
    let mut rest = data;
    let outcome = loop {
        cx.sink.decompressing(true);
        let step = codec.step(rest, &mut buffer[..]);
        cx.sink.decompressing(false);
        cx.sink.pause();
        rest = &rest[step.read..];
        let ended_member = step.written < OUTPUT_BYTES && step.read != 0 && !rest.is_empty();
        if !budget.spend(step.written + if ended_member { MEMBER_COST } else { 0 }) {
            break Err(Event::Bomb);
        }
        layer.produced |= step.written != 0;
        if step.written != 0 && !decode(inner, budget, &buffer[..step.written], cx, out) {
            break Ok(false);
        }
        if let Some(failure) = step.failure {
            break Err(failure);
        }
        if step.written < OUTPUT_BYTES && (rest.is_empty() || step.read + step.written == 0) {
            break Ok(true);
        }
    };
    cx.pools.codecs.outputs.give(buffer);
    layer.charge.set(codec.memory());
    outcome.unwrap_or_else(|failure| {
        let mislabelled = !layer.produced && matches!(failure, Event::Corrupt);
        out(failure, cx);
        if mislabelled {
            layer.coding = None;
            return decode(inner, budget, data, cx, out);
        }
        cx.sink.limit(Limit::Decompression, rest.len());
        false
    })
}
