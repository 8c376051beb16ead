//! Health and readiness, for whatever runs the daemon in a container.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use ngfwd_dataplane::Counter;
use tokio::time;

use super::Shared;
use crate::Daemon;

/// Workers publish their clocks this often.
const GLANCE: Duration = Duration::from_millis(10);
const GLANCES: usize = 80;

pub(super) fn router() -> Router<Arc<Daemon>> {
    Router::new().route("/healthz", get(health)).route("/readyz", get(readiness))
}

async fn health(State(daemon): Shared) -> (StatusCode, &'static str) {
    let clocks = || daemon.counters.by_worker().map(|it| it.get(Counter::Cycles));
    let before = Vec::from_iter(clocks());
    for _ in 0..GLANCES {
        time::sleep(GLANCE).await;
        if clocks().zip(&before).all(|(now, &before)| now != before) {
            return (StatusCode::OK, "every worker is polling\n");
        }
    }
    (StatusCode::SERVICE_UNAVAILABLE, "a worker is stuck\n")
}

async fn readiness(State(daemon): Shared) -> (StatusCode, &'static str) {
    let snapshot = daemon.snapshot();
    let links =
        (0..daemon.running().config.devices().len()).filter(|&it| snapshot.health().has_link(it));
    if daemon.workers.sessions.is_held() {
        (StatusCode::SERVICE_UNAVAILABLE, "sessions are being restored or saved\n")
    } else if links.count() == 0 {
        (StatusCode::SERVICE_UNAVAILABLE, "no port has a link\n")
    } else {
        (StatusCode::OK, "forwarding\n")
    }
}
