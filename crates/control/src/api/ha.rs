//! The nodes of one firewall.

use axum::Json;
use axum::extract::State;
use ngfwd_api::Problem;
use ngfwd_api::ha::Ha;
use utoipa_axum::routes;

use super::problem::{Answer, blocking};
use super::{Routes, Shared};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(ha)).routes(routes!(promote)).routes(routes!(demote))
}

/// This node's role, its peers, and whether it is safe to fail over.
#[utoipa::path(get, path = "/v1/ha", responses((status = OK, body = Ha)))]
async fn ha(State(daemon): Shared) -> Json<Ha> {
    Json(crate::ha::describe(&daemon))
}

/// Take the shared addresses, and announce them.
#[utoipa::path(post, path = "/v1/ha/promote",
    responses((status = OK, body = Ha), (status = "4XX", body = Problem)))]
async fn promote(State(daemon): Shared) -> Answer<Ha> {
    blocking(daemon, |daemon| crate::ha::set_role(daemon, true)).await
}

/// Give up the shared addresses.
#[utoipa::path(post, path = "/v1/ha/demote",
    responses((status = OK, body = Ha), (status = "4XX", body = Problem)))]
async fn demote(State(daemon): Shared) -> Answer<Ha> {
    blocking(daemon, |daemon| crate::ha::set_role(daemon, false)).await
}
