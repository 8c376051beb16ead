//! Answers that may be large, or wait for the workers.

use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::problem::{Failure, blocking};
use crate::Daemon;

pub(super) type Listing = Result<Response, Failure>;

/// Even the JSON is made off the control thread. Such jobs run one at a time, and the rest wait
/// without a thread, so no number of them keeps a reload or a rollback from its turn.
pub(super) async fn listing<T: Serialize>(
    daemon: Arc<Daemon>,
    job: impl FnOnce(&Daemon) -> anyhow::Result<T> + Send + 'static,
) -> Listing {
    let turn = daemon.listing_turn.clone().lock_owned().await;
    let json = blocking(daemon, move |daemon| {
        let _turn = turn;
        Ok(serde_json::to_vec(&job(daemon)?)?)
    });
    Ok(([(CONTENT_TYPE, "application/json")], json.await?.0).into_response())
}
