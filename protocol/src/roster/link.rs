//! The secrets that people paste: `RELAY/#beckon-KIND.TOKEN`, and the recovery key. The token is in the
//! fragment, which a browser never sends.

mod pasted;

use crate::ids::{self, Digest, FleetId};
use crate::keys::Seed;
use crate::roster::Roster;

const RECOVERY: &str = "beckon-recovery.";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LinkError {
    #[error("that is not a Beckon link; paste the whole link, from http to its end")]
    NotALink,
    #[error("that link is cut short or mistyped; copy it again, whole")]
    Damaged,
    #[error(
        "that is not a recovery key; it starts with {RECOVERY} and was printed by `agent-bridge init`"
    )]
    NotARecoveryKey,
    #[error(
        "that is not a recovery key as it stands: it is cut short or mistyped; copy it again, whole"
    )]
    DamagedRecoveryKey,
}

/// The token is the fleet's id, the digest of the invite's entry and the invite's seed: 96 bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct InviteLink {
    pub fleet: FleetId,
    /// The inviter's head.
    pub entry: Digest,
    pub seed: Seed,
    /// Whether it is for a device, rather than a host.
    pub device: bool,
}

impl InviteLink {
    /// Whether a roster is this link's fleet's, and reaches as far as the inviter's did.
    pub fn matches(&self, roster: &Roster) -> bool {
        *roster.fleet() == self.fleet
            && roster
                .entries()
                .iter()
                .any(|entry| entry.digest() == self.entry)
    }
}

#[derive(Clone, PartialEq)]
pub enum Link {
    /// The relay's one-time token for making a fleet.
    Init(String),
    Invite(InviteLink),
}

impl Link {
    pub fn to_url(&self, relay: &str) -> String {
        let (kind, token) = match self {
            Self::Init(token) => ("init", token.clone()),
            Self::Invite(InviteLink {
                fleet,
                entry,
                seed,
                device,
            }) => {
                let hashes = [fleet.as_str(), entry.as_str()]
                    .map(|hash| ids::decode(hash).unwrap_or_default());
                (
                    if *device { "device" } else { "host" },
                    ids::encode(&[&hashes.concat()[..], &seed.0].concat()),
                )
            }
        };
        format!("{}/#beckon-{kind}.{token}", relay.trim_end_matches('/'))
    }

    /// The relay's URL, with no slash at its end, and the link. It may stand among other text, wrapped, quoted or
    /// escaped.
    pub fn parse(text: &str) -> Result<(String, Self), LinkError> {
        let text = pasted::clean(text);
        for kind in ["init", "host", "device"] {
            for (before, after) in pasted::split_at(&text, &format!("#beckon-{kind}.")) {
                if let (Some(relay), Some(link)) =
                    (relay_at_end_of(&before), Self::from_token(kind, after))
                {
                    return Ok((relay.to_owned(), link));
                }
            }
        }
        let is_begun = pasted::split_at(&text, "#beckon")
            .iter()
            .any(|(before, _)| relay_at_end_of(before).is_some());
        Err(if is_begun {
            LinkError::Damaged
        } else {
            LinkError::NotALink
        })
    }

    fn from_token(kind: &str, text: &str) -> Option<Self> {
        if kind == "init" {
            let [token] = pasted::token(text)?;
            return Some(Self::Init(ids::encode(&token)));
        }
        let [fleet, entry, seed] = pasted::token(text)?;
        Some(Self::Invite(InviteLink {
            fleet: FleetId(ids::encode(&fleet)),
            entry: Digest(ids::encode(&entry)),
            seed: Seed::new(seed)?,
            device: kind == "device",
        }))
    }
}

/// The last address in the text, without the query that a tracker may have added.
fn relay_at_end_of(text: &str) -> Option<&str> {
    let lowered = text.to_ascii_lowercase();
    let start = lowered.rfind("http://").max(lowered.rfind("https://"))?;
    Some(
        text[start..]
            .split(['?', '#'])
            .next()?
            .trim_end_matches('/'),
    )
}

/// A token for [`Link::Init`].
pub fn init_token() -> String {
    ids::encode(&ids::random::<32>())
}

/// `beckon-recovery.TOKEN`, whose token is the fleet's id and the seed: 64 bytes. With the relay's
/// address it is all that a person needs after losing every host and device.
#[derive(Clone, Debug, PartialEq)]
pub struct RecoveryKey {
    pub fleet: FleetId,
    pub seed: Seed,
}

impl RecoveryKey {
    pub fn to_text(&self) -> String {
        let fleet = ids::decode(self.fleet.as_str()).unwrap_or_default();
        format!(
            "{RECOVERY}{}",
            ids::encode(&[&fleet[..], &self.seed.0].concat())
        )
    }

    pub fn parse(text: &str) -> Result<Self, LinkError> {
        let text = pasted::clean(text);
        let (_, after) = pasted::split_at(&text, RECOVERY)
            .pop()
            .ok_or(LinkError::NotARecoveryKey)?;
        let [fleet, seed] = pasted::token(after).ok_or(LinkError::DamagedRecoveryKey)?;
        let seed = Seed::new(seed).ok_or(LinkError::DamagedRecoveryKey)?;
        Ok(Self {
            fleet: FleetId(ids::encode(&fleet)),
            seed,
        })
    }
}
