//! Trading a signed challenge for a token.

use crate::edge::http::{Body, Refusal};
use crate::flow::connections::Permit;
use crate::relay::Relay;
use crate::relay::tokens::TOKEN_SECONDS;
use axum::extract::State;
use axum::{Extension, Json};
use beckon_protocol::api::{Challenge, Session, SignIn};
use std::sync::Arc;

pub async fn challenge(State(relay): State<Arc<Relay>>) -> Json<Challenge> {
    Json(Challenge {
        challenge: relay.tokens.challenge(),
    })
}

pub async fn sign_in(
    State(relay): State<Arc<Relay>>,
    Extension(permit): Extension<Arc<Permit>>,
    Body(sign_in): Body<SignIn>,
) -> Result<Json<Session>, Refusal> {
    let (fleet, bearer) = relay.prove(sign_in).await?;
    permit.count_as_member(&fleet.quota);
    let head = fleet.with(|fleet| fleet.roster().head());
    Ok(Json(Session {
        token: relay.tokens.issue(bearer),
        expires_in: TOKEN_SECONDS,
        head,
    }))
}
