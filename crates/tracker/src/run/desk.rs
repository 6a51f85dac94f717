//! Whether someone is at a run's terminal. The daemon sees that input came, and never what it was.

use super::notices::BY_A_KEY;
use beckon_protocol::{Millis, SECOND};
use serde::{Deserialize, Serialize};

/// A key press this recent means that someone is at the desk.
pub const AT_DESK: Millis = 30 * SECOND;
/// A terminal also sends input when its window gains or loses the focus, and the daemon sees only that
/// something came. So it takes input at this many looks, within this time, to be someone typing.
const TYPING: (usize, Millis) = (3, 2 * SECOND);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Desk {
    /// A key was pressed shortly before the newest request.
    attended: bool,
    /// When a person was last seen to work here, by more than one report of the focus.
    #[serde(default)]
    at_desk: Option<Millis>,
    #[serde(skip)]
    last_key: Option<Millis>,
    /// The latest looks that found new input, while a dialog was hidden.
    #[serde(skip)]
    inputs: Vec<Millis>,
}

impl Desk {
    pub fn is_attended(&self) -> bool {
        self.attended
    }

    pub fn last_key(&self) -> Option<Millis> {
        self.last_key
    }

    pub fn at_desk(&self) -> Option<Millis> {
        self.at_desk
    }

    /// A prompt with no key before it is a timer's. Where no terminal is known, nothing shows that.
    pub fn prompted(&mut self, at: Millis) {
        if self.last_key.is_none_or(|key| key + BY_A_KEY > at) {
            self.at_desk = Some(at);
        }
    }

    /// Input that follows other input is a person's. It counts once in a while, since each time is an update.
    pub fn keep_presence(&mut self, at: Millis) {
        let follows_input = self
            .last_key
            .is_some_and(|key| key < at && at <= key + AT_DESK);
        if follows_input && self.at_desk.is_none_or(|last| last + AT_DESK <= at) {
            self.at_desk = Some(at);
        }
    }

    pub fn request_opened(&mut self) {
        self.attended = false;
    }

    pub fn key_seen(&mut self, at: Millis, newest_request: Option<Millis>) {
        // Watching sets the stamp back.
        let last_key = self.last_key.map_or(at, |known| known.max(at));
        self.last_key = Some(last_key);
        self.attended |= newest_request.is_some_and(|since| last_key + AT_DESK >= since);
    }

    /// Counts a look that has found new input, and gives whether that now amounts to typing.
    pub fn count_input(&mut self, now: Millis) -> bool {
        let (looks, within) = TYPING;
        self.inputs.retain(|&look| now.abs_diff(look) <= within);
        self.inputs.push(now);
        self.inputs.len() >= looks
    }

    pub fn stamps(&mut self) -> impl Iterator<Item = &mut Millis> {
        self.last_key.iter_mut()
    }
}
