//! Signatures: compact JWS with ES256, whose header names the signer, the purpose and the fleet.

use crate::ids::{self, Digest, FleetId, MemberId};
use crate::keys::{Keyring, Keys};
use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::marker::PhantomData;

/// A type that is signed or sealed. What is made for one purpose never opens for another.
pub trait Purpose: Serialize + DeserializeOwned {
    const PURPOSE: &'static str;
}

macro_rules! purposes {
    ($($type:ty => $name:literal),* $(,)?) => {$(
        impl $crate::signed::Purpose for $type {
            const PURPOSE: &'static str = concat!("beckon.v1.", $name);
        }
    )*};
}
pub(crate) use purposes;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum SignatureError {
    #[error("it is not a signed message of a kind that this version knows")]
    Malformed,
    #[error("it was signed for another purpose or another fleet")]
    Misplaced,
    #[error("its signature does not match its signer")]
    Forged,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Header {
    /// Always `ES256`.
    pub alg: String,
    /// The payload's purpose.
    pub typ: String,
    pub kid: MemberId,
    /// Null only in a roster's first entry, whose hash is the fleet's id.
    pub fleet: Option<FleetId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(bound = "T: ts_rs::TS"),
    schemars(bound = "")
)]
#[serde(transparent)]
pub struct Signed<T> {
    jws: String,
    #[serde(skip)]
    payload: PhantomData<T>,
}

impl<T: Purpose> Signed<T> {
    pub fn new(payload: &T, signer: &Keyring, fleet: &FleetId) -> Self {
        Self::sign(payload, signer, Some(fleet))
    }

    pub(crate) fn sign(payload: &T, signer: &Keyring, fleet: Option<&FleetId>) -> Self {
        let alg = "ES256".to_owned();
        let typ = T::PURPOSE.to_owned();
        let header = Header {
            alg,
            typ,
            kid: signer.id().clone(),
            fleet: fleet.cloned(),
        };
        let input = format!(
            "{}.{}",
            ids::encode(&to_json(&header)),
            ids::encode(&to_json(payload))
        );
        let signature = ids::encode(signer.sign(input.as_bytes()).as_ref());
        Self::from(input + "." + &signature)
    }

    /// What the message claims of itself, for finding the key to verify it with.
    pub fn header(&self) -> Result<Header, SignatureError> {
        parse(self.parts()?.0)
    }

    pub fn verify(&self, signer: &Keys, fleet: &FleetId) -> Result<T, SignatureError> {
        self.check(signer, Some(fleet))
    }

    pub(crate) fn check(
        &self,
        signer: &Keys,
        fleet: Option<&FleetId>,
    ) -> Result<T, SignatureError> {
        let header = self.header()?;
        if header.alg != "ES256" || header.typ != T::PURPOSE || header.fleet.as_ref() != fleet {
            return Err(SignatureError::Misplaced);
        }
        let signature = ids::decode(self.parts()?.2).ok_or(SignatureError::Malformed)?;
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, signer.sign.bytes());
        if header.kid != signer.id() || key.verify(self.input().as_bytes(), &signature).is_err() {
            return Err(SignatureError::Forged);
        }
        self.unverified()
    }

    /// The payload, on trust: for the relay, which routes by it and leaves the judging to members.
    pub fn unverified(&self) -> Result<T, SignatureError> {
        parse(self.parts()?.1)
    }

    /// The hash of what was signed. ES256 signatures are malleable, so the signature is left out.
    pub fn digest(&self) -> Digest {
        Digest::of(self.input().as_bytes())
    }

    pub fn as_str(&self) -> &str {
        &self.jws
    }

    fn input(&self) -> &str {
        self.jws.rsplit_once('.').map_or("", |(input, _)| input)
    }

    fn parts(&self) -> Result<(&str, &str, &str), SignatureError> {
        let mut parts = self.jws.split('.');
        match (parts.next(), parts.next(), parts.next(), parts.next()) {
            (Some(header), Some(payload), Some(signature), None) => {
                Ok((header, payload, signature))
            }
            _ => Err(SignatureError::Malformed),
        }
    }
}

impl<T> From<String> for Signed<T> {
    fn from(jws: String) -> Self {
        Self {
            jws,
            payload: PhantomData,
        }
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("wire types have only string keys")
}

fn parse<T: DeserializeOwned>(part: &str) -> Result<T, SignatureError> {
    let json = ids::decode(part).ok_or(SignatureError::Malformed)?;
    serde_json::from_slice(&json).map_err(|_| SignatureError::Malformed)
}
