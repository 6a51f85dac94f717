//! Whether someone is at a run's terminal. The daemon sees that input came, and never what it was.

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
