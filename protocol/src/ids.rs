//! Ids and hashes. Each is checked when parsed, so any of them is safe in a path, a URL or a log.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ring::{digest, rand};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Longer than any id that Beckon makes, and than any name that a person gives to a run.
pub const MAX_ID_LEN: usize = 64;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("an id is 1 to {MAX_ID_LEN} letters, digits, '-', '_' or '.', and does not start with '.'")]
pub struct BadId;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), schemars(inline, extend("format" = "id")))]
        #[serde(try_from = "String")]
        pub struct $name(pub(crate) String);

        impl $name {
            /// 128 random bits, in hexadecimal.
            pub fn random() -> Self {
                Self(hex(&random::<16>()))
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadId;
            fn try_from(text: String) -> Result<Self, BadId> {
                if is_id(&text) { Ok(Self(text)) } else { Err(BadId) }
            }
        }

        impl std::str::FromStr for $name {
            type Err = BadId;
            fn from_str(text: &str) -> Result<Self, BadId> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

ids! {
    /// The hash of the roster's first entry.
    FleetId;
    /// Whatever signs (a host, a device, an invite, the recovery key): the first 16 bytes of the
    /// SHA-256 of its public signing key, in hexadecimal.
    MemberId;
    /// Random. A person's name is sealed.
    PersonId;
    /// Random, and unique on its host. The id that a person gives to a run is sealed in its card.
    RunId;
    /// Random. Also names an alert, since a block's alert is its request.
    RequestId;
    /// Made by the relay, so that a page sent twice is shown once.
    PageId;
    /// A keyed hash of a project's name.
    ProjectTag;
    /// A keyed hash of whose limit holds a run.
    LimitTag;
    /// Published by a run and replaced once used, so that an order works once.
    Nonce;
    /// An agent's own name for one of its subagents.
    SubagentId;
    /// SHA-256, in base64url.
    Digest;
}

impl RequestId {
    /// The id of the record that follows this request's own.
    pub fn of_sequel(&self) -> Self {
        const ENDING: &str = ".then";
        Self(format!(
            "{}{ENDING}",
            &self.0[..self.0.len().min(MAX_ID_LEN - ENDING.len())]
        ))
    }
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(encode(digest::digest(&digest::SHA256, bytes).as_ref()))
    }
}

fn is_id(text: &str) -> bool {
    (1..=MAX_ID_LEN).contains(&text.len())
        && !text.starts_with('.')
        && text
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
}

/// Bytes from the operating system's generator.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    rand::SecureRandom::fill(&rand::SystemRandom::new(), &mut bytes)
        .expect("the operating system gives random bytes");
    bytes
}

/// Base64url without padding, the one encoding of bytes on the wire.
pub fn encode(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_cannot_name_another_folder_or_hold_markup() {
        for text in ["", "..", "../x", "a/b", "a b", "<b>", "é", &"a".repeat(65)] {
            assert_eq!(text.parse::<RunId>(), Err(BadId), "{text}");
        }
        assert!(serde_json::from_str::<RunId>(r#""../x""#).is_err());
        assert_eq!("tdd-004.b".parse::<RunId>().unwrap().as_str(), "tdd-004.b");
    }
}
