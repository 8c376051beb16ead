//! What is in force, and what has been counted.

use axum::Json;
use axum::extract::{Query, State};
use ngfwd_api::Problem;
use ngfwd_api::network::{self, Neighbors, NetworkQuery};
use ngfwd_api::policy::{Policy, PolicyQuery};
use ngfwd_api::rules::{RuleQuery, Rules};
use ngfwd_api::tunnels::{TunnelQuery, Tunnels};
use ngfwd_api::workers::{DropQuery, Drops, Workers};
use utoipa_axum::routes;

use super::listing::{Listing, listing};
use super::problem::{Answer, blocking};
use super::{Routes, Shared};
use crate::views;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(ip_routes))
        .routes(routes!(neighbors))
        .routes(routes!(tunnels))
        .routes(routes!(policy))
        .routes(routes!(rules))
        .routes(routes!(workers))
        .routes(routes!(drops))
}

/// Connected and configured routes, and whether each can be used now.
#[utoipa::path(get, path = "/v1/routes", operation_id = "routes", params(NetworkQuery),
    responses((status = OK, body = network::Routes), (status = "4XX", body = Problem)))]
async fn ip_routes(State(daemon): Shared, Query(query): Query<NetworkQuery>) -> Listing {
    listing(daemon, move |daemon| views::network::routes(daemon, &query)).await
}

/// The Ethernet addresses of next hops.
#[utoipa::path(get, path = "/v1/neighbors", params(NetworkQuery),
    responses((status = OK, body = Neighbors), (status = "4XX", body = Problem)))]
async fn neighbors(State(daemon): Shared, Query(query): Query<NetworkQuery>) -> Listing {
    listing(daemon, move |daemon| views::network::neighbors(daemon, &query)).await
}

/// VPN tunnels: their state, their traffic, and why each last failed.
#[utoipa::path(get, path = "/v1/tunnels", params(TunnelQuery),
    responses((status = OK, body = Tunnels), (status = "4XX", body = Problem)))]
async fn tunnels(State(daemon): Shared, Query(query): Query<TunnelQuery>) -> Listing {
    listing(daemon, move |daemon| views::tunnels::list(daemon, &query)).await
}

/// Policy rules, with their lines and hits.
#[utoipa::path(get, path = "/v1/policy", params(PolicyQuery),
    responses((status = OK, body = Policy), (status = "4XX", body = Problem)))]
async fn policy(State(daemon): Shared, Query(query): Query<PolicyQuery>) -> Listing {
    listing(daemon, move |daemon| views::policy::list(daemon, &query)).await
}

/// IPS rules: those loaded, with their matches, and those rejected, with the reason.
#[utoipa::path(get, path = "/v1/rules", params(RuleQuery),
    responses((status = OK, body = Rules), (status = "4XX", body = Problem)))]
async fn rules(State(daemon): Shared, Query(query): Query<RuleQuery>) -> Listing {
    listing(daemon, move |daemon| views::rules::list(daemon, &query)).await
}

/// Each worker's load, share of the work, and cycles per packet.
#[utoipa::path(get, path = "/v1/workers", responses((status = OK, body = Workers)))]
async fn workers(State(daemon): Shared) -> Json<Workers> {
    Json(views::workers::list(&daemon))
}

/// Dropped packets by reason.
#[utoipa::path(get, path = "/v1/drops", params(DropQuery),
    responses((status = OK, body = Drops), (status = "4XX", body = Problem)))]
async fn drops(State(daemon): Shared, Query(query): Query<DropQuery>) -> Answer<Drops> {
    blocking(daemon, move |daemon| views::workers::drops(daemon, &query)).await
}
