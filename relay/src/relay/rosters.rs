//! Making a fleet and adding to its roster. These are the only changes that wait for the store, since
//! the store is what puts them in order.

use crate::fleet::{Input, refusal};
use crate::journal::Note;
use crate::relay::stored_roster::{self, Damage};
use crate::relay::tenant::Tenant;
use crate::relay::{Relay, links, unavailable};
use crate::store::{Founded, LinkKeyChange};
use beckon_protocol::api::{Code, Entries, Founding, Problem};
use beckon_protocol::ids::FleetId;
use beckon_protocol::roster::{Action, Entry, Head, Roster, RosterError};
use beckon_protocol::signed::{SignatureError, Signed};
use std::sync::Arc;

/// A signature alone is longer. A list of shorter texts would take many times its size in memory.
const MIN_ENTRY_BYTES: usize = 86;

pub async fn found(
    relay: Arc<Relay>,
    Founding {
        token,
        entries,
        link_keys,
    }: Founding,
) -> Result<Head, Problem> {
    check_lengths(&entries)?;
    // Before any signature is checked, so that a stranger costs little.
    if !relay.store.knows_token(&token).await.map_err(unavailable)? {
        return Err(unknown_token());
    }
    if relay
        .store
        .token_expires(&token)
        .await
        .map_err(unavailable)?
        .is_some_and(|expires| expires < crate::now())
    {
        let message =
            "this link has expired; make a new one where the relay runs, with `beckon-relay admit`";
        return Err(Problem::new(Code::InviteExpired, message));
    }
    let roster = relay
        .founding
        .compute(|| Roster::from_entries(entries))
        .await
        .map_err(unavailable)?;
    let roster = roster.map_err(|error| Problem::new(Code::BadRequest, error.to_string()))?;
    let links = links::key_change(&roster, roster.epoch(), &link_keys);
    to_the_end(store_fleet(relay, token, roster, links)).await
}

async fn store_fleet(
    relay: Arc<Relay>,
    token: String,
    roster: Roster,
    links: LinkKeyChange,
) -> Result<Head, Problem> {
    let spent =
        "this link was already used to make a fleet; join that fleet with an invite from its owner";
    match relay
        .store
        .found(&token, roster.fleet(), roster.entries(), &links)
        .await
        .map_err(unavailable)?
    {
        Founded::Yes => {}
        Founded::TokenUnknown => return Err(unknown_token()),
        Founded::TokenSpent => return Err(Problem::new(Code::InviteSpent, spent)),
    }
    tracing::info!(fleet = %roster.fleet(), "a fleet was made");
    relay
        .journal
        .tell(Some(roster.fleet()), &Note::Roster(roster.fleet().clone()));
    relay.catch_up(roster.fleet()).await.map_err(unavailable)?;
    Ok(roster.head())
}

fn unknown_token() -> Problem {
    let message = "this relay did not print that link; use the `agent-bridge init` line from its latest start";
    Problem::new(Code::InviteSpent, message)
}

/// Takes all of the new entries or none. A member may refill the relay with joins whose invites have
/// since expired; a newcomer may not backdate one.
pub async fn append(
    relay: Arc<Relay>,
    id: FleetId,
    offer: Entries,
    by_member: bool,
) -> Result<Head, Problem> {
    check_lengths(&offer.entries)?;
    if relay.findings.damage(&id) == Some(Damage::NoBeginning)
        && let Some(first) = offer.entries.first()
    {
        stored_roster::take_beginning(&relay, &id, first)
            .await
            .map_err(unavailable)?;
    }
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
    let epoch = known.epoch();
    let mut offered = offer.entries.into_iter();
    let repeated = known
        .entries()
        .iter()
        .skip(offer.from as usize)
        .zip(offered.by_ref());
    if !repeated
        .into_iter()
        .all(|(known, offered)| known.digest() == offered.digest())
    {
        return Err(refusal(RosterError::OutOfOrder, &known));
    }
    let new: Vec<_> = offered.collect();
    let Some(first) = new.first() else {
        return Ok(known.head());
    };
    // Copying a long roster is not for a stranger to bring about.
    let signer = first
        .header()
        .ok()
        .and_then(|header| known.keys(&header.kid));
    let signer = signer.ok_or_else(|| refusal(RosterError::Unknown, &known))?;
    let previous = first
        .verify(signer, &id)
        .map_err(|error| refusal(error.into(), &known))?
        .previous;
    if previous != Some(known.head().hash) {
        return Err(refusal(RosterError::OutOfOrder, &known));
    }

    let lengthen = move || {
        let mut longer = Roster::clone(&known);
        for entry in new {
            let in_time = if by_member {
                Ok(())
            } else {
                check_join_is_in_time(&longer, &entry)
            };
            in_time
                .and_then(|()| longer.append(entry))
                .map_err(|error| refusal(error, &known))?;
        }
        Ok::<_, Problem>(longer)
    };
    let longer = fleet
        .slow_work
        .compute(lengthen)
        .await
        .map_err(unavailable)??;
    let links = links::key_change(&longer, epoch, &offer.link_keys);
    to_the_end(store_entries(relay, fleet, len, longer, links)).await
}

/// Those from index `from` on are new.
async fn store_entries(
    relay: Arc<Relay>,
    fleet: Arc<Tenant>,
    from: u32,
    longer: Roster,
    links: LinkKeyChange,
) -> Result<Head, Problem> {
    let _alone = fleet.roster_writes.lock().await;
    let (before, new) = longer.entries().split_at(from as usize);
    let may_follow = stored_roster::ends_with(&relay, &fleet.id, before)
        .await
        .map_err(unavailable)?
        || stored_roster::make_way(&relay, &fleet, from, new)
            .await
            .map_err(unavailable)?;
    if !may_follow
        || !relay
            .store
            .append(&fleet.id, from, new, &links)
            .await
            .map_err(unavailable)?
    {
        relay.catch_up(&fleet.id).await.map_err(unavailable)?;
        return Err(fleet.with(|fleet| refusal(RosterError::OutOfOrder, fleet.roster())));
    }
    let head = longer.head();
    relay
        .journal
        .tell(Some(&fleet.id), &Note::Roster(fleet.id.clone()));
    fleet.with(|fleet| fleet.tell(Input::Roster(longer.into())));
    if relay.findings.damage(&fleet.id) == Some(Damage::Gap) {
        // What is stored past the gap may follow on from these.
        relay.catch_up(&fleet.id).await.map_err(unavailable)?;
    }
    Ok(head)
}

/// What is stored must also be applied, even if the caller hangs up between the two.
async fn to_the_end(
    change: impl Future<Output = Result<Head, Problem>> + Send + 'static,
) -> Result<Head, Problem> {
    tokio::spawn(change).await.map_err(unavailable)?
}

fn check_lengths(entries: &[Signed<Entry>]) -> Result<(), Problem> {
    let malformed = || {
        Problem::new(
            Code::BadRequest,
            RosterError::from(SignatureError::Malformed).to_string(),
        )
    };
    entries
        .iter()
        .all(|entry| entry.as_str().len() >= MIN_ENTRY_BYTES)
        .then_some(())
        .ok_or_else(malformed)
}

fn check_join_is_in_time(roster: &Roster, entry: &Signed<Entry>) -> Result<(), RosterError> {
    match (
        entry.unverified()?.action,
        roster.invites().get(&entry.header()?.kid),
    ) {
        (Action::Join { .. }, Some(invite)) => invite.admits(crate::now()),
        _ => Ok(()),
    }
}
