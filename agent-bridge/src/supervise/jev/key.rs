//! The key for TypeSafe's API.

use crate::sys::files::read_text;
use crate::sys::home::Home;

pub const KEY_FILE: &str = "jev.key";
pub const MAX_KEY_BYTES: usize = 4096;

/// It has no `Debug` or `Display`, so it is never shown.
pub struct Key(String);

impl Key {
    /// The saved one, else `TYPESAFE_API_KEY`.
    pub fn find(home: &Home) -> Option<Self> {
        let saved = read_text(home.setting(KEY_FILE))
            .ok()
            .and_then(|text| Self::parse(&text));
        saved.or_else(|| Self::parse(&std::env::var("TYPESAFE_API_KEY").ok()?))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let key = text.trim();
        let fits = (1..=MAX_KEY_BYTES).contains(&key.len())
            && key.bytes().all(|byte| byte.is_ascii_graphic());
        fits.then(|| Self(key.to_owned()))
    }

    pub(super) fn bearer(&self) -> String {
        format!("Bearer {}", self.0)
    }
}
