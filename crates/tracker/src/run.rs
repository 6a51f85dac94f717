//! One run. Its parts each keep their own state, and the other modules here hold the rules between them.

mod answers;
mod background;
mod calls;
mod change;
mod desk;
mod ending;
mod events;
mod keyboard;
mod loops;
mod messages;
mod notices;
mod open;
mod requests;
mod sequels;
mod settling;
mod stamps;
mod steering;
mod story;
mod supervision;
mod turn;
mod typing;
mod view;
mod watchdog;
mod wording;
mod work;
mod wrapped;

pub use answers::refused;
pub use background::Piece;
pub use open::Open;
pub use steering::check_message;
pub use supervision::{Ledger, Page, Source};
pub use watchdog::{Sample, TickLength, process_word, span};
pub use wording::exit_note;

use crate::event::{Event, Origin, Steer, Wrapped};
use crate::ids::Ids;
use crate::{Context, Project};
use background::Background;
use beckon_protocol::card::Exit;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::request::{Choice, Settled};
use beckon_protocol::update::{Audit, State};
use beckon_protocol::{Millis, SECOND};
use calls::Calls;
pub use change::{Change, Discovery};
use desk::Desk;
use ending::{Ending, Presence};
use messages::Messages;
use sequels::Awaited;
use serde::{Deserialize, Serialize};
use stamps::Stamps;
use std::collections::VecDeque;
use steering::Steering;
use story::Story;
use supervision::Supervision;
use turn::Turn;
use typing::Typing;
use work::Work;

const MAX_NAME_CHARS: usize = 80;
/// The status file flickers between two dialogs, so a status counts once it has stood this long.
const STEADY: Millis = SECOND / 2;

/// How often the daemon looks at a run's evidence. A keyboard answer must clear within 2 s.
const LOOK_BLOCKED: Millis = 300;
const LOOK_WORKING: Millis = SECOND;
/// What follows a turn's end, such as a dialog or a hook that carries it on, shows within this.
const AFTER_TURN: Millis = 3 * SECOND;
const LOOK_IDLE: Millis = 5 * SECOND;
/// For each so many runs on its host, one with nothing under way waits that much longer. All their looks
/// together then cost no more, however many they are.
const RUNS_PER_LOOK: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RunEffect {
    /// Ends the wait of the hook behind a request, with an answer or with none.
    Reply(RequestId, Option<Choice>),
    Record(RequestId, Box<Audit>),
    Sequel(RequestId, Box<Audit>),
    Announce(String),
    /// Hands this to the run's listener.
    Steer(Steer),
    EndCommand,
    EndCalls {
        since: Millis,
    },
}

/// Serialized to survive a restart of the daemon, without what may only be held in memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    id: RunId,
    origin: Origin,
    parent: Option<RunId>,
    /// Present under `agent-bridge run`, with its command redacted.
    #[serde(default)]
    wrapped: Option<Wrapped>,
    project: Project,
    mode: Option<String>,
    started: Millis,
    state: State,
    /// When it entered `state`.
    since: Millis,
    #[serde(flatten)]
    story: Story,
    #[serde(flatten)]
    turn: Turn,
    #[serde(flatten)]
    desk: Desk,
    #[serde(skip)]
    calls: Calls,
    #[serde(default, rename = "had_background")]
    background: Background,
    #[serde(default)]
    steering: Steering,
    #[serde(default)]
    messages: Messages,
    #[serde(skip)]
    typing: Typing,
    #[serde(default)]
    work: Work,
    #[serde(default)]
    supervision: Supervision,
    #[serde(default)]
    stamps: Stamps,

    open: Vec<Open>,
    settled: VecDeque<Settled>,
    #[serde(default)]
    awaited: Vec<Awaited>,
    /// The title of the last request that had no dialog, and was refused because nobody answered it.
    #[serde(default)]
    unapproved: Option<String>,
    /// The status file's own word for the dialog that is showing.
    #[serde(skip)]
    waiting_for: Option<String>,

    #[serde(flatten)]
    presence: Presence,
    /// The error that ended its last turn.
    failure: Option<String>,
    exit: Option<Exit>,
    #[serde(default)]
    ending: Option<Ending>,

    #[serde(skip)]
    schedule: Schedule,
    #[serde(skip)]
    ids: Ids,
    #[serde(skip)]
    effects: Vec<RunEffect>,
}

#[derive(Clone, Debug, Default)]
struct Schedule {
    looked: Millis,
    /// Its host's count of updates, and of runs, when it last changed.
    revision: u64,
    neighbours: usize,
}

impl Run {
    pub fn id(&self) -> &RunId {
        &self.id
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn parent(&self) -> Option<&RunId> {
        self.parent.as_ref()
    }

    pub fn wrapped(&self) -> Option<&Wrapped> {
        self.wrapped.as_ref()
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    pub fn started(&self) -> Millis {
        self.started
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn since(&self) -> Millis {
        self.since
    }

    pub fn exit(&self) -> Option<Exit> {
        self.exit
    }

    pub fn is_done(&self) -> bool {
        self.exit.is_some()
    }

    pub fn awaits_first_prompt(&self) -> bool {
        self.story.is_fresh() && !self.turn.is_on() && !self.is_done()
    }

    /// When it next wants its evidence looked at.
    pub fn next_wake(&self) -> Option<Millis> {
        let every = match self.state {
            State::Done => return None,
            State::Blocked if self.open.iter().any(|open| !open.is_failure()) => LOOK_BLOCKED,
            State::Blocked | State::Idle if self.schedule.looked < self.turn.at() + AFTER_TURN => {
                LOOK_BLOCKED
            }
            State::Working | State::Stalled if self.stamps.shows_dialog() => LOOK_BLOCKED,
            State::Working | State::Stalled => LOOK_WORKING,
            // Its background work may open a dialog.
            State::Idle if self.background.is_verified() || self.stamps.shows_dialog() => {
                LOOK_WORKING
            }
            State::Idle if self.pieces().is_empty() => {
                LOOK_IDLE * (1 + self.schedule.neighbours / RUNS_PER_LOOK) as Millis
            }
            State::Blocked | State::Idle => LOOK_IDLE,
        };
        self.next_tick()
            .into_iter()
            .chain([self.schedule.looked + every])
            .min()
    }

    pub(crate) fn new(
        id: RunId,
        origin: Origin,
        parent: Option<RunId>,
        mut ids: Ids,
        now: Millis,
    ) -> Self {
        let mut work = Work::default();
        work.begin_in(&origin.cwd);
        Self {
            id,
            origin,
            parent,
            wrapped: None,
            project: Project::default(),
            mode: None,
            started: now,
            state: State::Idle,
            since: now,
            story: Story::new(now),
            turn: Turn::default(),
            desk: Desk::default(),
            calls: Calls::default(),
            background: Background::default(),
            steering: Steering::new(ids.next()),
            messages: Messages::default(),
            typing: Typing::default(),
            work,
            supervision: Supervision::default(),
            stamps: Stamps::default(),
            open: Vec::new(),
            settled: VecDeque::new(),
            awaited: Vec::new(),
            unapproved: None,
            waiting_for: None,
            presence: Presence::Here,
            failure: None,
            exit: None,
            ending: None,
            schedule: Schedule {
                looked: now,
                ..Schedule::default()
            },
            ids,
            effects: Vec::new(),
        }
    }

    pub(crate) fn discovered(id: RunId, discovery: Discovery, ids: Ids, now: Millis) -> Self {
        let mut run = Self::new(id, discovery.origin, discovery.parent, ids, now);
        run.supervision = Supervision::of_found(discovery.source, discovery.is_attached);
        run.story.name_by_default(&discovery.name);
        run.turn.assume(discovery.is_working);
        run.restate(now, "a look at its process or files");
        run
    }

    /// The daemon is new.
    pub(crate) fn restore(&mut self, ids: Ids, now: Millis) {
        self.ids = ids;
        self.await_hooks(now);
        self.restore_steering(now);
    }

    pub(crate) fn set_parent(&mut self, parent: Option<RunId>) {
        self.parent = parent;
    }

    /// Its conversation goes on in another process.
    pub(crate) fn relocate(&mut self, origin: &Origin) {
        self.origin = origin.clone();
    }

    pub(crate) fn rename(&mut self, title: Option<&str>) {
        self.story.rename(title);
    }

    pub(crate) fn revision(&self) -> u64 {
        self.schedule.revision
    }

    pub(crate) fn begin_update(&mut self, revision: u64, neighbours: usize) {
        self.schedule.revision = revision;
        self.schedule.neighbours = neighbours;
    }

    pub(crate) fn take_effects(&mut self) -> Vec<RunEffect> {
        std::mem::take(&mut self.effects)
    }

    pub(crate) fn forget_project(&mut self) {
        self.project = Project::default();
    }

    pub(crate) fn change(&mut self, change: Change, context: Context) {
        let now = context.now;
        match change {
            Change::Found { event, at } => self.handle(event, None, at, context),
            Change::Described { title, waiting_for } => {
                self.rename(title.as_deref());
                self.waits_for(waiting_for.as_deref());
            }
            Change::Project { folder, project } => {
                if folder == self.origin.cwd {
                    self.project = project;
                }
            }
            Change::InputSeen(stamp) => self.input_seen(stamp, now),
            Change::WatchingInput => self.watching_input(now),
            Change::CommandStarted(request) => self.command_started(&request, now),
            Change::CommandWrote => self.calls.command_wrote(now),
            Change::QueuedCallBegan { tool } => self.queued_call_began(&tool, now),
            Change::PlanRead { request, text } => self.plan_read(&request, text, now),
            Change::BackgroundChecked => self.background_checked(now),
            Change::Looked => self.looked(context),
            Change::Watched { tick } => self.watched(tick, now),
            Change::Sampled(sample) => self.sampled(sample, now),
            Change::Unmeasured => self.unmeasured(),
            Change::Guessed(guess) => self.guessed(guess, now),
            Change::Filed { state, note } => self.filed(state, &note, now),
            // A block is named by when it began, so the next must not begin in the same millisecond.
            Change::WasUnblocked => self.filed(State::Working, "", now - 1),
            Change::HeldAtStart(words) => self.held_at_start(words.as_deref(), now),
            Change::NeverStarted => {
                self.held_at_start(None, now);
                if *self.source() == Source::Process && self.parent.is_none() {
                    self.handle(Event::Exited { exit: Exit::Closed }, None, now, context);
                }
            }
            Change::Detached => self.detached(),
            Change::InLedger => self.entered_in_ledger(),
            Change::Paged(page) => self.paged(&page),
            Change::PassForgotten(request) => self.forget_pass(&request),
        }
    }

    /// Its evidence has been looked at; this does what is due by the clock.
    fn looked(&mut self, context: Context) {
        self.follow_clock(context.now);
        self.schedule.looked = context.now;
        self.end_waits(context);
        self.background.age(context.now);
        self.restate(context.now, "the time");
    }

    /// Its evidence cannot be read, so only its reports can show that it moves.
    pub(crate) fn looked_unread(&mut self, context: Context) {
        if self.project == Project::default() {
            self.project.name = Project::name_of(&self.origin.cwd);
        }
        if !self.is_done() {
            self.looked(context);
            self.sampled_unread(context.now);
        }
    }

    fn note(&mut self, text: &str, at: Millis) {
        self.story.note(text, at);
    }

    /// `evidence` is for the log: what has just been learnt.
    fn restate(&mut self, now: Millis, evidence: &'static str) {
        let reported = if self.is_done() {
            State::Done
        } else if !self.open.is_empty() {
            State::Blocked
        } else if self.turn.is_working() {
            State::Working
        } else {
            State::Idle
        };
        let state = self.supervised_state(reported);
        if state != self.state {
            tracing::info!(run = %self.id, "{} -> {}, by {evidence}", self.state.as_str(), state.as_str());
            self.state = state;
            self.since = now;
        }
        if self.keep_steering(now) {
            self.restate(now, "a device's message or stop");
        }
    }
}
