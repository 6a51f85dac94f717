//! What each event does to a run.

use super::open::{Open, Pause};
use super::settling::Closure;
use super::{MAX_NAME_CHARS, Run, ending::Presence};
use crate::Context;
use crate::event::{Call, Event, Report, Subagent};
use beckon_protocol::card::Exit;
use beckon_protocol::{Millis, SECOND};
use beckon_redact::text;

/// One event's hooks run side by side, so the user's may have refused a prompt this long before Beckon's has started.
const HOOKS_APART: Millis = SECOND;

impl Run {
    /// A report from the agent or its wrapper.
    pub(crate) fn report(&mut self, report: Report, context: Context) {
        let Report {
            origin,
            at,
            mut title,
            mode,
            subagent,
            job,
            mut events,
        } = report;
        self.follow_clock(context.now);
        let at = self.stamps.date(at, context.now).unwrap_or(context.now);
        // A guest neither names nor ends another's run.
        if origin.guest.is_some() && origin.key != self.origin.key {
            title = None;
            events.retain(|event| !matches!(event, Event::Exited { .. }));
        }
        if subagent.is_none() && !self.is_done() && origin.key == self.origin.key {
            self.origin = origin;
            self.mode = mode
                .map(|mode| text::line(&mode, MAX_NAME_CHARS))
                .or(self.mode.take());
        }
        if let Some(job) = job {
            self.story.runs_in(job);
        }
        if let Some(subagent) = &subagent {
            self.background.alive(&subagent.id, at);
        }
        for event in events {
            self.stirred(
                &event,
                subagent.as_ref().map(|subagent| subagent.id.as_str()),
                context.now,
            );
            self.apply(event, subagent.as_ref(), at, context);
        }
        self.rename(title.as_deref());
    }

    /// One event that the daemon found, with the time that its source gives.
    pub(crate) fn handle(
        &mut self,
        event: Event,
        subagent: Option<&Subagent>,
        stamp: Millis,
        context: Context,
    ) {
        let now = context.now;
        self.follow_clock(now);
        let at = match event {
            Event::Terminal { status } => self.stamps.date_status(status, stamp, now),
            // A file server's clock may run ahead.
            Event::TaskAlive { .. } => self.stamps.date(stamp, now).unwrap_or(now),
            // It was written before the clock was set back, so it ends nothing that has begun since.
            _ => self.stamps.date(stamp, now).unwrap_or(0),
        };
        self.apply(event, subagent, at, context);
    }

    fn apply(&mut self, event: Event, subagent: Option<&Subagent>, at: Millis, context: Context) {
        let now = context.now;
        let scope = subagent.map(|subagent| subagent.id.as_str());
        let evidence = event.evidence();
        match event {
            Event::Asked(asked) => self.ask(asked, subagent, at, context),
            Event::Exited { exit } if self.exit == Some(Exit::Gone) => self.judge(exit, now),
            Event::Tail { text } => self.take_output(&text),
            _ if self.is_done() => {}
            Event::Wrapped(wrapped) => self.wrap(*wrapped, now),
            Event::Output { bytes } => self.wrote(bytes),
            // The daemon makes a guess of it.
            Event::Screen(_) => {}
            Event::MessageTaken { id, is_taken: true } => self.message_delivered(&id, false, at),
            Event::MessageTaken { id, .. } => self.drop_message(&id, "The agent refused it.", at),
            Event::Started => self.start_conversation(at, now),
            Event::Moved { .. } => self.note("Went to the background", at),
            Event::Prompted { text } => self.prompted(text.as_deref(), at, now),
            Event::Compacting { ongoing } => self.turn.set_compacting(ongoing, at),
            Event::ToolStarted(call) => self.tool_started(call, scope, at, now),
            Event::ToolEnded { call, .. } => self.tool_ended(&call, scope, at, now),
            Event::Sleeps { call, length } => self.sleeps(call, length, at),
            Event::Waiting { text } => self.waiting(&text, at),
            Event::Notice { text } => self.notified(&text, at, now),
            Event::Resolved { call, allowed } => self.resolved(&call, allowed, at, now),
            Event::TurnEnded {
                message,
                background,
            } => {
                if let Some(tasks) = background {
                    self.background.listed(tasks, at);
                }
                self.scope_finished(None, at, now);
                if self.end_turn(Closure::Answered(None), at, now) {
                    self.story.set_last_message(message.as_deref());
                }
            }
            Event::NoLongerWaiting => {
                let closed = |open: &Open| open.is_vague() && open.shown.since <= at;
                self.dialogs_gone(closed, None, now);
            }
            Event::TurnFailed { text } if scope.is_none() => self.turn_failed(&text, None, at, now),
            Event::Limited {
                text,
                until,
                turn_ended: true,
            } if scope.is_none() => {
                self.turn_failed(&text, Some(Pause { until }), at, now);
            }
            Event::Limited {
                text,
                until,
                turn_ended: false,
            } => self.paused(&text, Pause { until }, at, now),
            Event::Halted { text } if scope.is_none() => self.halted(&text, at, 0, now),
            Event::PromptRefused { text } if scope.is_none() => {
                self.halted(&text, at, HOOKS_APART, now)
            }
            Event::Interrupted if scope.is_none() => {
                self.end_turn(Closure::Answered(Some(false)), at, now);
            }
            Event::TaskStarted(task) => self.background.started(task, at),
            Event::TaskAlive { id } => self.background.resumed(&id, at),
            Event::TaskEnded { id, evidence } => {
                self.background.ended(&id, evidence, at);
                self.scope_finished(Some(&id), at, now);
                self.calls.scope_ended(Some(&id), at);
                let its =
                    |open: &Open| open.subagent.as_ref() == Some(&id) && open.shown.since <= at;
                self.dialogs_gone(its, None, now);
            }
            Event::Terminal { status } => self.terminal(status, at, now),
            Event::Closing if self.wrapped.is_some() => {}
            Event::Closing if self.origin.process.is_some() && !self.origin.shared => {
                self.presence = Presence::Closing
            }
            Event::Closing => self.exited(Exit::Closed, now),
            Event::Exited { exit } => self.exited(exit, now),
            Event::Noted { text } => self.note(&text::line(&text, 2 * MAX_NAME_CHARS), at),
            Event::Told { text } => self.story.tell(&text),
            Event::AutoApproved(asked) => self.auto_approved(asked, scope, at),
            Event::TurnFailed { .. }
            | Event::Limited { .. }
            | Event::Halted { .. }
            | Event::PromptRefused { .. }
            | Event::Interrupted
            | Event::Unknown => {}
        }
        self.restate(now, evidence);
    }

    /// Its background work goes on through a new conversation.
    fn start_conversation(&mut self, at: Millis, now: Millis) {
        if self.end_turn(Closure::Answered(None), at, now) {
            // A run that resumes another keeps that one's name.
            if self.turn.began().is_some() || self.launch().is_none() {
                self.story.begin_conversation();
            }
            self.lift_stop(at);
        }
    }

    fn prompted(&mut self, text: Option<&str>, at: Millis, now: Millis) {
        if text.is_some() {
            self.lift_stop(at);
        }
        if let Some(text) = text.filter(|text| !text.trim().is_empty()) {
            self.attribute_prompt(text, at);
            self.story.prompted(text);
            self.settle_main(Closure::Answered(None), at, now);
            self.turn.prompted(at);
        } else if !self.turn.is_on() {
            self.steering.woken();
        }
        self.work(at, now);
    }

    fn attribute_prompt(&mut self, text: &str, at: Millis) {
        if let Some(id) = self.messages.echoed_by(text) {
            return self.message_delivered(&id, false, at);
        }
        let launched = self
            .launch()
            .filter(|_| self.story.first_prompt().is_none());
        let device = launched.map(|launch| launch.device.clone());
        if device.is_none() {
            self.story.note_prompt(text, at);
            if self.has_a_desk() {
                self.desk.prompted(at);
            }
        } else {
            self.note("Started from a device", at);
        }
        self.steering.turn_begun_by(device);
    }

    /// Whether input at its terminal is a sign of a person.
    pub(super) fn has_a_desk(&self) -> bool {
        !self.origin.headless && self.parent.is_none() && !self.is_worker()
    }

    /// The main agent is in a turn.
    pub(super) fn work(&mut self, at: Millis, now: Millis) {
        if at >= self.turn.at() {
            self.turn.go_on(at);
            self.failure = None;
            self.withdraw(|open| open.is_failure(), now);
        }
    }

    /// The event may be stamped up to `lead` before the turn that it ends.
    fn halted(&mut self, text: &str, at: Millis, lead: Millis, now: Millis) {
        if !self.turn.is_reported() {
            return;
        }
        // Calls that ran beside the one that was halted end after it, and carry nothing on.
        let is_of_this_turn = self.turn.began().is_some_and(|began| began <= at + lead);
        let at = if is_of_this_turn {
            at.max(self.turn.at())
        } else {
            at
        };
        self.turn_failed(text, None, at, now);
    }

    /// Gives whether the event was in time to end the current turn.
    pub(super) fn end_turn(&mut self, closure: Closure, at: Millis, now: Millis) -> bool {
        self.settle_main(closure, at, now);
        self.calls.scope_ended(None, at);
        if at < self.turn.at() {
            return false;
        }
        if self.turn.is_on() {
            self.note("Turn ended", at);
        }
        self.turn.set(false, at);
        self.failure = None;
        self.background.went_idle(at);
        self.steering.turn_ended(now);
        true
    }

    fn tool_started(&mut self, call: Call, scope: Option<&str>, at: Millis, now: Millis) {
        if scope.is_none() {
            self.work(at, now);
        }
        self.call_repeated(&call, scope, at);
        if scope.is_some() || self.turn.is_on() {
            self.calls.started(call, scope, at);
        }
    }

    fn tool_ended(&mut self, call: &Call, scope: Option<&str>, at: Millis, now: Millis) {
        if scope.is_none() {
            self.work(at, now);
        }
        self.calls.ended(call, scope);
        self.settle_call(call, scope, at, now);
    }
}
