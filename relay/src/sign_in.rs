//! Trading a signed challenge for a token. Anyone may try, so the checking takes turns, apart from every fleet.

use crate::cluster::Note;
use crate::http::{Body, Refusal};
use crate::lobby::Guest;
use crate::relay::Relay;
use crate::tokens::{Bearer, CHALLENGE_LIFE, TOKEN_SECONDS};
use crate::turns::Turns;
use crate::{lock, rosters, session};
use axum::extract::State;
use axum::{Extension, Json};
use beckon_protocol::api::{Challenge, Code, Problem, Session, SignIn};
use beckon_protocol::ids::Nonce;
use beckon_protocol::roster::RosterError;
use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Default)]
pub struct Door {
    turns: Turns,
    spent: Mutex<Spent>,
}

/// The challenges that members have signed in with, for as long as those would be honoured.
#[derive(Default)]
struct Spent {
    all: HashSet<Nonce>,
    by_age: VecDeque<(Instant, Nonce)>,
}

impl Door {
    /// False if it was spent before.
    pub fn spend(&self, challenge: Nonce, now: Instant) -> bool {
        let Spent { all, by_age } = &mut *lock(&self.spent);
        while let Some((_, old)) = by_age.pop_front_if(|(at, _)| *at + CHALLENGE_LIFE < now) {
            all.remove(&old);
        }
        let is_new = all.insert(challenge.clone());
        by_age.extend(is_new.then_some((now, challenge)));
        is_new
    }
}

pub async fn challenge(State(relay): State<Arc<Relay>>) -> Json<Challenge> {
    Json(Challenge { challenge: relay.tokens.challenge() })
}

pub async fn sign_in(
    State(relay): State<Arc<Relay>>,
    Extension(guest): Extension<Arc<Guest>>,
    Body(SignIn { proof, pass, version }): Body<SignIn>,
) -> Result<Json<Session>, Refusal> {
    // Before it reads a roster with entries that it would take for damage.
    session::check_version(version.unwrap_or(1))?;
    let bad_proof = |error| Problem::new(Code::Unauthorized, format!("the proof is not valid: {error}"));
    let header = proof.header().map_err(bad_proof)?;
    let challenge = relay.tokens.check_challenge(&proof.unverified().map_err(bad_proof)?.challenge)?;
    let fleet = header.fleet.ok_or_else(|| Problem::new(Code::Unauthorized, "the proof names no fleet"))?;
    let keys = relay.ask(&fleet, |fleet| {
        let roster = fleet.roster();
        match (roster.keys(&header.kid), &pass) {
            (Some(keys), _) => Ok(Some(keys.clone())),
            (None, Some(_)) => Ok(None),
            (None, None) => Err(rosters::refusal(RosterError::Unknown, roster)),
        }
    });
    // The pass itself is checked when its host is first listed. Its keys hash to the id either way.
    let in_pass = || Some(pass.as_ref()?.unverified().ok()?.keys);
    let keys =
        keys.await?.1.or_else(in_pass).ok_or_else(|| Problem::new(Code::Unauthorized, "the pass is not valid"))?;
    relay.door.turns.take(|| proof.verify(&keys, &fleet)).await.map_err(bad_proof)?;
    let bearer = Bearer { fleet, id: header.kid, pass };
    let (fleet, _) = relay.identify(&bearer).await?;
    // Only now, so that no stranger can fill the list.
    if !relay.door.spend(challenge.clone(), Instant::now()) {
        return Err(Problem::new(Code::Unauthorized, "that challenge was used before; sign in again").into());
    }
    relay.journal.tell(Some(&fleet.id), &Note::Spent(challenge));
    guest.seat(&fleet.quarters);
    let head = fleet.with(|fleet| fleet.roster().head());
    Ok(Json(Session { token: relay.tokens.issue(bearer), expires_in: TOKEN_SECONDS, head }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_challenge_is_remembered_for_its_whole_life_and_no_longer() {
        let (door, challenge, now) = (Door::default(), Nonce::random(), Instant::now());
        assert!(door.spend(challenge.clone(), now) && !door.spend(challenge, now + CHALLENGE_LIFE));
        door.spend(Nonce::random(), now + 2 * CHALLENGE_LIFE);
        assert_eq!(lock(&door.spent).all.len(), 1);
    }
}
