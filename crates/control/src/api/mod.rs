//! The control API: HTTP and JSON on a Unix socket. Each module has the routes of one subject, and
//! the OpenAPI description is made from the same declarations that route requests.

mod blocks;
mod capture;
mod change;
mod flows;
mod ha;
mod listing;
mod metrics;
mod objects;
mod ports;
mod probes;
mod problem;
mod socket;
mod status;
mod tables;
mod tls;
mod trace;
mod why;

use std::sync::Arc;

use axum::extract::State;
use axum::{Json, Router, middleware};
use utoipa::openapi::{InfoBuilder, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::metrics::MetricsPort;
pub use self::socket::Socket;
use crate::Daemon;

type Routes = OpenApiRouter<Arc<Daemon>>;
type Shared = State<Arc<Daemon>>;

fn routes() -> Routes {
    Routes::new()
        .routes(routes!(openapi))
        .merge(status::routes())
        .merge(change::routes())
        .merge(why::routes())
        .merge(capture::routes())
        .merge(metrics::routes())
        .merge(ports::routes())
        .merge(trace::routes())
        .merge(flows::routes())
        .merge(tables::routes())
        .merge(blocks::routes())
        .merge(objects::routes())
        .merge(tls::routes())
        .merge(ha::routes())
}

pub(crate) fn router(daemon: Arc<Daemon>) -> Router {
    let router =
        Router::from(routes()).layer(middleware::map_request(problem::refuse_query_in_order));
    router.layer(middleware::map_response(problem::as_json)).with_state(daemon)
}

/// The API, in OpenAPI 3.1.
pub fn description() -> String {
    format!("{:#}\n", serde_json::json!(document()))
}

fn document() -> OpenApi {
    let mut document = routes().into_openapi();
    document.info = InfoBuilder::new().title("ngfwd").version("1").build();
    document
}

/// This description.
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = OK, body = Object)))]
async fn openapi() -> Json<OpenApi> {
    Json(document())
}
