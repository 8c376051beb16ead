//! The daemon as a whole.

use axum::Json;
use axum::extract::State;
use ngfwd_api::status::Status;
use utoipa_axum::routes;

use super::{Routes, Shared};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(status))
}

/// What is running, and whether it awaits confirmation or a restart.
#[utoipa::path(get, path = "/v1/status", responses((status = OK, body = Status)))]
async fn status(State(daemon): Shared) -> Json<Status> {
    let running = daemon.running();
    Json(Status {
        version: env!("CARGO_PKG_VERSION").into(),
        uptime_seconds: daemon.started.elapsed().as_secs(),
        workers: running.config.dataplane.workers(),
        config: running.source.path.display().to_string(),
        file_ignored: running.stand_in.is_some(),
        revision: running.revision,
        unconfirmed: running.unconfirmed(),
        needs_restart: running.needs_restart.clone(),
        rules_loaded: running.rules.engine.listing().len(),
    })
}
