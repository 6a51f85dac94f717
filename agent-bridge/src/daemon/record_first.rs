//! Nothing is allowed before its audit record is safe. An auto-approved command needs its record on this host's disk.
//! A device's consent needs it there or at the relay, so that a full disk does not stop a person's answers.

use super::hub::Hub;
use super::socket::Peer;
use crate::ipc::{Pass, Response};
use crate::tracker::event::Event;
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::Choice;

impl Hub {
    /// Tells the hook whether the pass is recorded. If it is not, the agent asks as usual.
    pub(super) fn record_pass(&mut self, hook: &Peer, pass: Pass) {
        let is_recorded = self.try_to_record(hook, pass);
        hook.respond(if is_recorded { Response::Taken } else { Response::Released });
    }

    fn try_to_record(&mut self, hook: &Peer, Pass { origin, at, subagent, asked }: Pass) -> bool {
        if self.link.fleet.is_none() {
            // Only a host that is meant to be in no fleet keeps no record.
            return self.link.warning().is_none();
        }
        let Some(run) = self.tracker.find(&origin).map(|run| run.id.clone()) else { return false };
        if hook.has_left() || self.unconfirmed.is_full() {
            return false;
        }
        self.tell_agents(None);
        let (request, earlier, context) = (asked.id.clone(), self.records.len(), self.context());
        self.tracker.update(&run, |run| run.handle(Event::AutoApproved(asked), subagent.as_ref(), at, context));
        self.tell_agents(None);
        // A hook that has given up has approved nothing, and the record must not say that it did.
        if self.unconfirmed.is_on_disk(&request) && !hook.has_left() {
            return true;
        }
        self.unconfirmed.forget(&request);
        self.tracker.update(&run, |run| run.forget_pass(&request));
        self.records.truncate(earlier);
        false
    }

    /// Gives a hook its answer, or holds a consent back until its record is safe.
    pub(super) fn reply_once_recorded(&mut self, request: RequestId, hook: Peer, choice: Option<Choice>) {
        match choice {
            Some(choice) if choice.consents() && self.unconfirmed.is_only_in_memory(&request) => {
                tracing::warn!(%request, "an answer waits for the relay to store its record, which the disk refused");
                self.unconfirmed.hold(request, hook, choice);
            }
            Some(choice) => hook.respond(Response::Answer(choice)),
            None => hook.respond(Response::Released),
        }
    }
}
