//! Checking a signed challenge, and what the relay keeps between sign-ins.

use crate::fleet::refusal;
use crate::flow::time_slices::TimeSlices;
use crate::journal::Note;
use crate::lock;
use crate::relay::Relay;
use crate::relay::tenant::Tenant;
use crate::relay::tokens::{Bearer, CHALLENGE_LIFE};
use beckon_protocol::api::{Code, Problem, SignIn};
use beckon_protocol::ids::Nonce;
use beckon_protocol::roster::RosterError;
use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Default)]
pub struct SignIns {
    /// Anyone may try, so the checking of proofs takes turns, apart from every fleet.
    pub time_slices: TimeSlices,
    spent: Mutex<Spent>,
}

/// The challenges that members have signed in with, for as long as those would be honoured.
#[derive(Default)]
struct Spent {
    all: HashSet<Nonce>,
    by_age: VecDeque<(Instant, Nonce)>,
}

impl SignIns {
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

impl Relay {
    /// Who has signed this challenge, which is then spent.
    pub async fn prove(
        self: &Arc<Self>,
        SignIn {
            proof,
            pass,
            version,
        }: SignIn,
    ) -> Result<(Arc<Tenant>, Bearer), Problem> {
        // Before it reads a roster with entries that it would take for damage.
        super::session::check_version(version.unwrap_or(1))?;
        let bad_proof = |error| {
            Problem::new(
                Code::Unauthorized,
                format!("the proof is not valid: {error}"),
            )
        };
        let header = proof.header().map_err(bad_proof)?;
        let challenge = self
            .tokens
            .check_challenge(&proof.unverified().map_err(bad_proof)?.challenge)?;
        let fleet = header
            .fleet
            .ok_or_else(|| Problem::new(Code::Unauthorized, "the proof names no fleet"))?;
        let keys = self.ask(&fleet, |fleet| {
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
        self.sign_ins
            .time_slices
            .take(|| proof.verify(&keys, &fleet))
            .await
            .map_err(bad_proof)?;
        let bearer = Bearer {
            fleet,
            id: header.kid,
            pass,
        };
        let (fleet, _) = self.identify(&bearer).await?;
        // Only now, so that no stranger can fill the list.
        if !self.sign_ins.spend(challenge.clone(), Instant::now()) {
            return Err(Problem::new(
                Code::Unauthorized,
                "that challenge was used before; sign in again",
            ));
        }
        self.journal.tell(Some(&fleet.id), &Note::Spent(challenge));
        Ok((fleet, bearer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_challenge_is_remembered_for_its_whole_life_and_no_longer() {
        let (sign_ins, challenge, now) = (SignIns::default(), Nonce::random(), Instant::now());
        assert!(
            sign_ins.spend(challenge.clone(), now)
                && !sign_ins.spend(challenge, now + CHALLENGE_LIFE)
        );
        sign_ins.spend(Nonce::random(), now + 2 * CHALLENGE_LIFE);
        assert_eq!(lock(&sign_ins.spent).all.len(), 1);
    }
}
