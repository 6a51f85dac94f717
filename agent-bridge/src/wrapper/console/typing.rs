//! The console's part in typing at an agent's prompt.

use super::{Console, State};
use crate::agents::prompts::Picture;
use crate::wrapper::mirror::Mirror;
use crate::wrapper::streams::is_readable;
use rustix::io::Errno;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// The longest that a person's keys wait for the wrapper's, should the agent or the daemon hang meanwhile.
const MAX_HOLD: Duration = Duration::from_secs(8);

impl State {
    /// A fault in the copy of the screen ends the typing, and never the run.
    pub(super) fn mirror_with(&mut self, change: impl FnOnce(&mut Mirror)) {
        if let Some(mirror) = &mut self.mirror
            && catch_unwind(AssertUnwindSafe(|| change(mirror))).is_err()
        {
            self.mirror = None;
        }
    }

    pub(super) fn holds_keys(&self) -> bool {
        self.held_until.is_some_and(|until| Instant::now() < until)
    }
}

impl Console {
    pub fn start_mirror(&self) {
        self.state().mirror = Some(Mirror::new());
        self.resize();
    }

    /// There is none while the command is suspended, or has keys that it has yet to read.
    pub fn picture(&self) -> Option<Picture> {
        let state = self.state();
        let is_current = !state.released && state.unsent.is_empty() && !is_readable(&self.slave);
        state.mirror.as_ref().filter(|_| is_current)?.picture()
    }

    /// Whether a person is typing, and whether all that the prompt holds is the wrapper's doing.
    pub fn who_types(&self) -> (bool, bool) {
        let state = self.state();
        state.mirror.as_ref().map_or((false, false), |mirror| {
            (mirror.is_someone_typing(), mirror.owns_prompt())
        })
    }

    pub fn claim_prompt(&self) {
        self.state().mirror_with(Mirror::claim_prompt);
    }

    pub fn hold_keys(&self) {
        self.state().held_until = Some(Instant::now() + MAX_HOLD);
    }

    pub fn release_keys(&self) {
        self.state().held_until = None;
    }

    /// They go to the command's own terminal, which no shell reads once the command has ended.
    pub fn press(&self, mut keys: &[u8]) -> io::Result<()> {
        let began = Instant::now();
        while !keys.is_empty() {
            match rustix::io::write(&self.master, keys) {
                Ok(len) => keys = &keys[len..],
                Err(Errno::AGAIN | Errno::INTR) if began.elapsed() < MAX_HOLD => {
                    std::thread::sleep(Duration::from_millis(5));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}
