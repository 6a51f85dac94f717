//! Encryption. A [`Wrapped`] value is for one key; a [`Sealed`] one is for all of a fleet's devices.
//! Neither says who wrote it: that takes a signature around it or inside it.

use crate::ids::{self, FleetId, MemberId};
use crate::keys::{Kem, PublicKey, SecretKey};
use crate::signed::{Purpose, purposes, to_json};
use hpke::aead::AesGcm256;
use hpke::{Deserializable, OpModeR, OpModeS, Serializable, kdf::HkdfSha256};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;
use std::sync::OnceLock;

/// An uncompressed P-256 point.
const ENCAPSULATED_LEN: usize = 65;
/// That point, 32 bytes as a JSON string of base64url, and the tag.
const WRAPPED_KEY_LEN: usize = ENCAPSULATED_LEN + 45 + 16;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("it was sealed to another key, for another purpose, or changed on the way")]
pub struct CannotOpen;

/// The 32 bytes of an AES-256-GCM key, in base64url.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct ContentSecret(String);

/// The 32 bytes of a reading key's scalar, in base64url.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct ReadingSecret(String);

purposes!(ContentSecret => "content-key", ReadingSecret => "reading-key");

/// JSON under HPKE (RFC 9180: base mode, P-256, HKDF-SHA256, AES-256-GCM) with `PURPOSE:FLEET` as its
/// info. The encapsulated key and then the ciphertext, in base64url.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(bound = "T: ts_rs::TS"),
    schemars(bound = "")
)]
#[serde(transparent)]
pub struct Wrapped<T> {
    text: String,
    #[serde(skip)]
    plain: PhantomData<T>,
}

impl<T> Wrapped<T> {
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl<T> From<String> for Wrapped<T> {
    fn from(text: String) -> Self {
        Self {
            text,
            plain: PhantomData,
        }
    }
}

impl<T> std::fmt::Debug for Wrapped<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Wrapped({} bytes)", self.text.len())
    }
}

impl<T: Purpose> Wrapped<T> {
    /// `to` comes from a roster or a pass, which hold only points on the curve. Were it none, the
    /// result would be empty and open for nobody.
    pub fn new(value: &T, to: &PublicKey, fleet: &FleetId) -> Self {
        let bytes = hpke_seal(&to_json(value), to, &Self::info(fleet)).unwrap_or_default();
        Self {
            text: ids::encode(&bytes),
            plain: PhantomData,
        }
    }

    pub fn open(&self, key: &SecretKey, fleet: &FleetId) -> Result<T, CannotOpen> {
        let bytes = ids::decode(&self.text).ok_or(CannotOpen)?;
        serde_json::from_slice(&hpke_open(&bytes, key, &Self::info(fleet), &[])?)
            .map_err(|_| CannotOpen)
    }

    fn info(fleet: &FleetId) -> Vec<u8> {
        format!("{}:{fleet}", T::PURPOSE).into_bytes()
    }
}

fn hpke_seal(bytes: &[u8], to: &PublicKey, info: &[u8]) -> Option<Vec<u8>> {
    let (encapsulated, ciphertext) = hpke::single_shot_seal::<AesGcm256, HkdfSha256, Kem>(
        &OpModeS::Base,
        &to.point()?,
        info,
        bytes,
        &[],
    )
    .ok()?;
    Some([&encapsulated.to_bytes()[..], &ciphertext].concat())
}

fn hpke_open(
    bytes: &[u8],
    key: &SecretKey,
    info: &[u8],
    aad: &[u8],
) -> Result<Vec<u8>, CannotOpen> {
    let (encapsulated, ciphertext) = bytes.split_at_checked(ENCAPSULATED_LEN).ok_or(CannotOpen)?;
    let encapsulated = Deserializable::from_bytes(encapsulated).map_err(|_| CannotOpen)?;
    hpke::single_shot_open::<AesGcm256, HkdfSha256, Kem>(
        &OpModeR::Base,
        &key.0,
        &encapsulated,
        info,
        ciphertext,
        aad,
    )
    .map_err(|_| CannotOpen)
}

impl Wrapped<ReadingSecret> {
    pub(crate) fn reading_key(key: &SecretKey, to: &PublicKey, fleet: &FleetId) -> Self {
        Self::new(&ReadingSecret(ids::encode(&key.to_bytes())), to, fleet)
    }

    /// The caller checks that it is the secret half of the key that the roster names.
    pub(crate) fn open_reading_key(
        &self,
        key: &SecretKey,
        fleet: &FleetId,
    ) -> Result<SecretKey, CannotOpen> {
        let scalar = ids::decode(&self.open(key, fleet)?.0).ok_or(CannotOpen)?;
        SecretKey::from_bytes(&scalar).ok_or(CannotOpen)
    }

    /// Whether it has the form of a wrapped reading key. Only its reader can tell more.
    pub fn is_well_formed(&self) -> bool {
        ids::decode(&self.text).is_some_and(|bytes| bytes.len() == WRAPPED_KEY_LEN)
    }
}

/// JSON under a content key. It carries that key, wrapped, so it opens by itself and no content key is
/// ever stored; readers cache what they unwrap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(bound = "T: ts_rs::TS"),
    schemars(bound = "")
)]
pub struct Sealed<T> {
    /// Which of the roster's reading keys opens `key`, from 0.
    pub epoch: u32,
    key: Wrapped<ContentSecret>,
    /// Only in a summary: the same content key, wrapped to the roster's summary key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    summary_wrap: Option<Wrapped<ContentSecret>>,
    /// A 12-byte nonce and then AES-256-GCM ciphertext, in base64url. The additional data is
    /// `PURPOSE:FLEET:SUBJECT`, so no member can pass off another's text as its own.
    text: String,
    #[serde(skip)]
    plain: PhantomData<T>,
}

impl<T: Purpose> Sealed<T> {
    pub fn open(&self, keys: &ReadingKeys, subject: &MemberId) -> Result<T, CannotOpen> {
        self.opener(keys)?.open(self, subject)
    }

    /// Unwraps its content key, which is nearly all the cost of opening it.
    pub fn opener(&self, keys: &ReadingKeys) -> Result<Opener, CannotOpen> {
        let reading = keys
            .by_epoch
            .get(self.epoch as usize)
            .and_then(Option::as_ref)
            .ok_or(CannotOpen)?;
        let cipher = cipher(&self.key.open(reading, &keys.fleet)?).ok_or(CannotOpen)?;
        Ok(Opener {
            fleet: keys.fleet.clone(),
            cipher,
        })
    }
}

/// An unwrapped content key. It opens all that one [`Sealer`] sealed.
pub struct Opener {
    fleet: FleetId,
    cipher: LessSafeKey,
}

impl Opener {
    pub fn open<T: Purpose>(
        &self,
        sealed: &Sealed<T>,
        subject: &MemberId,
    ) -> Result<T, CannotOpen> {
        let mut bytes = ids::decode(&sealed.text).ok_or(CannotOpen)?;
        let (nonce, ciphertext) = bytes.split_first_chunk_mut().ok_or(CannotOpen)?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let aad = aad::<T>(&self.fleet, subject);
        let json = self
            .cipher
            .open_in_place(nonce, aad, ciphertext)
            .map_err(|_| CannotOpen)?;
        serde_json::from_slice(json).map_err(|_| CannotOpen)
    }
}

/// Opens what many hosts have sealed, and unwraps each content key only once.
pub struct Reader {
    keys: ReadingKeys,
    /// The latest for each subject.
    openers: std::collections::HashMap<MemberId, Opener>,
}

impl Reader {
    pub fn new(keys: ReadingKeys) -> Self {
        Self {
            keys,
            openers: Default::default(),
        }
    }

    pub fn open<T: Purpose>(
        &mut self,
        sealed: &Sealed<T>,
        subject: &MemberId,
    ) -> Result<T, CannotOpen> {
        if let Some(Ok(opened)) = self
            .openers
            .get(subject)
            .map(|opener| opener.open(sealed, subject))
        {
            return Ok(opened);
        }
        let opener = sealed.opener(&self.keys)?;
        let opened = opener.open(sealed, subject);
        self.openers.insert(subject.clone(), opener);
        opened
    }
}

/// Every reading key that a fleet has had.
pub struct ReadingKeys {
    pub(crate) fleet: FleetId,
    pub(crate) by_epoch: Vec<Option<SecretKey>>,
}

/// Seals under a fresh content key, wrapped to the roster's current reading key.
pub struct Sealer {
    fleet: FleetId,
    subject: MemberId,
    epoch: u32,
    reading_key: PublicKey,
    summary_key: Option<PublicKey>,
    content: ContentKey,
    /// Gists have a content key of their own, so that the summary key opens nothing else. It is made when needed.
    for_gists: OnceLock<ContentKey>,
}

/// The keys that a fleet's text is sealed to, as a roster names them.
pub struct Readers<'a> {
    pub(crate) fleet: &'a FleetId,
    pub(crate) epoch: u32,
    pub(crate) reading_key: &'a PublicKey,
    pub(crate) summary_key: Option<&'a PublicKey>,
}

struct ContentKey {
    cipher: LessSafeKey,
    wrap: Wrapped<ContentSecret>,
    summary_wrap: Option<Wrapped<ContentSecret>>,
}

impl ContentKey {
    fn new(fleet: &FleetId, reading_key: &PublicKey, summary_key: Option<&PublicKey>) -> Self {
        let secret = ContentSecret(ids::encode(&ids::random::<32>()));
        Self {
            cipher: cipher(&secret).expect("the key is 32 bytes"),
            wrap: Wrapped::new(&secret, reading_key, fleet),
            summary_wrap: summary_key.map(|key| Wrapped::new(&secret, key, fleet)),
        }
    }
}

impl Sealer {
    /// `subject` is whom the text is by or, for a label, about.
    pub fn new<'a>(to: impl Into<Readers<'a>>, subject: &MemberId) -> Self {
        let to = to.into();
        Self {
            fleet: to.fleet.clone(),
            subject: subject.clone(),
            epoch: to.epoch,
            reading_key: to.reading_key.clone(),
            summary_key: to.summary_key.cloned(),
            content: ContentKey::new(to.fleet, to.reading_key, None),
            for_gists: OnceLock::new(),
        }
    }

    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    /// Whether it seals to these keys.
    pub fn is_current<'a>(&self, to: impl Into<Readers<'a>>) -> bool {
        let to = to.into();
        self.epoch == to.epoch && self.summary_key.as_ref() == to.summary_key
    }

    pub fn seal<T: Purpose>(&self, value: &T) -> Sealed<T> {
        self.seal_under(&self.content, value)
    }

    /// So that the summary key opens it too.
    pub(crate) fn seal_gist<T: Purpose>(&self, gist: &T) -> Sealed<T> {
        let fresh = || ContentKey::new(&self.fleet, &self.reading_key, self.summary_key.as_ref());
        self.seal_under(self.for_gists.get_or_init(fresh), gist)
    }

    fn seal_under<T: Purpose>(&self, key: &ContentKey, value: &T) -> Sealed<T> {
        let nonce = ids::random::<NONCE_LEN>();
        let mut bytes = to_json(value);
        let aad = aad::<T>(&self.fleet, &self.subject);
        key.cipher
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), aad, &mut bytes)
            .expect("AES-GCM takes gigabytes");
        Sealed {
            epoch: self.epoch,
            key: key.wrap.clone(),
            summary_wrap: key.summary_wrap.clone(),
            text: ids::encode(&[&nonce[..], &bytes].concat()),
            plain: PhantomData,
        }
    }
}

fn cipher(secret: &ContentSecret) -> Option<LessSafeKey> {
    UnboundKey::new(&AES_256_GCM, &ids::decode(&secret.0)?)
        .ok()
        .map(LessSafeKey::new)
}

fn aad<T: Purpose>(fleet: &FleetId, subject: &MemberId) -> Aad<String> {
    Aad::from(format!("{}:{fleet}:{subject}", T::PURPOSE))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::{Keyring, Seed};
    use crate::page::Gist;
    use crate::roster::Roster;
    use crate::roster::{Grant, Label, Role};

    fn add_device(roster: &mut Roster, owner: &Keyring) -> Keyring {
        let link = roster
            .invite(
                owner,
                Grant::Device {
                    role: Role::Viewer,
                    steer: false,
                },
                "",
                0,
                1,
            )
            .unwrap();
        let device = Keyring::new(&Seed::random());
        roster
            .join_with(&Keyring::new(&link.seed), device.keys(), "", 0)
            .unwrap();
        device
    }

    #[test]
    fn the_summary_key_opens_gists_and_nothing_else_until_a_device_is_removed() {
        let owner = Keyring::new(&Seed::random());
        let mut roster = Roster::found(&owner, 0);
        let device = add_device(&mut roster, &owner);
        let summary_key = |roster: &Roster, reader: &Keyring| {
            roster
                .reading_keys(reader)
                .unwrap()
                .by_epoch
                .pop()
                .flatten()
                .unwrap()
                .summary_key()
                .unwrap()
        };
        let (fleet, host) = (roster.fleet().clone(), MemberId::random());
        let opener = |sealed: &Sealed<Gist>, key: &SecretKey| {
            let secret = sealed
                .summary_wrap
                .as_ref()
                .unwrap()
                .open(key, &fleet)
                .ok()?;
            Some(Opener {
                fleet: fleet.clone(),
                cipher: cipher(&secret).unwrap(),
            })
        };
        let gist = Gist {
            name: "Run".into(),
            project: "shop".into(),
            text: "Bash: make".into(),
            ask: None,
        };

        let devices_key = summary_key(&roster, &device);
        let sealer = Sealer::new(&roster, &host);
        let sealed = sealer.seal_gist(&gist);
        let gists = opener(&sealed, &devices_key).unwrap();
        assert_eq!(gists.open(&sealed, &host).as_ref(), Ok(&gist));
        assert_eq!(
            sealed
                .open(&roster.reading_keys(&device).unwrap(), &host)
                .as_ref(),
            Ok(&gist)
        );
        let other = sealer.seal(&Label {
            name: "private".into(),
        });
        assert!(other.summary_wrap.is_none() && other.key.open(&devices_key, &fleet).is_err());
        assert_eq!(gists.open(&other, &host), Err(CannotOpen));

        roster.expel(&owner, device.id(), 0).unwrap();
        assert!(!sealer.is_current(&roster));
        let sealed = Sealer::new(&roster, &host).seal_gist(&gist);
        assert!(opener(&sealed, &devices_key).is_none());
        assert!(opener(&sealed, &summary_key(&roster, &owner)).is_some());
    }

    #[test]
    fn hpke_opens_the_vector_of_rfc_9180() {
        let vector: serde_json::Value =
            serde_json::from_str(include_str!("../vectors/rfc9180.json")).unwrap();
        let field = |name: &str| hex::decode(vector[name].as_str().unwrap()).unwrap();
        let key = SecretKey::from_bytes(&field("skRm")).unwrap();
        assert_eq!(key.public().bytes(), field("pkRm"));
        let message = [field("enc"), field("ct")].concat();
        assert_eq!(
            hpke_open(&message, &key, &field("info"), &field("aad")),
            Ok(field("pt"))
        );
        assert_eq!(
            hpke_open(&message, &key, b"other", &field("aad")),
            Err(CannotOpen)
        );
    }
}
