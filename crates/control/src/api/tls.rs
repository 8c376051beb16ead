//! Decryption.

use axum::extract::{Query, State};
use ngfwd_api::Problem;
use ngfwd_api::tls::{Tls, TlsQuery};
use utoipa_axum::routes;

use super::listing::{Listing, listing};
use super::{Routes, Shared};
use crate::views;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(tls))
}

/// The rules about decrypting, what has failed, and the automatic exemptions.
#[utoipa::path(get, path = "/v1/tls", params(TlsQuery),
    responses((status = OK, body = Tls), (status = "4XX", body = Problem)))]
async fn tls(State(daemon): Shared, Query(query): Query<TlsQuery>) -> Listing {
    listing(daemon, move |daemon| Ok(views::tls::describe(daemon, &query))).await
}
