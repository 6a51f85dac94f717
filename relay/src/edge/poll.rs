//! The routes of a session over long polling.

use crate::edge::http::{Body, Refusal, read_body};
use crate::fleet::RelayId;
use crate::flow::connections::Permit;
use crate::journal::PollRequest;
use crate::relay::Relay;
use crate::relay::polls::{ended, run};
use crate::relay::session::Session;
use crate::relay::tokens::PollId;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use beckon_protocol::MAX_FRAME_BYTES;
use beckon_protocol::api::{Code, Poll, Problem};
use serde_json::value::RawValue;
use std::sync::Arc;

/// A list may hold the largest message and more.
const MAX_SEND_BYTES: usize = 2 * MAX_FRAME_BYTES;
/// More than a host sends when it has all the runs that it may.
const MAX_SEND_MESSAGES: usize = 32_768;

pub async fn open(
    State(relay): State<Arc<Relay>>,
    Extension(permit): Extension<Arc<Permit>>,
    Body(hello): Body<Box<RawValue>>,
) -> Result<Json<Poll>, Refusal> {
    let session = Arc::new(Session::open(&relay, &permit, hello.get().as_bytes()).await?);
    let crowded = || {
        Problem::new(
            Code::Limit,
            "this fleet has too many polling sessions; try again in a minute",
        )
    };
    let place = session.fleet.quota.polling_session().ok_or_else(crowded)?;
    let id = relay
        .tokens
        .poll_id(relay.journal.relay, session.fleet.id.clone());
    relay.polls.add(id.clone(), session.clone());
    let poll = Poll {
        session: id.clone(),
    };
    tokio::spawn(async move {
        session.keep_alive().await;
        relay.polls.remove(&id);
        drop(place);
    });
    Ok(Json(poll))
}

pub async fn send(
    State(relay): State<Arc<Relay>>,
    Extension(permit): Extension<Arc<Permit>>,
    request: Request,
) -> Result<StatusCode, Refusal> {
    let (session, elsewhere) = locate(&relay, &permit, request.headers())?;
    let messages: Vec<Box<RawValue>> = read_body(request, MAX_SEND_BYTES).await?;
    if messages
        .iter()
        .any(|message| message.get().len() > MAX_FRAME_BYTES)
    {
        return Err(Refusal::too_large(MAX_FRAME_BYTES));
    }
    if messages.len() > MAX_SEND_MESSAGES {
        return Err(Problem::new(
            Code::Limit,
            format!("send at most {MAX_SEND_MESSAGES} messages at a time"),
        )
        .into());
    }
    let send = Some(
        messages
            .into_iter()
            .map(|message| Box::<str>::from(message).into_string())
            .collect(),
    );
    run(&relay, PollRequest { session, send }, elsewhere).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn receive(
    State(relay): State<Arc<Relay>>,
    Extension(permit): Extension<Arc<Permit>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    let (session, elsewhere) = locate(&relay, &permit, &headers)?;
    Ok((
        [(CONTENT_TYPE, "application/json")],
        run(
            &relay,
            PollRequest {
                session,
                send: None,
            },
            elsewhere,
        )
        .await?,
    ))
}

/// The session's id, and its relay if that is another.
fn locate(
    relay: &Relay,
    permit: &Permit,
    headers: &HeaderMap,
) -> Result<(String, Option<RelayId>), Problem> {
    let id = headers
        .get("beckon-poll")
        .and_then(|id| id.to_str().ok())
        .unwrap_or_default();
    if let Some(session) = relay.polls.session(id) {
        permit.count_as_member(&session.fleet.quota);
        return Ok((id.to_owned(), None));
    }
    let PollId {
        relay: peer, fleet, ..
    } = relay.tokens.check_poll_id(id).ok_or_else(ended)?;
    if let Some(fleet) = relay.fleet(&fleet) {
        permit.count_as_member(&fleet.quota);
    }
    Ok((id.to_owned(), Some(peer)))
}
