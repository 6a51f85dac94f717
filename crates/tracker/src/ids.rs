//! Ids, nonces and salts that nobody can guess, drawn from a seed that the tracker is given.

use beckon_protocol::ids::Digest;
use std::fmt::{self, Debug, Write};
use std::str::FromStr;

/// Random bytes, which are never used twice.
pub type Seed = [u8; 32];

#[derive(Clone, Default)]
pub struct Ids {
    secret: Vec<u8>,
    drawn: u64,
}

impl Ids {
    pub fn new(seed: Seed) -> Self {
        Self {
            secret: seed.to_vec(),
            drawn: 0,
        }
    }

    /// Another source, whose ids are not this one's.
    pub fn fork(&mut self) -> Self {
        Self {
            secret: self.draw(),
            drawn: 0,
        }
    }

    /// 32 hexadecimal digits.
    pub fn next<T: FromStr<Err: Debug>>(&mut self) -> T {
        self.hexadecimal(16)
    }

    /// Half as long, for an id that people type.
    pub fn next_short<T: FromStr<Err: Debug>>(&mut self) -> T {
        self.hexadecimal(8)
    }

    fn hexadecimal<T: FromStr<Err: Debug>>(&mut self, bytes: usize) -> T {
        let mut text = String::new();
        for byte in &self.draw()[..bytes] {
            write!(text, "{byte:02x}").expect("a string takes any text");
        }
        text.parse().expect("hexadecimal digits are an id")
    }

    fn draw(&mut self) -> Vec<u8> {
        self.drawn += 1;
        let digest = Digest::of(&[&self.secret[..], &self.drawn.to_le_bytes()].concat());
        beckon_protocol::ids::decode(digest.as_str()).expect("a digest is base64url")
    }
}

impl Debug for Ids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ids").finish_non_exhaustive()
    }
}
