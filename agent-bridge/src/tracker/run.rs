//! One run, and what each event does to it.

use super::background::Background;
use super::ending::Ending;
use super::open::{Open, Pause};
use super::sequels::Awaited;
use super::settling::Closure;
use super::stamps::Stamps;
use super::steering::Steering;
use super::supervision::Supervision;
use super::{Context, Effect};
use crate::text;
use crate::tracker::Project;
use crate::tracker::event::{Call, Event, Origin, Report, Subagent, Wrapped};
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::card::{Exit, Moment};
use beckon_protocol::ids::RunId;
use beckon_protocol::request::Settled;
use beckon_protocol::update::State;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

pub(super) const MAX_NAME_CHARS: usize = 80;
const MAX_MESSAGE_CHARS: usize = 1200;
const MAX_MOMENTS: usize = 20;
/// Calls in flight at once. Past it the oldest goes, since an interrupted call reports no end.
const MAX_CALLS: usize = 64;
/// The status file flickers between two dialogs, so a status counts once it has stood this long.
pub(super) const STEADY: Millis = SECOND / 2;

/// How often the daemon looks at a run's evidence. A keyboard answer must clear within 2 s.
const LOOK_BLOCKED: Millis = 300;
const LOOK_WORKING: Millis = SECOND;
/// What follows a turn's end, such as a dialog or a hook that carries it on, shows within this.
const AFTER_TURN: Millis = 3 * SECOND;
/// One event's hooks run side by side, so the user's may have refused a prompt this long before Beckon's has started.
const HOOKS_APART: Millis = SECOND;
pub(super) const LOOK_IDLE: Millis = 5 * SECOND;
/// For each so many runs on its host, one with nothing under way waits that much longer. All their looks
/// together then cost no more, however many they are.
const RUNS_PER_LOOK: usize = 1000;

/// Serialized to survive a restart of the daemon, without what may only be held in memory.
#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub origin: Origin,
    pub parent: Option<RunId>,
    /// Present under `agent-bridge run`, with its command redacted.
    #[serde(default)]
    pub wrapped: Option<Wrapped>,
    /// The wrapped command's output so far, without what only redraws.
    #[serde(skip)]
    pub output: u64,
    #[serde(default)]
    pub supervision: Supervision,
    pub project: Project,
    pub(super) title: Option<String>,
    pub(super) first_prompt: Option<String>,
    /// The conversation is new, so its first prompt renames the run.
    fresh: bool,
    pub(super) mode: Option<String>,
    pub started: Millis,
    pub state: State,
    /// When it entered `state`.
    pub since: Millis,
    pub(super) in_turn: bool,
    /// The time of the newest event that spoke of the turn. An older one is late, and leaves it be.
    pub(super) turn_at: Millis,
    /// When the current turn, or the last, began.
    #[serde(default)]
    pub(super) turn_began: Option<Millis>,
    /// `in_turn` rests on the status file alone, after the turn was reported over.
    #[serde(default)]
    pub(super) presumed_busy: bool,
    pub(super) compacting: bool,
    pub(super) closing: bool,
    /// Its agent has exited, and the wrapped script around it goes on.
    #[serde(default)]
    pub(super) has_lost_its_agent: bool,
    pub exit: Option<Exit>,
    #[serde(default)]
    pub(super) ending: Option<Ending>,
    /// The title of the last request that had no dialog, and was refused because nobody answered it.
    #[serde(default)]
    pub(super) unapproved: Option<String>,
    /// The error that ended its last turn.
    pub(super) failure: Option<String>,
    pub(super) last_message: Option<String>,
    pub(super) timeline: VecDeque<Moment>,
    pub(super) open: Vec<Open>,
    pub(super) settled: VecDeque<Settled>,
    #[serde(default)]
    pub(super) awaited: Vec<Awaited>,
    /// A key was pressed at its terminal shortly before its newest request.
    pub(super) attended: bool,
    /// When its terminal last sent anything.
    #[serde(skip)]
    pub(super) last_key: Option<Millis>,
    /// The status file's own word for the dialog that is showing.
    #[serde(skip)]
    pub(super) waiting_for: Option<String>,
    /// The latest looks that found new input at its terminal, while a dialog was hidden.
    #[serde(skip)]
    pub(super) inputs: Vec<Millis>,
    #[serde(default)]
    pub(super) stamps: Stamps,
    #[serde(skip)]
    pub(super) calls: VecDeque<Running>,
    #[serde(default, rename = "had_background")]
    pub(super) background: Background,
    #[serde(default)]
    pub(super) steering: Steering,
    #[serde(skip)]
    pub(super) looked: Millis,
    /// How many runs its host had when it last changed.
    #[serde(skip)]
    pub(super) neighbours: usize,
    #[serde(skip)]
    pub(super) effects: Vec<Effect>,
}

#[derive(Debug)]
pub(super) struct Running {
    pub call: Call,
    pub subagent: Option<String>,
    pub since: Millis,
    /// When its time limit last started.
    pub timed_from: Millis,
}

impl Run {
    pub fn new(origin: Origin, parent: Option<RunId>, now: Millis) -> Self {
        Self {
            id: RunId::random().as_str()[..16].parse().expect("half of an id is an id"),
            origin,
            parent,
            wrapped: None,
            output: 0,
            supervision: Supervision::default(),
            project: Project::default(),
            title: None,
            first_prompt: None,
            fresh: true,
            mode: None,
            started: now,
            state: State::Idle,
            since: now,
            in_turn: false,
            turn_at: 0,
            turn_began: None,
            presumed_busy: false,
            compacting: false,
            closing: false,
            has_lost_its_agent: false,
            exit: None,
            ending: None,
            unapproved: None,
            failure: None,
            last_message: None,
            timeline: VecDeque::from([Moment { at: now, text: "Started".into() }]),
            open: Vec::new(),
            settled: VecDeque::new(),
            awaited: Vec::new(),
            attended: false,
            last_key: None,
            waiting_for: None,
            inputs: Vec::new(),
            stamps: Stamps::default(),
            calls: VecDeque::new(),
            background: Background::default(),
            steering: Steering::default(),
            looked: now,
            neighbours: 0,
            effects: Vec::new(),
        }
    }

    /// A report from the agent or its wrapper.
    pub fn report(&mut self, report: Report, context: Context) {
        let Report { origin, at, mut title, mode, subagent, mut events } = report;
        self.follow_clock(context.now);
        let at = self.stamps.date(at, context.now).unwrap_or(context.now);
        // A guest neither names nor ends another's run.
        if origin.guest.is_some() && origin.key != self.origin.key {
            title = None;
            events.retain(|event| !matches!(event, Event::Exited { .. }));
        }
        if subagent.is_none() && !self.is_done() && origin.key == self.origin.key {
            self.origin = origin;
            self.mode = mode.map(|mode| text::line(&mode, MAX_NAME_CHARS)).or(self.mode.take());
        }
        if let Some(subagent) = &subagent {
            self.background.alive(&subagent.id, at);
        }
        for event in events {
            self.stirred(&event, subagent.as_ref().map(|subagent| subagent.id.as_str()), context.now);
            self.apply(event, subagent.as_ref(), at, context);
        }
        self.rename(title.as_deref());
    }

    pub fn rename(&mut self, title: Option<&str>) {
        if let Some(title) = title.filter(|title| !title.trim().is_empty()) {
            self.title = Some(text::line(title, MAX_NAME_CHARS));
        }
    }

    /// One event that the daemon found, with the time that its source gives.
    pub fn handle(&mut self, event: Event, subagent: Option<&Subagent>, stamp: Millis, context: Context) {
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
        let (now, scope) = (context.now, subagent.map(|subagent| subagent.id.as_str()));
        let evidence = event.evidence();
        match event {
            Event::Asked(asked) => self.ask(asked, subagent, at, context),
            Event::Exited { exit } if self.exit == Some(Exit::Gone) => self.judge(exit, now),
            _ if self.is_done() => {}
            Event::Wrapped(wrapped) => self.wrap(*wrapped, now),
            Event::Output { bytes } => self.output = bytes,
            // The daemon makes a guess of it.
            Event::Screen(_) => {}
            Event::Started => self.start_conversation(at, now),
            Event::Moved { .. } => self.note("Went to the background", at),
            Event::Prompted { text } => self.prompted(text.as_deref(), at, now),
            Event::Compacting { ongoing } => self.compacting = ongoing && at >= self.turn_at,
            Event::ToolStarted(call) => self.tool_started(call, scope, at, now),
            Event::ToolEnded { call, .. } => self.tool_ended(&call, scope, at, now),
            Event::Sleeps { call, length } => self.sleeps(call, length, at),
            Event::Waiting { text } => self.waiting(&text, at),
            Event::Notice { text } => self.notified(&text, at, now),
            Event::Resolved { call, allowed } => self.resolved(&call, allowed, at, now),
            Event::TurnEnded { message, background } => {
                background.into_iter().for_each(|tasks| self.background.listed(tasks, at));
                self.scope_finished(None, at, now);
                if self.end_turn(Closure::Answered(None), at, now) {
                    self.last_message = message.map(|message| text::excerpt(&message, MAX_MESSAGE_CHARS));
                }
            }
            Event::NoLongerWaiting => {
                let closed = |open: &Open| open.vague && open.shown.since <= at;
                self.dialogs_gone(closed, None, now);
            }
            Event::TurnFailed { text } if scope.is_none() => self.turn_failed(&text, None, at, now),
            Event::Limited { text, until, turn_ended: true } if scope.is_none() => {
                self.turn_failed(&text, Some(Pause { until }), at, now);
            }
            Event::Limited { text, until, turn_ended: false } => self.paused(&text, Pause { until }, at, now),
            Event::Halted { text } if scope.is_none() => self.halted(&text, at, 0, now),
            Event::PromptRefused { text } if scope.is_none() => self.halted(&text, at, HOOKS_APART, now),
            Event::Interrupted if scope.is_none() => _ = self.end_turn(Closure::Answered(Some(false)), at, now),
            Event::TaskStarted(task) => self.background.started(task, at),
            Event::TaskAlive { id } => self.background.resumed(&id, at),
            Event::TaskEnded { id, evidence } => {
                self.background.ended(&id, evidence, at);
                self.scope_finished(Some(&id), at, now);
                self.calls.retain(|running| running.subagent.as_ref() != Some(&id) || running.since > at);
                let its = |open: &Open| open.subagent.as_ref() == Some(&id) && open.shown.since <= at;
                self.dialogs_gone(its, None, now);
            }
            Event::Terminal { status } => self.terminal(status, at, now),
            Event::Closing if self.wrapped.is_some() => {}
            Event::Closing if self.origin.process.is_some() && !self.origin.shared => self.closing = true,
            Event::Closing => self.exited(Exit::Closed, now),
            Event::Exited { exit } => self.exited(exit, now),
            Event::Noted { text } => self.note(&text::line(&text, 2 * MAX_NAME_CHARS), at),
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

    /// The daemon has looked at the run's evidence; this does what is due by the clock.
    pub fn looked(&mut self, context: Context) {
        self.follow_clock(context.now);
        self.looked = context.now;
        self.end_waits(context);
        self.background.age(context.now);
        self.restate(context.now, "the time");
    }

    pub fn next_wake(&self) -> Option<Millis> {
        let every = match self.state {
            State::Done => return None,
            State::Blocked if self.open.iter().any(|open| !open.is_failure) => LOOK_BLOCKED,
            State::Blocked | State::Idle if self.looked < self.turn_at + AFTER_TURN => LOOK_BLOCKED,
            State::Working | State::Stalled if self.stamps.shows_dialog() => LOOK_BLOCKED,
            State::Working | State::Stalled => LOOK_WORKING,
            // Its background work may open a dialog.
            State::Idle if self.background.is_verified() || self.stamps.shows_dialog() => LOOK_WORKING,
            State::Idle if self.pieces().is_empty() => LOOK_IDLE * (1 + self.neighbours / RUNS_PER_LOOK) as Millis,
            State::Blocked | State::Idle => LOOK_IDLE,
        };
        self.supervision.watchdog.next_tick().into_iter().chain([self.looked + every]).min()
    }

    pub fn is_done(&self) -> bool {
        self.exit.is_some()
    }

    pub fn awaits_first_prompt(&self) -> bool {
        self.fresh && !self.in_turn && !self.is_done()
    }

    pub(super) fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// Its background work goes on through a new conversation.
    fn start_conversation(&mut self, at: Millis, now: Millis) {
        if self.end_turn(Closure::Answered(None), at, now) {
            (self.fresh, self.title, self.last_message) = (true, None, None);
            self.lift_stop(at);
        }
    }

    fn prompted(&mut self, text: Option<&str>, at: Millis, now: Millis) {
        if text.is_some() {
            self.lift_stop(at);
        }
        if let Some(text) = text.filter(|text| !text.trim().is_empty()) {
            if std::mem::take(&mut self.fresh) {
                self.first_prompt = Some(text::line(text, MAX_NAME_CHARS));
            }
            self.note(&format!("Prompt: {}", text::line(text, MAX_NAME_CHARS)), at);
            self.settle_main(Closure::Answered(None), at, now);
            self.turn_began = Some(at);
        }
        self.work(at, now);
    }

    /// The main agent is in a turn.
    pub(super) fn work(&mut self, at: Millis, now: Millis) {
        if at >= self.turn_at {
            if !self.in_turn {
                self.turn_began = Some(at);
            }
            (self.in_turn, self.turn_at, self.compacting, self.failure) = (true, at, false, None);
            self.presumed_busy = false;
            self.withdraw(|open| open.is_failure, now);
        }
    }

    /// The event may be stamped up to `lead` before the turn that it ends.
    fn halted(&mut self, text: &str, at: Millis, lead: Millis, now: Millis) {
        if !self.in_turn || self.presumed_busy {
            return;
        }
        // Calls that ran beside the one that was halted end after it, and carry nothing on.
        let is_of_this_turn = self.turn_began.is_some_and(|began| began <= at + lead);
        let at = if is_of_this_turn { at.max(self.turn_at) } else { at };
        self.turn_failed(text, None, at, now);
    }

    /// Gives whether the event was in time to end the current turn.
    pub(super) fn end_turn(&mut self, closure: Closure, at: Millis, now: Millis) -> bool {
        self.settle_main(closure, at, now);
        self.calls.retain(|running| running.subagent.is_some() || running.since > at);
        if at < self.turn_at {
            return false;
        }
        if self.in_turn {
            self.note("Turn ended", at);
        }
        (self.in_turn, self.turn_at, self.compacting, self.failure) = (false, at, false, None);
        self.presumed_busy = false;
        self.background.went_idle(at);
        self.steering.turn_ended(now);
        true
    }

    fn tool_started(&mut self, mut call: Call, scope: Option<&str>, at: Millis, now: Millis) {
        if scope.is_none() {
            self.work(at, now);
        }
        self.call_repeated(&call, scope, at);
        let known = call.id.is_some() && self.calls.iter().any(|running| running.call.id == call.id);
        if known || scope.is_none() && !self.in_turn {
            return;
        }
        if self.calls.len() == MAX_CALLS {
            self.calls.pop_front();
        }
        call.tool = text::line(&call.tool, MAX_NAME_CHARS);
        call.detail = call.detail.map(|detail| text::line(&detail, 2 * MAX_NAME_CHARS));
        self.calls.push_back(Running { call, subagent: scope.map(str::to_owned), since: at, timed_from: at });
    }

    fn tool_ended(&mut self, call: &Call, scope: Option<&str>, at: Millis, now: Millis) {
        if scope.is_none() {
            self.work(at, now);
        }
        let same = |running: &Running| match call.id {
            Some(_) => running.call.id == call.id,
            None => running.call.tool == text::line(&call.tool, MAX_NAME_CHARS) && running.subagent.as_deref() == scope,
        };
        if let Some(index) = self.calls.iter().position(same) {
            self.calls.remove(index);
        }
        self.settle_call(call, scope, at, now);
    }

    pub(super) fn note(&mut self, text: &str, at: Millis) {
        let moment = Moment { at, text: text.to_owned() };
        if !self.timeline.contains(&moment) {
            self.timeline.push_back(moment);
        }
        if self.timeline.len() > MAX_MOMENTS {
            self.timeline.pop_front();
        }
    }

    /// `evidence` is for the log: what has just been learnt.
    pub(super) fn restate(&mut self, now: Millis, evidence: &'static str) {
        let state = match () {
            () if self.is_done() => State::Done,
            () if !self.open.is_empty() => State::Blocked,
            () if self.in_turn || self.compacting => State::Working,
            () => State::Idle,
        };
        let state = self.supervised_state(state);
        if state != self.state {
            tracing::info!(run = %self.id, "{} -> {}, by {evidence}", self.state.as_str(), state.as_str());
            (self.state, self.since) = (state, now);
        }
        self.offer_steer(now);
    }
}
