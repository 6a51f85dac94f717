//! Trading a signed challenge for a token.

use crate::edge::http::{Body, Refusal};
use crate::fleet::refusal;
use crate::flow::connections::Permit;
use crate::journal::Note;
use crate::relay::tokens::{Bearer, TOKEN_SECONDS};
use crate::relay::{Relay, session};
use axum::extract::State;
use axum::{Extension, Json};
use beckon_protocol::api::{Challenge, Code, Problem, Session, SignIn};
use beckon_protocol::roster::RosterError;
use std::sync::Arc;
use std::time::Instant;

pub async fn challenge(State(relay): State<Arc<Relay>>) -> Json<Challenge> {
    Json(Challenge {
        challenge: relay.tokens.challenge(),
    })
}

pub async fn sign_in(
    State(relay): State<Arc<Relay>>,
    Extension(permit): Extension<Arc<Permit>>,
    Body(SignIn {
        proof,
        pass,
        version,
    }): Body<SignIn>,
) -> Result<Json<Session>, Refusal> {
    // Before it reads a roster with entries that it would take for damage.
    session::check_version(version.unwrap_or(1))?;
    let bad_proof = |error| {
        Problem::new(
            Code::Unauthorized,
            format!("the proof is not valid: {error}"),
        )
    };
    let header = proof.header().map_err(bad_proof)?;
    let challenge = relay
        .tokens
        .check_challenge(&proof.unverified().map_err(bad_proof)?.challenge)?;
    let fleet = header
        .fleet
        .ok_or_else(|| Problem::new(Code::Unauthorized, "the proof names no fleet"))?;
    let keys = relay.ask(&fleet, |fleet| {
        let roster = fleet.roster();
        match (roster.keys(&header.kid), &pass) {
            (Some(keys), _) => Ok(Some(keys.clone())),
            (None, Some(_)) => Ok(None),
            (None, None) => Err(refusal(RosterError::Unknown, roster)),
        }
    });
    // The pass itself is checked when its host is first listed. Its keys hash to the id either way.
    let in_pass = || Some(pass.as_ref()?.unverified().ok()?.keys);
    let keys = keys
        .await?
        .1
        .or_else(in_pass)
        .ok_or_else(|| Problem::new(Code::Unauthorized, "the pass is not valid"))?;
    relay
        .sign_ins
        .time_slices
        .take(|| proof.verify(&keys, &fleet))
        .await
        .map_err(bad_proof)?;
    let bearer = Bearer {
        fleet,
        id: header.kid,
        pass,
    };
    let (fleet, _) = relay.identify(&bearer).await?;
    // Only now, so that no stranger can fill the list.
    if !relay.sign_ins.spend(challenge.clone(), Instant::now()) {
        return Err(Problem::new(
            Code::Unauthorized,
            "that challenge was used before; sign in again",
        )
        .into());
    }
    relay.journal.tell(Some(&fleet.id), &Note::Spent(challenge));
    permit.count_as_member(&fleet.quota);
    let head = fleet.with(|fleet| fleet.roster().head());
    Ok(Json(Session {
        token: relay.tokens.issue(bearer),
        expires_in: TOKEN_SECONDS,
        head,
    }))
}
