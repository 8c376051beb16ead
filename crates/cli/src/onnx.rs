//! Turns the ONNX files of `[scores]` into functions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ngfwd_apps::{Inference, LONGEST_INPUT};
use ngfwd_config::{Config, ScoreModel};
use tract_onnx::prelude::*;

pub(crate) fn equip(config: &Config) -> Result<()> {
    for ScoreModel { name, path, contents, scorer } in &config.scores {
        let inference = contained(|| load(contents));
        let context = || format!("[scores.{name}] cannot use {}", path.display());
        scorer.equip(inference.with_context(context)?);
    }
    Ok(())
}

/// The library asserts much about a model, and a reload must not end the daemon.
fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("it is malformed")))
}

fn load(mut file: &[u8]) -> Result<Inference> {
    let model = tract_onnx::onnx().model_for_read(&mut file).context("it is not an ONNX model")?;
    let model = model.into_typed()?;
    ensure!(model.inputs.len() == 1, "it must have one input");
    let input = model.input_fact(0)?;
    let (kind, Some((length, batch))) = (input.datum_type, input.shape.split_last()) else {
        bail!("its input must be a row of numbers");
    };
    let length =
        length.as_i64().map(|it| it as usize).filter(|it| (1..=LONGEST_INPUT).contains(it));
    let length = length.with_context(|| {
        format!("its input's last dimension must be fixed, and at most {LONGEST_INPUT}")
    })?;
    ensure!(kind.is_number(), "its input must be a row of numbers");
    let shape = [vec![1; batch.len()], vec![length]].concat();
    let plan = model.into_optimized()?.into_runnable()?;
    let infer = move |bytes: &[u8]| {
        let padded = Vec::from_iter(bytes.iter().copied().chain(std::iter::repeat(0)).take(length));
        let input = Tensor::from_shape(&shape, &padded)?.cast_to_dt(kind)?.into_owned();
        let outputs = plan.run(tvec![input.into()])?;
        let last = outputs.last().context("it has no output")?.cast_to::<f32>()?;
        last.try_as_plain_ram()?.as_slice::<f32>()?.last().copied().context("its output is empty")
    };
    let trial = infer(b"www.example.com")?;
    ensure!((0.0..=1.0).contains(&trial), "its output must be from 0 to 1, but one was {trial}");
    Ok(Box::new(move |bytes| contained(|| infer(bytes)).ok()))
}
