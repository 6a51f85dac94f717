//! The one-time tokens that make a fleet, and how long they last.

use super::unavailable;
use crate::now;
use crate::store::{self, Store};
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Problem};

/// Time to pass a link on. One that is forgotten in a log or a chat must not make a fleet for a stranger.
pub const LIFETIME: Millis = 24 * 60 * 60 * 1000;

/// For a relay that starts: the token for the first fleet, while there is none.
pub async fn first_token(store: &Store) -> store::Result<Option<String>> {
    let expires = now() + LIFETIME;
    store.end_endless_tokens(expires).await?;
    store.first_token(now(), expires).await
}

pub async fn check_in_time(store: &Store, token: &str) -> Result<(), Problem> {
    if store.token_expires(token).await.map_err(unavailable)?.is_some_and(|expires| expires < now()) {
        let message = "this link has expired; make a new one where the relay runs, with `beckon-relay admit`";
        return Err(Problem::new(Code::InviteExpired, message));
    }
    Ok(())
}
