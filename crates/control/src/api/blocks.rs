//! Blocked addresses.

use axum::Json;
use axum::extract::{Query, State};
use ngfwd_api::Problem;
use ngfwd_api::blocks::{BlockQuery, BlockRequest, Blocks, UnblockRequest, Unblocked};
use utoipa_axum::routes;

use super::listing::{Listing, listing};
use super::{Routes, Shared};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(blocks)).routes(routes!(block)).routes(routes!(unblock))
}

/// The addresses that are blocked.
#[utoipa::path(get, path = "/v1/blocks", params(BlockQuery),
    responses((status = OK, body = Blocks), (status = "4XX", body = Problem)))]
async fn blocks(State(daemon): Shared, Query(query): Query<BlockQuery>) -> Listing {
    listing(daemon, move |daemon| crate::blocks::list(daemon, &query)).await
}

/// Drop all traffic from and to some addresses for a time, whatever policy says.
///
/// It answers when live flows are stopped too. Blocks outlast reloads and restarts, and there
/// can be 10,000. On any error, nothing has changed.
#[utoipa::path(post, path = "/v1/block", request_body = BlockRequest,
    responses((status = OK, body = Blocks), (status = "4XX", body = Problem)))]
async fn block(State(daemon): Shared, Json(request): Json<BlockRequest>) -> Listing {
    listing(daemon, move |daemon| crate::blocks::block(daemon, &request)).await
}

/// End blocks before their time. On any error, nothing has changed.
#[utoipa::path(post, path = "/v1/unblock", request_body = UnblockRequest,
    responses((status = OK, body = Unblocked), (status = "4XX", body = Problem)))]
async fn unblock(State(daemon): Shared, Json(request): Json<UnblockRequest>) -> Listing {
    listing(daemon, move |daemon| crate::blocks::unblock(daemon, &request)).await
}
