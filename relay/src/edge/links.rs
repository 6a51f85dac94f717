//! The routes that a device link leads to.

use crate::edge::http::{Caller, Refusal};
use crate::fleet::Who;
use crate::relay::{Relay, unavailable};
use axum::Json;
use axum::extract::State;
use axum::http::{Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use beckon_protocol::seal::{ReadingSecret, Wrapped};
use std::sync::Arc;

pub async fn key(
    State(relay): State<Arc<Relay>>,
    caller: Caller,
) -> Result<Json<Option<Wrapped<ReadingSecret>>>, Refusal> {
    caller.must_be(&[Who::Invite])?;
    let wrap = relay
        .store
        .link_key(&caller.fleet.id, &caller.id)
        .await
        .map_err(unavailable)?;
    Ok(Json(wrap.map(Wrapped::from)))
}

/// For `/%23beckon-…`, the way to `/#beckon-…`. It is relative, so it holds under any path.
pub fn unescaped(uri: &Uri) -> Option<Response> {
    let path = uri.path().trim_start_matches('/');
    let secret = path
        .strip_prefix("%23beckon-")
        .or_else(|| path.strip_prefix("%2523beckon-"))?;
    Some(
        (
            [(header::CACHE_CONTROL, "no-store")],
            Redirect::to(&format!("./#beckon-{secret}")),
        )
            .into_response(),
    )
}
