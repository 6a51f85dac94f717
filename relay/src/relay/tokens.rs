//! Challenges, tokens and polling ids: JWTs under the relay's own key, so it need remember none, and
//! any relay on the same database honours them. A token says who; the roster says what they may do.

use crate::fleet::RelayId;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::{FleetId, MemberId, Nonce, PageId};
use beckon_protocol::roster::Pass;
use beckon_protocol::signed::Signed;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation, crypto};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Long enough for a slow phone to sign one.
const CHALLENGE_SECONDS: u32 = 60;
/// For the clocks of several relays.
const LEEWAY_SECONDS: u64 = 5;
/// From its making until no relay honours it, with the clocks as far apart as they may be.
pub const CHALLENGE_LIFE: Duration =
    Duration::from_secs(CHALLENGE_SECONDS as u64 + 2 * LEEWAY_SECONDS + 1);
/// A connection outlives the token that opened it; removal ends both at once.
pub const TOKEN_SECONDS: u32 = 15 * 60;
/// After this, only its own relay honours a polling session, and its client starts another.
const POLL_SECONDS: u32 = 24 * 60 * 60;

#[derive(Clone, Serialize, Deserialize)]
pub struct Bearer {
    pub fleet: FleetId,
    #[serde(rename = "sub")]
    pub id: MemberId,
    /// So that a relay that has yet to hear of this host can admit it.
    pub pass: Option<Signed<Pass>>,
}

#[derive(Serialize, Deserialize)]
struct Challenge {
    jti: Nonce,
}

#[derive(Serialize, Deserialize)]
pub struct PollId {
    pub relay: RelayId,
    pub fleet: FleetId,
    jti: Nonce,
}

/// Which push to which device a receipt confirms.
#[derive(Debug, PartialEq)]
pub struct Receipt {
    pub fleet: FleetId,
    pub device: MemberId,
    pub push: PageId,
}

#[derive(Serialize, Deserialize)]
struct Claims<T> {
    aud: String,
    exp: u64,
    #[serde(flatten)]
    body: T,
}

pub struct Tokens {
    signing: EncodingKey,
    checking: DecodingKey,
}

impl Tokens {
    pub fn new(secret: &[u8]) -> anyhow::Result<Self> {
        Ok(Self {
            signing: EncodingKey::from_secret(secret)?,
            checking: DecodingKey::from_secret(secret)?,
        })
    }

    pub fn challenge(&self) -> String {
        self.sign(
            "challenge",
            CHALLENGE_SECONDS,
            Challenge {
                jti: Nonce::random(),
            },
        )
    }

    pub fn check_challenge(&self, challenge: &str) -> Result<Nonce, Problem> {
        self.check::<Challenge>("challenge", challenge)
            .map(|challenge| challenge.jti)
    }

    pub fn issue(&self, bearer: Bearer) -> String {
        self.sign("token", TOKEN_SECONDS, bearer)
    }

    pub fn bearer(&self, token: &str) -> Result<Bearer, Problem> {
        self.check("token", token)
    }

    /// A secret that names the relay which holds the session, so no stranger can have one passed on.
    pub fn poll_id(&self, relay: RelayId, fleet: FleetId) -> String {
        self.sign(
            "poll",
            POLL_SECONDS,
            PollId {
                relay,
                fleet,
                jti: Nonce::random(),
            },
        )
    }

    pub fn check_poll_id(&self, id: &str) -> Option<PollId> {
        self.check("poll", id).ok()
    }

    /// `FLEET:DEVICE:PUSH:MAC`, since a JWT would take twice the room in a push. No JWT holds a colon, so neither
    /// passes for the other. It needs no expiry: it confirms one push, which the relay forgets in time.
    pub fn receipt(
        &self,
        Receipt {
            fleet,
            device,
            push,
        }: &Receipt,
    ) -> String {
        let subject = format!("{fleet}:{device}:{push}");
        let mac = crypto::sign(subject.as_bytes(), &self.signing, Algorithm::HS256)
            .expect("HS256 signs any bytes");
        format!("{subject}:{mac}")
    }

    pub fn check_receipt(&self, text: &str) -> Option<Receipt> {
        let (subject, mac) = text.rsplit_once(':')?;
        if !crypto::verify(mac, subject.as_bytes(), &self.checking, Algorithm::HS256).ok()? {
            return None;
        }
        let mut ids = subject.split(':');
        Some(Receipt {
            fleet: ids.next()?.parse().ok()?,
            device: ids.next()?.parse().ok()?,
            push: ids.next()?.parse().ok()?,
        })
    }

    fn sign(&self, kind: &str, seconds: u32, body: impl Serialize) -> String {
        let claims = Claims {
            aud: kind.to_owned(),
            exp: crate::now() / 1000 + u64::from(seconds),
            body,
        };
        jsonwebtoken::encode(&Header::default(), &claims, &self.signing)
            .expect("HS256 signs any JSON")
    }

    fn check<T: DeserializeOwned>(&self, kind: &str, text: &str) -> Result<T, Problem> {
        let mut rules = Validation::new(Algorithm::HS256);
        rules.set_audience(&[kind]);
        rules.leeway = LEEWAY_SECONDS;
        let stale = |_| {
            Problem::new(
                Code::Unauthorized,
                format!("the {kind} is stale or not this relay's; sign in again"),
            )
        };
        Ok(
            jsonwebtoken::decode::<Claims<T>>(text, &self.checking, &rules)
                .map_err(stale)?
                .claims
                .body,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The token, as if it had been made this long ago.
    fn aged(tokens: &Tokens, kind: &str, token: &str, seconds: u64) -> String {
        let mut rules = Validation::new(Algorithm::HS256);
        rules.set_audience(&[kind]);
        let mut claims =
            jsonwebtoken::decode::<Claims<serde_json::Value>>(token, &tokens.checking, &rules)
                .unwrap()
                .claims;
        claims.exp -= seconds;
        jsonwebtoken::encode(&Header::default(), &claims, &tokens.signing).unwrap()
    }

    #[test]
    fn a_receipt_names_one_push_to_one_device_and_is_no_token() {
        let tokens = Tokens::new(&[7; 32]).unwrap();
        let receipt = Receipt {
            fleet: FleetId::random(),
            device: MemberId::random(),
            push: PageId::random(),
        };
        let text = tokens.receipt(&receipt);
        assert_eq!(
            tokens.check_receipt(&text.replace(receipt.push.as_str(), "other")),
            None
        );
        assert_eq!(Tokens::new(&[8; 32]).unwrap().check_receipt(&text), None);
        assert!(tokens.bearer(&text).is_err());
        assert_eq!(tokens.check_receipt(&text), Some(receipt));
    }

    #[test]
    fn a_challenge_lasts_a_minute_a_token_fifteen_and_a_polling_id_a_day() {
        let tokens = Tokens::new(&[7; 32]).unwrap();
        let bearer = Bearer {
            fleet: FleetId::random(),
            id: MemberId::random(),
            pass: None,
        };
        for (kind, token, life) in [
            ("challenge", tokens.challenge(), 60),
            ("token", tokens.issue(bearer), 15 * 60),
            (
                "poll",
                tokens.poll_id(RelayId(7), FleetId::random()),
                24 * 60 * 60,
            ),
        ] {
            let works_after = |age| {
                tokens
                    .check::<serde_json::Value>(kind, &aged(&tokens, kind, &token, age))
                    .is_ok()
            };
            assert!(
                works_after(life - 10) && !works_after(life + LEEWAY_SECONDS + 1),
                "{kind}"
            );
        }
    }
}
