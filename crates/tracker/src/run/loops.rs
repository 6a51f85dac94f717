//! A run that repeats the same failing command. Editing between two runs of a failing test is ordinary
//! work, so that takes many more failures to be a loop than plain repetition does.

use super::watchdog::Trouble;
use crate::event::Call;
use beckon_protocol::Millis;
use beckon_redact::text;
use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

/// Failures with no call succeeding between them.
const LOOP_IN_A_ROW: u32 = 3;
/// Failures whatever happens between them.
const LOOP_IN_ALL: u32 = 10;
/// A loop is over after this many other calls. One look at a file does not end it, and so page twice.
const MOVED_ON_CALLS: u32 = 3;
/// Failing commands remembered at once.
const MAX_COMMANDS: usize = 32;
const MAX_COMMAND_CHARS: usize = 120;

#[derive(Clone, Debug)]
struct Failing {
    command: u64,
    in_a_row: u32,
    in_all: u32,
    /// Other calls since it last failed.
    others: u32,
    /// It has been a loop, and one that comes back is the same one.
    trouble: Option<Trouble>,
    looping: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Loops(VecDeque<Failing>);

impl Loops {
    /// `scope` is the subagent that made the call: three that each fail once are no loop.
    pub fn ended(&mut self, call: &Call, scope: Option<&str>, failed: bool, now: Millis) {
        let command = identity(call, scope);
        let known = self
            .0
            .iter()
            .position(|failing| failing.command == command)
            .and_then(|at| self.0.remove(at));
        for other in &mut self.0 {
            other.others += 1;
            other.in_a_row = if failed { other.in_a_row } else { 0 };
            other.looping &= other.others < MOVED_ON_CALLS;
        }
        if !failed {
            return;
        }
        let mut failing = known.unwrap_or(Failing {
            command,
            in_a_row: 0,
            in_all: 0,
            others: 0,
            trouble: None,
            looping: false,
        });
        failing.in_a_row += 1;
        failing.in_all += 1;
        failing.others = 0;
        failing.looping |= failing.in_a_row >= LOOP_IN_A_ROW || failing.in_all >= LOOP_IN_ALL;
        if failing.looping {
            let what = text::line(
                call.detail.as_ref().unwrap_or(&call.tool),
                MAX_COMMAND_CHARS,
            );
            let evidence = format!(
                "looping, the same command has failed {} times: {what}",
                failing.in_all
            );
            failing.trouble = Some(Trouble {
                since: failing.trouble.map_or(now, |trouble| trouble.since),
                evidence,
            });
        }
        if self.0.len() == MAX_COMMANDS {
            self.0.pop_front();
        }
        self.0.push_back(failing);
    }

    /// The oldest loop that is still going.
    pub fn trouble(&self) -> Option<&Trouble> {
        let looping = self.0.iter().filter(|failing| failing.looping);
        looping
            .filter_map(|failing| failing.trouble.as_ref())
            .min_by_key(|trouble| trouble.since)
    }
}

/// By its command where it has one, since a model rewords the description of each retry.
fn identity(call: &Call, scope: Option<&str>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (scope, &call.tool).hash(&mut hasher);
    match &call.detail {
        Some(detail) => {
            for word in detail.split_whitespace() {
                word.hash(&mut hasher);
            }
        }
        None => call.fingerprint.hash(&mut hasher),
    }
    hasher.finish()
}
