//! Live flows and their translations.

use axum::Json;
use axum::extract::{Query, RawQuery, State};
use axum::http::StatusCode;
use ngfwd_api::Problem;
use ngfwd_api::flows::{FlowFilter, FlowPage, Flows, Kill, Nat};
use serde::de::DeserializeOwned;
use utoipa_axum::routes;

use super::listing::{Listing, listing};
use super::problem::Failure;
use super::{Routes, Shared};
use crate::views;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(flows)).routes(routes!(nat)).routes(routes!(kill))
}

/// The flows that a filter picks.
///
/// Workers visit every flow between packets, so it takes longer the more there are.
#[utoipa::path(get, path = "/v1/flows", params(FlowFilter, FlowPage),
    responses((status = OK, body = Flows), (status = "4XX", body = Problem)))]
async fn flows(State(daemon): Shared, query: RawQuery) -> Listing {
    let (filter, page) = split(query)?;
    listing(daemon, move |daemon| views::flows::list(daemon, filter, &page)).await
}

/// NAT's rules, and the translated flows that a filter picks.
#[utoipa::path(get, path = "/v1/nat", params(FlowFilter, FlowPage),
    responses((status = OK, body = Nat), (status = "4XX", body = Problem)))]
async fn nat(State(daemon): Shared, query: RawQuery) -> Listing {
    let (filter, page) = split(query)?;
    listing(daemon, move |daemon| views::nat::list(daemon, filter, &page)).await
}

/// End every flow that a filter picks, and list the largest 100.
///
/// A TCP connection passes nothing more, and its next packet resets both ends. Policy decides
/// whether anyone may start again.
#[utoipa::path(post, path = "/v1/kill", request_body = Kill,
    responses((status = OK, body = Flows), (status = "4XX", body = Problem)))]
async fn kill(State(daemon): Shared, Json(request): Json<Kill>) -> Listing {
    listing(daemon, |daemon| views::flows::kill(daemon, request)).await
}

/// Serde cannot both flatten one struct into another and refuse a misspelt key.
fn split(RawQuery(query): RawQuery) -> Result<(FlowFilter, FlowPage), Failure> {
    let pairs = query.iter().flat_map(|query| query.split('&'));
    let (page, filter): (Vec<_>, Vec<_>) =
        pairs.partition(|pair| pair.starts_with("limit=") || pair.starts_with("sort="));
    Ok((read(&filter)?, read(&page)?))
}

fn read<T: DeserializeOwned>(pairs: &[&str]) -> Result<T, Failure> {
    let parse = || anyhow::Ok(Query::try_from_uri(&format!("/?{}", pairs.join("&")).parse()?)?.0);
    parse().map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
}
