//! Users, lists and domains.

use axum::Json;
use axum::extract::{Query, State};
use ngfwd_api::Problem;
use ngfwd_api::objects::{Bind, Binding, Lists, Unbind, UserQuery, Users};
use utoipa_axum::routes;

use super::listing::{Listing, listing};
use super::problem::{Answer, blocking};
use super::{Routes, Shared};
use crate::objects;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(users))
        .routes(routes!(bind))
        .routes(routes!(unbind))
        .routes(routes!(lists))
}

/// Who is at which address.
#[utoipa::path(get, path = "/v1/users", params(UserQuery),
    responses((status = OK, body = Users), (status = "4XX", body = Problem)))]
async fn users(State(daemon): Shared, Query(query): Query<UserQuery>) -> Listing {
    listing(daemon, move |daemon| objects::users::list(daemon, &query)).await
}

/// Say who is at an address, or what state its device is in, for a time.
///
/// It answers when live flows have been judged again. Bindings outlast reloads but not a restart.
#[utoipa::path(post, path = "/v1/bind", request_body = Bind,
    responses((status = OK, body = Binding), (status = "4XX", body = Problem)))]
async fn bind(State(daemon): Shared, Json(request): Json<Bind>) -> Answer<Binding> {
    blocking(daemon, move |daemon| objects::users::bind(daemon, &request)).await
}

/// Forget an address's user and posture. The answer is what they were.
#[utoipa::path(post, path = "/v1/unbind", request_body = Unbind,
    responses((status = OK, body = Binding), (status = "4XX", body = Problem)))]
async fn unbind(State(daemon): Shared, Json(request): Json<Unbind>) -> Answer<Binding> {
    blocking(daemon, move |daemon| objects::users::unbind(daemon, &request)).await
}

/// The size and age of each list, and how many addresses each of policy's domains has.
#[utoipa::path(get, path = "/v1/lists", responses((status = OK, body = Lists)))]
async fn lists(State(daemon): Shared) -> Listing {
    listing(daemon, |daemon| Ok(objects::list(daemon))).await
}
