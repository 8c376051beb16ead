//! Packet capture.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures_util::stream::{self, StreamExt};
use ngfwd_api::Problem;
use ngfwd_api::capture::Capture;
use tokio::sync::{Mutex, mpsc};
use tokio::{task, time};
use utoipa_axum::routes;

use super::problem::{Failure, blocking};
use super::{Routes, Shared};
use crate::capture::Session;

/// A worker has one tap.
static TAP: Mutex<()> = Mutex::const_new(());
/// For a capture whose client has only just left.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(capture))
}

/// Stream packets as pcapng, until a limit is reached or the client leaves.
///
/// Each port is an interface, and each packet's comment is its verdict. The first interface's
/// statistics blocks count in `isb_osdrop` the packets missed so far, over all ports. While
/// another capture runs, the answer is 409.
#[utoipa::path(get, path = "/v1/capture", params(Capture), responses(
    (status = OK, content_type = "application/x-pcapng"), (status = "4XX", body = Problem)))]
async fn capture(
    State(daemon): Shared,
    Query(request): Query<Capture>,
) -> Result<impl IntoResponse, Failure> {
    let busy = |_| (StatusCode::CONFLICT, "another capture is running".to_owned());
    let tap = time::timeout(PATIENCE, TAP.lock()).await.map_err(busy)?;
    let Json((session, tap)) =
        blocking(daemon, move |daemon| Ok((Session::start(daemon, &request)?, tap))).await?;
    let (client, mut chunks) = mpsc::channel(1);
    task::spawn(async move {
        let last = session.run(&client).await;
        drop(tap);
        if let Some(last) = last {
            // It fails only if the client has left.
            let _ = client.send(last).await;
        }
    });
    let chunks = stream::poll_fn(move |context| chunks.poll_recv(context));
    let body = Body::from_stream(chunks.map(Ok::<_, Infallible>));
    Ok(([(CONTENT_TYPE, "application/x-pcapng")], body))
}
