//! What the routes have in common: reading a body and a token, refusing, and the headers on every answer.

use crate::fleet::Who;
use crate::flow::connections::Permit;
use crate::relay::Relay;
use crate::relay::tenant::Tenant;
use axum::body::{Bytes, HttpBody, to_bytes};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::request::Parts;
use axum::http::{Extensions, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::MemberId;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tower_http::cors::{Any, CorsLayer};
use tower_http::set_header::SetResponseHeaderLayer;

/// For a small body, such as a sign-in. Routes that take more say so.
const MAX_BODY_BYTES: usize = 16 * 1024;

pub struct Refusal(StatusCode, Problem);

impl Refusal {
    pub fn too_large(limit: usize) -> Self {
        Self(
            StatusCode::PAYLOAD_TOO_LARGE,
            Problem::new(Code::Limit, format!("send at most {limit} bytes at a time")),
        )
    }

    pub fn wrong_method() -> Self {
        Self(
            StatusCode::METHOD_NOT_ALLOWED,
            Problem::new(Code::BadRequest, "that route takes another method"),
        )
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        let status = match problem.code {
            Code::BadRequest | Code::Version | Code::Other => StatusCode::BAD_REQUEST,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden | Code::Removed => StatusCode::FORBIDDEN,
            Code::UnknownFleet | Code::UnknownMember | Code::NotFound => StatusCode::NOT_FOUND,
            Code::InviteSpent | Code::InviteExpired | Code::InviteRevoked => StatusCode::GONE,
            Code::Conflict => StatusCode::CONFLICT,
            Code::Limit => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, problem)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
    }
}

/// A JSON body of at most `LIMIT` bytes.
pub struct Body<T, const LIMIT: usize = MAX_BODY_BYTES>(pub T);

impl<T: DeserializeOwned, S: Sync, const LIMIT: usize> FromRequest<S> for Body<T, LIMIT> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refusal> {
        read_body(request, LIMIT).await.map(Self)
    }
}

pub async fn read_raw_body(request: Request, limit: usize) -> Result<Vec<u8>, Refusal> {
    let late = |_| {
        Problem::new(
            Code::BadRequest,
            "the request's body took too long; send it again",
        )
    };
    let permit = permit_of(request.extensions()).clone();
    let body = request.into_body();
    timeout(permit.patience().body, read_bytes(body, &permit, limit))
        .await
        .map_err(late)?
}

pub async fn read_body<T: DeserializeOwned>(request: Request, limit: usize) -> Result<T, Refusal> {
    let bytes = read_raw_body(request, limit).await?;
    serde_json::from_slice(&bytes).map_err(|error| {
        let message = format!(
            "the body is not the JSON that this route takes (at column {})",
            error.column()
        );
        Problem::new(Code::BadRequest, message).into()
    })
}

async fn read_bytes(
    body: axum::body::Body,
    permit: &Permit,
    limit: usize,
) -> Result<Vec<u8>, Refusal> {
    let most = HttpBody::size_hint(&body)
        .upper()
        .map_or(limit, |length| length.min(limit as u64) as usize);
    if most > MAX_BODY_BYTES {
        permit.make_room(most as u32).await;
    }
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::with_capacity(most);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| {
            Problem::new(
                Code::BadRequest,
                "the request's body was cut off; send it again",
            )
        })?;
        if bytes.len() + chunk.len() > limit {
            return Err(Refusal::too_large(limit));
        }
        bytes.extend_from_slice(&chunk);
    }
    permit.begin_serving();
    Ok(bytes)
}

pub fn permit_of(request: &Extensions) -> &Arc<Permit> {
    request
        .get()
        .expect("the listener gives each request its permit")
}

/// The bearer of a token, who is in the fleet at this moment. Its fleet is the only one it can reach.
pub struct Caller {
    pub fleet: Arc<Tenant>,
    pub id: MemberId,
    pub who: Who,
}

impl Caller {
    pub fn must_be(&self, allowed: &[Who]) -> Result<(), Problem> {
        let forbidden =
            || Problem::new(Code::Forbidden, "this route is not for that kind of member");
        allowed
            .contains(&self.who)
            .then_some(())
            .ok_or_else(forbidden)
    }
}

impl FromRequestParts<Arc<Relay>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, relay: &Arc<Relay>) -> Result<Self, Refusal> {
        let header = request
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) = header
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| {
                Problem::new(
                    Code::Unauthorized,
                    "this route needs a token; sign in first",
                )
            })?;
        let bearer = relay.tokens.bearer(token.trim())?;
        let (fleet, who) = relay.identify(&bearer).await?;
        permit_of(&request.extensions).count_as_member(&fleet.quota);
        Ok(Self {
            fleet,
            id: bearer.id,
            who,
        })
    }
}

/// A response's bytes, which give their room back once they are written, or their connection ends.
struct Unread {
    /// The encoder's buffer, cut to size: it was up to twice as large.
    bytes: Box<[u8]>,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Counts a large response against its fleet, so that a member who asks and never reads takes no other's memory.
pub async fn limit_unread(request: Request, next: Next) -> Response {
    let permit = permit_of(request.extensions()).clone();
    let response = next.run(request).await;
    let length = response.body().size_hint().lower() as usize;
    match (length > MAX_BODY_BYTES)
        .then(|| permit.room_for_response(length))
        .flatten()
    {
        None => response,
        Some(Ok(_room)) => {
            let (head, body) = response.into_parts();
            let bytes =
                Vec::from(to_bytes(body, usize::MAX).await.unwrap_or_default()).into_boxed_slice();
            Response::from_parts(head, Bytes::from_owner(Unread { bytes, _room }).into())
        }
        Some(Err(_)) => {
            let message =
                "this fleet's members have left too many responses unread; try again in a moment";
            Refusal::from(Problem::new(Code::Limit, message)).into_response()
        }
    }
}

/// Any origin may call: there are no cookies, so a page can do nothing without a member's key.
pub fn with_common_headers<S: Clone + Send + Sync + 'static>(routes: Router<S>) -> Router<S> {
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
        .allow_headers([
            header::AUTHORIZATION,
            header::CONTENT_TYPE,
            HeaderName::from_static("beckon-poll"),
        ])
        .max_age(Duration::from_secs(24 * 60 * 60));
    routes
        .layer(cors)
        .layer(SetResponseHeaderLayer::overriding(
            header::X_CONTENT_TYPE_OPTIONS,
            HeaderValue::from_static("nosniff"),
        ))
        .layer(SetResponseHeaderLayer::if_not_present(
            header::CACHE_CONTROL,
            HeaderValue::from_static("no-store"),
        ))
}
