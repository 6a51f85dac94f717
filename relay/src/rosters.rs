//! Making a fleet and adding to its roster. These are the only changes that wait for the store, since
//! the store is what puts them in order.

use crate::cluster::Note;
use crate::relay::{Relay, unavailable};
use crate::store::Founded;
use beckon_protocol::api::{Code, Entries, Founding, Problem};
use beckon_protocol::ids::FleetId;
use beckon_protocol::roster::{Action, Entry, Head, Roster, RosterError};
use beckon_protocol::signed::Signed;
use std::sync::Arc;

pub async fn found(relay: Arc<Relay>, Founding { token, entries }: Founding) -> Result<Head, Problem> {
    let refuse = |message| Err(Problem::new(Code::InviteSpent, message));
    let unknown = "this relay did not print that link; use the `agent-bridge init` line from its latest start";
    // Before any signature is checked, so that a stranger costs little.
    if !relay.store.knows_token(&token).await.map_err(unavailable)? {
        return refuse(unknown);
    }
    let roster = Roster::from_entries(entries).map_err(|error| Problem::new(Code::BadRequest, error.to_string()))?;
    match relay.store.found(&token, roster.fleet(), roster.entries()).await.map_err(unavailable)? {
        Founded::Yes => {}
        Founded::TokenUnknown => return refuse(unknown),
        Founded::TokenSpent => {
            return refuse("this link was already used to make a fleet; join that fleet with an invite from its owner");
        }
    }
    tracing::info!(fleet = %roster.fleet(), "a fleet was made");
    relay.journal.tell(&Note::Roster(roster.fleet().clone()));
    relay.catch_up(roster.fleet()).await.map_err(unavailable)?;
    Ok(roster.head())
}

/// Takes all of the new entries or none. A member may refill the relay with joins whose invites have
/// since expired; a newcomer may not backdate one.
pub async fn append(relay: Arc<Relay>, id: FleetId, offer: Entries, by_member: bool) -> Result<Head, Problem> {
    let (fleet, known) = relay
        .ask(&id, |fleet| {
            let roster = fleet.roster();
            if offer.from > roster.head().len {
                Err(refusal(RosterError::OutOfOrder, roster))
            } else {
                Ok(roster.clone())
            }
        })
        .await?;
    let len = known.head().len;
    let mut offered = offer.entries.into_iter();
    let repeated = known.entries().iter().skip(offer.from as usize).zip(offered.by_ref());
    if !repeated.into_iter().all(|(known, offered)| known.digest() == offered.digest()) {
        return Err(refusal(RosterError::OutOfOrder, &known));
    }
    let new: Vec<_> = offered.collect();
    let Some(first) = new.first() else { return Ok(known.head()) };
    // Copying a long roster is not for a stranger to bring about.
    let signer = first.header().ok().and_then(|header| known.keys(&header.kid));
    let signer = signer.ok_or_else(|| refusal(RosterError::Unknown, &known))?;
    let previous = first.verify(signer, &id).map_err(|error| refusal(error.into(), &known))?.previous;
    if previous != Some(known.head().hash) {
        return Err(refusal(RosterError::OutOfOrder, &known));
    }

    let mut longer = Roster::clone(&known);
    for entry in &new {
        let in_time = if by_member { Ok(()) } else { check_join_is_in_time(&longer, entry) };
        in_time.and_then(|()| longer.append(entry.clone())).map_err(|error| refusal(error, &known))?;
    }
    if !relay.store.append(&id, len, &new).await.map_err(unavailable)? {
        relay.catch_up(&id).await.map_err(unavailable)?;
        return Err(fleet.with(|fleet| refusal(RosterError::OutOfOrder, fleet.roster())));
    }
    let head = longer.head();
    relay.journal.tell(&Note::Roster(id));
    fleet.with(|fleet| fleet.set_roster(longer));
    Ok(head)
}

fn check_join_is_in_time(roster: &Roster, entry: &Signed<Entry>) -> Result<(), RosterError> {
    match (entry.unverified()?.action, roster.invites().get(&entry.header()?.kid)) {
        (Action::Join { .. }, Some(invite)) => invite.admits(crate::now()),
        _ => Ok(()),
    }
}

pub fn refusal(error: RosterError, roster: &Roster) -> Problem {
    let code = match error {
        RosterError::Signature(_) | RosterError::BadKeys | RosterError::BadWraps => Code::BadRequest,
        RosterError::OutOfOrder => Code::Conflict,
        RosterError::NotAnOwner => Code::Forbidden,
        RosterError::Unknown => Code::UnknownMember,
        RosterError::Removed => Code::Removed,
        RosterError::InviteSpent => Code::InviteSpent,
        RosterError::InviteExpired => Code::InviteExpired,
        RosterError::InviteRevoked => Code::InviteRevoked,
        RosterError::Full => Code::Limit,
    };
    let head = matches!(code, Code::Conflict | Code::UnknownMember).then(|| roster.head());
    Problem { code, message: error.to_string(), head }
}
