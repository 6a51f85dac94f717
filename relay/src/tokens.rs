//! Challenges, tokens and polling ids: JWTs under the relay's own key, so it need remember none, and
//! any relay on the same database honours them. A token says who; the roster says what they may do.

use crate::cluster::RelayId;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::{FleetId, MemberId};
use beckon_protocol::roster::Pass;
use beckon_protocol::signed::Signed;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Long enough for a slow phone to sign one.
const CHALLENGE_SECONDS: u32 = 60;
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
struct Nonce {
    jti: beckon_protocol::ids::Nonce,
}

#[derive(Serialize, Deserialize)]
struct PollId {
    relay: RelayId,
    jti: beckon_protocol::ids::Nonce,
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
        Ok(Self { signing: EncodingKey::from_secret(secret)?, checking: DecodingKey::from_secret(secret)? })
    }

    pub fn challenge(&self) -> String {
        self.sign("challenge", CHALLENGE_SECONDS, Nonce { jti: beckon_protocol::ids::Nonce::random() })
    }

    pub fn check_challenge(&self, challenge: &str) -> Result<(), Problem> {
        self.check::<Nonce>("challenge", challenge).map(drop)
    }

    pub fn issue(&self, bearer: Bearer) -> String {
        self.sign("token", TOKEN_SECONDS, bearer)
    }

    pub fn bearer(&self, token: &str) -> Result<Bearer, Problem> {
        self.check("token", token)
    }

    /// A secret that names the relay which holds the session, so no stranger can have one passed on.
    pub fn poll_id(&self, relay: RelayId) -> String {
        self.sign("poll", POLL_SECONDS, PollId { relay, jti: beckon_protocol::ids::Nonce::random() })
    }

    pub fn poll_relay(&self, id: &str) -> Option<RelayId> {
        self.check::<PollId>("poll", id).ok().map(|id| id.relay)
    }

    fn sign(&self, kind: &str, seconds: u32, body: impl Serialize) -> String {
        let claims = Claims { aud: kind.to_owned(), exp: crate::now() / 1000 + u64::from(seconds), body };
        jsonwebtoken::encode(&Header::default(), &claims, &self.signing).expect("HS256 signs any JSON")
    }

    fn check<T: DeserializeOwned>(&self, kind: &str, text: &str) -> Result<T, Problem> {
        let mut rules = Validation::new(Algorithm::HS256);
        rules.set_audience(&[kind]);
        // For the clocks of several relays.
        rules.leeway = 5;
        let stale =
            |_| Problem::new(Code::Unauthorized, format!("the {kind} is stale or not this relay's; sign in again"));
        Ok(jsonwebtoken::decode::<Claims<T>>(text, &self.checking, &rules).map_err(stale)?.claims.body)
    }
}
