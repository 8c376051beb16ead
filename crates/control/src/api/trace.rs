//! Tracing an imagined connection.

use axum::Json;
use axum::extract::State;
use ngfwd_api::Problem;
use ngfwd_api::trace::{Trace, TraceRequest};
use tokio::sync::Mutex;
use utoipa_axum::routes;

use super::problem::{Answer, blocking};
use super::{Routes, Shared};
use crate::Explainer;

/// Each trace compiles a policy and routes of its own, so they take turns.
static TURN: Mutex<()> = Mutex::const_new(());

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(trace))
}

/// Say what would become of a new connection, decision by decision.
///
/// It uses the configuration, rules, blocks and health of links that are in force. It sends
/// nothing, and changes no flow, table, counter or log.
#[utoipa::path(post, path = "/v1/trace", request_body = TraceRequest,
    responses((status = OK, body = Trace), (status = "4XX", body = Problem)))]
async fn trace(State(daemon): Shared, Json(request): Json<TraceRequest>) -> Answer<Trace> {
    let turn = TURN.lock().await;
    blocking(daemon, move |daemon| {
        let (_turn, running) = (turn, daemon.running());
        let (config, file, engine) = (&running.config, running.file(), &running.rules.engine);
        Explainer { config, file, engine }.trace(&request, Some(&daemon.snapshot()))
    })
    .await
}
