//! Ports.

use axum::Json;
use axum::extract::State;
use ngfwd_api::ports::Ports;
use utoipa_axum::routes;

use super::{Routes, Shared};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(ports))
}

/// Each port's link, and what its device has carried and lost.
#[utoipa::path(get, path = "/v1/ports", responses((status = OK, body = Ports)))]
async fn ports(State(daemon): Shared) -> Json<Ports> {
    Json(daemon.ports())
}
