//! P-256 key pairs, all derived from 32-byte seeds. Signing and sealing never share a key.

use crate::ids::{self, LimitTag, MemberId, ProjectTag};
use hpke::{Deserializable, Kem as _, Serializable};
use ring::{digest, hkdf, hmac, rand::SystemRandom, signature};
use serde::{Deserialize, Serialize};
use std::fmt;

pub(crate) type Kem = hpke::kem::DhP256HkdfSha256;

/// An uncompressed P-256 point, in base64url.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct PublicKey(String);

impl PublicKey {
    pub(crate) fn bytes(&self) -> Vec<u8> {
        ids::decode(&self.0).unwrap_or_default()
    }

    pub(crate) fn point(&self) -> Option<<Kem as hpke::Kem>::PublicKey> {
        Deserializable::from_bytes(&self.bytes()).ok()
    }
}

/// The public half of a [`Keyring`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Keys {
    /// Verifies ES256 signatures.
    pub sign: PublicKey,
    /// Receives HPKE messages.
    pub seal: PublicKey,
}

impl Keys {
    pub fn id(&self) -> MemberId {
        MemberId(ids::hex(
            &digest::digest(&digest::SHA256, &self.sign.bytes()).as_ref()[..16],
        ))
    }

    pub(crate) fn are_on_the_curve(&self) -> bool {
        self.sign.point().is_some() && self.seal.point().is_some()
    }
}

/// The secret behind a host, an invite or the recovery key.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Seed(pub(crate) [u8; 32]);

impl Seed {
    pub fn random() -> Self {
        std::iter::repeat_with(ids::random)
            .find_map(Self::new)
            .expect("the iterator is endless")
    }

    /// Refuses the one seed in a billion that derives a number past the curve's order.
    pub(crate) fn new(bytes: [u8; 32]) -> Option<Self> {
        let seed = Self(bytes);
        let valid = |usage| <Kem as hpke::Kem>::PrivateKey::from_bytes(&seed.derive(usage)).is_ok();
        ["sign", "seal", "reading"]
            .into_iter()
            .all(valid)
            .then_some(seed)
    }

    fn derive(&self, usage: &str) -> [u8; 32] {
        derive(&self.0, usage)
    }

    fn secret_key(&self, usage: &str) -> SecretKey {
        SecretKey::from_bytes(&self.derive(usage)).expect("`Seed::new` checked it")
    }

    /// A fleet's first reading key comes from its recovery seed: nothing can be wrapped in the name of
    /// a fleet before that fleet has an id.
    pub(crate) fn first_reading_key(&self) -> SecretKey {
        self.secret_key("reading")
    }

    /// Another seed, which does not give this one away.
    pub fn child(&self, usage: &str) -> Self {
        (0_u32..)
            .find_map(|attempt| Self::new(self.derive(&format!("child.{usage}.{attempt}"))))
            .expect("nearly every attempt succeeds")
    }

    pub fn project_tag(&self, project: &str) -> ProjectTag {
        ProjectTag(self.tag("project", project))
    }

    pub fn limit_tag(&self, agent: &str) -> LimitTag {
        LimitTag(self.tag("limit", agent))
    }

    fn tag(&self, purpose: &str, text: &str) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &self.derive(purpose));
        ids::hex(&hmac::sign(&key, text.as_bytes()).as_ref()[..16])
    }
}

/// HKDF-SHA256 with no salt, and `beckon.v1.USAGE` as its info.
fn derive(secret: &[u8], usage: &str) -> [u8; 32] {
    let mut bytes = [0; 32];
    hkdf::Salt::new(hkdf::HKDF_SHA256, &[])
        .extract(secret)
        .expand(&[b"beckon.v1.", usage.as_bytes()], hkdf::HKDF_SHA256)
        .and_then(|okm| okm.fill(&mut bytes))
        .expect("32 bytes is one block");
    bytes
}

impl TryFrom<String> for Seed {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = ids::decode(&text).and_then(|bytes| bytes.try_into().ok());
        bytes
            .and_then(Self::new)
            .ok_or("a key is 32 bytes in base64url")
    }
}

impl From<Seed> for String {
    fn from(seed: Seed) -> Self {
        ids::encode(&seed.0)
    }
}

impl fmt::Debug for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Seed(..)")
    }
}

/// A key that opens HPKE messages.
#[derive(Clone)]
pub struct SecretKey(pub(crate) <Kem as hpke::Kem>::PrivateKey);

impl SecretKey {
    pub(crate) fn random() -> Self {
        Self(Kem::gen_keypair().0)
    }

    pub(crate) fn from_bytes(scalar: &[u8]) -> Option<Self> {
        Deserializable::from_bytes(scalar).ok().map(Self)
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes().to_vec()
    }

    /// The summary key that goes with this reading key, and does not give it away. One reading key in four
    /// billion derives a number past the curve's order, and has none.
    pub(crate) fn summary_key(&self) -> Option<Self> {
        Self::from_bytes(&derive(&self.to_bytes(), "summary-key"))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(ids::encode(&Kem::sk_to_pk(&self.0).to_bytes()))
    }
}

/// A member's two key pairs.
pub struct Keyring {
    id: MemberId,
    keys: Keys,
    sign: signature::EcdsaKeyPair,
    seal: SecretKey,
    seed: Seed,
}

impl Keyring {
    pub fn new(seed: &Seed) -> Self {
        let sign = seed.secret_key("sign");
        let seal = seed.secret_key("seal");
        let keys = Keys {
            sign: sign.public(),
            seal: seal.public(),
        };
        let sign = signature::EcdsaKeyPair::from_private_key_and_public_key(
            &signature::ECDSA_P256_SHA256_FIXED_SIGNING,
            &sign.to_bytes(),
            &keys.sign.bytes(),
            &SystemRandom::new(),
        )
        .expect("the public key was just computed from the private one");
        Self {
            id: keys.id(),
            keys,
            sign,
            seal,
            seed: seed.clone(),
        }
    }

    pub fn id(&self) -> &MemberId {
        &self.id
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub fn seal_key(&self) -> &SecretKey {
        &self.seal
    }

    pub(crate) fn seed(&self) -> &Seed {
        &self.seed
    }

    pub(crate) fn sign(&self, message: &[u8]) -> signature::Signature {
        self.sign
            .sign(&SystemRandom::new(), message)
            .expect("the operating system gives random bytes")
    }
}
