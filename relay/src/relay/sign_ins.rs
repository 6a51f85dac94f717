//! What the relay keeps between sign-ins.

use crate::flow::time_slices::TimeSlices;
use crate::lock;
use crate::relay::tokens::CHALLENGE_LIFE;
use beckon_protocol::ids::Nonce;
use std::collections::{HashSet, VecDeque};
use std::sync::Mutex;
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
