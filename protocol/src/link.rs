//! The secrets that people paste: `RELAY/#beckon-KIND.TOKEN`, and the recovery key. The token is in the
//! fragment, which a browser never sends.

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
    #[error("that is not a recovery key; it starts with {RECOVERY} and was printed by `agent-bridge init`")]
    NotARecoveryKey,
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
        *roster.fleet() == self.fleet && roster.entries().iter().any(|entry| entry.digest() == self.entry)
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
            Self::Invite(InviteLink { fleet, entry, seed, device }) => {
                let hashes = [fleet.as_str(), entry.as_str()].map(|hash| ids::decode(hash).unwrap_or_default());
                (if *device { "device" } else { "host" }, ids::encode(&[&hashes.concat()[..], &seed.0].concat()))
            }
        };
        format!("{}/#beckon-{kind}.{token}", relay.trim_end_matches('/'))
    }

    /// The relay's URL, with no slash at its end, and the link. Quotes, brackets and the line breaks of
    /// a wrapped terminal are forgiven.
    pub fn parse(text: &str) -> Result<(String, Self), LinkError> {
        let text = as_pasted(text);
        let (relay, fragment) = text.split_once("#beckon-").ok_or(LinkError::NotALink)?;
        if !["http://", "https://"].iter().any(|scheme| relay.to_ascii_lowercase().starts_with(scheme)) {
            return Err(LinkError::NotALink);
        }
        let (kind, token) = fragment.split_once('.').ok_or(LinkError::Damaged)?;
        let bytes = ids::decode(token).ok_or(LinkError::Damaged)?;
        let link = match (kind, bytes.as_chunks::<32>()) {
            ("init", ([_], [])) => Self::Init(token.to_owned()),
            ("host" | "device", ([fleet, entry, seed], [])) => Self::Invite(InviteLink {
                fleet: FleetId(ids::encode(fleet)),
                entry: Digest(ids::encode(entry)),
                seed: Seed::new(*seed).ok_or(LinkError::Damaged)?,
                device: kind == "device",
            }),
            _ => return Err(LinkError::Damaged),
        };
        Ok((relay.trim_end_matches('/').to_owned(), link))
    }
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
        format!("{RECOVERY}{}", ids::encode(&[&fleet[..], &self.seed.0].concat()))
    }

    pub fn parse(text: &str) -> Result<Self, LinkError> {
        let bytes = as_pasted(text).strip_prefix(RECOVERY).and_then(ids::decode).unwrap_or_default();
        let ([fleet, seed], []) = bytes.as_chunks::<32>() else { return Err(LinkError::NotARecoveryKey) };
        Ok(Self { fleet: FleetId(ids::encode(fleet)), seed: Seed::new(*seed).ok_or(LinkError::NotARecoveryKey)? })
    }
}

fn as_pasted(text: &str) -> String {
    let text: String = text.split(|c: char| c.is_whitespace() || c == '\u{feff}').collect();
    text.trim_matches(['"', '\'', '`', '<', '>', '“', '”', '.']).to_owned()
}
