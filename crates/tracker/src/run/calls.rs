//! The tool calls that a run has under way.

use super::MAX_NAME_CHARS;
use crate::event::Call;
use beckon_protocol::Millis;
use beckon_redact::text;
use std::collections::VecDeque;

/// Past it the oldest goes, since an interrupted call reports no end.
const MAX_CALLS: usize = 64;

#[derive(Clone, Debug)]
pub struct Running {
    pub call: Call,
    pub subagent: Option<String>,
    pub since: Millis,
    /// When its time limit last started.
    pub timed_from: Millis,
}

/// Oldest first.
#[derive(Clone, Debug, Default)]
pub struct Calls(VecDeque<Running>);

impl Calls {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Running> {
        self.0.iter()
    }

    /// The main agent's newest.
    pub fn current(&self) -> Option<&Running> {
        self.0.iter().rfind(|running| running.subagent.is_none())
    }

    pub fn started(&mut self, mut call: Call, scope: Option<&str>, at: Millis) {
        if call.id.is_some() && self.0.iter().any(|running| running.call.id == call.id) {
            return;
        }
        if self.0.len() == MAX_CALLS {
            self.0.pop_front();
        }
        call.tool = text::line(&call.tool, MAX_NAME_CHARS);
        call.detail = call
            .detail
            .map(|detail| text::line(&detail, 2 * MAX_NAME_CHARS));
        self.0.push_back(Running {
            call,
            subagent: scope.map(str::to_owned),
            since: at,
            timed_from: at,
        });
    }

    pub fn ended(&mut self, call: &Call, scope: Option<&str>) {
        let is_it = |running: &Running| match call.id {
            Some(_) => running.call.id == call.id,
            None => {
                running.call.tool == text::line(&call.tool, MAX_NAME_CHARS)
                    && running.subagent.as_deref() == scope
            }
        };
        if let Some(index) = self.0.iter().position(is_it) {
            self.0.remove(index);
        }
    }

    pub fn refused(&mut self, id: &str) {
        self.0
            .retain(|running| running.call.id.as_deref() != Some(id));
    }

    /// The main agent or a subagent finished at this time, and so did all that it had begun by then.
    pub fn scope_ended(&mut self, scope: Option<&str>, at: Millis) {
        self.0
            .retain(|running| running.subagent.as_deref() != scope || running.since > at);
    }

    pub fn command_wrote(&mut self, now: Millis) {
        for running in self
            .0
            .iter_mut()
            .filter(|running| running.call.timeout_restarts)
        {
            running.timed_from = now;
        }
    }

    pub fn stamps(&mut self) -> impl Iterator<Item = &mut Millis> {
        self.0
            .iter_mut()
            .flat_map(|running| [&mut running.since, &mut running.timed_from])
    }
}
